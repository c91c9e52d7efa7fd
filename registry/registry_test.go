package registry

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/finder"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// A probe is a pool that only records how it was opened.
type probe struct {
	mpool.Mpool
	name string
	opts base.Options
}

// probed returns a component whose parameter NAME.fault injects a failure.
func probed(name string, priority int) Component {
	fault := name + ".fault"
	return Component{
		Name: name, Priority: priority,
		Params: []config.Param{{Name: fault, Choices: []string{"absent", "busy", "broken"}}},
		Available: func(v config.Values) error {
			if v.String(fault) == "absent" {
				return errors.New("no device")
			}
			return nil
		},
		Open: func(v config.Values, opts base.Options) (mpool.Mpool, error) {
			switch v.String(fault) {
			case "busy":
				return nil, fmt.Errorf("%w: in use", mpool.ErrUnavailable)
			case "broken":
				return nil, fmt.Errorf("%w: change %s. Then retry", mpool.ErrNoMemory, fault)
			}
			return probe{name: name, opts: opts}, nil
		},
	}
}

// What the running test has registered.
var (
	components []Component
	registrars []Registrar
)

func register(c Component) { components = append(components, c) }

// link gives the test a catalog of its own.
func link(t *testing.T) {
	t.Helper()
	linked := registered
	t.Cleanup(func() { registered = linked })
	registered = func() ([]Component, []Registrar, []finder.Finder) { return components, registrars, nil }
	components, registrars = []Component{probed("low", 10), probed("high", 90), probed("mid", 50)}, nil
}

// configure loads space-separated KEY=VALUE pairs, relative to mpool.
func configure(t *testing.T, pairs string) *config.Config {
	t.Helper()
	var sources []config.Source
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		sources = append(sources, config.Set("mpool."+key, value))
	}
	cfg, err := config.Load(sources...)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func open(t *testing.T, pairs string, opts ...Option) probe {
	t.Helper()
	pool, err := Open(configure(t, pairs), "frames", opts...)
	p, ok := pool.(probe)
	if !ok {
		t.Fatalf("%s: %v", pairs, err)
	}
	return p
}

func TestFirstCandidateThatCanRunIsChosen(t *testing.T) {
	link(t)
	for pairs, want := range map[string]string{
		"":                                       "high",
		"components=LOW,high":                    "low",
		"components=low,high low.priority=10":    "high",
		"components=low,high mid.priority=99":    "low",
		"components=^high,rdma,cuda":             "mid",
		"low.priority=91":                        "low",
		"high.fault=absent mid.fault=busy":       "low",
		"components=low pools.frames=mid":        "mid",
		"rdma.size=junk cuda.x=1 registrar=none": "high",
	} {
		if got := open(t, pairs).name; got != want {
			t.Errorf("%q chose %s, want %s", pairs, got, want)
		}
	}
}

func TestAHostThatCannotLookInPluginPathIsToldWhatToImport(t *testing.T) {
	link(t)
	const path, advice = " plugin.path=/opt/plugins", `add import _ "github.com/mcapool/mcapool/mpool/plugin"`
	for pairs, kind := range map[string]error{
		"components=memfd":                      mpool.ErrInvalid,
		"pools.frames.components=memfd,low":     mpool.ErrInvalid,
		"components=^low,mid,high":              mpool.ErrUnavailable,
		"components=^low,mid high.fault=absent": mpool.ErrUnavailable,
	} {
		_, err := Open(configure(t, pairs+path), "frames")
		testenv.WantError(t, err, kind, "plugin.path is set (Set mpool.plugin.path)", advice)
		if _, err = Open(configure(t, pairs), "frames"); err == nil || strings.Contains(err.Error(), advice) {
			t.Errorf("%s, without plugin.path: %v", pairs, err)
		}
	}
	open(t, path) // programs can share a file
}

