package rdma

import (
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"unsafe"

	"github.com/mcapool/mcapool/internal/mlock"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/internal/verbs"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// domainUser is either of this package's registrars.
type domainUser interface {
	protectionDomain() (verbs.Domain, error)
	withRelaxedOrdering() base.Registrar
}

// sharedDomain is what a registrar has in common with those made from it.
type sharedDomain struct {
	mu     sync.RWMutex // held for reading while the domain is in use
	domain verbs.Domain
	err    error // why the domain cannot be used
}

// registrar pins within a domain that it does not free.
type registrar struct {
	*sharedDomain
	relaxedOrdering bool
}

// An owningRegistrar opened its domain, and frees it in Close.
type owningRegistrar struct{ registrar }

// pinners maps each live ibv_mr to the *runtime.Pinner of its memory. It is
// global because the device outlives a pool that is dropped without Finalize,
// and because the runtime panics if it collects a Pinner that is in use.
var pinners sync.Map

func (r *registrar) protectionDomain() (verbs.Domain, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.err != nil {
		return verbs.Domain{}, r.err
	}
	return r.domain, nil
}

func (r *registrar) withRelaxedOrdering() base.Registrar { return &registrar{r.sharedDomain, true} }

func (o *owningRegistrar) withRelaxedOrdering() base.Registrar {
	return &owningRegistrar{registrar{o.sharedDomain, true}}
}

func (r *registrar) Pin(mem []byte, access mpool.Access) (base.Pinned, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.err != nil {
		return base.Pinned{}, r.err
	}
	if len(mem) == 0 {
		return base.Pinned{}, fmt.Errorf("%w: there is nothing to pin in an empty slice", mpool.ErrInvalid)
	}
	pinner := new(runtime.Pinner)
	pinner.Pin(&mem[0]) // does nothing outside the Go heap
	var mr verbs.Region
	err := mlock.Try(func() (err error) {
		mr, err = r.domain.Register(mem, access, r.relaxedOrdering)
		return err
	})
	if err != nil {
		pinner.Unpin()
		return base.Pinned{}, refusal(err, r.domain, mem, access)
	}
	pinners.Store(mr.Pointer, pinner)
	return base.Pinned{Bytes: mem, LKey: mr.LKey, RKey: mr.RKey, Native: mr.Pointer}, nil
}

func (*registrar) Unpin(p base.Pinned) error {
	mr, _ := p.Native.(unsafe.Pointer)
	// The entry goes first: another Pin may get the ibv_mr's address at once.
	pinner, live := pinners.LoadAndDelete(mr)
	if !live {
		return fmt.Errorf("%w: this is no live pin of the rdma registrar", mpool.ErrInvalid)
	}
	if err := verbs.Deregister(mr); err != nil {
		pinners.Store(mr, pinner)
		return stillPinned(err, len(p.Bytes))
	}
	pinner.(*runtime.Pinner).Unpin()
	return nil
}

// NUMANode returns the node that the device is attached to. A device in software
// has none, and nor has one whose firmware does not say.
func (r *registrar) NUMANode() (node int, known bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.err != nil {
		return 0, false
	}
	return nodeOf(r.domain.Device().Path)
}

func nodeOf(sysfs string) (node int, known bool) {
	node = topology.Field(filepath.Join(sysfs, "device", "numa_node"), "", -1)
	return max(node, 0), node >= 0
}

// Close frees the domain, and does nothing the second time.
func (o *owningRegistrar) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return nil
	}
	o.err = fmt.Errorf("%w: its protection domain has been closed", mpool.ErrClosed)
	return o.domain.Close()
}
