package registry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/keys"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/mpool"
)

// A plan is all that the configuration decides before any component runs.
type plan struct {
	contents // a copy, to which the finds are added
	cfg      *config.Config
	pool     string
	finds    map[string]*find
	refused  []Candidate // listed by a finder, under a name that it cannot have
	searched string      // where the finders looked, as sentences to append

	values     config.Values
	list       []string    // the folded names in "components"
	exclude    bool        // they follow a "^"
	candidates []Component // in the order to try them
	leftOut    []Component
	registrar  *Registrar // nil if none is named

	badKeys  error // what resolve last found
	badNames error // in "components" and "registrar"
}

// plan checks the configuration of pool, and keeps its mistakes for the caller to
// report. With ownRegistrar the caller brings the registrar, so the one that is
// named need not be linked in.
func (c contents) plan(cfg *config.Config, pool string, ownRegistrar bool) (plan, error) {
	if len(c.faults) > 0 {
		return plan{}, errors.Join(c.faults...)
	}
	p := plan{contents: c, cfg: cfg, pool: pool}
	p.find()
	p.resolve()
	if p.values.Settings() == nil {
		return plan{}, p.badKeys // the pool's name is at fault
	}
	var badList, badRegistrar error
	p.list, p.exclude, badList = p.readList(p.values)
	if !ownRegistrar {
		p.registrar, badRegistrar = c.namedRegistrar(p.values)
	}
	p.badNames = errors.Join(badList, badRegistrar)
	p.order()
	return p, nil
}

// resolve checks the keys and reads the values of all that is linked in or loaded.
func (p *plan) resolve() {
	loaded, standIns, absent := p.foundParams()
	for _, name := range builtinComponents {
		if _, ok := p.components[name]; !ok {
			absent = append(absent, name)
		}
	}
	var err error
	p.values, err = p.cfg.Resolve(p.pool, slices.Concat(p.params, loaded, standIns)...)
	var declared []string
	for _, param := range slices.Concat(p.params, loaded) {
		declared = append(declared, param.Name)
	}
	p.badKeys = errors.Join((*keys.Set)(p.cfg).Check(declared, p.pool, absent...), err)
}

// readList returns the folded names in "components", and whether they follow a "^".
func (p *plan) readList(v config.Values) (list []string, exclude bool, err error) {
	var errs []error
	for i, item := range v.List(paramComponents) {
		name, caret := strings.CutPrefix(item, "^")
		if caret && i > 0 {
			errs = append(errs, invalid(`%v: components: "^" goes once before the whole list, as in ^rdma,sm, not before %.80q`,
				v.Origin(paramComponents), name))
			continue
		}
		exclude = exclude || caret
		written := strings.TrimSpace(name)
		name = spelling.Fold(written)
		list = append(list, name)
		if _, ok := p.components[name]; ok {
			continue
		}
		known := slices.Sorted(maps.Keys(p.components))
		// What this program lacks it can well leave out, unless the name is a slip.
		if exclude && name != "" && !spelling.NearMiss(name, spelling.Nearest(name, slices.Concat(known, builtinComponents))) {
			continue
		}
		builtin := slices.DeleteFunc(slices.Clone(builtinComponents), func(name string) bool {
			return slices.ContainsFunc(p.finders, func(f finder) bool { return f.Name == name })
		})
		err := unknown("component", written, v.Origin(paramComponents), known, builtin)
		errs = append(errs, fmt.Errorf("%w%s", err, p.searched))
	}
	return list, exclude, errors.Join(errs...)
}

func (c contents) namedRegistrar(v config.Values) (*Registrar, error) {
	written := strings.TrimSpace(v.String(paramRegistrar))
	name := spelling.Fold(written)
	if name == "" || name == noRegistrar {
		return nil, nil
	}
	if r, ok := c.registrars[name]; ok {
		return &r, nil
	}
	return nil, unknown("registrar", written, v.Origin(paramRegistrar), slices.Sorted(maps.Keys(c.registrars)), builtinRegistrars)
}

const importPrefix = "github.com/mcapool/mcapool/mpool/"

// maxSlips is how far a name may be from the one that is suggested for it.
const maxSlips = 2

func unknown(kind, written string, at config.Origin, known, builtin []string) error {
	name := spelling.Fold(written)
	if slices.Contains(builtin, name) {
		return notLinked(fmt.Sprintf("%v: %s %s is not linked into this program; add import _ %q", at, kind, name, importPrefix+name))
	}
	hint := "; if it is another module's, import its package."
	near := spelling.Nearest(name, slices.Concat(known, builtin))
	switch {
	case kind == "component" && strings.ContainsAny(name, " \t;:|"):
		hint = "; separate names with commas."
	case kind == "component" && strings.HasPrefix(name, "!"):
		hint = `; "^" leaves components out.`
	case name != "" && spelling.Distance(name, near) <= maxSlips:
		hint = "; did you mean " + near + "?"
	}
	return invalid("%v: there is no %s %.80q%s This program has %s", at, kind, written, hint, cmp.Or(strings.Join(known, ", "), "none"))
}

// notLinked is a mistake in the configuration or a lack in the program,
// depending on who reads it, so it matches both errors.
type notLinked string

func (e notLinked) Error() string { return mpool.ErrUnavailable.Error() + ": " + string(e) }
func (notLinked) Unwrap() []error { return []error{mpool.ErrUnavailable, mpool.ErrInvalid} }

func (p *plan) includes() bool { return len(p.list) > 0 && !p.exclude }

func (p *plan) reranked() bool {
	return slices.ContainsFunc(p.candidates, func(c Component) bool { return p.values.IsSet(priorityParam(c).Name) })
}

func (p *plan) order() {
	components, list, include := p.components, p.list, p.includes()
	p.candidates, p.leftOut = nil, nil
	for _, name := range slices.Sorted(maps.Keys(components)) {
		if slices.Contains(list, name) == include {
			p.candidates = append(p.candidates, components[name])
		} else {
			p.leftOut = append(p.leftOut, components[name])
		}
	}
	if include {
		place := func(c Component) int { return slices.Index(list, spelling.Fold(c.Name)) }
		slices.SortFunc(p.candidates, func(a, b Component) int { return cmp.Compare(place(a), place(b)) })
	}
	byPriority := func(a, b Component) int { return cmp.Compare(p.priority(b), p.priority(a)) }
	if !include || p.reranked() {
		slices.SortStableFunc(p.candidates, byPriority)
	}
	if !include {
		last := slices.DeleteFunc(slices.Clone(p.candidates), func(c Component) bool { return !p.unranked(c) })
		p.candidates = append(slices.DeleteFunc(p.candidates, p.unranked), last...)
	}
	slices.SortStableFunc(p.leftOut, byPriority)
}

func (p *plan) priority(c Component) int { return p.values.Int(priorityParam(c).Name) }

func (p *plan) available(check func(config.Values) error) error {
	if check == nil {
		return nil
	}
	return check(p.values)
}

// checkRegistrar fails if the named registrar cannot run. No other candidate
// would fare better, and none may go unpinned instead.
func (p *plan) checkRegistrar() error {
	if p.registrar == nil {
		return nil
	}
	err := p.available(p.registrar.Available)
	if err == nil {
		return nil
	}
	if !errors.Is(err, mpool.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", mpool.ErrUnavailable, err)
	}
	return fmt.Errorf("registrar %s: %w", p.registrar.Name, err)
}
