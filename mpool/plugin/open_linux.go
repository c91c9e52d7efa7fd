package plugin

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin/internal/child"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
	"github.com/mcapool/mcapool/registry/component"
)

// A candidate is a plugin that has described itself, and serves no pool yet.
type candidate struct {
	process *child.Process
	about   *pluginv1.DescribeResponse
	params  []param.Param
	size    int
	taken   bool // a pool has the process
}

func open(options Options) (mpool.Mpool, error) {
	c, err := start(options)
	if err != nil {
		return nil, err
	}
	defer c.release()
	v, err := c.resolve(options.Params)
	if err != nil {
		return nil, err
	}
	return c.open(v, options.Pool)
}

func load(options Options, name string) (component.Component, func(), error) {
	c, err := start(options)
	if err != nil {
		return component.Component{}, nil, err
	}
	if own := c.about.GetName(); own != name {
		c.release()
		return component.Component{}, nil, c.process.Errorf(mpool.ErrUnavailable, "calls itself %.80q: name the file %.100q", own, filePrefix+own)
	}
	return component.Component{
		Name: name, Help: child.Printable(c.about.GetHelp()), Priority: int(c.about.GetPriority()), Params: c.params,
		Available: c.available, Open: c.open,
		// The pool's options are left out, since a plugin may make keys of its own.
		Validate: func(param.Values, base.Options) error {
			return base.Validate(base.Spec{Size: c.size, SizeParameter: "plugin.size"}, base.Options{})
		},
	}, c.release, nil
}

func start(options Options) (*candidate, error) {
	if options.Path == "" {
		return nil, fmt.Errorf("%w: Path is empty: set it to the plugin's executable", mpool.ErrInvalid)
	}
	if options.Timeout < 0 {
		return nil, fmt.Errorf("%w: plugin.timeout is %v: use a positive time, or 0 for %v", mpool.ErrInvalid, options.Timeout, defaultTimeout)
	}
	sum, err := parseSum(options.SHA256)
	if err != nil {
		return nil, err
	}
	// A restart must find the same file, wherever the program has gone since.
	path, err := filepath.Abs(options.Path)
	if err != nil {
		return nil, fmt.Errorf("%w: plugin %q: %w", mpool.ErrUnavailable, options.Path, err)
	}
	program := child.Program{
		Path: path, SHA256: sum, Timeout: min(cmp.Or(options.Timeout, defaultTimeout), longestTimeout),
		Logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
	}
	c := &candidate{size: options.Size}
	if c.process, err = program.Start(); err != nil {
		return nil, err
	}
	if c.about, err = child.Call(c.process, "Describe", c.process.RPC.Describe, &pluginv1.DescribeRequest{}); err != nil {
		c.release()
		return nil, unavailable(err)
	}
	if c.params, err = wire.DecodeParams(c.about.GetName(), c.about.GetParams()); err != nil {
		c.release()
		return nil, program.Errorf(mpool.ErrUnavailable, "is malformed: %s", strings.TrimPrefix(err.Error(), mpool.ErrInvalid.Error()+": "))
	}
	return c, nil
}

func (c *candidate) release() {
	if !c.taken {
		c.process.Stop()
	}
}

// resolve checks Options.Params.
func (c *candidate) resolve(given map[string]string) (param.Values, error) {
	var names []string
	for _, p := range c.params {
		names = append(names, p.Name)
	}
	settings := &pluginv1.Settings{Values: map[string][]byte{}}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.ContainsFunc(names, func(known string) bool { return spelling.Fold(known) == spelling.Fold(name) }) {
			hint := "it has none"
			if len(names) > 0 {
				hint = "did you mean " + spelling.Nearest(name, names) + "?"
			}
			return param.Values{}, c.process.Errorf(mpool.ErrInvalid, "has no parameter %.80q; %s", name, hint)
		}
		settings.Values[name] = []byte(given[name])
	}
	v, err := wire.DecodeSettings(settings, c.params)
	if err != nil {
		return v, fmt.Errorf("%w (Params of plugin %s)", err, child.Printable(c.process.Path))
	}
	return v, nil
}

func (c *candidate) available(v param.Values) error {
	_, err := child.Call(c.process, "to run", c.process.RPC.Check, wire.EncodeSettings(v, c.params))
	return err
}

func (c *candidate) open(v param.Values, options base.Options) (mpool.Mpool, error) {
	s := &source{
		program: c.process.Program, settings: wire.EncodeSettings(v, c.params), process: c.process, regions: map[*region]struct{}{},
		placed: options.NUMA.Policy != "" || len(options.NUMA.Nodes) > 0 || options.NUMA.FollowDevice,
	}
	answer, t, err := s.openProvider(c.process)
	if err != nil {
		return nil, err
	}
	s.traits = t
	spec, err := c.spec(answer, s.pageSize)
	if err != nil {
		return nil, err
	}
	c.taken = true
	return base.New(s, spec, options)
}

// spec limits the pool to the lesser of plugin.size and the provider's capacity.
func (c *candidate) spec(answer *pluginv1.OpenResponse, pageSize int) (base.Spec, error) {
	spec := base.Spec{Size: c.size, SizeParameter: "plugin.size", PageSize: pageSize}
	capacity := int(min(answer.GetCapacity(), format.MaxRegion))
	if capacity == 0 {
		return spec, nil
	}
	parameter := cmp.Or(child.Printable(answer.GetCapacityParameter()), "the plugin's capacity")
	grain := max(pageSize, format.UnitSize)
	if capacity < grain {
		return spec, c.process.Errorf(mpool.ErrInvalid, "can hold nothing, since %s is %s: use at least %s, or 0 for no limit",
			parameter, quantity.Bytes(capacity), quantity.Bytes(grain))
	}
	// base would round up, past what the provider has.
	if capacity -= capacity % grain; c.size == 0 || capacity < c.size {
		spec.Size, spec.SizeParameter = capacity, parameter
	}
	return spec, nil
}
