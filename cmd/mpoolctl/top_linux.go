package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
)

const minInterval = 50 * time.Millisecond

// topJSON is what top prints. Scripts read it, so fields are only ever added.
type topJSON struct {
	Segment             segmentJSON `json:"segment"`
	Peers               []peerJSON  `json:"peers"`
	FreeBytes           int64       `json:"free_bytes"`
	LargestFreeRunBytes int64       `json:"largest_free_run_bytes"`
	Queues              []queueJSON `json:"queues"`
	Store               storeJSON   `json:"store"`
}

// storeJSON has no counts if it has an error.
type storeJSON struct {
	Names    *int64 `json:"names,omitempty"`
	Bytes    *int64 `json:"bytes,omitempty"`
	Loads    *int64 `json:"loads,omitempty"`
	MaxNames int    `json:"max_names"`
	Error    string `json:"error,omitempty"`
}

func describeStore(r shmfile.Report) storeJSON {
	if r.NamesDamage != nil {
		return storeJSON{MaxNames: format.NameLimit(r.Size), Error: r.NamesDamage.Error()}
	}
	return storeJSON{Names: &r.Names.Stored.Buffers, Bytes: &r.Names.Stored.Bytes, Loads: &r.Names.Loading, MaxNames: format.NameLimit(r.Size)}
}

func topCommand() *cobra.Command {
	var flags segmentFlags
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "top NAME",
		Short: "Watch a segment's usage by peer, and a map of its free space",
		Long: `Top shows what each peer holds and waits for, what waits in each queue, what is stored under names, and where the pool is in use. It only reads.
At a terminal it redraws until q or Ctrl-C. Otherwise it prints one snapshot.

Peers work on meanwhile, so the figures of a busy pool need not add up. A free block beside a
live one serves only its own size, and counts as neither live nor free. A PID is from the
peer's own namespace. Besides room in the pool, up to eight of a peer's waits are shown.`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(*cobra.Command, []string) error {
			if interval < minInterval {
				return fmt.Errorf("--interval %v is too short: give at least %v", interval, minInterval)
			}
			return nil
		}),
	}
	cmd.Flags().DurationVar(&interval, "interval", time.Second, "redraw after this `TIME`")
	return flags.command(cmd, func(w io.Writer, dir string, args []string) error {
		name := args[0]
		report, err := shmfile.Survey(dir, name, plainPage.stretches(), true)
		terminal := display.Terminal(w)
		switch {
		case err != nil:
			return err
		case terminal != nil && !flags.json:
			return watch(untilSignal(cmd.Context()), terminal, dir, name, interval)
		case !report.Ready:
			return fmt.Errorf("segment %q is half created or removed: try again, or run mpoolctl gc if its process died", name)
		case flags.json:
			return writeJSON(w, topJSON{
				describeSegment(name, report), describePeers(report), report.Space.FreeBytes, report.Space.LargestFreeRun,
				describeQueues(report.Queues), describeStore(report),
			})
		}
		_, err = fmt.Fprintln(w, strings.Join(plainPage.lines(name, report), "\n"))
		return err
	})
}

// A surveyor spends at most a tenth of its time on counting names. In between it repeats the last count.
type surveyor struct {
	counted   shmfile.Report
	nextCount time.Time
}

func (s *surveyor) survey(dir, name string, stretches int) (shmfile.Report, error) {
	began := time.Now()
	count := !began.Before(s.nextCount)
	report, err := shmfile.Survey(dir, name, stretches, count)
	if count {
		s.counted, s.nextCount = report, began.Add(10*time.Since(began))
	}
	report.Names, report.NamesDamage = s.counted.Names, s.counted.NamesDamage
	return report, err
}

// watch redraws until the user quits or the segment is gone.
func watch(ctx context.Context, terminal *os.File, dir, name string, interval time.Duration) (err error) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	screen, err := display.OpenScreen(os.Stdin, terminal)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, screen.Close()) }()
	var s surveyor
	for {
		page := pageFor(screen.Size())
		// Nothing stays open in between, which would keep a removed segment's memory.
		report, err := s.survey(dir, name, page.stretches())
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("segment %q has been removed", name)
		} else if err != nil {
			return err
		}
		if err := screen.Draw(page.lines(name, report)); err != nil {
			return err
		}
		select {
		case <-time.After(interval):
		case <-resized:
		case <-screen.Quit:
			return nil
		case <-ctx.Done():
			if errors.Is(context.Cause(ctx), signalError{syscall.SIGINT}) {
				return nil // Ctrl-C, when standard input is not the terminal
			}
			return context.Cause(ctx)
		}
	}
}
