package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/registry"
)

func configInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented config file to start from",
		Long: `Init writes every parameter with its meaning and default, commented out, and one
shared pool as an example. FILE must not exist. It is TOML if it ends in .toml, MCA
style if in .conf or .ini, and otherwise YAML. Without FILE, YAML is printed.`,
		Example: "  mpoolctl config init pools.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := append(args, "-")[0]
			text, err := startingFile(strings.ToLower(filepath.Ext(path)))
			if err != nil {
				return err
			}
			if path != "-" {
				if err := writeNew(path, text); err != nil {
					return err
				}
				text = "wrote " + display.Line(path) + "\n"
			}
			_, err = io.WriteString(cmd.OutOrStdout(), text)
			return err
		},
	}
}

func writeNew(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%q exists, and init never overwrites: remove it, or choose another name", path)
	}
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// A dialect is how one format writes the starting file.
type dialect struct {
	opening, indent, example string
	assign                   func(name, value string) string
}

var (
	yamlDialect = dialect{
		opening: "mpool:\n", indent: "  ",
		example: "pools:\n  frames:\n    components: sm\n    size: 32MiB\n",
		assign:  func(name, value string) string { return name + ": " + cmp.Or(value, `""`) },
	}
	tomlDialect = dialect{
		opening: "[mpool]\n",
		example: "[pools.frames]\ncomponents = \"sm\"\nsize = \"32MiB\"\n",
		assign:  func(name, value string) string { return name + " = " + strconv.Quote(value) },
	}
	mcaDialect = dialect{
		example: "mpool_pools_frames_components = sm\nmpool_pools_frames_size = 32MiB\n",
		assign:  func(name, value string) string { return "mpool_" + spelling.Fold(name) + " = " + cmp.Or(value, `""`) },
	}
)

func startingFile(extension string) (string, error) {
	format := yamlDialect
	switch extension {
	case ".toml":
		format = tomlDialect
	case ".conf", ".ini":
		format = mcaDialect
	case ".json", ".jsonc":
		return "", errors.New("init writes no JSON: name a .yaml, .toml or .conf file")
	}
	d, err := registry.Describe(nil, "")
	if err != nil {
		return "", err
	}
	var out strings.Builder
	section := func(title string, settings []config.Setting) {
		fmt.Fprintf(&out, "\n%s## ---- %s ----\n", format.indent, title)
		for _, s := range settings {
			kind, value := s.Type.String(), s.Default
			if len(s.Choices) > 0 {
				kind = strings.Join(s.Choices, ", ")
			}
			if s.PoolSize { // its default, once written, would override size
				fmt.Fprintf(&out, "\n%s## %s is size for this component alone: %s\n", format.indent, s.Name, s.Help)
				continue
			}
			if value == "" && slices.Contains(s.Choices, "none") { // the empty text is no choice
				value = "none"
			}
			fmt.Fprintf(&out, "\n%s## %s (%s)\n%[1]s# %[4]s\n", format.indent, s.Help, kind, format.assign(s.Name, value))
		}
	}
	out.WriteString("## Memory pools for mcapool. After an edit, run: mpoolctl config check FILE\n" +
		"## A line behind a single # shows a default. Sizes are powers of 1024: 64M, 1.5GiB.\n\n" +
		"## A named pool, for registry.Open(cfg, \"frames\"). It takes any parameter below.\n" + format.example +
		"\n## The default pool. Named pools take from it what they do not set.\n" + format.opening)
	section("any component", d.Settings)
	for _, c := range d.Components {
		section(c.Name+": "+c.Help, c.Settings)
	}
	return out.String(), nil
}
