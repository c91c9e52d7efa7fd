package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/stream"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/rdma"
	"github.com/mcapool/mcapool/registry"
)

const generatedSize = 256 << 20

func demoCommand() *cobra.Command {
	var flags configFlags
	cmd := &cobra.Command{
		Use:   "demo [FILE]",
		Short: "Stream a file through a pool to a second process",
		Long: `Demo reads FILE into buffers of the configured pool (sm if none is configured)
and queues them for a second process. It prints the SHA-256 that each side
computed, and the throughput. Without FILE it generates its input. On a pool
that cannot be shared it streams by RDMA WRITE if the pool is registered with a
device, and between goroutines if not.

FILE may be any number of times the pool's size. The throughput includes reading
and hashing. Unless sm.name is set, the demo makes up a name, and shares no segment.
If one process is killed the other cleans up; killing both leaves files for gc.`,
		Example: "  mpoolctl demo\n  mpoolctl demo --mca mpool_sm_size 4M video.mkv",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			d := demo{out: cmd.OutOrStdout(), status: cmd.ErrOrStderr()}
			if len(args) == 0 {
				d.input, d.inputName = stream.Generate(generatedSize), "generated"
			} else {
				if d.input, err = stream.Open(args[0]); err != nil {
					return err
				}
				d.inputName = args[0]
			}
			defer d.input.Close()
			return d.run(cmd.Context(), &flags)
		},
	}
	flags.addTo(cmd)
	return cmd
}

type demo struct {
	input       *stream.Input
	inputName   string
	out, status io.Writer
	outErr      error
}

func (d *demo) run(ctx context.Context, flags *configFlags) error {
	cfg, smNotes, err := demoConfig(flags)
	if err != nil {
		return err
	}
	// Until here there is nothing to clean up, and a signal may end the process
	// even while it waits to open a named pipe.
	ctx = untilSignal(ctx)
	var selected string
	var notes []string
	pool, err := registry.Open(cfg, flags.pool, registry.WithTrace(func(component string, err error) {
		if err != nil {
			notes = append(notes, fmt.Sprintf("%s was passed over: %v", component, err))
		} else {
			selected = component
		}
	}))
	if err != nil {
		return err
	}
	d.print("pool", "%s, %s", selected, capacityOf(pool))
	if selected == "sm" {
		notes = append(notes, smNotes...)
	}
	for _, note := range notes {
		d.print("note", "%s", note)
	}
	d.print("input", "%s", d.inputName)
	result, err := d.stream(ctx, pool)
	finalizeErr := pool.Finalize()
	// A signal may have ended the consumer too, so it is reported in place of that error.
	if err := errors.Join(cmp.Or(context.Cause(ctx), err), finalizeErr); err != nil {
		return err
	}

	d.print("producer", "%x", result.Produced)
	d.print("consumer", "%x", result.Consumed)
	seconds := result.Elapsed.Seconds()
	d.print("moved", "%s in %.2f s, %.1f MiB/s, in buffers of %s",
		quantity.Bytes(result.Bytes), seconds, float64(result.Bytes)/(1<<20)/seconds, quantity.Bytes(result.ChunkSize))
	if result.Produced != result.Consumed {
		return fmt.Errorf("%w: the digests differ: something else wrote to the pool's buffers", mpool.ErrCorrupt)
	}
	return d.outErr
}

func (d *demo) stream(ctx context.Context, pool mpool.Mpool) (stream.Result, error) {
	consumer, route, err := chooseRoute(pool)
	if err != nil {
		return stream.Result{}, err
	}
	d.print("route", "%s", route)
	bar := display.NewProgress(d.status, d.input.Size)
	defer func() { _ = bar.Clear() }() // failing to draw the bar is no error
	return stream.Run(ctx, pool, d.input, consumer, func(n int) { _ = bar.Add(n) })
}

// chooseRoute starts the first consumer that the pool can reach.
func chooseRoute(pool mpool.Mpool) (consumer stream.Consumer, route string, err error) {
	if consumer, pid, err := startConsumer(pool); !errors.Is(err, errors.ErrUnsupported) {
		return consumer, fmt.Sprintf("by a queue to process %d", pid), err
	}
	if pd, err := rdma.ProtectionDomain(pool); err == nil {
		consumer, err := stream.StartRDMA(pool, pd)
		if errors.Is(err, errors.ErrUnsupported) {
			return stream.StartGoroutine(pool), fmt.Sprintf("between goroutines, since the demo cannot use RDMA WRITE here: %v", err), nil
		}
		return consumer, "by RDMA WRITE between two queue pairs of this process", err
	}
	return stream.StartGoroutine(pool), "between goroutines, since this pool cannot be shared with another process", nil
}

func (d *demo) print(label, format string, args ...any) {
	_, err := fmt.Fprintf(d.out, "%-9s %s\n", label, display.Line(fmt.Sprintf(format, args...)))
	d.outErr = cmp.Or(d.outErr, err)
}

func capacityOf(pool mpool.Mpool) string {
	stats, err := mpool.StatsOf(pool)
	if err != nil || stats.CapacityBytes == 0 {
		return "no size limit"
	}
	return quantity.Bytes(stats.CapacityBytes)
}
