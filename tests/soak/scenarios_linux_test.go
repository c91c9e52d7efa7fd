package soak

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// A scenario is a kind of pool and the faults that can touch it.
type scenario struct {
	Name string
	// Settings are "key=value" words, where a|b is either, anew for each pool. There
	// are none for raw segments.
	Settings string
	Faults   []faultKind
}

const (
	anyCache = " cache_count=0|2 cache_size=0|64K debug=false|false|false|true"
	shared   = "components=sm sm.transit_ttl=50ms "
	// Two pinned pools and their registrations fit the usual memlock limit of 8 MiB.
	pinnedSize = "3M"
	plugins    = " plugin.timeout=500ms allocator=bucket|bucket|direct"
	anyAccess  = " access=local_write|remote_read|remote_write"
)

var (
	ofAll     = []faultKind{failingCalls, lowMemlock}
	ofShared  = slices.Concat(ofAll, []faultKind{fewDescriptors, killedPeer, stoppedPeer})
	ofFiles   = slices.Concat(ofShared, []faultKind{fullTmpfs})
	ofPlugins = slices.Concat(ofAll, []faultKind{fewDescriptors, killedPlugin, stoppedPlugin, killedHost})
)

var hostScenarios = []scenario{
	{"anon-bucket", "components=anon anon.size=0|1M|32M anon.release_after=0|2ms|1s cache_count=0|2", ofAll},
	{"anon-direct", "components=anon anon.size=0|1M|16M allocator=direct cache_size=0|64K", ofAll},
	{"anon-mlock", "components=anon anon.size=" + pinnedSize + " registrar=mlock leave_pinned=true|false" + anyCache, ofAll},
	{"anon-debug", "components=anon anon.size=1M|16M anon.release_after=0|2ms allocator=bucket|direct debug=true", ofAll},
	{"hugepage-transparent", "components=hugepage hugepage.transparent=true hugepage.size=0|16M allocator=bucket|bucket|direct" + anyCache, ofAll},
	{"sm-file", shared + "sm.size=8M" + anyCache, ofFiles},
	{"sm-memfd", shared + "sm.size=8M sm.backing=memfd sm.on_demand=false|true" + anyCache, ofShared},
	{"sm-demand", shared + "sm.size=16M sm.on_demand=true" + anyCache, ofFiles},
	{"sm-persist", shared + "sm.size=8M sm.persist=true sm.on_demand=false|true" + anyCache, ofFiles},
	{"sm-pinned", shared + "sm.size=" + pinnedSize + " sm.on_demand=false|true registrar=mlock|mlock|none" + anyCache, ofFiles},
	{"plugin-memfd", "components=memfd memfd.quota=" + pinnedSize + " memfd.pin=false|true" + plugins + anyCache, ofPlugins},
	{"plugin-file", "components=file plugin.size=8M" + plugins + anyCache, slices.Concat(ofPlugins, []faultKind{fullTmpfs})},
	{"raw-segments", "", []faultKind{failingCalls, fewDescriptors, fullTmpfs, killedPeer, stoppedPeer}},
}

var guestScenarios = []scenario{
	{"hugepage-explicit", "components=hugepage hugepage.size=0|12M allocator=bucket|bucket|direct numa_nodes=all|0|1" + anyCache,
		slices.Concat(ofAll, []faultKind{noHugePages})},
	{"rdma", "components=rdma rdma.size=" + pinnedSize + " leave_pinned=true|false" + anyAccess + anyCache,
		slices.Concat(ofAll, []faultKind{fewDescriptors})},
	{"sm-rdma", shared + "sm.size=" + pinnedSize + " sm.on_demand=false|true registrar=rdma" + anyAccess + anyCache, ofFiles},
}

// draw chooses among the alternatives of the settings.
func (s scenario) draw(rng *rand.Rand) map[string]string {
	settings := map[string]string{}
	for word := range strings.FieldsSeq(s.Settings) {
		key, values, _ := strings.Cut(word, "=")
		settings[key] = pick(rng, strings.Split(values, "|")...)
	}
	return settings
}

func (s scenario) has(text string) bool { return strings.Contains(s.Settings, text) }
func (s scenario) raw() bool            { return s.Settings == "" }
func (s scenario) shared() bool         { return s.has("components=sm") }
func (s scenario) plugin() bool         { return s.has("plugin.timeout") }

func (s scenario) victims() int {
	if slices.Contains(s.Faults, killedPeer) && !inGuest() {
		return 3
	}
	return 1
}
