package rdma

import (
	"errors"
	"slices"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry/component"
)

func init() {
	device := []param.Param{
		{Name: "rdma.device", Type: param.String, Help: "the device, such as mlx5_0; if empty, the first by name with an active port"},
		{Name: "rdma.relaxed_ordering", Type: param.Bool, Default: "false", Help: "let the device write pinned memory in any order, so that only a completion shows that data has arrived"},
	}
	component.Register(component.Component{
		Name:     "rdma",
		Help:     "private memory registered with an RDMA device",
		Priority: 20,
		Params: slices.Concat(device, []param.Param{
			{Name: "rdma.size", Type: param.Size, PoolSize: true, Default: "0", Help: "the most that the pool holds, rounded up to 64 KiB; 0 for no limit"},
		}),
		Available: available,
		Validate:  validate,
		Open: func(v param.Values, pool base.Options) (mpool.Mpool, error) {
			return Open(Options{Device: v.String("rdma.device"), Size: v.Size("rdma.size"), RelaxedOrdering: v.Bool("rdma.relaxed_ordering"), Pool: pool})
		},
	})
	component.RegisterRegistrar(component.Registrar{
		Name:      "rdma",
		Help:      "registers memory with an RDMA device",
		Params:    device,
		Available: available,
		Open: func(v param.Values) (base.Registrar, error) {
			r, err := OpenRegistrar(v.String("rdma.device"))
			if err != nil {
				return nil, err
			}
			return withOrdering(r, v.Bool("rdma.relaxed_ordering")), nil
		},
	})
}

func validate(v param.Values, pool base.Options) error {
	var keys error
	if pool.Registrar == nil {
		pool.Access, pool.NUMA.FollowDevice, pool.NUMA.Policy = 0, false, "" // these rest on the registrar that Open brings
		pool.Registrar = base.Mlock()                                        // stands for it, since the pool will pin
	} else {
		keys = checkRegistrar(withOrdering(pool.Registrar, v.Bool("rdma.relaxed_ordering")), v.String("rdma.device"))
	}
	return errors.Join(keys, base.Validate(base.Spec{Size: v.Size("rdma.size"), SizeParameter: "rdma.size"}, pool))
}

func available(v param.Values) error {
	r, err := OpenRegistrar(v.String("rdma.device"))
	if err != nil {
		return err
	}
	return r.(*owningRegistrar).Close()
}
