package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool/store"
)

// nameJSON is one row of names. Scripts read it, so fields are only ever added.
type nameJSON struct {
	Name         string `json:"name"` // with U+FFFD for each byte that is not UTF-8
	NameBase64   string `json:"name_base64"`
	Bytes        int    `json:"bytes"`
	HeaderBase64 string `json:"header_base64"`
}

func toBase64[T string | []byte](text T) string {
	return base64.StdEncoding.EncodeToString([]byte(text))
}

func writeNames(w io.Writer, names []format.Named, asJSON bool) error {
	if asJSON {
		rows := make([]nameJSON, len(names))
		for i, n := range names {
			rows[i] = nameJSON{n.Name, toBase64(n.Name), n.Size, toBase64(n.Header)}
		}
		return writeJSON(w, rows)
	}
	t := newTable(w)
	t.row("SIZE", "HEADER", "NAME") // a long name must not widen every row
	for _, n := range names {
		t.row(roughly(int64(n.Size)), roughly(int64(len(n.Header))), n.Name)
	}
	return t.Flush()
}

type namesFlags struct {
	segmentFlags
	name         string // of whichever action is given
	file, header string
	base64       bool
}

// nameActions are flags, of which at most one is given.
var nameActions = []string{"prefix", "get", "put", "delete"}

func namesCommand() *cobra.Command {
	var f namesFlags
	cmd := &cobra.Command{
		Use:   "names SEGMENT",
		Short: "List a segment's names, or get, put or delete one",
		Long: `Names lists the buffers that are stored under names, but for those being loaded. In JSON,
only name_base64 is exact for a name that is not UTF-8.

Only --put and --delete change anything. Peers may be running. --put needs the pool's
sm.mode and sm.group, as any peer does, and reads a pipe to its end before it stores it.`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), f.check),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.name, "prefix", "", "list only the names that begin with `TEXT`")
	flags.StringVar(&f.name, "get", "", "write the bytes of `NAME` to standard output")
	flags.StringVar(&f.name, "put", "", "store --file as `NAME`, in place of what it had")
	flags.StringVar(&f.name, "delete", "", "delete `NAME`")
	flags.StringVar(&f.file, "file", "", "the `FILE` for --put; - is standard input")
	flags.StringVar(&f.header, "header", "", "the header's `TEXT` for --put")
	flags.BoolVar(&f.base64, "base64", false, "the name, prefix and header are given in base64")
	// Registering fails only for an unknown flag.
	for _, flag := range nameActions {
		_ = cmd.RegisterFlagCompletionFunc(flag, f.completeName)
	}
	_ = cmd.RegisterFlagCompletionFunc("header", cobra.NoFileCompletions)
	return f.command(cmd, func(w io.Writer, dir string, args []string) error {
		switch segment := args[0]; {
		case flags.Changed("get"):
			return f.get(w, dir, segment)
		case flags.Changed("put"):
			return f.put(w, dir, segment)
		case flags.Changed("delete"):
			return f.delete(w, dir, segment)
		}
		names, err := shmfile.Names(dir, args[0], f.name)
		if err != nil {
			return err
		}
		return writeNames(w, names, f.json)
	})
}

// check refuses a wrong command line before any input is read, and decodes the name and the header.
func (f *namesFlags) check(cmd *cobra.Command, _ []string) error {
	if f.base64 {
		for _, text := range [...]*string{&f.name, &f.header} {
			decoded, err := base64.StdEncoding.DecodeString(*text)
			if err != nil {
				return fmt.Errorf("%q is not base64: encode it, or leave out --base64", *text)
			}
			*text = string(decoded)
		}
	}
	given := cmd.Flags().Changed
	actions := slices.DeleteFunc(slices.Clone(nameActions), func(flag string) bool { return !given(flag) })
	switch {
	case len(actions) > 1:
		return fmt.Errorf("give only one of --%s", strings.Join(actions, " and --"))
	case len(actions) == 1 && !given("prefix") && (f.name == "" || len(f.name) > store.MaxName):
		return fmt.Errorf("the name for --%s has %d bytes: use 1 to %d", actions[0], len(f.name), store.MaxName)
	case len(f.header) > store.MaxHeader:
		return fmt.Errorf("--header has %d bytes: use at most %d", len(f.header), store.MaxHeader)
	case given("put") && f.file == "":
		return errors.New("--put needs --file FILE, or --file - for standard input")
	case !given("put") && (given("file") || given("header")):
		return errors.New("--file and --header go with --put")
	case given("get") && f.json:
		return errors.New("--get writes the bytes as they are: leave out --json")
	}
	return nil
}

// plainName leaves out all that the script of some shell might expand.
var plainName = regexp.MustCompile(`^[\pL\pN_.+@/:=,-]+$`)

func (f *namesFlags) completeName(_ *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	if dir, err := f.directory(); err == nil && len(args) == 1 && !f.base64 {
		stored, _ := shmfile.Names(dir, args[0], prefix) // a shell has nowhere to show an error
		for _, n := range stored {
			if plainName.MatchString(n.Name) {
				names = append(names, n.Name)
			}
		}
	}
	// Shells are slow with many. The last one stays, so that they find the prefix that all have in common.
	if most := 1000; len(names) > most {
		names = slices.Delete(names, most-1, len(names)-1)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
