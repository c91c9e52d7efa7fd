package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/internal/shmfile"
)

// removalJSON is one row of gc and rm. Scripts read it, so fields are only ever added.
type removalJSON struct {
	Name   string `json:"name"`
	Action string `json:"action"`
	Reason string `json:"reason,omitempty"`
}

func writeRemovals(w io.Writer, removals []removalJSON, asJSON bool) error {
	if asJSON {
		return writeJSON(w, removals)
	}
	t := newTable(w)
	for _, r := range removals {
		if r.Reason == "" {
			t.row(strings.ReplaceAll(r.Action, "_", " "), r.Name)
		} else {
			t.row(r.Action, r.Name, r.Reason)
		}
	}
	return t.Flush()
}

func gcCommand() *cobra.Command {
	var flags segmentFlags
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Remove the segments whose peers all died",
		Long:  "Gc removes the segments that have no living peer and are not persistent. It keeps any that it cannot read.",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be removed, and remove nothing")
	return flags.command(cmd, func(w io.Writer, dir string, _ []string) error {
		names, err := shmfile.List(dir)
		if err != nil {
			return err
		}
		removals := []removalJSON{}
		for _, name := range names {
			switch err := shmfile.Remove(dir, name, false, dryRun); {
			case errors.Is(err, fs.ErrNotExist): // its last peer has just left
			case err != nil:
				removals = append(removals, removalJSON{name, "kept", err.Error()})
			case dryRun:
				removals = append(removals, removalJSON{Name: name, Action: "would_remove"})
			default:
				removals = append(removals, removalJSON{Name: name, Action: "removed"})
			}
		}
		return writeRemovals(w, removals, flags.json)
	})
}

func rmCommand() *cobra.Command {
	var flags segmentFlags
	cmd := &cobra.Command{Use: "rm NAME", Short: "Remove a segment that has no living peer, even a persistent one", Args: cobra.ExactArgs(1)}
	return flags.command(cmd, func(w io.Writer, dir string, args []string) error {
		err := shmfile.Remove(dir, args[0], true, false)
		if errors.Is(err, shmfile.ErrInUse) {
			return fmt.Errorf("segment %q was kept, as %w: end the processes that mpoolctl peers lists", args[0], err)
		}
		if err != nil {
			return err
		}
		return writeRemovals(w, []removalJSON{{Name: args[0], Action: "removed"}}, flags.json)
	})
}
