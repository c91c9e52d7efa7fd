package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// resizeJSON is what resize prints. Scripts read it, so fields are only ever added.
type resizeJSON struct {
	Name          string `json:"name"`
	CapacityBytes int64  `json:"capacity_bytes"`
}

func resizeCommand() *cobra.Command {
	var flags segmentFlags
	return flags.command(&cobra.Command{
		Use:   "resize NAME SIZE",
		Short: "Enlarge a shared pool while its peers run",
		Long:  "Resize raises a segment's size, up to the sm.max_size that it was created with. Peers configured with the old size or the new one can join it.",
		Args:  cobra.ExactArgs(2),
	}, func(w io.Writer, dir string, args []string) error {
		size, err := parseSize(args[1])
		if err != nil {
			return err
		}
		var stats mpool.Stats
		err = asPeer(dir, args[0], anyAccess, func(pool mpool.Mpool) (err error) {
			if err = sm.Resize(pool, size); err == nil {
				stats, err = mpool.StatsOf(pool)
			}
			return err
		})
		switch {
		case err != nil:
		case flags.json:
			err = writeJSON(w, resizeJSON{args[0], stats.CapacityBytes})
		default:
			_, err = fmt.Fprintf(w, "%s has %s\n", display.Line(args[0]), roughly(stats.CapacityBytes))
		}
		return err
	})
}

// parseSize reads a size as a config file would.
func parseSize(text string) (int, error) {
	cfg, err := config.Load(config.Set("mpool.sm.size", text))
	if err != nil {
		return 0, err
	}
	values, err := cfg.Resolve("", config.Param{Name: "sm.size", Type: config.Size, Default: "0"})
	return values.Size("sm.size"), err
}