func TestANamedPoolsOwnKeysSelectTheOneComponentThatTheyConfigure(t *testing.T) {
	link(t)
	for i, c := range components {
		components[i].Params = append(c.Params, config.Param{Name: c.Name + ".tint"})
	}
	registrars = []Registrar{{Name: "mid", Params: probed("mid", 0).Params, Open: mlock.Open}}
	for pairs, want := range map[string]string{
		"pools.frames.low.tint=a":                              "low",
		"pools_frames_low_tint=a":                              "low",
		"pools.frames.low.tint=a pools.frames.mid.priority=99": "low",
		"pools.frames.low.tint=a pools.frames.mid.fault=busy":  "low",
		"pools.frames.low.tint=a pools.frames.mid.tint=a":      "high",
		"pools.frames.low.tint=a components=mid":               "mid",
		"pools.frames.low.tint=a components=^high":             "mid",
		"pools.frames.low.priority=11":                         "high",
		"pools.frames.mid.fault=busy":                          "high",
		"pools.frames.rdma.device=a pools.frames.gpu.size=1":   "high",
		"low.tint=a": "high",
	} {
		if got := open(t, pairs).name; got != want {
			t.Errorf("%q chose %s, want %s", pairs, got, want)
		}
	}
	for pairs, want := range map[string]string{"pools.frames.low.fault=absent": "low: no device", "pools.frames.sm.size=1M": `mpool/sm"`} {
		_, err := Open(configure(t, pairs), "frames")
		testenv.WantError(t, err, mpool.ErrUnavailable, want)
	}
}

func TestFailuresSayWhatToChange(t *testing.T) {
	link(t)
	for _, c := range []struct {
		pairs string
		kind  error
		text  string
	}{
		{"high.fault=broken", mpool.ErrNoMemory, `(high.fault from Set mpool.high.fault)`},
		{"components=^low high.fault=absent mid.fault=busy", mpool.ErrUnavailable, "\n  high: no device (high.fault from Set mpool.high.fault)\n  mid: in use"},
		{"components=^low,mid,high", mpool.ErrUnavailable, "leaves out all"},
		{"components=sm,low", mpool.ErrUnavailable, `import _ "github.com/mcapool/mcapool/mpool/sm"`},
		{"registrar=rdma", mpool.ErrInvalid, `mpool/rdma"`},
		{"components=hihg", mpool.ErrInvalid, "did you mean high?"},
		{"components=^hihg", mpool.ErrInvalid, "did you mean high?"},
		{"components=low,^mid", mpool.ErrInvalid, `one "^" before the whole list`},
		{"components=^low;mid", mpool.ErrInvalid, "separate names with commas"},
		{"registrar=mlok", mpool.ErrInvalid, "did you mean mlock?"},
		{"low.fault=x", mpool.ErrInvalid, "Set mpool.low.fault"},
		{"smm.size=1", mpool.ErrInvalid, "did you mean sm.size?"},
		{"size=1M", mpool.ErrInvalid, "Set mpool.size: size is set, but component high has no parameter for the size"},
		{"pools.frame=low", mpool.ErrInvalid, `did you mean "frame"?`},
	} {
		_, err := Open(configure(t, c.pairs), "frames")
		testenv.WantError(t, err, c.kind, c.text)
	}
	components = nil
	_, err := Open(nil, "")
	testenv.WantError(t, err, mpool.ErrUnavailable, `mpool/all"`)
}

type closingRegistrar struct {
	base.Registrar
	open *int
}

func (r closingRegistrar) Close() error {
	*r.open--
	return nil
}

