package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/sys"
)

// segmentJSON is one row of ls. Scripts read it, so fields are only ever added.
type segmentJSON struct {
	Name            string `json:"name"`
	Kind            string `json:"kind"`
	State           string `json:"state"`
	Error           string `json:"error,omitempty"`
	Path            string `json:"path"`
	UID             int    `json:"uid"`
	Persist         bool   `json:"persist"`
	Peers           int    `json:"peers"`
	DeadPeers       int    `json:"dead_peers"`
	CapacityBytes   int64  `json:"capacity_bytes"`
	CommittedBytes  int64  `json:"committed_bytes"`
	MetadataBytes   int64  `json:"metadata_bytes"`
	LiveBuffers     int64  `json:"live_buffers"`
	LiveBytes       int64  `json:"live_bytes"`
	TransitBuffers  int64  `json:"transit_buffers"`
	TransitBytes    int64  `json:"transit_bytes"`
	Recoveries      int64  `json:"recoveries"`
	TransitExpiries int64  `json:"transit_expiries"`
	Format          int    `json:"format"`

	KeptByQueues []string `json:"kept_by_queues,omitempty"`
	KeptByNames  bool     `json:"kept_by_names,omitempty"`
}

func describeSegment(name string, r shmfile.Report) segmentJSON {
	s := segmentJSON{
		Name: name, Kind: poolKind, Path: r.DataPath, UID: sys.OwnerOf(r.Info), Persist: r.Persist,
		CapacityBytes: int64(r.Size), CommittedBytes: r.CommittedBytes, MetadataBytes: r.MetadataBytes,
		Recoveries: r.Recoveries, TransitExpiries: r.Expiries, Format: r.Version, KeptByNames: r.Kept && r.HasNames,
		LiveBuffers: r.Live.Buffers, LiveBytes: r.Live.Bytes, TransitBuffers: r.Transit.Buffers, TransitBytes: r.Transit.Bytes,
	}
	for _, peer := range r.Peers {
		if r.Alive[peer.Slot] {
			s.Peers++
		} else {
			s.DeadPeers++
		}
	}
	for _, q := range r.Queues {
		if r.Kept && q.Outlasts() {
			s.KeptByQueues = append(s.KeptByQueues, q.Name)
		}
	}
	switch {
	case r.InUse && r.Ready:
		s.State = "live"
	case r.InUse && r.Version == 0:
		s.State = "unlinked"
	case r.InUse:
		s.State = "changing"
	case r.Ready && (r.Persist || r.Kept):
		s.State = "idle"
	default:
		s.State = "abandoned"
	}
	return s
}

// whyKept is the last cell in the row of a segment that only its names or queues keep. Other rows have none.
func (s segmentJSON) whyKept() []any {
	if s.State != "idle" || s.Persist {
		return nil
	}
	var reasons, commands []string
	if s.KeptByNames {
		reasons, commands = []string{"names"}, []string{"names"}
	}
	if len(s.KeptByQueues) > 0 {
		why := fmt.Sprintf("queue %q", s.KeptByQueues[0])
		if more := len(s.KeptByQueues) - 1; more > 0 {
			why += fmt.Sprintf(" and %d more", more)
		}
		reasons, commands = append(reasons, why), append(commands, "queues")
	}
	return []any{"kept by " + strings.Join(reasons, ", and by ") + ": see mpoolctl " + strings.Join(commands, " and ")}
}

func describeRaw(name string, r rawfile.Report) segmentJSON {
	s := segmentJSON{
		Name: name, Kind: rawKind, Format: int(r.Version), Path: r.Path, UID: r.UID, Persist: r.Wanted() != nil, Peers: r.Peers,
		CapacityBytes: int64(r.Control + r.Data), CommittedBytes: r.CommittedBytes,
	}
	switch {
	case r.Peers > 0:
		s.State = "live"
	case !r.Tracked:
		s.State = "unknown"
	case s.Persist:
		s.State = "idle"
	default:
		s.State = "abandoned"
	}
	return s
}

func (s storedSegment) describe(dir string) (segmentJSON, error) {
	if s.kind == rawKind {
		report, err := rawfile.Inspect(dir, s.name)
		return describeRaw(s.name, report), err
	}
	report, err := shmfile.Inspect(dir, s.name, false)
	if err != nil {
		return segmentJSON{}, err
	}
	return describeSegment(s.name, report), nil
}

func lsCommand() *cobra.Command {
	var flags segmentFlags
	cmd := &cobra.Command{Use: "ls", Short: "List the shared pools' segments and the raw segments", Args: cobra.NoArgs}
	return flags.command(cmd, func(w io.Writer, dir string, _ []string) error {
		stored, err := listSegments(dir)
		if err != nil {
			return err
		}
		segments := []segmentJSON{}
		for _, s := range stored {
			if row, err := s.describe(dir); err == nil {
				segments = append(segments, row)
			} else if !errors.Is(err, fs.ErrNotExist) {
				segments = append(segments, segmentJSON{Name: s.name, Kind: s.kind, State: "unreadable", Error: err.Error()})
			}
		}
		if flags.json {
			return writeJSON(w, segments)
		}
		t := newTable(w)
		t.row("NAME", "STATE", "PEERS", "SIZE", "BUFFERS", "LIVE", "PERSIST", "KIND")
		for _, s := range segments {
			switch {
			case s.Error != "":
				t.row(s.Name, s.State, "-", "-", "-", "-", "-", s.Kind, s.Error)
			case s.Kind == rawKind:
				t.row(s.Name, s.State, s.Peers, roughly(s.CapacityBytes), "-", "-", s.Persist, s.Kind)
			default:
				t.row(append([]any{s.Name, s.State, s.Peers, roughly(s.CapacityBytes), s.LiveBuffers, roughly(s.LiveBytes), s.Persist, s.Kind}, s.whyKept()...)...)
			}
		}
		return t.Flush()
	})
}
