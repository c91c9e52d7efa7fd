// Package inference is five programs in Go, Python and C that share one pool, and that may
// each be killed at any time. docs/inference.md says how to run them.
package inference
