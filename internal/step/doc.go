// Package step marks each point at which a peer changes what other peers see.
// Crash tests build with the tag mcapool_steps and stop a process at each.
package step
