package anon

import (
	"cmp"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry/component"
)

func init() {
	component.Register(component.Component{
		Name:     "anon",
		Help:     "private memory outside the Go heap",
		Priority: 100,
		Params: []param.Param{
			{Name: "anon.size", Type: param.Size, PoolSize: true, Default: "0", Help: "the most that the pool holds, rounded up to 64 KiB; 0 for no limit"},
			{Name: "anon.release_after", Type: param.Duration, Default: "1s", Help: "how long pages stay unused before they go back to the system; 0 leaves it to Trim"},
		},
		Available: func(param.Values) error { return sys.Mappable() },
		Validate: func(v param.Values, pool base.Options) error {
			return base.Validate(base.Spec{Size: v.Size("anon.size"), SizeParameter: "anon.size"}, pool)
		},
		Open: func(v param.Values, pool base.Options) (mpool.Mpool, error) {
			return Open(Options{Size: v.Size("anon.size"), ReleaseAfter: cmp.Or(v.Duration("anon.release_after"), -1), Pool: pool})
		},
	})
}
