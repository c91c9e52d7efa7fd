//go:build linux && cgo && mcapool_library

package main

// #include <stdlib.h>
// #include "internal.h"
// extern char **environ;
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

type pool struct {
	mpool.Mpool
	membership *C.struct_membership // nil unless it is shared
	finalized  bool                 // the table's lock guards it
}

var pools = kind[*pool]{"pool", C.MCAPOOL_ERR_CLOSED, "finalized"}

//export go_open
func go_open(name *C.const_char, parameters *C.const_string, out *C.mcapool_pool) C.mcapool_result {
	return open(out, func() (mpool.Mpool, error) {
		if name == nil || *name == 0 {
			return nil, fmt.Errorf("%w: the pool's name is NULL or empty: give the one that its peers meet by", mpool.ErrInvalid)
		}
		cfg, err := configOf(C.GoString(name), stringsAt(parameters))
		if err != nil {
			return nil, err
		}
		return registry.Open(cfg, "")
	})
}

// configOf refuses every parameter that a shared pool does not have.
func configOf(name string, parameters []string) (*config.Config, error) {
	sources := []config.Source{config.Set("mpool.components", "sm"), config.Set("mpool.sm.name", name)}
	fixed, err := config.Load(sources...)
	if err != nil {
		return nil, err
	}
	described, err := registry.Describe(fixed, "")
	if err != nil {
		return nil, err
	}
	var declared []string
	for _, setting := range slices.Concat(described.Settings, described.Components[0].Settings) {
		declared = append(declared, setting.Name)
	}
	for _, parameter := range parameters {
		key, value, ok := strings.Cut(parameter, "=")
		if key = strings.TrimSpace(key); !slices.Contains(declared, key) {
			key = "sm." + strings.TrimPrefix(key, "sm.")
		}
		if !ok || key == "components" || key == "sm.name" {
			return nil, fmt.Errorf("%w: the parameter %.200q: give others than name and components, as in size=1GiB", mpool.ErrInvalid, parameter)
		}
		sources = append(sources, config.Set("mpool."+key, value))
	}
	cfg, err := config.Load(sources...)
	if err != nil {
		return nil, err
	}
	return cfg, cfg.CheckAll(declared)
}

//export go_open_config
func go_open_config(path, name *C.const_char, out *C.mcapool_pool) C.mcapool_result {
	return open(out, func() (mpool.Mpool, error) {
		sources, where := []config.Source{config.Env()}, "the MPOOL_* variables"
		if path != nil {
			sources, where = append(sources, config.File(C.GoString(path))), C.GoString(path)+" or "+where
		}
		cfg, err := config.Load(sources...)
		if err != nil {
			return nil, err
		}
		if pool := C.GoString(name); isPrivateByDefault(cfg, pool) {
			which := "the default pool"
			if pool != "" {
				which = fmt.Sprintf("pool %.80q", pool)
			}
			return nil, fmt.Errorf("%w: nothing in %s chooses a component for %s, which would be private to this process: "+
				"check the pool's name, or set its components to sm, or to anon for private memory", mpool.ErrInvalid, where, which)
		}
		return registry.Open(cfg, C.GoString(name))
	})
}

// isPrivateByDefault reports whether only its priority selects anon. A program that is to be a peer
// then has the wrong file or name. Other mistakes are left for Open to report.
func isPrivateByDefault(cfg *config.Config, pool string) bool {
	d, err := registry.Describe(cfg, pool)
	return err == nil && d.Selected == "anon" && !d.Values.IsSet("components") && !d.Values.IsSet("anon.priority") &&
		!slices.ContainsFunc(d.Components, func(c registry.Candidate) bool { return c.LeftOut })
}

//export go_inherit
func go_inherit(out *C.mcapool_pool) C.mcapool_result { return open(out, sm.Inherit) }

