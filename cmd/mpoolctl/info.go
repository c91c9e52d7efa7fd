package main

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/machine"
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/registry"
)

func infoCommand() *cobra.Command {
	var flags configFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show the components, the machine's resources, and every parameter",
		Long: `Info shows which component a program would get with this configuration, whether
each of the others can run here, what the machine has and lacks for pools, and
every parameter with its value and origin.
It opens no pool. Without --pool it also checks every named pool.`,
		Example: "  mpoolctl info --config pools.yaml --pool frames",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := flags.load()
			if err != nil {
				return err
			}
			write := writeInfo
			if asJSON {
				write = writeInfoJSON
			}
			named := cfg.Pools(linkedNames())
			pools := []string{flags.pool}
			if flags.pool == "" {
				pools = append(pools, named...)
			}
			const maxReported = 10
			var errs []error
			for d, err := range describeAll(cfg, pools) {
				if err == nil && d.Pool == flags.pool {
					err = write(cmd.OutOrStdout(), d, named, machine.Examine(d.Values))
				}
				// Every named pool would repeat the mistakes of the default one.
				if err != nil {
					if errs = append(errs, err); d.Pool == flags.pool || len(errs) == maxReported {
						break
					}
				}
			}
			return errors.Join(errs...)
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// statusOf returns a line for the table of components, and any further lines,
// such as a plugin's standard error.
func statusOf(c registry.Candidate) (first, rest string) {
	status := cmp.Or(c.PassedOver, "selected")
	if c.Unavailable != nil && c.LeftOut {
		status += "; " + c.Unavailable.Error()
	}
	first, rest, _ = strings.Cut(status, "\n")
	return first, rest
}

func writeInfo(w io.Writer, d registry.Description, pools []string, m machine.Report) error {
	var out strings.Builder
	t := newTable(&out)
	// Help goes in the last column, where its length widens nothing else.
	settings := func(list []config.Setting) {
		t.row("  PARAMETER", "TYPE", "VALUE", "ORIGIN", "MEANING")
		for _, s := range list {
			t.row("  "+s.Name, s.Type.String(), cmp.Or(s.Value, `""`), s.Origin.String(), s.Help)
		}
	}

	name := cmp.Or(d.Pool, "(default)")
	if !d.Configured {
		name += " (not configured, so it takes everything from mpool)"
	}
	t.row("pool", name)
	t.row("selected", cmp.Or(d.Selected, "nothing: no candidate can run here"))
	if len(pools) > 0 {
		t.row("named pools", strings.Join(pools, ", "))
	}
	t.row()
	t.row("COMPONENT", "PRIORITY", "RUNS HERE", "STATUS")
	for _, c := range d.Components {
		runs := "yes"
		if c.Unavailable != nil {
			runs = "no"
		}
		status, rest := statusOf(c)
		if rest != "" {
			status += " (see " + c.Name + " below)"
		}
		t.row(c.Name, c.Priority, runs, status)
	}
	t.row()
	writeMachine(t, m)
	t.row()
	t.row("Any component")
	settings(d.Settings)
	for _, c := range d.Components {
		t.row()
		t.row(c.Name + ": " + c.Help)
		if _, rest := statusOf(c); rest != "" {
			for line := range strings.SplitSeq(rest, "\n") {
				t.row("  | " + strings.TrimSpace(line))
			}
		}
		if len(c.Settings) > 0 {
			settings(c.Settings)
		}
	}
	if err := t.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, out.String())
	return err
}
