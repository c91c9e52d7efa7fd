// Pipeline passes frames from a producer process to three consumer processes,
// without copying them, while a supervisor kills and restarts each of the four.
//
// Run it in this directory. It is the supervisor, and starts itself as the members.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

func main() {
	var err error
	if len(os.Args) == 1 {
		err = supervise()
	} else {
		err = runMember(os.Args[1:])
	}
	if err != nil {
		log.Fatal(err)
	}
}

// openPool joins the pool of frames. Only the supervisor may create it: a member
// with a segment of its own would take every handle for a dropped frame.
func openPool(create bool) (mpool.Mpool, error) {
	cfg, err := config.Load(config.File("pools.yaml"), config.Env(),
		config.Set("pools.frames.sm.create", fmt.Sprint(create)))
	if err != nil {
		return nil, err
	}
	return registry.Open(cfg, "frames")
}
