// Daemon opens shared pools under a limit on threads: daemon LIMIT [CGROUP]. It is a
// program of its own so that it can be built with cgo and without.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const (
	peers = 64
	// The runtime needs threads for itself, and has this many idle before a limit is set.
	spare = 16
)

func main() {
	warmUp()
	before := threads()
	switch os.Args[1] {
	case "SetMaxThreads":
		debug.SetMaxThreads(before)
	case "RLIMIT_NPROC":
		if os.Geteuid() == 0 { // root is exempt
			check(syscall.Setuid(65534))
		}
		check(unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: 1, Max: 1}))
	case "pids.max":
		check(os.WriteFile(filepath.Join(os.Args[2], "cgroup.procs"), []byte("0"), 0))
		check(os.WriteFile(filepath.Join(os.Args[2], "pids.max"), []byte(strconv.Itoa(before)), 0))
	}
	var pools []mpool.Mpool
	for range peers {
		p, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: 1 << 20, OnDemand: true})
		check(err)
		b, err := p.Alloc(64, 0)
		check(err)
		check(p.Free(b))
		pools = append(pools, p)
	}
	open := threads()
	for _, p := range pools {
		check(p.Finalize())
	}
	// A thread that has been joined is listed for a moment longer.
	for deadline := time.Now().Add(5 * time.Second); threads() > before && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	fmt.Println(open-before, threads()-before)
}

// warmUp blocks many threads at once. They stay, idle.
func warmUp() {
	var pipe [2]int
	check(unix.Pipe(pipe[:]))
	var blocked sync.WaitGroup
	for range spare {
		blocked.Go(func() { _, _ = unix.Read(pipe[0], make([]byte, 1)) })
	}
	for threads() <= spare {
		time.Sleep(time.Millisecond)
	}
	check(unix.Close(pipe[1]))
	blocked.Wait()
}

func threads() int {
	tasks, err := os.ReadDir("/proc/self/task")
	check(err)
	return len(tasks)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
