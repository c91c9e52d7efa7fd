// Package adapt fits a pool to the interfaces of other libraries: io's readers and
// writers, Arrow's memory.Allocator, httputil.BufferPool, and slices of any type
// without pointers.
//
// It imports none of those libraries. An adapter does not own its pool: finalize
// the pool after the adapter's last use.
package adapt
