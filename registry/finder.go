package registry

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/discovery"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/mpool"
)

type finder = discovery.Finder[config.Param, config.Values, Component]

func init() {
	discovery.Register = func(f any) { linked.addFinder(f.(finder)) }
}

func (c *catalog) addFinder(f finder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := slices.ContainsFunc(c.finders, func(g finder) bool { return g.Name == f.Name })
	if c.admit("finder", f.Name, f.Params, taken, f.List != nil && f.Load != nil) {
		c.finders = append(c.finders, f)
	}
}

// A find is a component that a finder has listed. Until it is loaded, and for
// good if that fails, a stand-in has its place among the components.
type find struct {
	finder        finder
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
	for _, f := range p.finders {
		v, err := p.cfg.Resolve(p.pool, f.Params...)
		if err != nil {
			continue // resolve reports it, with the other mistakes
		}
		names, searched := f.List(v)
		p.searched += ". " + searched
		for _, name := range names {
			if err := p.checkFound(f, name); err != nil {
				p.refused = append(p.refused, Candidate{
					Name: name + " (" + f.Name + ")", Help: "is never loaded", PassedOver: "cannot run here: " + reason(err), Unavailable: err,
				})
				continue
			}
			folded := spelling.Fold(name)
			p.finds[folded] = &find{finder: f, name: name}
			p.components[folded] = standIn(name, mpool.ErrUnavailable)
		}
	}
}

// checkFound says why what f has listed cannot go by its name.
func (p *plan) checkFound(f finder, name string) error {
	var fault string
	switch holder, taken := p.components[spelling.Fold(name)]; {
	case taken:
		fault = "is taken by the component " + holder.Name
	case !spelling.IsName(name):
		fault = `is not lower-case letters, digits, "_" and "-"`
	case name == f.Name || checkName(name) != nil:
		fault = "is reserved"
	default:
		return nil
	}
	return fmt.Errorf("%w: the name %.80q %s: give the %s another", mpool.ErrUnavailable, name, fault, f.Name)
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
			return err
		}
		if err == nil {
			c.Params = append([]config.Param{priorityParam(c)}, c.Params...)
			err = p.vet(f, c)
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
	return p.badKeys == nil || !slices.ContainsFunc(p.finders, func(f finder) bool {
		return strings.Contains(p.badKeys.Error(), " "+f.Name+".") || strings.Contains(p.badKeys.Error(), "_"+f.Name+"_")
	})
}

// vet is what Register checks, but a fault concerns c alone.
func (p *plan) vet(f *find, c Component) error {
	err := cmp.Or(checkNewcomer(f.name, c.Params, false, c.Open != nil), malformed(c.Params))
	known := slices.Clone(p.params)
	for _, param := range c.Params {
		if slices.ContainsFunc(known, func(q config.Param) bool { return spelling.Fold(q.Name) == spelling.Fold(param.Name) }) {
			err = cmp.Or(err, invalid("parameter %.80q clashes with an earlier declaration", param.Name))
		}
		known = append(known, param)
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s %s is malformed: %s", mpool.ErrUnavailable, f.finder.Name, f.name,
		strings.TrimPrefix(err.Error(), mpool.ErrInvalid.Error()+": "))
}

// foundParams returns the parameters of the finds that are loaded, and the
// parameters and folded names of the others.
func (p *plan) foundParams() (loaded, standIns []config.Param, absent []string) {
	for _, name := range slices.Sorted(maps.Keys(p.finds)) {
		if params := p.components[name].Params; p.finds[name].loaded {
			loaded = append(loaded, params...)
		} else {
			standIns, absent = append(standIns, params...), append(absent, name)
		}
	}
	return loaded, standIns, absent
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
