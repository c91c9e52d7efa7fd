package main

import (
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// segmentCommands look after shared pools and raw segments from outside. They join a pool
// only to resize it, to change a queue or to use a name.
func segmentCommands() []*cobra.Command {
	return []*cobra.Command{lsCommand(), peersCommand(), topCommand(), queuesCommand(), namesCommand(), transfersCommand(), dropCommand(), resizeCommand(), checkCommand(), gcCommand(), rmCommand()}
}

// The kinds of segment. Each has names of its own.
const (
	poolKind = "pool"
	rawKind  = "raw"
)

type storedSegment struct{ name, kind string }

// listSegments returns the pools in dir, and then the raw segments.
func listSegments(dir string) (segments []storedSegment, err error) {
	pools, err := shmfile.List(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range pools {
		segments = append(segments, storedSegment{name, poolKind})
	}
	raws, err := rawfile.List(dir)
	for _, name := range raws {
		segments = append(segments, storedSegment{name, rawKind})
	}
	return segments, err
}

// segmentFlags say where the segments are and how to print them.
type segmentFlags struct {
	configFlags
	dir  string
	json bool
	raw  bool // the command takes the names of raw segments too
}

// command completes cmd. Run gets the directory of the segments and the arguments.
func (f *segmentFlags) command(cmd *cobra.Command, run func(w io.Writer, dir string, args []string) error) *cobra.Command {
	f.addTo(cmd)
	cmd.Flags().StringVar(&f.dir, "dir", "", "look in `DIR` instead of the configured sm.dir")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := f.directory()
		if err != nil {
			return err
		}
		return run(cmd.OutOrStdout(), dir, args)
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		var names []string
		if dir, err := f.directory(); err == nil && len(args) == 0 && strings.Contains(cmd.Use, " ") {
			segments, _ := listSegments(dir) // a shell has nowhere to show an error
			for _, s := range segments {
				// The scripts of some shells expand what they are offered, and anybody may name a file.
				if s.kind == poolKind || f.raw && plainWord.MatchString(s.name) {
					names = append(names, s.name)
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}

var plainWord = regexp.MustCompile(`^[\pL\pN_.+@-]+$`)

func (f *segmentFlags) directory() (string, error) {
	if f.dir != "" {
		return f.dir, nil
	}
	values, err := f.resolve(config.Param{Name: "sm.dir", Type: config.String, Default: shmfile.DefaultDir})
	return values.String("sm.dir"), err
}

func (f *segmentFlags) resolve(params ...config.Param) (values config.Values, err error) {
	cfg, err := f.load()
	if err != nil {
		return values, err
	}
	if _, err := cfg.Check(f.pool, linkedNames()); err != nil {
		return values, err
	}
	return cfg.Resolve(f.pool, params...)
}

// anyAccess is for a peer that stores no data. It takes the files with whatever owner and mode they have.
var anyAccess = sm.Options{Mode: 0o666}

// asPeer joins a segment for the time of use. It never makes a file.
func asPeer(dir, segment string, access sm.Options, use func(mpool.Mpool) error) error {
	return shmfile.Keep(dir, segment, func() error {
		pool, err := sm.Open(sm.Options{Dir: dir, Name: segment, AttachOnly: true, Mode: access.Mode, Group: access.Group})
		if err != nil {
			return err
		}
		return errors.Join(use(pool), pool.Finalize())
	})
}
