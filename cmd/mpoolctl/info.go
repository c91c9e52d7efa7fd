package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/registry"
)

func infoCommand() *cobra.Command {
	var flags configFlags
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show the components, and every parameter with its value and origin",
		Long: `Info shows which component a program would get with this configuration, whether
each of the others can run here, and every parameter with its value and origin.
It opens no pool. Without --pool it also checks every named pool.`,
		Example: "  mpoolctl info --config pools.yaml --pool frames",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := flags.load()
			if err != nil {
				return err
			}
			description, err := registry.Describe(cfg, flags.pool)
			if err != nil {
				return err
			}
			if err := writeInfo(cmd.OutOrStdout(), description, cfg.Pools()); err != nil || flags.pool != "" {
				return err
			}
			return checkNamedPools(cfg)
		},
	}
	flags.addTo(cmd)
	return cmd
}

// checkNamedPools finds the mistakes that the default pool's description leaves out.
func checkNamedPools(cfg *config.Config) error {
	const maxReported = 10
	var errs []error
	for _, pool := range cfg.Pools() {
		if _, err := registry.Describe(cfg, pool); err != nil {
			if errs = append(errs, err); len(errs) == maxReported {
				break
			}
		}
	}
	return errors.Join(errs...)
}

func writeInfo(w io.Writer, d registry.Description, pools []string) error {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = display.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	// Help goes in the last column, where its length widens nothing else.
	settings := func(list []config.Setting) {
		row("  PARAMETER", "TYPE", "VALUE", "ORIGIN", "MEANING")
		for _, s := range list {
			row("  "+s.Name, s.Type.String(), cmp.Or(s.Value, `""`), s.Origin.String(), s.Help)
		}
	}

	name := cmp.Or(d.Pool, "(default)")
	if d.Pool != "" && !slices.ContainsFunc(pools, func(p string) bool { return spelling.Fold(p) == spelling.Fold(d.Pool) }) {
		name += " (not configured, so it takes everything from mpool)"
	}
	row("pool", name)
	row("selected", cmp.Or(d.Selected, "nothing: no candidate can run here"))
	if len(pools) > 0 {
		row("named pools", strings.Join(pools, ", "))
	}
	row()
	row("COMPONENT", "PRIORITY", "RUNS HERE", "STATUS")
	for _, c := range d.Components {
		runs, status := "yes", cmp.Or(c.PassedOver, "selected")
		if c.Unavailable != nil {
			runs = "no"
			if !strings.HasPrefix(status, "cannot run here") {
				status += "; " + c.Unavailable.Error()
			}
		}
		row(c.Name, fmt.Sprint(c.Priority), runs, status)
	}
	row()
	row("Any component")
	settings(d.Settings)
	for _, c := range d.Components {
		row()
		row(c.Name + ": " + c.Help)
		settings(c.Settings)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, out.String())
	return err
}
