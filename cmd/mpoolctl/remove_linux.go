package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/shmfile"
)

// removalJSON is one row of gc and rm. Scripts read it, so fields are only ever added.
type removalJSON struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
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

func (s storedSegment) remove(dir string, persistent, dryRun bool) error {
	if s.kind == rawKind {
		return rawfile.Remove(dir, s.name, persistent, dryRun)
	}
	return shmfile.Remove(dir, s.name, persistent, dryRun)
}

func gcCommand() *cobra.Command {
	var flags segmentFlags
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Remove the segments whose peers all died",
		Long:  "Gc removes the segments that have no living peer and are not persistent or kept by names or a queue. It keeps any that it cannot read, and raw segments that may still be wanted.",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be removed, and remove nothing")
	return flags.command(cmd, func(w io.Writer, dir string, _ []string) error {
		stored, err := listSegments(dir)
		if err != nil {
			return err
		}
		removals := []removalJSON{}
		for _, s := range stored {
			switch err := s.remove(dir, false, dryRun); {
			case errors.Is(err, fs.ErrNotExist): // its last peer has just left
			case err != nil:
				removals = append(removals, removalJSON{s.name, s.kind, "kept", err.Error()})
			case dryRun:
				removals = append(removals, removalJSON{Name: s.name, Kind: s.kind, Action: "would_remove"})
			default:
				removals = append(removals, removalJSON{Name: s.name, Kind: s.kind, Action: "removed"})
			}
		}
		return writeRemovals(w, removals, flags.json)
	})
}

func rmCommand() *cobra.Command {
	flags := segmentFlags{raw: true}
	var kind string
	cmd := &cobra.Command{Use: "rm NAME", Short: "Remove a segment that has no living peer, even one that is persistent or has names or messages"}
	cmd.Flags().StringVar(&kind, "kind", "", "remove only a segment of this `KIND`: pool or raw")
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(1), func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("kind") && kind != poolKind && kind != rawKind {
			return fmt.Errorf(`invalid argument %q for "--kind" flag: use %s or %s`, kind, poolKind, rawKind)
		}
		return nil
	})
	return flags.command(cmd, func(w io.Writer, dir string, args []string) error {
		s, err := findSegment(dir, args[0], kind)
		if err != nil {
			return err
		}
		switch err := s.remove(dir, true, false); {
		case errors.Is(err, shmfile.ErrInUse):
			return fmt.Errorf("segment %q was kept, as %w: end the processes that mpoolctl peers lists", s.name, err)
		case errors.Is(err, rawfile.ErrInUse):
			return fmt.Errorf("raw segment %q was kept, as %w: end the processes that map its file, which fuser lists", s.name, err)
		case err != nil:
			return err
		}
		return writeRemovals(w, []removalJSON{{Name: s.name, Kind: s.kind, Action: "removed"}}, flags.json)
	})
}

// findSegment never guesses between a pool and a raw segment of one name. Kind may be empty.
func findSegment(dir, name, kind string) (storedSegment, error) {
	if kind == poolKind || !rawfile.Exists(dir, name) {
		if kind == rawKind {
			return storedSegment{}, fmt.Errorf("%s has no raw segment named %q: mpoolctl ls lists them", dir, name)
		}
		return storedSegment{name, poolKind}, nil
	}
	pools, err := shmfile.List(dir)
	if kind == "" && slices.Contains(pools, name) {
		err = fmt.Errorf("%s has both a pool and a raw segment named %q: add --kind pool or --kind raw", dir, name)
	}
	return storedSegment{name, rawKind}, err
}
