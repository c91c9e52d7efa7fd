package anon

import (
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry"
)

func init() {
	registry.Register(registry.Component{
		Name:     "anon",
		Help:     "private memory outside the Go heap",
		Priority: 100,
		Params: []config.Param{
			{Name: "anon.size", Type: config.Size, Default: "0", Help: "the most that the pool holds, rounded up to 64 KiB; 0 for no limit"},
		},
		Available: func(config.Values) error { return sys.Mappable() },
		Validate: func(v config.Values, pool base.Options) error {
			return base.Validate(base.Spec{Size: v.Size("anon.size"), SizeParameter: "anon.size"}, pool)
		},
		Open: func(v config.Values, pool base.Options) (mpool.Mpool, error) {
			return Open(Options{Size: v.Size("anon.size"), Pool: pool})
		},
	})
}
