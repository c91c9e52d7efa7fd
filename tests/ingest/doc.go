// Package ingest tests a service of three stages, joined by queues with default options in a
// pool of 16 MiB: an HTTP server, parsers that allocate their results, and a writer that works
// in batches. Whichever stages are killed or stay down, it must write every body that it has
// accepted, and resume when they are back.
package ingest
