package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/registry"
)

func configCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Check a config file, or write one to start from",
		// Without these two, cobra answers a misspelt subcommand with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(configCheckCommand(), configInitCommand())
	return cmd
}

func configCheckCommand() *cobra.Command {
	var mca mcaFlag
	var allowUnknown, openMPI bool
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Report every mistake in a config file",
		Long: `Check reads every key of every pool in FILE and reports all the mistakes. It starts
the plugins in plugin.path to learn their parameters, but opens no pool. It does
not read the environment, which could hide a mistake in the file. It also names
the keys that will have no effect, which are no mistake. Nor is a pool that cannot
run on this machine, but a group or a huge page size that the machine lacks is one.

With --open-mpi, FILE is one of Open MPI's, and need not set anything. Leave FILE
out to check the files and variables that Open MPI would read here.`,
		Example: "  mpoolctl config check pools.yaml\n  mpoolctl config check --open-mpi /etc/openmpi/openmpi-mca-params.conf",
		Args: func(cmd *cobra.Command, args []string) error {
			if openMPI {
				return cobra.MaximumNArgs(1)(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			name, source, err := sourceToCheck(args, openMPI)
			if err != nil {
				return err
			}
			sources := []config.Source{source}
			for _, pair := range mca {
				sources = append(sources, config.Set(pair.key, pair.value))
			}
			cfg, err := config.Load(sources...)
			if err != nil {
				return err
			}
			if cfg.IsEmpty() && !openMPI {
				return fmt.Errorf("%s sets nothing: put the default pool's keys under mpool and a named pool's under pools, "+
					"since other keys are the application's. For a file of Open MPI's, add --open-mpi%s",
					display.Line(name), strings.Join(append([]string{""}, strayKeys(cfg, linkedNames())...), "\n  "))
			}
			pools, declared, err := checkConfig(cfg, allowUnknown)
			if err != nil {
				return err
			}
			out := newTable(cmd.OutOrStdout())
			if out.row(name + ": no mistakes"); cfg.IsEmpty() {
				out.row("nothing there concerns a pool")
			}
			for _, note := range slices.Concat(strayKeys(cfg, declared), unusedKeys(pools)) {
				out.row("warning: " + note)
			}
			out.row("POOL", "COMPONENT HERE")
			for _, d := range pools {
				out.row(cmp.Or(d.Pool, "(default)"), cmp.Or(d.Selected, "none can run; mpoolctl info says why"))
			}
			return out.Flush()
		},
	}
	cmd.Flags().Var(&mca, "mca", "set a parameter, such as mpool_plugin_path, over the file; may be repeated")
	cmd.Flags().BoolVar(&allowUnknown, "allow-unknown", false, "pass the names and keys of components that only other programs have")
	cmd.Flags().BoolVar(&openMPI, "open-mpi", false, "read FILE as Open MPI does; without FILE, read all of Open MPI's places")
	return cmd
}

// sourceToCheck returns what the arguments of check name, and what to call it.
func sourceToCheck(args []string, openMPI bool) (string, config.Source, error) {
	switch {
	case len(args) == 0:
		return "Open MPI's files and variables", config.OpenMPI(), nil
	case !openMPI:
		return args[0], config.File(args[0]), nil
	case slices.Contains([]string{".yaml", ".yml", ".toml", ".json", ".jsonc"}, strings.ToLower(filepath.Ext(args[0]))):
		// Its lines could all pass for those of other frameworks.
		return "", config.Source{}, fmt.Errorf("%s is in a format that Open MPI does not read: check it without --open-mpi", display.Line(args[0]))
	}
	return args[0], config.OpenMPIFile(args[0]), nil
}

// maxInherited bounds the mistakes of the default pool, which every pool reports again.
const maxInherited = 100

// checkConfig describes every pool and returns the names of their parameters, or
// returns the mistakes of all.
func checkConfig(cfg *config.Config, allowUnknown bool) (pools []registry.Description, declared []string, err error) {
	found := mistakeList{seen: map[string]bool{}, allowUnknown: allowUnknown}
	names, sizes := map[string]bool{}, segmentSizes{}
	for d, err := range describeAll(cfg, append([]string{""}, cfg.Pools(linkedNames())...)) {
		if found.add(d.Pool, err) {
			d.Selected = "that depends on the program"
		}
		found.add(d.Pool, sizes.add(d))
		for _, name := range namesOf(d) {
			names[name] = true
		}
		mistakes, _ := errors.AsType[config.Mistakes](err)
		if pools = append(pools, d); d.Pool == "" && len(mistakes) > maxInherited && len(found.lines) > 0 {
			found.lines = append(found.lines, "the named pools inherit these, and may have more")
			break
		}
	}
	declared = slices.Collect(maps.Keys(names))
	var advice string
	if before := len(found.lines); !allowUnknown {
		if found.add("", cfg.CheckAll(declared)); len(found.lines) > before {
			advice = "\nFor a plugin's keys, set plugin.path. For those of another program's component, add --allow-unknown."
		}
	}
	switch len(found.lines) {
	case 0:
		return pools, declared, nil
	case 1:
		return nil, nil, fmt.Errorf("%s%s", found.lines[0], advice)
	}
	return nil, nil, fmt.Errorf("mistakes in the configuration:\n  %s%s", strings.Join(found.lines, "\n  "), advice)
}

// A mistakeList has each line once, though every pool that inherits a mistake reports it.
type mistakeList struct {
	lines        []string
	seen         map[string]bool
	allowUnknown bool
}

// add reports whether it let the name of an unknown component or registrar pass.
func (l *mistakeList) add(pool string, err error) (foreign bool) {
	mistakes, _ := errors.AsType[config.Mistakes](err)
	for _, m := range mistakes {
		// The hint for an unknown key depends on which plugins a pool has.
		line, id := m.Error(), cmp.Or(m.Key, m.Error())
		if id += m.Origin.String(); l.allowUnknown && errors.Is(m, registry.ErrUnknownName) {
			foreign = true
		} else if !l.seen[id] {
			if l.seen[id] = true; pool != "" {
				line = fmt.Sprintf("pool %.80q: %s", pool, line)
			}
			l.lines = append(l.lines, line)
		}
	}
	return foreign
}

// segmentSizes has, by its path, the first pool that asks for a size of each named segment.
type segmentSizes map[string]config.Values

// add reports a pool that asks for another size than an earlier one of the same segment.
func (sizes segmentSizes) add(d registry.Description) error {
	const grain = 64 << 10 // what sm.size is rounded up to
	v := d.Values
	name, size := v.String("sm.name"), v.Size("sm.size")
	if name == "" || size == 0 || v.IsPercentage("sm.size") || v.String("sm.backing") == "memfd" || !mayGet(d, "sm") {
		return nil
	}
	var found config.Mistakes
	path := filepath.Join(v.String("sm.dir"), name)
	if first, again := sizes[path]; !again {
		sizes[path] = v
	} else if (first.Size("sm.size")-1)/grain != (size-1)/grain {
		found.Add(v.Origin("sm.size"), "the segment %q has %s here but %s at %v; give the pools one size, or each its own sm.name",
			name, quantity.Bytes(size), quantity.Bytes(first.Size("sm.size")), first.Origin("sm.size"))
	}
	return found.Err()
}