func open(out *C.mcapool_pool, openPool func() (mpool.Mpool, error)) C.mcapool_result {
	if err := cmp.Or(needs("pool", out), readEnvironment()); err != nil {
		return result(err)
	}
	opened, err := openPool()
	if err != nil {
		return result(err)
	}
	p := &pool{Mpool: opened}
	if access, err := heap.AccessTo(opened, "peers"); err == nil {
		data := access.Peer.Data()
		metaFD, dataFD := base.SourceOf(opened).(interface{ LockFDs() (_, _ uintptr) }).LockFDs()
		p.membership = (*C.struct_membership)(C.malloc(C.sizeof_struct_membership))
		clear(bytesOf(p.membership)) // as setBuffer explains
		*p.membership = C.struct_membership{
			meta_fd: C.int(metaFD), data_fd: C.int(dataFD),
			data: unsafe.Pointer(&data[0]), size: C.size_t(len(data)),
		}
		C.add_membership(p.membership)
	}
	out.id = add(object{pool: p, value: p})
	return C.MCAPOOL_OK
}

// readEnvironment brings Go's copy of the environment, which dates from the library's loading, up to date.
func readEnvironment() (err error) {
	now := map[string]string{}
	for _, variable := range stringsAt((*C.const_string)(unsafe.Pointer(C.environ))) {
		name, value, _ := strings.Cut(variable, "=")
		if _, twice := now[name]; name != "" && !twice {
			now[name] = value
		}
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if _, set := now[name]; !set {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range now {
		if old, set := os.LookupEnv(name); !set || old != value {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return err
}

// stringsAt copies a list that ends with NULL.
func stringsAt(list *C.const_string) (all []string) {
	for ; list != nil && *list != nil; list = (*C.const_string)(unsafe.Add(unsafe.Pointer(list), unsafe.Sizeof(*list))) {
		all = append(all, C.GoString((*C.char)(*list)))
	}
	return all
}

//export go_finalize
func go_finalize(id C.mcapool_pool) C.mcapool_result {
	p, err := pools.remove(id.id)
	if err != nil {
		return result(err)
	}
	err = p.Finalize()
	for _, c := range removeAll(p) {
		c.close()
	}
	if p.membership != nil {
		C.remove_membership(p.membership)
		C.free(unsafe.Pointer(p.membership))
	}
	return result(err)
}

//export go_resize
func go_resize(id C.mcapool_pool, size C.size_t) C.mcapool_result {
	p, err := pools.get(id.id)
	if err == nil {
		err = sm.Resize(p.Mpool, sizeOf(size))
	}
	return result(err)
}

//export go_stats_of
func go_stats_of(id C.mcapool_pool, out *C.mcapool_stats, size C.size_t) C.mcapool_result {
	p, poolErr := pools.get(id.id)
	to, err := structureAt("stats", unsafe.Pointer(out), size)
	if err := cmp.Or(poolErr, err); err != nil {
		return result(err)
	}
	s, err := mpool.StatsOf(p.Mpool)
	if err == nil {
		type n = C.int64_t
		setStructure(to, &C.mcapool_stats{
			live_buffers: n(s.LiveBuffers), live_bytes: n(s.LiveBytes), transit_buffers: n(s.TransitBuffers), transit_bytes: n(s.TransitBytes),
			committed_bytes: n(s.CommittedBytes), metadata_bytes: n(s.MetadataBytes), pinned_bytes: n(s.PinnedBytes), capacity_bytes: n(s.CapacityBytes),
			peers: n(s.Peers), refusals: n(s.Refusals), waits: n(s.Waits), recoveries: n(s.Recoveries),
			transit_expiries: n(s.TransitExpiries), unlinked: flag(s.Unlinked),
			cache_hits: n(s.CacheHits), cache_misses: n(s.CacheMisses), cache_evictions: n(s.CacheEvictions),
			largest_free_run_bytes: n(s.LargestFreeRunBytes), waiters: n(s.Waiters), profile_failing: flag(s.ProfileFailing),
		})
	}
	return result(err)
}
