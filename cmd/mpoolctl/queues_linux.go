package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

// queueJSON is one row of queues. Scripts read it, so fields are only ever added.
type queueJSON struct {
	Name             string  `json:"name"`
	Topic            string  `json:"topic"`
	Depth            int     `json:"depth"`
	DropOldest       bool    `json:"drop_oldest"`
	MaxDeliveries    int     `json:"max_deliveries"`
	Transient        bool    `json:"transient"`
	Waiting          int64   `json:"waiting"`
	WaitingBytes     int64   `json:"waiting_bytes"`
	OldestAgeSeconds float64 `json:"oldest_age_seconds"`
	Unacknowledged   int64   `json:"unacknowledged"`
	Senders          int     `json:"senders"`
	Receivers        int     `json:"receivers"`
	Drops            int64   `json:"drops"`
	Redeliveries     int64   `json:"redeliveries"`
}

// queueChangeJSON is what --purge and --delete print. Fields are only ever added here too.
type queueChangeJSON struct {
	Name    string `json:"name"`
	Action  string `json:"action"`
	Dropped *int   `json:"dropped,omitempty"`
}

func describeQueues(queues []format.QueueUsage) []queueJSON {
	rows := []queueJSON{}
	for _, q := range queues {
		rows = append(rows, queueJSON{
			Name: q.Name, Topic: q.Topic, Depth: q.Depth, DropOldest: q.DropOldest, MaxDeliveries: q.MaxDeliveries, Transient: q.Transient,
			Waiting: q.Waiting.Buffers, WaitingBytes: q.Waiting.Bytes, OldestAgeSeconds: q.Oldest.Seconds(), Unacknowledged: q.Unacknowledged.Buffers,
			Senders: q.Senders, Receivers: q.Receivers, Drops: q.Drops, Redeliveries: q.Redeliveries,
		})
	}
	return rows
}

func writeQueues(w io.Writer, queues []format.QueueUsage) error {
	t := newTable(w)
	t.row("QUEUE", "DEPTH", "WAITING", "SIZE", "OLDEST", "UNACKED", "SENDERS", "RECEIVERS", "DROPS", "REDELIVERIES", "TOPIC")
	for _, q := range queues {
		t.row(q.Name, q.Depth, q.Waiting.Buffers, roughly(q.Waiting.Bytes), orDash(q.Oldest.Round(10*time.Millisecond)),
			q.Unacknowledged.Buffers, q.Senders, q.Receivers, q.Drops, q.Redeliveries, orDash(q.Topic))
	}
	return t.Flush()
}

func queuesCommand() *cobra.Command {
	var flags segmentFlags
	var toPurge, toDelete string
	cmd := &cobra.Command{
		Use:   "queues NAME",
		Short: "List a segment's queues, or purge or delete one",
		Long: `Queues lists each queue as it will be once dead peers are recovered. WAITING counts the
messages that no living receiver has, UNACKED those that one has, and DROPS those that
ended with no acknowledgement.

Only --purge and --delete change anything, and need write access to the segment's files.
Peers may be running, and receivers keep the buffers that they have.`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(cmd *cobra.Command, _ []string) error {
			purges, deletes := cmd.Flags().Changed("purge"), cmd.Flags().Changed("delete")
			if purges && deletes || (purges || deletes) && toPurge+toDelete == "" {
				return errors.New("give either --purge or --delete, with a queue's name")
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&toPurge, "purge", "", "drop the messages that wait in this `QUEUE`")
	cmd.Flags().StringVar(&toDelete, "delete", "", "end this `QUEUE` and its messages")
	for _, flag := range [...]string{"purge", "delete"} {
		_ = cmd.RegisterFlagCompletionFunc(flag, flags.completeQueue) // which fails only for an unknown flag
	}
	return flags.command(cmd, func(w io.Writer, dir string, args []string) error {
		if name := cmp.Or(toPurge, toDelete); name != "" {
			change, err := changeQueue(dir, args[0], name, toPurge != "")
			if err != nil {
				return err
			}
			return change.write(w, flags.json)
		}
		report, err := shmfile.Queues(dir, args[0])
		switch {
		case err != nil:
			return err
		case flags.json:
			return writeJSON(w, describeQueues(report.Queues))
		}
		return writeQueues(w, report.Queues)
	})
}

func (f *segmentFlags) completeQueue(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if dir, err := f.directory(); err == nil && len(args) == 1 {
		report, _ := shmfile.Queues(dir, args[0]) // a shell has nowhere to show an error
		for _, q := range report.Queues {
			if display.Line(q.Name) == q.Name { // which only damage prevents
				names = append(names, q.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// changeQueue purges or deletes a queue, as a peer of its segment.
func changeQueue(dir, segment, name string, purge bool) (change queueChangeJSON, err error) {
	err = asPeer(dir, segment, anyAccess, func(pool mpool.Mpool) (err error) {
		if purge {
			change = queueChangeJSON{name, "purged", new(int)}
			*change.Dropped, err = queue.Purge(pool, name)
		} else {
			change, err = queueChangeJSON{Name: name, Action: "deleted"}, queue.Delete(pool, name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("segment %q has no queue named %q: mpoolctl queues lists them", segment, name)
		}
		return err
	})
	return change, err
}

func (c queueChangeJSON) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return writeJSON(w, c)
	}
	line := c.Action + " " + display.Line(c.Name)
	if c.Dropped != nil {
		line += fmt.Sprintf(", and dropped %d waiting messages", *c.Dropped)
	}
	_, err := fmt.Fprintln(w, line)
	return err
}
