package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
)

// checkJSON is what check prints. Scripts read it, so fields are only ever added.
type checkJSON struct {
	Name     string   `json:"name"`
	OK       bool     `json:"ok"`
	Problems []string `json:"problems"`
}

func checkCommand() *cobra.Command {
	var flags segmentFlags
	cmd := &cobra.Command{
		Use:   "check NAME",
		Short: "Verify a segment's invariants",
		Long: `Check verifies a segment's metadata, with its queues and names, and lists up to 100
problems. It changes nothing, and is safe on a pool that is in use. Peers that are busy,
stopped or dead are no problem. That every free block can be found is verified only
while no peer is attached.`,
		Args: cobra.ExactArgs(1),
	}
	return flags.command(cmd, func(w io.Writer, dir string, args []string) error {
		name := args[0]
		report, err := shmfile.Inspect(dir, name, true)
		var failure error
		switch {
		case errors.Is(err, mpool.ErrCorrupt):
			// It may be a newer release's, and sound. The reason has the remedy.
			report.Problems, failure = []string{err.Error()}, fmt.Errorf("segment %q cannot be read", name)
		case err != nil:
			return err
		case !report.Ready && report.InUse:
			return fmt.Errorf("segment %q was not checked, as a process is creating or removing it: try again", name)
		case !report.Ready:
			return fmt.Errorf("segment %q was not checked, as a process died while creating or removing it: run mpoolctl gc", name)
		case len(report.Problems) > 0:
			failure = fmt.Errorf("segment %q is damaged: end its peers, then remove it with mpoolctl rm", name)
		}
		return errors.Join(failure, writeCheck(w, name, report, flags.json))
	})
}

func writeCheck(w io.Writer, name string, report shmfile.Report, asJSON bool) error {
	sound := len(report.Problems) == 0
	if asJSON {
		return writeJSON(w, checkJSON{name, sound, append([]string{}, report.Problems...)})
	}
	lines := report.Problems
	if sound {
		s := describeSegment(name, report)
		names := ""
		if report.HasNames {
			names = fmt.Sprintf(", names: %d", report.Names.Stored.Buffers)
		}
		lines = []string{fmt.Sprintf("%s: ok (live buffers: %d, living peers: %d, dead peers: %d%s)", name, s.LiveBuffers, s.Peers, s.DeadPeers, names)}
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, display.Line(line)); err != nil {
			return err
		}
	}
	return nil
}
