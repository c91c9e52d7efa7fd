package sm

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry"
)

func init() {
	registry.Register(registry.Component{
		Name:     "sm",
		Help:     "a heap shared with other processes on this machine",
		Priority: 50,
		Params: []config.Param{
			{Name: "sm.name", Type: config.String, PerPool: true,
				Help: "what peers meet by; if empty, made of the user, the job and the pool's name, or else the executable"},
			{Name: "sm.size", Type: config.Size, PoolSize: true, Default: "0",
				Help: "bytes of data; 0 takes the segment's size, and creates one of 32 MiB"},
			{Name: "sm.dir", Type: config.String, Default: shmfile.DefaultDir, Help: "the directory of the segment's files"},
			{Name: "sm.mode", Type: config.FileMode, Default: "0600", Help: "the files' permissions; 0660 if only the group is set"},
			{Name: "sm.group", Type: config.String, Help: "the files' group, whose members' segments are trusted"},
			{Name: "sm.create", Type: config.Bool, Default: "true", Help: "create the segment if it is missing; off only attaches"},
			{Name: "sm.persist", Type: config.Bool, Default: "false", Help: "keep the segment when its last peer leaves"},
			{Name: "sm.backing", Type: config.String, Default: string(File), Choices: []string{string(File), string(Memfd)},
				Help: "files in the directory, or memory without a name for child processes to inherit"},
			{Name: "sm.on_demand", Type: config.Bool, Default: "false",
				Help: "have a new segment take its pages as they are allocated, not all at once"},
			{Name: "sm.transit_ttl", Type: config.Duration, Default: "0",
				Help: "how long a transfer waits to be imported, or never to keep even a killed sender's in a full pool; 0 takes the creator's"},
		},
		Available: func(config.Values) error { return available() },
		Validate:  validate,
		Open: func(v config.Values, pool base.Options) (mpool.Mpool, error) {
			return open(optionsOf(v, pool), v.Pool())
		},
	})
}

func validate(v config.Values, pool base.Options) error {
	var mode error
	// Options take 0 for the default, so they cannot refuse it.
	if v.FileMode("sm.mode") == 0 {
		mode = fmt.Errorf("%w: sm.mode is 0, which lets nobody in: use a mode such as 0660", mpool.ErrInvalid)
	}
	return errors.Join(mode, optionsOf(v, pool).check(), base.Validate(base.Spec{}, pool))
}

func optionsOf(v config.Values, pool base.Options) Options {
	options := Options{
		Name:       v.String("sm.name"),
		Size:       v.Size("sm.size"),
		Dir:        v.String("sm.dir"),
		Group:      v.String("sm.group"),
		AttachOnly: !v.Bool("sm.create"),
		Persist:    v.Bool("sm.persist"),
		Backing:    Backing(v.String("sm.backing")),
		OnDemand:   v.Bool("sm.on_demand"),
		TransitTTL: v.Duration("sm.transit_ttl"),
		Pool:       pool,
	}
	if v.IsSet("sm.mode") {
		options.Mode = v.FileMode("sm.mode")
	}
	return options
}
