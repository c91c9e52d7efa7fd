package registry

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/config/param"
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
func (p *plan) validate(chosen string) (found config.Mistakes) {
	record := func(errs []error, params ...[]config.Param) {
		for _, err := range errs {
			if !errors.Is(err, mpool.ErrUnavailable) {
				found = append(found, param.Mistake{Err: p.withOrigins(err, params...)})
			}
		}
	}
	opts, err := commonOptions(p.values)
	opts.Registrar = unopened{} // the component may bring its own
	common := opts
	common.UnpinOnFree = false // or it may pin nothing
	if record(separate(err, base.Validate(base.Spec{}, common)), commonParams); len(found) > 0 {
		opts = base.Options{} // or the component would report the same again
	}
	switch spelling.Fold(strings.TrimSpace(p.values.String(paramRegistrar))) {
	case "", noRegistrar:
		opts.Registrar = nil
	case mlock.Name:
		opts.Registrar = base.Mlock()
	}
	for _, c := range p.candidates {
		if c.Name == chosen {
			record(p.validateOne(c, opts, true), p.paramsOf(c), commonParams)
		} else {
			record(p.validateOne(c, base.Options{}, false), p.paramsOf(c))
		}
	}
	return found
}

// validateOne calls Validate, if there is one, and gives its mistakes their kind.
// Of the chosen component it also refuses a size that would be ignored.
func (p *plan) validateOne(c Component, opts base.Options, chosen bool) (errs []error) {
	if chosen && p.values.Size(paramSize) > 0 && !slices.ContainsFunc(p.paramsOf(c), func(q config.Param) bool { return q.PoolSize }) {
		errs = append(errs, fmt.Errorf("%v: size is set, but component %s has no parameter for the size of its pool: remove size, or set it to 0 for this pool",
			p.values.Origin(paramSize), c.Name))
	}
	if c.Validate != nil {
		errs = append(errs, separate(c.Validate(p.values, opts))...)
	}
	for i, err := range errs {
		if !errors.Is(err, mpool.ErrInvalid) && !errors.Is(err, mpool.ErrUnavailable) {
			errs[i] = fmt.Errorf("%w: %w", mpool.ErrInvalid, err)
		}
	}
	return errs
}

// joinType tells a list of errors from one error that wraps several with %w.
var joinType = reflect.TypeOf(errors.Join(mpool.ErrInvalid))

// separate undoes errors.Join, and drops what is nil.
func separate(errs ...error) (single []error) {
	for _, err := range errs {
		if joined, ok := err.(interface{ Unwrap() []error }); ok && reflect.TypeOf(err) == joinType {
			single = append(single, separate(joined.Unwrap()...)...)
		} else if err != nil {
			single = append(single, err)
		}
	}
	return single
}
