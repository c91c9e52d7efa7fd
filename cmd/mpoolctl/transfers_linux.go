package main

import (
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
)

// transferJSON is one row of transfers and drop. Scripts read it, so fields are only ever added.
type transferJSON struct {
	Handle           string  `json:"handle"`
	Bytes            int     `json:"bytes"`
	SenderPID        int     `json:"sender_pid"`
	SenderState      string  `json:"sender_state"`
	AgeSeconds       float64 `json:"age_seconds"`
	ExpiresInSeconds float64 `json:"expires_in_seconds,omitempty"`
}

var senderStates = map[format.SenderWord]string{format.SenderAttached: "alive", format.SenderLeft: "left", format.SenderKilled: "killed"}

// transferFilter selects the transfers that meet all of its conditions.
type transferFilter struct {
	killed    bool
	pid       int
	olderThan time.Duration
}

func (f *transferFilter) matches(t format.Transfer) bool {
	return (!f.killed || t.Sender == format.SenderKilled) && (f.pid == 0 || t.PID == f.pid) && t.Age >= f.olderThan
}

func transfersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "transfers NAME", Short: "List the transfers that wait to be imported, with their senders and ages"}
	return new(transferFilter).command(cmd, false)
}

func dropCommand() *cobra.Command {
	var filter transferFilter
	var all bool
	cmd := filter.command(&cobra.Command{
		Use:   "drop NAME",
		Short: "Free transfers that nobody will import",
		Long:  "Drop frees the transfers that the same flags make transfers list, and lists them. Their handles go stale. Peers may be running.",
	}, true)
	cmd.Flags().BoolVar(&all, "all", false, "drop every transfer")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if all != (filter == transferFilter{}) {
			return errors.New("say which transfers to drop: either --all, or any of --killed, --pid and --older-than")
		}
		return nil
	})
	return cmd
}

// command completes a command that lists the matching transfers, and may drop them.
func (f *transferFilter) command(cmd *cobra.Command, drop bool) *cobra.Command {
	cmd.Flags().BoolVar(&f.killed, "killed", false, "only those whose sender ended without Finalize")
	cmd.Flags().IntVar(&f.pid, "pid", 0, "only those whose sender had this `PID`")
	cmd.Flags().DurationVar(&f.olderThan, "older-than", 0, "only those that have waited for this `TIME`")
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(1), func(cmd *cobra.Command, _ []string) error {
		if f.olderThan < 0 || cmd.Flags().Changed("pid") && f.pid <= 0 {
			return errors.New("--pid and --older-than take positive values")
		}
		return nil
	})
	var flags segmentFlags
	return flags.command(cmd, func(w io.Writer, dir string, args []string) error {
		transfers, err := shmfile.Transfers(dir, args[0], f.matches, drop)
		if err != nil && (!drop || len(transfers) == 0) {
			return err
		}
		return errors.Join(err, writeTransfers(w, transfers, flags.json))
	})
}

func writeTransfers(w io.Writer, transfers []format.Transfer, asJSON bool) error {
	if asJSON {
		rows := []transferJSON{}
		for _, t := range transfers {
			rows = append(rows, transferJSON{t.Handle.String(), t.Size, t.PID, senderStates[t.Sender], t.Age.Seconds(), t.ExpiresIn.Seconds()})
		}
		return writeJSON(w, rows)
	}
	table := newTable(w)
	table.row("PID", "SENDER", "SIZE", "AGE", "EXPIRES IN", "HANDLE")
	for _, t := range transfers {
		table.row(orDash(t.PID), senderStates[t.Sender], roughly(int64(t.Size)), t.Age.Round(10*time.Millisecond), orDash(t.ExpiresIn), t.Handle)
	}
	return table.Flush()
}

func orDash[T comparable](value T) any {
	if value == *new(T) {
		return "-"
	}
	return value
}
