package hugepage

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry/component"
)

func init() {
	component.Register(component.Component{
		Name:     "hugepage",
		Help:     "private memory in huge pages",
		Priority: 40,
		Params: []param.Param{
			{Name: "hugepage.size", Type: param.Size, PoolSize: true, Default: "0", Help: "the most that the pool holds, rounded up to whole pages; 0 for no limit"},
			{Name: "hugepage.page_size", Type: param.Size, Default: "0", Help: "the size of a page, such as 2M or 1G; 0 for the system's default"},
			{Name: "hugepage.transparent", Type: param.Bool, Default: "false",
				Help: "ask for transparent huge pages, which need no reserving and are not guaranteed"},
		},
		Available: func(v param.Values) error {
			// A bad parameter is for Validate to report: it is no reason to try the next component.
			if _, _, err := newSource(optionsOf(v, boundBy(v))); errors.Is(err, mpool.ErrUnavailable) {
				return err
			}
			return nil
		},
		Validate: validate,
		Open:     func(v param.Values, pool base.Options) (mpool.Mpool, error) { return Open(optionsOf(v, pool)) },
	})
}

// boundBy returns the nodes that v lists for a bound pool. With any other placement, all the machine's pages count.
func boundBy(v param.Values) (pool base.Options) {
	if policy := base.NUMAPolicy(v.String("numa_policy")); policy == "" || policy == base.Bind {
		pool.NUMA.Nodes, _ = topology.ParseNodes(strings.Join(v.List("numa_nodes"), ","))
	}
	return pool
}

func validate(v param.Values, pool base.Options) error {
	options := optionsOf(v, base.Options{})
	errs := []error{base.Validate(base.Spec{Size: options.Size, SizeParameter: "hugepage.size"}, pool)}
	if options.PageSize&(options.PageSize-1) != 0 {
		errs = append(errs, fmt.Errorf("%w: hugepage.page_size is %s, which no machine has: use a power of two, such as 2M or 1G",
			mpool.ErrInvalid, quantity.Bytes(options.PageSize)))
	} else if _, _, err := newSource(Options{PageSize: options.PageSize, Transparent: options.Transparent}); errors.Is(err, mpool.ErrInvalid) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func optionsOf(v param.Values, pool base.Options) Options {
	return Options{
		Size:        v.Size("hugepage.size"),
		PageSize:    v.Size("hugepage.page_size"),
		Transparent: v.Bool("hugepage.transparent"),
		Pool:        pool,
	}
}
