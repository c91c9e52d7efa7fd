// Package all registers every built-in component, so that a config file can
// choose any. A program that wants fewer dependencies imports only those it needs.
package all

import (
	_ "github.com/mcapool/mcapool/mpool/anon"     // private memory
	_ "github.com/mcapool/mcapool/mpool/hugepage" // huge pages
	_ "github.com/mcapool/mcapool/mpool/plugin"   // memory from other executables
	_ "github.com/mcapool/mcapool/mpool/rdma"     // registered memory
	_ "github.com/mcapool/mcapool/mpool/sm"       // shared memory
	_ "github.com/mcapool/mcapool/registry"       // so that "go get" of this package fetches all that a program needs
)
