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
		Long:  "Check verifies a segment's metadata. It changes nothing, and is safe on a pool that is in use.",
		Args:  cobra.ExactArgs(1),
	}
	return flags.command(cmd, func(w io.Writer, dir string, args []string) error {
		name := args[0]
		report, err := shmfile.Inspect(dir, name, true)
		if errors.Is(err, mpool.ErrCorrupt) {
			report.Problems, err = []string{err.Error()}, nil
		}
		if err != nil {
			return err
		}
		sound := len(report.Problems) == 0
		switch {
		case flags.json:
			err = writeJSON(w, checkJSON{name, sound, append([]string{}, report.Problems...)})
		case sound:
			_, err = fmt.Fprintf(w, "%s: ok, with %d live buffers and %d peers\n", display.Line(name), report.Live.Buffers, len(report.Peers))
		default:
			for _, problem := range report.Problems {
				fmt.Fprintln(w, display.Line(problem))
			}
		}
		if !sound {
			return fmt.Errorf("segment %q is damaged: end its peers, then remove it", name)
		}
		return err
	})
}