func TestRegistrarIsOwnedOnlyWhenOpenedByName(t *testing.T) {
	link(t)
	live := 0
	registrars = append(registrars, Registrar{Name: "mid", Params: probed("mid", 0).Params, Available: probed("mid", 0).Available,
		Open: func(config.Values) (base.Registrar, error) {
			live++
			return closingRegistrar{open: &live}, nil
		}})
	got := open(t, "registrar=mid high.fault=busy allocator=Direct access=remote_read,REMOTE_ATOMIC").opts
	want := base.Options{
		Allocator: base.Direct, Access: mpool.RemoteRead | mpool.RemoteAtomic,
		Registrar: closingRegistrar{open: &live}, CloseRegistrar: true,
	}
	if !reflect.DeepEqual(got, want) || live != 1 {
		t.Errorf("got %+v with %d registrars open, want %+v with 1", got, live, want)
	}
	if got := open(t, "registrar=rdma high.fault=busy", WithRegistrar(want.Registrar)).opts; got.CloseRegistrar || got.Registrar != want.Registrar || live != 1 {
		t.Errorf("the caller's registrar was replaced or closed: %+v", got)
	}
	_, err := Open(configure(t, "registrar=mid mid.fault=absent"), "")
	testenv.WantError(t, err, mpool.ErrUnavailable, "registrar mid")
}

func TestBadRegistrationsAreReportedLater(t *testing.T) {
	opens := probed("x", 0).Open
	for text, c := range map[string]Component{
		"twice":          probed("low", 1),
		"lower-case":     probed("Big", 1),
		"reserved":       probed("pools", 1),
		"no Open":        {Name: "x"},
		"does not begin": {Name: "x", Open: opens, Params: []config.Param{{Name: "size"}}},
		"clashes":        {Name: "x", Open: opens, Params: []config.Param{{Name: "x.priority"}}},
		"default":        {Name: "x", Open: opens, Params: []config.Param{{Name: "x.size", Type: config.Size, Default: "big"}}},
	} {
		link(t)
		register(c)
		_, err := Open(nil, "")
		testenv.WantError(t, err, mpool.ErrInvalid, text)
		_, err = Describe(nil, "")
		testenv.WantError(t, err, mpool.ErrInvalid, text)
	}
}

func TestDescribeExplainsEachCandidateWithoutOpening(t *testing.T) {
	link(t)
	register(probed("out", 99))
	d, err := Describe(configure(t, "components=^out high.fault=absent mid.fault=broken"), "")
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	for _, c := range d.Components {
		fmt.Fprintf(&got, "%s %d %q %s\n", c.Name, c.Priority, c.Settings[1].Value, c.PassedOver)
	}
	want := `high 90 "absent" cannot run here: no device
mid 50 "broken" 
low 10 "" mid comes first
out 99 "" left out by components (Set mpool.components)
`
	if got.String() != want || d.Selected != "mid" || len(d.Settings) != len(commonParams) {
		t.Errorf("selected %s, settings %v, components:\n%s", d.Selected, d.Settings, &got)
	}
}

func TestTraceTellsWhatOpenDid(t *testing.T) {
	link(t)
	var got []string
	open(t, "high.fault=absent mid.fault=busy", WithTrace(func(component string, err error) {
		got = append(got, fmt.Sprint(component, ": ", err))
	}))
	if want := "[high: no device mid: mpool: unavailable: in use low: <nil>]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestUnknownComponentGetsOnlyAHintThatFits(t *testing.T) {
	link(t)
	for list, want := range map[string]string{
		"hihg":     `"hihg"; did you mean high?`,
		"shared":   `"shared"; if it is another module's, import its package. This program has high, low, mid`,
		"high low": "separate names with commas",
		"!low":     `"^" before the whole list leaves them out`,
	} {
		cfg, err := config.Load(config.Set("mpool", list))
		if err != nil {
			t.Fatal(err)
		}
		_, err = Open(cfg, "")
		testenv.WantError(t, err, mpool.ErrInvalid, want)
	}
}

func TestAPlainErrorFromValidateIsInvalid(t *testing.T) {
	link(t)
	c := probed("top", 99)
	c.Validate = func(config.Values, base.Options) error { return errors.New("top.fault is odd") }
	register(c)
	_, err := Open(nil, "")
	testenv.WantError(t, err, mpool.ErrInvalid, "top.fault is odd")
	_, err = Describe(nil, "")
	testenv.WantError(t, err, mpool.ErrInvalid, "top.fault is odd")
}
