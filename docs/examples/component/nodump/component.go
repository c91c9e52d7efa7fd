package nodump

import (
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry"
)

func init() {
	registry.Register(registry.Component{
		Name:     "nodump",
		Help:     "private memory that is left out of core dumps",
		Priority: 10, // below anon, so that the import alone changes no pool
		Params: []config.Param{
			{Name: "nodump.size", Type: config.Size, PoolSize: true, Default: "0", Help: "the most that the pool holds; 0 for no limit"},
			{Name: "nodump.fork", Type: config.String, Default: "copy", Choices: []string{"copy", "wipe", "omit"},
				Help: "what a forked child gets: a copy, zeros or no mapping"},
		},
		Available: func(config.Values) error { return available() },
		Validate:  func(v config.Values, pool base.Options) error { return optionsOf(v, pool).validate() },
		Open:      func(v config.Values, pool base.Options) (mpool.Mpool, error) { return Open(optionsOf(v, pool)) },
	})
}

func optionsOf(v config.Values, pool base.Options) Options {
	return Options{Size: v.Size("nodump.size"), Fork: Fork(v.String("nodump.fork")), Pool: pool}
}
