package main

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/machine"
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/spelling"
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
			description, err := registry.Describe(cfg, flags.pool)
			if err != nil {
				return err
			}
			values, err := cfg.Resolve(flags.pool, paramsOf(description)...)
			if err != nil {
				return err
			}
			write := writeInfo
			if asJSON {
				write = writeInfoJSON
			}
			if err := write(cmd.OutOrStdout(), description, cfg.Pools(), machine.Examine(values)); err != nil || flags.pool != "" {
				return err
			}
			return checkNamedPools(cfg)
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func paramsOf(d registry.Description) (params []config.Param) {
	for _, s := range d.Settings {
		params = append(params, s.Param)
	}
	for _, c := range d.Components {
		for _, s := range c.Settings {
			params = append(params, s.Param)
		}
	}
	return params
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
	if d.Pool != "" && !slices.ContainsFunc(pools, func(p string) bool { return spelling.Fold(p) == spelling.Fold(d.Pool) }) {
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
		runs, status := "yes", cmp.Or(c.PassedOver, "selected")
		if c.Unavailable != nil {
			runs = "no"
			if !strings.HasPrefix(status, "cannot run here") {
				status += "; " + c.Unavailable.Error()
			}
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
		settings(c.Settings)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, out.String())
	return err
}
