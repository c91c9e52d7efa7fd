// Package pins keeps a pool's registrations, and is their cache.
//
// A pin may serve a later Register only while its memory is certain to be the
// same memory. Go bypasses libc, so nothing reports a munmap. Only this memory is certain:
//
//   - ranges that the caller has declared cacheable, whose pins also stay when idle;
//   - the Go heap, for as long as a registration keeps the object alive;
//   - the pool's own regions, which it pins itself.
//
// Any other memory gets a pin for each Register.
//
// Pins for local access serve any range that they contain. The kernel counts each
// pin in full however it overlaps others, so a new one takes in only idle neighbours,
// and only up to a few times its request. A remote key opens all of its pin, so a
// pin of the caller's memory with remote rights serves only the very same range and rights.
//
// A hit and its release are one compare-and-swap each, on one of the pin's
// reference slots. The pin is found through a table indexed by page. Everything
// else happens under Table.mu.
//
// A pin of a pool's buffer keeps the block from being granted again: see Guard.
//
// Locks are taken in this order: the pool's locks for mapping and closing, one
// Table.mu, a Guard.mu, the locks of a Marker. Nothing holds two tables' locks.
package pins
