package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/stream"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const consumerName = "demo-consumer"

// consumerCommand is the demo's second process.
func consumerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    consumerName,
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// A terminal signals both processes, and the producer decides for both.
			// If it is killed, this one must live to remove the pool's files.
			signal.Ignore(syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
			pool, err := sm.Inherit()
			if err != nil {
				return err
			}
			return errors.Join(stream.Serve(cmd.Context(), pool, args[0]), pool.Finalize())
		},
	}
}

// startConsumer starts the second process and returns its id. The error is
// [errors.ErrUnsupported] if the pool cannot be shared.
func startConsumer(pool mpool.Mpool) (stream.Consumer, int, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, 0, err
	}
	cmd := exec.Command(self, consumerName)
	if err := sm.Export(pool, cmd); err != nil {
		return nil, 0, err
	}
	consumer, err := stream.StartProcess(pool, cmd)
	if err != nil {
		return nil, 0, err
	}
	return consumer, cmd.Process.Pid, nil
}
