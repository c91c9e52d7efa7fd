// Package machines tests pools on machines as they really are: with old kernels,
// sandboxes, limits, cleaners and core dumps.
package machines
