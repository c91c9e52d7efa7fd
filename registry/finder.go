package registry

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/finder"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/mpool"
)

// A find is a component that a finder has listed. Until it is loaded, and for
// good if that fails, a stand-in has its place among the components.
type find struct {
	finder        finder.Finder
	name          string
	tried, loaded bool
	release       func()
}

func standIn(name string, unavailable error) Component {
	c := Component{Name: name, Help: "cannot be loaded", Available: func(config.Values) error { return unavailable }}
	c.Params = []config.Param{priorityParam(c)}
	return c
}

// find adds what the finders list to the plan's components.
func (p *plan) find() {
	p.finds = map[string]*find{}
	if p.unlinked = p.unlinkedFinder(); p.unlinked != "" {
		p.searched = ". " + p.unlinked
	}
	for _, f := range p.finders {
		v, err := p.cfg.Resolve(p.pool, f.Params...)
		if err != nil {
			continue // resolve reports it, with the other mistakes
		}
		names, searched := f.List(v)
		p.searched += ". " + searched
		for _, name := range names {
			folded, err := spelling.Fold(name), checkName(name)
			if holder, taken := p.components[folded]; taken {
				err = errors.New("is taken by the component " + holder.Name)
			} else if name == f.Name {
				err = errors.New("is reserved")
			}
			if err != nil {
				err = fmt.Errorf("%w: the name %.80q %w: give the %s another", mpool.ErrUnavailable, name, err, f.Name)
				p.refused = append(p.refused, Candidate{
					Name: name + " (" + f.Name + ")", Help: "is never loaded", PassedOver: "cannot run here: " + reason(err), Unavailable: err,
				})
				continue
			}
			p.finds[folded] = &find{finder: f, name: name}
			p.components[folded] = standIn(name, mpool.ErrUnavailable)
		}
	}
}

// unlinkedFinder returns a sentence if the configuration has plugins that this program
// cannot look for. That alone is no mistake, since programs may share a file.
func (p *plan) unlinkedFinder() string {
	const path = builtinFinder + ".path"
	if slices.ContainsFunc(p.finders, func(f finder.Finder) bool { return f.Name == builtinFinder }) {
		return ""
	}
	v, err := p.cfg.Resolve(p.pool, config.Param{Name: path, Type: config.List})
	if err != nil || len(v.List(path)) == 0 {
		return ""
	}
	return fmt.Sprintf("%s is set (%v), but plugins are not linked into this program; add import _ %q", path, v.Origin(path), importPrefix+builtinFinder)
}

// unranked reports whether only c itself can tell its priority.
func (p *plan) unranked(c Component) bool {
	return p.finds[spelling.Fold(c.Name)] != nil && !p.values.IsSet(priorityParam(c).Name)
}

// prepare loads what it takes to know the candidate in place i, and to try it.
func (p *plan) prepare(i int, logger *slog.Logger) error {
	if p.includes() && p.reranked() || !p.includes() && p.unranked(p.candidates[i]) {
		rivals := slices.DeleteFunc(slices.Clone(p.candidates), func(c Component) bool { return !p.unranked(c) })
		if err := p.load(rivals, logger); err != nil {
			return err
		}
	}
	return p.load(p.candidates[i:i+1], logger)
}

// load replaces the stand-ins among components, all at once, and then checks and
// orders everything again.
func (p *plan) load(components []Component, logger *slog.Logger) error {
	var finds []*find
	for _, c := range components {
		if f := p.finds[spelling.Fold(c.Name)]; f != nil && !f.tried {
			f.tried = true
			finds = append(finds, f)
		}
	}
	if len(finds) == 0 {
		return nil
	}
	loaded, errs := make([]Component, len(finds)), make([]error, len(finds))
	var loading sync.WaitGroup
	for i, f := range finds {
		loading.Go(func() { loaded[i], f.release, errs[i] = f.finder.Load(p.values, f.name, logger) })
	}
	loading.Wait()
	for i, f := range finds {
		c, err := loaded[i], errs[i]
		if err != nil && !errors.Is(err, mpool.ErrUnavailable) {
			return p.withOrigins(err, f.finder.Params)
		}
		if err == nil {
			c.Params = append([]config.Param{priorityParam(c)}, c.Params...)
			if err = p.declare(f.name, c.Params, c.Open != nil); err != nil {
				err = fmt.Errorf("%w: %s %s is malformed: %w", mpool.ErrUnavailable, f.finder.Name, f.name, err)
			}
		}
		if f.loaded = err == nil; !f.loaded {
			c = standIn(f.name, err)
		}
		p.components[spelling.Fold(f.name)] = c
	}
	p.resolve()
	p.order()
	return nil
}

// mayLoad is false if a mistake may concern a finder's own parameters: a slip in
// the key that pins a plugin's checksum must not start it unchecked.
func (p *plan) mayLoad() bool {
	return !slices.ContainsFunc(p.badKeys, func(m param.Mistake) bool {
		return m.Param == "" || slices.ContainsFunc(p.finders, func(f finder.Finder) bool { return strings.HasPrefix(m.Param, f.Name+".") })
	})
}

func (p *plan) release() {
	var releasing sync.WaitGroup
	for _, f := range p.finds {
		if f.release != nil {
			releasing.Go(f.release)
		}
	}
	releasing.Wait()
}
