// Package grpc shows, on the grpc-go in go.mod, why mpool/adapt has no mem.BufferPool.
//
// Some buffers never come back, and an adapter sees the same of each: a Get, no Put, and
// the collection of the *[]byte. Those of a cancelled call must then be freed, and those
// that a codec has kept must not. If the first test fails, gRPC has changed, and an
// adapter that frees only in Put may have become possible.
package grpc
