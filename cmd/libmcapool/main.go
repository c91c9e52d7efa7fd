//go:build linux && cgo && mcapool_library

// Command libmcapool is the C library, which scripts/libmcapool.sh builds. Its manual is mcapool.h.
// The build tag keeps "go install ./cmd/..." from making a program of it.
//
// C never has a Go pointer: each pool, buffer and so on is an id in one table, so that one which
// has ended is an error. The functions of entry.c call those here whose names begin with go_.
package main

// #cgo LDFLAGS: -ldl
import "C"

import (
	"github.com/mcapool/mcapool/internal/proc"
	_ "github.com/mcapool/mcapool/mpool/anon"     // private memory
	_ "github.com/mcapool/mcapool/mpool/hugepage" // huge pages
	_ "github.com/mcapool/mcapool/mpool/rdma"     // registered memory
)

func init() { proc.CalledFromC = true }

func main() {}
