package registry

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// unopened stands for a registrar that only Open would open.
type unopened struct{}

func (unopened) Pin([]byte, mpool.Access) (base.Pinned, error) {
	return base.Pinned{}, errors.ErrUnsupported
}
func (unopened) Unpin(base.Pinned) error { return errors.ErrUnsupported }
func (unopened) NUMANode() (int, bool)   { return 0, false }

// validate returns all that is wrong with the pool's own parameters, with each
// candidate's, and with the two together for the candidate called chosen. The
// others may not suit the pool's parameters, since it will not get them.
func (p *plan) validate(chosen string) error {
	opts, err := commonOptions(p.values)
	opts.Registrar = unopened{} // the component may bring its own
	errs := []error{err, base.Validate(base.Spec{}, opts)}
	switch spelling.Fold(strings.TrimSpace(p.values.String(paramRegistrar))) {
	case "", noRegistrar:
		opts.Registrar = nil
	case mlock.Name:
		opts.Registrar = base.Mlock()
	}
	for _, c := range p.candidates {
		if c.Name == chosen {
			errs = append(errs, p.validateChosen(c, opts))
		} else {
			errs = append(errs, c.validate(p.values, base.Options{}))
		}
	}
	var found []error
	for _, err := range separate(errs) {
		err = withOrigins(err, p.values)
		repeated := slices.ContainsFunc(found, func(e error) bool { return e.Error() == err.Error() })
		if !repeated && !errors.Is(err, mpool.ErrUnavailable) {
			found = append(found, err)
		}
	}
	return errors.Join(found...)
}

// validateChosen also refuses a size that c would ignore.
func (p *plan) validateChosen(c Component, opts base.Options) error {
	var size error
	limit := func(param config.Param) bool { return param.PoolSize }
	// A finder applies a limit of its own to what it finds.
	if p.values.Size(paramSize) > 0 && !slices.ContainsFunc(c.Params, limit) && p.finds[spelling.Fold(c.Name)] == nil {
		size = invalid("%v: size is set, but component %s has no parameter for the size of its pool: remove size, or set it to 0 for this pool",
			p.values.Origin(paramSize), c.Name)
	}
	return errors.Join(size, c.validate(p.values, opts))
}

// validate calls Validate, if there is one, and gives its mistakes their kind.
func (c Component) validate(v config.Values, opts base.Options) error {
	if c.Validate == nil {
		return nil
	}
	errs := separate([]error{c.Validate(v, opts)})
	for i, err := range errs {
		if !errors.Is(err, mpool.ErrInvalid) && !errors.Is(err, mpool.ErrUnavailable) {
			errs[i] = fmt.Errorf("%w: %w", mpool.ErrInvalid, err)
		}
	}
	return errors.Join(errs...)
}

// separate undoes errors.Join, and drops what is nil.
func separate(errs []error) []error {
	var single []error
	for _, err := range errs {
		if joined, ok := err.(interface{ Unwrap() []error }); ok && strings.Contains(err.Error(), "\n") {
			single = append(single, separate(joined.Unwrap())...)
		} else if err != nil {
			single = append(single, err)
		}
	}
	return single
}
