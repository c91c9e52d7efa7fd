// Package rdma is the component for memory that is registered with an RDMA
// device, and the registrar that does the same for any other component.
//
// Keys work only within one protection domain. Either give the pool yours with
// [Registrar], or make your queue pairs in the pool's [ProtectionDomain].
//
// Importing the package registers the component "rdma" and the registrar "rdma".
// They need Linux, cgo, libibverbs at run time and a device with an active port,
// and are mpool.ErrUnavailable otherwise. Building needs no RDMA headers.
package rdma

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/verbs"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// Options configure a pool. The zero value is a pool without a limit or remote
// rights, on the first device that has an active port.
type Options struct {
	// Device is a name such as mlx5_0.
	Device string

	// Size caps the pool, in bytes. 0 means no limit.
	Size int

	// RelaxedOrdering makes every pin as [RelaxedOrdering] does.
	RelaxedOrdering bool

	// Pool holds the choices that every component has. If it has no Registrar,
	// the pool opens a protection domain of its own and frees it at Finalize.
	Pool base.Options
}

// Open returns a new pool of private memory, all of it registered.
func Open(options Options) (mpool.Mpool, error) {
	spec := base.Spec{Size: options.Size, SizeParameter: "rdma.size", ZeroPages: true}
	if options.Pool.Registrar != nil {
		options.Pool.Registrar = withOrdering(options.Pool.Registrar, options.RelaxedOrdering)
		if err := checkRegistrar(options.Pool.Registrar, options.Device); err != nil {
			return nil, err
		}
		return base.New(base.Anonymous(), spec, options.Pool)
	}
	r, err := OpenRegistrar(options.Device)
	if err != nil {
		return nil, err
	}
	options.Pool.Registrar, options.Pool.CloseRegistrar = withOrdering(r, options.RelaxedOrdering), true
	pool, err := base.New(base.Anonymous(), spec, options.Pool)
	if err != nil {
		return nil, errors.Join(err, r.(*owningRegistrar).Close())
	}
	return pool, nil
}

// checkRegistrar refuses a registrar that cannot give what the options ask for.
// A registrar from another package cannot be checked, and is accepted.
func checkRegistrar(given base.Registrar, device string) error {
	if given == base.Mlock() {
		return fmt.Errorf("%w: registrar is mlock, which makes no keys: leave it unset for the rdma component", mpool.ErrInvalid)
	}
	r, ok := given.(domainUser)
	if !ok {
		return nil
	}
	domain, err := r.protectionDomain()
	if err != nil {
		return err
	}
	if actual := domain.Device().Name; device != "" && device != actual {
		return fmt.Errorf("%w: rdma.device is %.80q, but the registrar's protection domain is on %s: leave it unset", mpool.ErrInvalid, device, actual)
	}
	return nil
}

// Registrar returns a registrar that pins within pd, a struct ibv_pd of the
// caller's. It never frees pd, which must outlive the pools that use it.
func Registrar(pd unsafe.Pointer) base.Registrar {
	if pd == nil {
		return invalid("rdma.Registrar was given a nil protection domain: pass what ibv_alloc_pd returned")
	}
	return &registrar{sharedDomain: &sharedDomain{domain: verbs.Domain{Pointer: pd}, err: verbs.Load()}}
}

// invalid returns a registrar that refuses every call.
func invalid(reason string) base.Registrar {
	return &registrar{sharedDomain: &sharedDomain{err: fmt.Errorf("%w: %s", mpool.ErrInvalid, reason)}}
}

// OpenRegistrar returns a registrar with a new protection domain on the named
// device, or for "" on the first that has an active port. It is an [io.Closer]:
// close it after its pools, or hand it over with base.Options.CloseRegistrar.
func OpenRegistrar(device string) (base.Registrar, error) {
	domain, err := verbs.Open(device)
	if err != nil {
		return nil, err
	}
	return &owningRegistrar{registrar{sharedDomain: &sharedDomain{domain: domain}}}, nil
}

// RelaxedOrdering returns a registrar like r, which must be from this package, whose
// pins have IBV_ACCESS_RELAXED_ORDERING. The device may then write their bytes in any
// order, so only a completion shows that data has arrived. A device, kernel or
// libibverbs that lacks it keeps the strict order.
//
// The two registrars share one domain. If r is an [io.Closer], closing either closes both.
func RelaxedOrdering(r base.Registrar) base.Registrar {
	if ours, ok := r.(domainUser); ok {
		return ours.withRelaxedOrdering()
	}
	return invalid("rdma.relaxed_ordering needs a registrar of package rdma: use one, or leave it unset")
}

func withOrdering(r base.Registrar, relaxed bool) base.Registrar {
	if relaxed {
		return RelaxedOrdering(r)
	}
	return r
}

// ProtectionDomain returns the struct ibv_pd in which pool's keys work, whatever
// its component. Destroy what you make in it before Finalize. A pool that does
// not pin with this package is [errors.ErrUnsupported].
func ProtectionDomain(pool mpool.Mpool) (unsafe.Pointer, error) {
	if pool == nil {
		return nil, core.ErrNilPool
	}
	r, ok := base.RegistrarOf(pool).(domainUser)
	if !ok {
		return nil, fmt.Errorf("mpool: %w: this pool has no protection domain: set components or registrar to rdma", errors.ErrUnsupported)
	}
	domain, err := r.protectionDomain()
	return domain.Pointer, err
}
