package registry

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// An Option gives [Open] what a config file cannot hold.
type Option func(*options)

type options struct {
	registrar base.Registrar
	trace     func(component string, err error)
	logger    *slog.Logger
}

// WithRegistrar pins the pool's memory with r, whichever registrar the
// configuration names. The caller keeps r, and closes it after Finalize.
func WithRegistrar(r base.Registrar) Option {
	return func(o *options) { o.registrar = r }
}

// WithTrace has [Open] call f for each candidate that it passes over, with the
// reason, and for the one that it opens, with nil.
func WithTrace(f func(component string, err error)) Option {
	return func(o *options) { o.trace = f }
}

// WithLogger gives l the output of the pool's plugin, and its starts and deaths.
// Without it they go nowhere.
func WithLogger(l *slog.Logger) Option {
	return func(o *options) { o.logger = l }
}

// Open opens a pool with the first candidate that can run here. The pool "" is
// the default one, and a nil cfg is an empty configuration.
//
// A bad key or value is mpool.ErrInvalid, never a reason to try the next
// candidate. If none can run, the error is mpool.ErrUnavailable and gives each
// one's reason.
func Open(cfg *config.Config, pool string, opts ...Option) (mpool.Mpool, error) {
	// This is for components and registrars from elsewhere. Ours reserve for
	// themselves, and report a failure if they need a descriptor.
	_ = sys.ReserveStdio()
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if o.trace == nil {
		o.trace = func(string, error) {}
	}
	p, err := newPlan(cfg, pool, o.registrar != nil)
	if err == nil {
		err = slices.Concat(p.badKeys, p.badNames).Err()
	}
	if err != nil {
		return nil, inPool(pool, err)
	}
	defer p.release()
	opened, err := p.open(o)
	return opened, inPool(pool, err)
}

func (p *plan) open(o options) (mpool.Mpool, error) {
	if err := p.checkRegistrar(); err != nil {
		return nil, err
	}
	var reasons strings.Builder
	for i := range p.candidates {
		if err := p.prepare(i, o.logger); err != nil {
			return nil, err
		}
		if len(p.badKeys) > 0 {
			return nil, p.badKeys.Err()
		}
		c := p.candidates[i]
		err := p.available(c.Available)
		if err == nil {
			opts, optsErr := p.baseOptions(o)
			if optsErr != nil {
				return nil, p.withOrigins(optsErr, commonParams, p.registrar.Params)
			}
			var pool mpool.Mpool
			if pool, err = p.openComponent(c, opts); err == nil {
				o.trace(c.Name, nil)
				return pool, nil
			}
			if !errors.Is(err, mpool.ErrUnavailable) {
				return nil, fmt.Errorf("component %s: %w", c.Name, p.withOrigins(err, p.paramsOf(c), commonParams, p.registrar.Params))
			}
		}
		o.trace(c.Name, err)
		fmt.Fprintf(&reasons, "\n  %s: %s", c.Name, reason(p.withOrigins(err, p.paramsOf(c))))
	}
	if p.unlinked != "" && !p.includes() {
		fmt.Fprintf(&reasons, "\n  %s", p.unlinked)
	}
	switch {
	case len(p.candidates) > 0:
		return nil, fmt.Errorf("%w: none of the components can run here:%s", mpool.ErrUnavailable, &reasons)
	case len(p.leftOut) > 0:
		return nil, fmt.Errorf("%w: components leaves out all that this program has%s", mpool.ErrUnavailable, &reasons)
	}
	return nil, fmt.Errorf("%w: no component is linked into this program; add import _ %q", mpool.ErrUnavailable, importPrefix+"all")
}

func (p *plan) baseOptions(o options) (base.Options, error) {
	opts, err := commonOptions(p.values)
	opts.Registrar = o.registrar
	if p.registrar.Open == nil || err != nil {
		return opts, err
	}
	r, err := p.registrar.Open(p.values)
	if err == nil && r == nil {
		err = fmt.Errorf("%w: its Open returned neither a registrar nor an error", mpool.ErrInvalid)
	}
	if err != nil {
		return opts, fmt.Errorf("registrar %s: %w", p.registrar.Name, err)
	}
	opts.Registrar, opts.CloseRegistrar = r, true
	return opts, nil
}

func (p *plan) openComponent(c Component, opts base.Options) (pool mpool.Mpool, err error) {
	if err = errors.Join(p.validateOne(c, opts, true)...); err == nil {
		pool, err = c.Open(p.values, opts)
	}
	if err == nil && pool == nil {
		err = fmt.Errorf("%w: its Open returned neither a pool nor an error", mpool.ErrInvalid)
	}
	if closer, ok := opts.Registrar.(io.Closer); ok && err != nil && opts.CloseRegistrar {
		err = errors.Join(err, closer.Close())
	}
	return pool, err
}

// reason is the text of err for a place that already says "unavailable".
func reason(err error) string {
	return strings.Replace(err.Error(), mpool.ErrUnavailable.Error()+": ", "", 1)
}

func inPool(pool string, err error) error {
	if pool == "" || err == nil {
		return err
	}
	return fmt.Errorf("pool %.80q: %w", pool, err)
}

// withOrigins adds where the user set each of params, but for those that only
// select, and for size, which a component sees as a parameter of its own.
func (p *plan) withOrigins(err error, params ...[]config.Param) error {
	var origins []string
	for _, param := range slices.Concat(params...) {
		origin := fmt.Sprintf("%s from %v", param.Name, p.values.Origin(param.Name))
		skip := param.Name == paramComponents || param.Name == paramSize || strings.HasSuffix(param.Name, ".priority")
		if p.values.IsSet(param.Name) && !skip && !slices.Contains(origins, origin) {
			origins = append(origins, origin)
		}
	}
	if len(origins) == 0 {
		return err
	}
	return fmt.Errorf("%w (%s)", err, strings.Join(origins, "; "))
}

// paramsOf returns the parameters of c, and of the finder that supplied it.
func (p *plan) paramsOf(c Component) []config.Param {
	if f := p.finds[spelling.Fold(c.Name)]; f != nil {
		return slices.Concat(c.Params, f.finder.Params)
	}
	return c.Params
}
