package registry

import (
	"cmp"
	"slices"
	"sync"

	"github.com/mcapool/mcapool/config"
)

// A Description tells what [Open] would do.
type Description struct {
	Pool string
	// Selected is the first candidate that is available, or "" if none is.
	Selected string
	// Settings are those that belong to no component: those that every pool
	// has, those of registrars, and plugin.*.
	Settings []config.Setting
	// Components are the candidates in order, then those that were left out.
	// Last are plugins whose name is reserved or taken, as in "anon (plugin)".
	Components []Candidate
	// Values are all the settings, with their types.
	Values config.Values
	// Configured is false for a named pool that the configuration does not mention.
	Configured bool
}

// A Candidate is a component as one pool's configuration sees it.
type Candidate struct {
	Name, Help  string
	Priority    int
	Unavailable error  // why it cannot run here, or nil
	PassedOver  string // why it was not selected, or ""
	LeftOut     bool   // it is no candidate
	Settings    []config.Setting
}

// Describe checks the configuration of a pool as [Open] does, but opens
// nothing, so a component that fails only once it is opened counts as
// available. That nothing can run is not an error here. It validates every
// candidate, even those that Open would not reach. It starts every plugin, and
// checks their keys too.
//
// The error wraps a config.Mistakes with all of them. Beside it comes as much of the description as
// could be made.
func Describe(cfg *config.Config, pool string) (Description, error) {
	p, err := newPlan(cfg, pool, false)
	if err != nil {
		return Description{Pool: pool}, inPool(pool, err)
	}
	defer p.release()
	var badLoad config.Mistakes
	if p.mayLoad() {
		if err := p.load(slices.Concat(p.candidates, p.leftOut), nil); err != nil {
			badLoad = config.Mistakes{{Err: err}}
		}
	}
	all := slices.Concat(p.candidates, p.leftOut)
	unavailable := make([]error, len(all))
	unplaceable := placementAvailable(p.values)
	var asking sync.WaitGroup
	for i, c := range all {
		asking.Go(func() { unavailable[i] = cmp.Or(p.available(c.Available), unplaceable) }) // a plugin may take until its deadline
	}
	asking.Wait()
	d := Description{Pool: pool, Settings: p.values.Settings(), Values: p.values, Configured: pool == "" || len(p.own) > 0}
	registrarErr := p.checkRegistrar()
	for i, c := range all {
		candidate := Candidate{Name: c.Name, Help: c.Help, Priority: p.priority(c), Unavailable: unavailable[i]}
		for _, param := range c.Params {
			if j := slices.IndexFunc(d.Settings, func(s config.Setting) bool { return s.Name == param.Name }); j >= 0 {
				candidate.Settings = append(candidate.Settings, d.Settings[j])
				d.Settings = slices.Delete(d.Settings, j, j+1)
			}
		}
		switch {
		case i >= len(p.candidates):
			candidate.LeftOut, candidate.PassedOver = true, "left out by "+p.listedBy
		case candidate.Unavailable != nil:
			candidate.PassedOver = "cannot run here: " + reason(candidate.Unavailable)
		case registrarErr != nil:
			candidate.PassedOver = reason(registrarErr)
		case d.Selected != "":
			candidate.PassedOver = d.Selected + " comes first"
		default:
			d.Selected = c.Name
		}
		d.Components = append(d.Components, candidate)
	}
	d.Components = append(d.Components, p.refused...)
	chosen := d.Selected
	if chosen == "" && len(p.candidates) > 0 {
		chosen = p.candidates[0].Name // as on a machine where it can run
	}
	return d, inPool(pool, slices.Concat(p.badKeys, p.badNames, badLoad, p.validate(chosen)).Err())
}
