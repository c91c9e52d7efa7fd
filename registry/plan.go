package registry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/mpool"
)

// A plan is all that the configuration decides before any component runs.
type plan struct {
	catalog  // to which the finds are added
	cfg      *config.Config
	pool     string
	finds    map[string]*find
	refused  []Candidate // listed by a finder, under a name that it cannot have
	searched string      // where the finders looked, as sentences to append
	unlinked string      // says that plugins were not looked for, or is ""

	values     config.Values
	own        []config.Key // a named pool's own keys
	list       []string     // the folded names in "components"
	exclude    bool         // they follow a "^"
	listedBy   string       // what gave the list
	candidates []Component  // in the order to try them
	leftOut    []Component
	registrar  Registrar // zero if none is named

	badKeys  config.Mistakes // what resolve last found
	badNames config.Mistakes // in "components" and "registrar"
}

// newPlan checks the configuration of pool, and keeps its mistakes for the caller to
// report. With ownRegistrar the caller brings the registrar, so the one that is
// named need not be linked in.
func newPlan(cfg *config.Config, pool string, ownRegistrar bool) (*plan, error) {
	c, err := newCatalog()
	if err != nil {
		return nil, err
	}
	if _, err := cfg.Resolve(pool); err != nil {
		return nil, err // the pool's name is at fault
	}
	p := &plan{catalog: c, cfg: cfg, pool: pool}
	p.find()
	p.resolve()
	if p.readList(); len(p.list) == 0 {
		p.selectByKeys()
	}
	written := strings.TrimSpace(p.values.String(paramRegistrar))
	if r, ok := p.registrars[spelling.Fold(written)]; ok && !ownRegistrar {
		p.registrar = r
	} else if !ownRegistrar && written != "" && spelling.Fold(written) != noRegistrar {
		p.unknown("registrar", written, p.values.Origin(paramRegistrar), slices.Sorted(maps.Keys(p.registrars)), builtinRegistrars, "")
	}
	p.order()
	return p, nil
}

// resolve checks the keys and reads the values of all that is linked in or loaded.
func (p *plan) resolve() {
	params, absent := slices.Clone(p.params), append([]string{builtinFinder}, builtinComponents...)
	for _, name := range slices.Sorted(maps.Keys(p.finds)) {
		if !p.finds[name].loaded {
			params, absent = append(params, p.components[name].Params...), append(absent, name)
		}
	}
	var declared []string
	for _, param := range p.params {
		declared = append(declared, param.Name)
	}
	var badKeys, badValues error
	p.own, badKeys = p.cfg.Check(p.pool, declared, absent...)
	p.values, badValues = p.cfg.Resolve(p.pool, params...)
	p.badKeys = slices.Concat(mistakesOf(badKeys), mistakesOf(badValues))
}

// readList reads "components".
func (p *plan) readList() {
	at := p.values.Origin(paramComponents)
	p.listedBy = fmt.Sprintf("components (%v)", at)
	for i, name := range p.values.List(paramComponents) {
		if i == 0 {
			name, p.exclude = strings.CutPrefix(name, "^")
		}
		p.addToList(strings.TrimSpace(name), at)
	}
}

func (p *plan) addToList(written string, at config.Origin) {
	name, known, builtin := spelling.Fold(written), slices.Sorted(maps.Keys(p.components)), builtinComponents
	if len(p.finders) == 0 {
		builtin = append([]string{builtinFinder}, builtin...)
	}
	p.list = append(p.list, name)
	// What this program lacks it can well leave out, unless the name is a slip.
	if !slices.Contains(known, name) && (!p.exclude || !spelling.IsName(name) || spelling.Hint(name, slices.Concat(known, builtin)) != "") {
		p.unknown("component", written, at, known, builtin, p.searched)
	}
}

// selectByKeys lists the component that a named pool's own keys configure, if
// there is just one. Otherwise the pool would get another, and ignore those keys.
func (p *plan) selectByKeys() {
	var first config.Key
	for _, k := range p.own {
		_, linked := p.components[k.Component]
		pins := k.Name == builtinRegistrarKey || slices.ContainsFunc(p.registrars[k.Component].Params, func(q config.Param) bool {
			return spelling.Fold(q.Name) == k.Name
		})
		switch {
		case !linked && !slices.Contains(builtinComponents, k.Component), pins, k.Name == k.Component+"_priority":
		case first.Component == "":
			first = k
		case first.Component != k.Component:
			return
		}
	}
	if first.Component != "" {
		p.listedBy = fmt.Sprintf("the pool's keys of %s (%v)", first.Component, first.Origin)
		p.addToList(first.Component, first.Origin)
	}
}

const importPrefix = "github.com/mcapool/mcapool/mpool/"

// ErrUnknownName is the Kind of a mistake that names a component or registrar
// which this program lacks, and one of another module may have.
var ErrUnknownName = errors.New("unknown component or registrar")

// unknown records that there is no component or registrar called written.
func (p *plan) unknown(kind, written string, at config.Origin, known, builtin []string, searched string) {
	m, name := param.Mistake{Origin: at}, spelling.Fold(written)
	hint := spelling.Hint(name, slices.Concat(known, builtin))
	switch {
	case kind == "component" && !spelling.IsName(name):
		hint = `; separate names with commas, and one "^" before the whole list leaves them out.`
	case hint == "":
		m.Kind, hint = ErrUnknownName, "; if it is another module's, import its package."
	}
	m.Err = fmt.Errorf("there is no %s %.80q%s This program has %s%s", kind, written, hint, cmp.Or(strings.Join(known, ", "), "none"), searched)
	if slices.Contains(builtin, name) {
		// That is a mistake in the configuration or a lack in the program, depending on who reads it.
		m.Kind, m.Err = mpool.ErrUnavailable, fmt.Errorf("%s %s is not linked into this program; add import _ %q", kind, name, importPrefix+name)
	}
	p.badNames = append(p.badNames, m)
}

func (p *plan) includes() bool { return len(p.list) > 0 && !p.exclude }

func (p *plan) reranked() bool {
	return slices.ContainsFunc(p.candidates, func(c Component) bool { return p.values.IsSet(priorityParam(c).Name) })
}

func (p *plan) order() {
	include := p.includes()
	p.candidates, p.leftOut = nil, nil
	for _, name := range slices.Sorted(maps.Keys(p.components)) {
		if slices.Contains(p.list, name) == include {
			p.candidates = append(p.candidates, p.components[name])
		} else {
			p.leftOut = append(p.leftOut, p.components[name])
		}
	}
	if include {
		place := func(c Component) int { return slices.Index(p.list, spelling.Fold(c.Name)) }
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
	err := p.available(p.registrar.Available)
	if err == nil {
		return nil
	}
	if !errors.Is(err, mpool.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", mpool.ErrUnavailable, err)
	}
	return fmt.Errorf("registrar %s: %w", p.registrar.Name, p.withOrigins(err, p.registrar.Params))
}
