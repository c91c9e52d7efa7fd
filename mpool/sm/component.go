package sm

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry/component"
)

func init() {
	component.Register(component.Component{
		Name:     "sm",
		Help:     "a heap shared with other processes on this machine",
		Priority: 50,
		Params: []param.Param{
			{Name: "sm.name", Type: param.String, PerPool: true,
				Help: "what peers meet by; if empty, made of the user, the job and the pool's name, or else the executable"},
			{Name: "sm.size", Type: param.Size, PoolSize: true, Default: "0",
				Help: "bytes of data; 0 takes the segment's size, and creates one of 32 MiB"},
			{Name: "sm.max_size", Type: param.Size, Default: "0",
				Help: "what mpoolctl resize can raise a new segment to; 0 is 16 times the size, where that costs only address space"},
			{Name: "sm.dir", Type: param.String, Default: shmfile.DefaultDir, Help: "the directory of the segment's files"},
			{Name: "sm.mode", Type: param.FileMode, Default: "0600", Help: "the files' permissions; 0660 if only the group is set"},
			{Name: "sm.group", Type: param.String, Help: "the files' group, whose members' segments are trusted"},
			{Name: "sm.create", Type: param.Bool, Default: "true", Help: "create the segment if it is missing; off only attaches"},
			{Name: "sm.persist", Type: param.Bool, Default: "false", Help: "keep the segment when its last peer leaves"},
			{Name: "sm.backing", Type: param.String, Default: string(File), Choices: []string{string(File), string(Memfd)},
				Help: "files in the directory, or memory without a name for child processes to inherit"},
			{Name: "sm.on_demand", Type: param.Bool, Default: "false",
				Help: "have a new segment take its pages as they are allocated, not all at once"},
			{Name: "sm.transit_ttl", Type: param.Duration, Default: "0",
				Help: "how long a transfer waits to be imported, or never to keep even a killed sender's in a full pool; 0 takes the creator's"},
			{Name: "sm.backlog", Type: param.Size, Default: "0",
				Help: "how much may wait in all queues before this peer's senders wait; 0 is half the pool"},
			{Name: "sm.label", Type: param.String, Help: "what mpoolctl and the metrics call this peer; if empty, the name of its program or script"},
		},
		Available: func(v param.Values) error { return optionsOf(v, base.Options{}).available() },
		Validate:  validate,
		Open: func(v param.Values, pool base.Options) (mpool.Mpool, error) {
			return open(optionsOf(v, pool), v.Pool())
		},
	})
}

func validate(v param.Values, pool base.Options) error {
	var mode, backlog error
	// Options take 0 for the default, so they cannot refuse it.
	if v.FileMode("sm.mode") == 0 {
		mode = fmt.Errorf("%w: sm.mode is 0, which lets nobody in: use a mode such as 0660", mpool.ErrInvalid)
	}
	if v.IsPercentage("sm.backlog") {
		backlog = fmt.Errorf("%w: sm.backlog is a percentage (%v), which would be of the machine's memory and not of the pool: give a size", mpool.ErrInvalid, v.Origin("sm.backlog"))
	}
	return errors.Join(mode, backlog, optionsOf(v, pool).check(), base.Validate(base.Spec{}, pool))
}

func optionsOf(v param.Values, pool base.Options) Options {
	options := Options{
		Name:       v.String("sm.name"),
		Size:       v.Size("sm.size"),
		MaxSize:    v.Size("sm.max_size"),
		Dir:        v.String("sm.dir"),
		Group:      v.String("sm.group"),
		AttachOnly: !v.Bool("sm.create"),
		Persist:    v.Bool("sm.persist"),
		Backing:    Backing(v.String("sm.backing")),
		OnDemand:   v.Bool("sm.on_demand"),
		TransitTTL: v.Duration("sm.transit_ttl"),
		Backlog:    v.Size("sm.backlog"),
		Label:      v.String("sm.label"),
		Pool:       pool,
	}
	options.anySize, options.anyMaxSize = v.IsPercentage("sm.size"), v.IsPercentage("sm.max_size")
	if v.IsSet("sm.mode") {
		options.Mode = v.FileMode("sm.mode")
	}
	return options
}
