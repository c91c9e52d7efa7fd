package main

import (
	"cmp"
	"fmt"
	"io"
	"os/user"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/internal/format"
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

	// A segment in format 1 has none of the first three.
	Label string     `json:"label,omitempty"`
	UID   *uint32    `json:"uid,omitempty"`
	User  string     `json:"user,omitempty"`
	Waits []waitJSON `json:"waits"`
}

type waitJSON struct {
	For     string `json:"for"`
	Buffers int64  `json:"buffers,omitempty"`
	Bytes   int64  `json:"bytes,omitempty"`
	Queue   string `json:"queue,omitempty"`
	Name    string `json:"name,omitempty"`
}

func peersCommand() *cobra.Command {
	var flags segmentFlags
	cmd := &cobra.Command{Use: "peers NAME", Short: "Show a segment's peers, and what each holds and waits for", Args: cobra.ExactArgs(1)}
	return flags.command(cmd, func(w io.Writer, dir string, args []string) error {
		report, err := shmfile.Inspect(dir, args[0], false)
		if err != nil {
			return err
		}
		if !flags.json {
			return writePeers(w, report, true)
		}
		return writeJSON(w, describePeers(report))
	})
}

func describePeers(report shmfile.Report) []peerJSON {
	peers := []peerJSON{}
	for _, p := range report.Peers {
		row := peerJSON{
			Slot: p.Slot, PID: p.PID, Alive: report.Alive[p.Slot], Label: p.Label, User: userOf(p), Waits: []waitJSON{},
			HeldBuffers: p.Held.Buffers, HeldBytes: p.Held.Bytes, SharedBuffers: p.Shared.Buffers, SharedBytes: p.Shared.Bytes,
		}
		if p.Label != "" {
			row.UID = &p.UID
		}
		for _, w := range p.Waits {
			wait := waitJSON{For: w.Kind.String(), Buffers: w.Wanted.Buffers, Bytes: w.Wanted.Bytes, Queue: w.Name}
			if w.Kind == format.ForLoad {
				wait.Queue, wait.Name = "", w.Name
			}
			row.Waits = append(row.Waits, wait)
		}
		peers = append(peers, row)
	}
	return peers
}

// userNames spares top a question to the name service for each peer at each redraw.
var userNames = map[uint32]string{}

// userOf returns the name of a peer's user, or else the number.
func userOf(p format.PeerUsage) string {
	if p.Label == "" {
		return ""
	}
	if userNames[p.UID] == "" {
		userNames[p.UID] = strconv.FormatUint(uint64(p.UID), 10)
		if u, err := user.LookupId(userNames[p.UID]); err == nil {
			userNames[p.UID] = u.Username
		}
	}
	return userNames[p.UID]
}

func describeWaits(waits []format.Wait) string {
	var texts []string
	for _, w := range waits {
		text := map[format.WaitKind]string{
			format.ForRoom:      "room for " + roughly(w.Wanted.Bytes),
			format.ForBudget:    "room in its quota or a budget",
			format.ForQueueRoom: "room in queue " + w.Name,
			format.ForAck:       "its own Ack in queue " + w.Name,
			format.ForLoad:      "the load of " + w.Name,
			format.ForMessage:   "a message from queue " + w.Name,
		}[w.Kind]
		if w.Wanted.Buffers > 1 {
			text += fmt.Sprintf(" in %d buffers", w.Wanted.Buffers)
		}
		texts = append(texts, text)
	}
	return cmp.Or(strings.Join(texts, ", "), "-")
}

func writePeers(w io.Writer, report shmfile.Report, withWaits bool) error {
	t := newTable(w)
	row := func(cells ...any) {
		if !withWaits {
			cells = cells[:len(cells)-1]
		}
		t.row(cells...)
	}
	row("SLOT", "PID", "STATE", "HELD", "HELD SIZE", "SHARED", "SHARED SIZE", "USER", "LABEL", "WAITS FOR")
	for _, p := range report.Peers {
		state := "dead"
		if report.Alive[p.Slot] {
			state = "alive"
		}
		row(p.Slot, p.PID, state, p.Held.Buffers, roughly(p.Held.Bytes), p.Shared.Buffers, roughly(p.Shared.Bytes),
			orDash(userOf(p)), orDash(p.Label), describeWaits(p.Waits))
	}
	if report.Transit.Buffers > 0 {
		row("-", "-", "in transit", report.Transit.Buffers, roughly(report.Transit.Bytes), "-", "-", "-", "-", "-")
	}
	return t.Flush()
}

func writeWaits(w io.Writer, peers []format.PeerUsage) error {
	t := newTable(w)
	t.row("SLOT", "LABEL", "WAITS FOR")
	for _, p := range peers {
		t.row(p.Slot, p.Label, describeWaits(p.Waits))
	}
	return t.Flush()
}
