// Package verbs opens RDMA devices and registers memory with them.
//
// It loads libibverbs at run time, so a program builds without the library's
// headers and starts without the library. Without cgo, or off Linux, every entry
// point answers mpool.ErrUnavailable. Queue pairs are in the package qp, which
// programs that only pin do not link.
//
// Nothing here calls ibv_fork_init, which splits a mapping for every
// registration. Go's children exec at once, and current kernels copy pinned
// pages at fork.
package verbs
