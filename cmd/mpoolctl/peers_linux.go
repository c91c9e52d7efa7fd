package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/internal/shmfile"
)

// peerJSON is one row of peers. Scripts read it, so fields are only ever added.
type peerJSON struct {
	Slot          int   `json:"slot"`
	PID           int   `json:"pid"`
	Alive         bool  `json:"alive"`
	HeldBuffers   int64 `json:"held_buffers"`
	HeldBytes     int64 `json:"held_bytes"`
	SharedBuffers int64 `json:"shared_buffers"`
	SharedBytes   int64 `json:"shared_bytes"`
}

func peersCommand() *cobra.Command {
	var flags segmentFlags
	cmd := &cobra.Command{Use: "peers NAME", Short: "Show a segment's peers and what each holds", Args: cobra.ExactArgs(1)}
	return flags.command(cmd, func(w io.Writer, dir string, args []string) error {
		report, err := shmfile.Inspect(dir, args[0], false)
		if err != nil {
			return err
		}
		if !flags.json {
			return writePeers(w, report)
		}
		return writeJSON(w, describePeers(report))
	})
}

func describePeers(report shmfile.Report) []peerJSON {
	peers := []peerJSON{}
	for _, p := range report.Peers {
		peers = append(peers, peerJSON{p.Slot, p.PID, report.Alive[p.Slot], p.Held.Buffers, p.Held.Bytes, p.Shared.Buffers, p.Shared.Bytes})
	}
	return peers
}

func writePeers(w io.Writer, report shmfile.Report) error {
	t := newTable(w)
	t.row("SLOT", "PID", "STATE", "HELD", "HELD SIZE", "SHARED", "SHARED SIZE")
	for _, p := range report.Peers {
		state := "dead"
		if report.Alive[p.Slot] {
			state = "alive"
		}
		t.row(p.Slot, p.PID, state, p.Held.Buffers, roughly(p.Held.Bytes), p.Shared.Buffers, roughly(p.Shared.Bytes))
	}
	if report.Transit.Buffers > 0 {
		t.row("-", "-", "in transit", report.Transit.Buffers, roughly(report.Transit.Bytes), "-", "-")
	}
	return t.Flush()
}
