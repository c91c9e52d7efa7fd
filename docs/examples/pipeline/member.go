package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/mcapool/mcapool/mpool"
)

// A member is one life of the producer or of a consumer.
type member struct {
	*exec.Cmd
	life uint32 // no two processes of a run have the same
}

// startMember runs this program as role. It passes the files on and leaves them open.
func startMember(role string, life uint32, stdin, stdout *os.File) (member, error) {
	program, err := os.Executable()
	if err != nil {
		return member{}, err
	}
	cmd := exec.Command(program, role, fmt.Sprint(life))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, os.Stderr
	return member{cmd, life}, cmd.Start()
}

// runMember is the child's side of startMember.
func runMember(args []string) error {
	life, err := strconv.ParseUint(args[len(args)-1], 10, 32)
	run := map[string]func(mpool.Mpool, uint32) error{"producer": produce, "consumer": consume}[args[0]]
	if err != nil || run == nil {
		return fmt.Errorf("unknown arguments %q: run it with none", args)
	}
	pool, err := openPool(false)
	if err != nil {
		return err
	}
	return errors.Join(run(pool, uint32(life)), pool.Finalize())
}

// kill sends SIGKILL, and fails if the member had already ended by itself.
func (m member) kill() error {
	if err := m.Process.Kill(); err != nil {
		return err
	}
	if err := m.Wait(); m.ProcessState == nil || m.ProcessState.Exited() {
		return errors.Join(fmt.Errorf("%s ended before it was killed", m.Args[1:]), err)
	}
	return nil
}
