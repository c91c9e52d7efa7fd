package plugins

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/registry"
)

// configure loads space-separated KEY=VALUE pairs, relative to mpool.
func (r *rig) configure(pairs string) *config.Config {
	sources := []config.Source{config.Set("mpool_plugin_path", r.dir)}
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		sources = append(sources, config.Set("mpool_"+key, value))
	}
	cfg, err := config.Load(sources...)
	testenv.Must(r.t, err)
	return cfg
}

func (r *rig) selected(pairs, pool string) (name string, err error) {
	p, err := registry.Open(r.configure(pairs), pool, registry.WithLogger(r.logger()),
		registry.WithTrace(func(component string, _ error) { name = component }))
	if err == nil {
		testenv.Must(r.t, p.Free(painted(r.t, p, 100, 1)))
		testenv.Must(r.t, p.Finalize())
	}
	return name, err
}

func TestOpenStartsOnlyThePluginsThatItHasAReasonTo(t *testing.T) {
	for pairs, want := range map[string]string{
		"":                                  "anon, after starts 0 0 0",
		"components=anon,a a.quota=1m":      "anon, after starts 0 0 0",
		"components=^a":                     "anon, after starts 0 0 0",
		"a.priority=1":                      "anon, after starts 0 0 0",
		"components=a,bb":                   "a, after starts 1 0 0",
		"components=broken,a":               "a, after starts 1 0 1",
		"a.priority=101":                    "a, after starts 1 0 0",
		"components=^anon":                  "bb, after starts 1 1 1",
		"components=anon,a,bb a.priority=1": "bb, after starts 0 1 0",
	} {
		// The name goes into plugin.path, where a comma would split it.
		t.Run(strings.ReplaceAll(pairs, ",", "+"), func(t *testing.T) {
			r := newRig(t)
			a, bb, broken := r.plugin("a"), r.plugin("bb"), r.script("broken", "exit 1")
			name, err := r.selected(pairs, "")
			testenv.Must(t, err)
			if got := fmt.Sprint(name, ", after starts ", len(starts(a)), len(starts(bb)), len(starts(broken))); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestAPluginsKeysAreCheckedLikeBuiltInOnes(t *testing.T) {
	r := newRig(t)
	sum := sumOf(t, r.plugin("vendor"))
	r.plugin("Big")
	for pairs, want := range map[string]string{
		"vendor_quote=1m":             "Set mpool_vendor_quote: unknown parameter mpool_vendor_quote; did you mean vendor.quota?",
		"vendor_quota=lots":           `Set mpool_vendor_quota: vendor.quota = "lots"`,
		"plugin_pth=x":                "did you mean plugin.path?",
		"plugin_timeout=-1s":          "Set mpool_plugin_timeout",
		"plugin_sha256=" + sum:        "NAME:HEX",
		"plugin_sha256=vender:" + sum: `names "vender"`,
		"components=vender":           "did you mean vendor?",
		"components=Vendor.":          `no component "Vendor."`,
		"components=Big":              `"mpool-plugin-Big" is ignored`,
		"components=plugin":           r.dir,
	} {
		pairs = "components=vendor,anon " + pairs
		_, err := r.selected(pairs, "")
		testenv.WantError(t, err, mpool.ErrInvalid, want)
		_, err = registry.Describe(r.configure(pairs), "")
		testenv.WantError(t, err, mpool.ErrInvalid, want)
	}
	_, err := r.selected("components=vendor plugin_sha256=vendor:"+strings.Repeat("0", 64), "")
	testenv.WantError(t, err, mpool.ErrUnavailable, sum)
	_, err = r.selected("pools_frames_components=vendor plugin_sha256=vendor:"+sum, "frames")
	testenv.Must(t, err)
	if r.logged(`opened \\x1b[2J pool frames`) != 1 {
		t.Errorf("the plugin's line is not in the log, escaped: %s", &r.log)
	}

	// Another plugin path knows nothing of vendor, so its keys are some other program's.
	_, err = newRig(t).selected("vendor_quote=1m", "")
	testenv.Must(t, err)
}

func TestPluginsAreNotSoughtInTheWorkingDirectoryOrPATH(t *testing.T) {
	r := newRig(t)
	r.plugin("a")
	t.Chdir(r.dir)
	t.Setenv("PATH", r.dir)
	cfg, err := config.Load(config.Set("mpool", "a"))
	testenv.Must(t, err)
	_, err = registry.Open(cfg, "")
	testenv.WantError(t, err, mpool.ErrInvalid, "set plugin.path")
	_, err = r.selected("components=a plugin_path=.", "")
	testenv.WantError(t, err, mpool.ErrInvalid, `"." (not searched: use an absolute path)`)
}

func TestDescribeListsEveryPluginWhateverTheOthersDo(t *testing.T) {
	r := newRig(t)
	r.plugin("good")
	r.inject(r.plugin("absent"), "unavailable")
	r.inject(r.plugin("renamed"), "misnamed")
	r.plugin("anon")
	r.plugin("none")
	r.plugin("plugin")
	r.file("text", "text", 0o755)
	// Each of these two ends only once the other has started.
	r.script("left", "until [ -e '"+r.path("right")+startsSuffix+"' ]; do sleep 0.01; done")
	r.script("right", "until [ -e '"+r.path("left")+startsSuffix+"' ]; do sleep 0.01; done")
	d, err := registry.Describe(r.configure("components=text,good good.quota=1m text.any=1"), "")
	testenv.Must(t, err)
	want := map[string]string{
		"good": "<nil> 204 [good.priority=204 good.pin= good.quota=1m]", "anon": "<nil> 100", "absent": "no such device",
		"renamed": `calls itself "other"`, "text": "exec format error", "left": "exit status 0", "right": "exit status 0",
		"anon (plugin)": "taken by the component anon", "none (plugin)": "is reserved", "plugin (plugin)": "is reserved",
	}
	if d.Selected != "good" || len(d.Components) != len(want) {
		t.Fatalf("Describe selected %q of %d components", d.Selected, len(d.Components))
	}
	for _, c := range d.Components {
		var settings []string
		for _, s := range c.Settings {
			settings = append(settings, s.Name+"="+s.Value)
		}
		if got := fmt.Sprintln(c.Unavailable, c.Priority, settings); !strings.Contains(got, want[c.Name]) {
			t.Errorf("%s: got %s, want %s", c.Name, got, want[c.Name])
		}
	}
}
