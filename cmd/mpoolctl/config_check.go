package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/keys"
	"github.com/mcapool/mcapool/mpool"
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
	var allowUnknown bool
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Report every mistake in a config file",
		Long: `Check reads every key of every pool in FILE and reports all the mistakes. It starts
the plugins in plugin.path to learn their parameters, but opens no pool. It does
not read the environment, which could hide a mistake in the file.`,
		Example: "  mpoolctl config check pools.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			sources := []config.Source{config.File(args[0])}
			for _, pair := range mca {
				sources = append(sources, config.Set(pair.key, pair.value))
			}
			cfg, err := config.Load(sources...)
			if err != nil {
				return err
			}
			if (*keys.Set)(cfg).IsEmpty() {
				return fmt.Errorf("%s sets nothing: put the default pool's keys under mpool and a named pool's under pools, "+
					"since other keys are the application's", display.Line(args[0]))
			}
			pools, err := checkConfig(cfg, allowUnknown)
			if err != nil {
				return err
			}
			out := newTable(cmd.OutOrStdout())
			out.row(args[0] + ": no mistakes")
			out.row("POOL", "COMPONENT HERE")
			for _, d := range pools {
				out.row(cmp.Or(d.Pool, "(default)"), cmp.Or(d.Selected, "none can run; mpoolctl info says why"))
			}
			return out.Flush()
		},
	}
	cmd.Flags().Var(&mca, "mca", "set a parameter, such as mpool_plugin_path, over the file; may be repeated")
	cmd.Flags().BoolVar(&allowUnknown, "allow-unknown", false, "pass the names and keys of components that only other programs have")
	return cmd
}

// checkConfig describes every pool, or returns the mistakes of all.
func checkConfig(cfg *config.Config, allowUnknown bool) ([]registry.Description, error) {
	var pools []registry.Description
	declared := slices.Clone(linkedNames())
	found := mistakeList{allowUnknown: allowUnknown}
	for d, err := range describeAll(cfg, append([]string{""}, namedPools(cfg)...)) {
		if found.add(d.Pool, err) {
			d.Selected = "that depends on the program"
		}
		pools = append(pools, d)
		declared = append(declared, namesOf(d)...)
	}
	var advice string
	if before := len(found.lines); !allowUnknown {
		if found.add("", (*keys.Set)(cfg).CheckAll(declared)); len(found.lines) > before {
			advice = "\nFor a plugin's keys, set plugin.path. For those of another program's component, add --allow-unknown."
		}
	}
	switch len(found.lines) {
	case 0:
		return pools, nil
	case 1:
		return nil, fmt.Errorf("%s%s", found.lines[0], advice)
	}
	return nil, fmt.Errorf("mistakes in the configuration:\n  %s%s", strings.Join(found.lines, "\n  "), advice)
}

// A mistakeList has each mistake once, though every pool that inherits one reports it.
type mistakeList struct {
	lines, subjects []string
	allowUnknown    bool
}

var (
	listHeading = regexp.MustCompile(`^\d+ mistakes in the configuration:$`)
	unknownKey  = regexp.MustCompile(`^.*?: unknown parameter [^;]*`)
	foreignName = regexp.MustCompile(`: there is no (component|registrar) "[\w-]+"; if it is another module's`)
)

// add reports whether it let the name of an unknown component or registrar pass.
func (m *mistakeList) add(pool string, err error) (foreign bool) {
	if err == nil {
		return false
	}
	var inPool string
	if pool != "" {
		inPool = fmt.Sprintf("pool %.80q: ", pool)
	}
	for line := range strings.Lines(strings.TrimPrefix(err.Error(), inPool)) {
		line = strings.TrimPrefix(strings.TrimSpace(line), mpool.ErrInvalid.Error()+": ")
		subject := cmp.Or(unknownKey.FindString(line), line)
		if m.allowUnknown && foreignName.MatchString(line) {
			foreign = true
		} else if !listHeading.MatchString(line) && !slices.Contains(m.subjects, subject) {
			m.lines, m.subjects = append(m.lines, inPool+line), append(m.subjects, subject)
		}
	}
	return foreign
}
