package nodump

import (
	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry/component"
)

func init() {
	component.Register(component.Component{
		Name:     "nodump",
		Help:     "private memory that is left out of core dumps",
		Priority: 10, // below anon, so that the import alone changes no pool
		Params: []param.Param{
			{Name: "nodump.size", Type: param.Size, PoolSize: true, Default: "0", Help: "the most that the pool holds; 0 for no limit"},
			{Name: "nodump.fork", Type: param.String, Default: "copy", Choices: []string{"copy", "wipe", "omit"},
				Help: "what a forked child gets: a copy, zeros or no mapping"},
		},
		Available: func(param.Values) error { return available() },
		Validate:  func(v param.Values, pool base.Options) error { return optionsOf(v, pool).validate() },
		Open:      func(v param.Values, pool base.Options) (mpool.Mpool, error) { return Open(optionsOf(v, pool)) },
	})
}

func optionsOf(v param.Values, pool base.Options) Options {
	return Options{Size: v.Size("nodump.size"), Fork: Fork(v.String("nodump.fork")), Pool: pool}
}
