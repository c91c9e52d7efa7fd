package base

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/debug"
	"github.com/mcapool/mcapool/internal/direct"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/peer"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Without these methods, mpool's functions would take their slow ways and say nothing.
var (
	_ mpool.FreeSlicePool   = (*heap.Shared)(nil)
	_ mpool.AllocZeroedPool = (*heap.Shared)(nil)
	_ mpool.AllocZeroedPool = (*direct.Pool)(nil)
	_ mpool.CopyPool        = (*heap.Shared)(nil)
	_ mpool.CopyPool        = (*direct.Pool)(nil)
)

func build(source Source, spec Spec, options Options) (mpool.Mpool, error) {
	p, err := buildWithoutQuota(source, spec, options)
	if err != nil {
		return nil, err
	}
	return withQuota(p, options.Quota)
}

func buildWithoutQuota(source Source, spec Spec, options Options) (mpool.Mpool, error) {
	config, err := configure(source, spec, options)
	if err != nil {
		return nil, err
	}
	allocator, err := options.allocator(config.PinAll || config.External != nil)
	if err != nil {
		return nil, err
	}
	if !options.Debug && options.DebugProfile == "" {
		p, _, err := assemble(config, spec, allocator)
		return p, err
	}
	p, watch, err := assemble(config, spec, allocator)
	if err != nil {
		return nil, err
	}
	watch.Profile = debug.OpenProfile(options.DebugProfile)
	return debug.Wrap(p, watch), nil
}

// assemble puts an allocator on the core, and says how debug mode would watch it.
func assemble(config core.Config, spec Spec, allocator Allocator) (mpool.Mpool, debug.Options, error) {
	watch := debug.Options{Quarantine: min(debug.MaxQuarantine, cmp.Or(config.Limits.Capacity/4, debug.MaxQuarantine))}
	segment, shared := config.Source.(peer.Segment)
	switch bucket := allocator == "" || allocator == Bucket; {
	case shared && spec.Opaque != nil:
		return nil, watch, fmt.Errorf("%w: Spec.Opaque is set, but a shared segment is ordinary memory: leave it nil", mpool.ErrInvalid)
	case bucket && shared:
		p, err := core.New(config, func(pool *core.Pool) (*heap.Shared, error) { return heap.Join(pool, segment) })
		if err == nil {
			watch.Blocks, watch.Shared = heap.Blocks{Heap: p.Heap}, &heap.Blocks{Heap: p.Heap}
		}
		return p, watch, err
	case bucket:
		p, err := core.New(config, func(pool *core.Pool) (*heap.Heap, error) { return heap.NewPrivate(pool, spec.ReleaseAfter), nil })
		watch.Blocks = heap.Blocks{Heap: p}
		return p, watch, err
	case allocator != Direct:
		return nil, watch, fmt.Errorf("%w: allocator is %q: use %q or %q", mpool.ErrInvalid, allocator, Bucket, Direct)
	case shared:
		return nil, watch, fmt.Errorf("%w: allocator is %q or leave_pinned is off, which maps each buffer apart and cannot serve a shared pool: use %q",
			mpool.ErrInvalid, Direct, Bucket)
	}
	p, err := core.New(config, direct.New)
	watch.Blocks = direct.Blocks{Pool: p}
	// Other processes may be waiting for the huge pages or the file space.
	if _, plentiful := config.Source.(anonymous); !plentiful {
		watch.Quarantine = 0
	}
	return p, watch, err
}

// configure checks what a component has given, and puts it in the core's terms.
func configure(source Source, spec Spec, o Options) (c core.Config, err error) {
	if err := errors.Join(spec.check(), spec.checkOpaque(o), o.checkLimits()); err != nil {
		return c, err
	}
	c = core.Config{
		Source: source, ZeroPages: spec.ZeroPages, PageSize: max(spec.PageSize, sys.PageSize),
		PinAll: o.Registrar != nil, CloseRegistrar: o.CloseRegistrar, CacheLimits: pins.Limits{Bytes: o.CacheSize, Count: o.CacheCount},
	}
	c.Limits = core.Limits{Capacity: sys.RoundUp(spec.Size, max(c.PageSize, format.UnitSize)), Parameter: cmp.Or(spec.SizeParameter, "the pool's size")}
	if c.Access, err = pins.Complete(o.Access | mpool.LocalWrite); err != nil {
		return c, err
	}
	if external, ok := source.(pins.ExternalPinner); ok && !c.PinAll && external.CanPin() {
		c.External = external
	} else if err := o.checkKeys(); err != nil {
		return c, err
	}

	c.Map = func(size, align int) (core.Region, error) {
		r, err := source.Map(size, align)
		return core.Region(r), err
	}
	c.Unmap = func(r core.Region) error { return source.Unmap(Region(r)) }
	if pager, ok := source.(Pager); ok {
		c.Commit = func(r core.Region, offset, size int) error { return pager.Commit(Region(r), offset, size) }
		c.Release = func(r core.Region, offset, size int) error { return pager.Release(Region(r), offset, size) }
	}
	if spec.Opaque != nil {
		c.SourceCopy = spec.Opaque.Copy
	}
	registrar := o.Registrar
	if registrar == nil {
		registrar = Mlock()
	}
	c.Registrar = registrar
	_, c.Mlocks = registrar.(locker)
	c.Pin = func(mem []byte, access mpool.Access) (raw.Keys, func() error, error) {
		if err := sys.AdmitPin(mem); err != nil {
			return raw.Keys{}, nil, err
		}
		pinned, err := registrar.Pin(mem, access)
		pinned.Bytes = mem
		keys := raw.Keys{Local: pinned.LKey, Remote: pinned.RKey, Native: pinned.Native}
		return keys, func() error { return registrar.Unpin(pinned) }, classifyPin(err, len(mem))
	}
	c.Placement, err = numa.Resolve(o.NUMA.Policy, o.NUMA.Nodes, o.NUMA.FollowDevice, o.Registrar)
	return c, err
}
