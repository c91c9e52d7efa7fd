// Package metrics reports pools to Prometheus.
//
// Register one collector for each pool. Its metrics are the fields of
// [mpool.Stats], with the pool's name in the label "pool". A shared pool also
// has metrics for its store, for each of its queues, with the label "queue", and
// for its peers, with the labels "peer" and "uid".
package metrics

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// A figure is one number of a pool or a queue as a metric. It is a counter if its name ends
// in _total, and otherwise a gauge.
type figure struct {
	name  string
	value int64
	help  string
}

func (f figure) kind() prometheus.ValueType {
	if strings.HasSuffix(f.name, "_total") {
		return prometheus.CounterValue
	}
	return prometheus.GaugeValue
}

// A pool without a limit lacks these two, since a zero would make alerts fire.
const (
	capacity       = "mpool_capacity_bytes"
	largestFreeRun = "mpool_largest_free_run_bytes"
)

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func figures(s mpool.Stats) []figure {
	return []figure{
		{"mpool_live_buffers", s.LiveBuffers, "Blocks that are held, in transit, in a queue or stored."},
		{"mpool_live_bytes", s.LiveBytes, "The sizes that were asked for, summed over the live blocks."},
		{"mpool_transit_buffers", s.TransitBuffers, "Live blocks that were transferred and are not yet imported."},
		{"mpool_transit_bytes", s.TransitBytes, "The sizes that were asked for, summed over the blocks in transit."},
		{"mpool_committed_bytes", s.CommittedBytes, "Data pages taken from the system, in use or not."},
		{"mpool_metadata_bytes", s.MetadataBytes, "Pages that describe the blocks, queues and names, on top of the data and its limit."},
		{"mpool_pinned_bytes", s.PinnedBytes, "Memory that this process has pinned through the pool."},
		{capacity, s.CapacityBytes, "The most data that the pool holds. Absent if it has no limit."},
		{largestFreeRun, s.LargestFreeRunBytes, "The longest stretch of free room. Absent if the pool has no limit."},
		{"mpool_peers", s.Peers, "Pools attached to the segment, this one included."},
		{"mpool_refusals_total", s.Refusals, "Times that this process was refused memory because the pool was full."},
		{"mpool_waits_total", s.Waits, "Calls of AllocContext in this process that had to wait for room."},
		{"mpool_waiters", s.Waiters, "Calls of AllocContext in this process that are waiting for room now."},
		{"mpool_recoveries_total", s.Recoveries, "Dead peers whose memory has been taken back."},
		{"mpool_transit_expiries_total", s.TransitExpiries, "Transfers that were freed without being imported."},
		{"mpool_unlinked", oneIf(s.Unlinked), "1 if the pool's files were removed while it was open, so that no new peer can meet it."},
		{"mpool_profile_failing", oneIf(s.ProfileFailing), "1 if this process cannot write its debug_profile."},
		{"mpool_cache_hits_total", s.CacheHits, "Registrations in this process that needed no new pin."},
		{"mpool_cache_misses_total", s.CacheMisses, "Registrations in this process that made a new pin."},
		{"mpool_cache_evictions_total", s.CacheEvictions, "Idle pins that this process ended to make room."},
	}
}

type collector struct {
	pool   mpool.Mpool
	up     *prometheus.Desc
	descs  []*prometheus.Desc // one for each of figures
	store  []*prometheus.Desc // one for each of storeFigures
	queues queueDescs
	peers  peerDescs
}

// NewCollector returns a collector that calls [mpool.StatsOf] at each scrape.
// While that fails, as it does after Finalize, or the list of names is damaged,
// mpool_up is 0 and the pool's other metrics are absent; the scrape itself succeeds.
//
// The empty name becomes "default", and one that is not UTF-8 is quoted as in Go.
// A registry refuses a second collector with the same name.
func NewCollector(name string, pool mpool.Mpool) prometheus.Collector {
	labels := prometheus.Labels{"pool": labelValue(name)}
	return &collector{
		pool:   pool,
		up:     prometheus.NewDesc("mpool_up", "Whether the pool's statistics could be read.", nil, labels),
		descs:  descsOf(figures(mpool.Stats{}), nil, labels),
		store:  descsOf(storeFigures(format.NameUsage{}, 0), nil, labels),
		queues: newQueueDescs(labels),
		peers:  newPeerDescs(labels),
	}
}

func descsOf(figures []figure, variable []string, labels prometheus.Labels) (descs []*prometheus.Desc) {
	for _, f := range figures {
		descs = append(descs, prometheus.NewDesc(f.name, f.help, variable, labels))
	}
	return descs
}

// labelValue keeps to Prometheus's rules: a value is UTF-8, and an empty one is
// the same as no label.
func labelValue(name string) string {
	switch {
	case name == "":
		return "default"
	case !utf8.ValidString(name):
		return strconv.Quote(name)
	}
	return name
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- c.up
	for _, desc := range slices.Concat(c.descs, c.store) {
		out <- desc
	}
	c.queues.describe(out)
	c.peers.describe(out)
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	// The Must functions fail only on bad names and labels, which NewCollector rules out.
	stats, err := mpool.StatsOf(c.pool)
	var store []figure
	if err == nil {
		store, err = readStore(c.pool)
	}
	var peers []format.PeerUsage
	if err == nil {
		peers, err = readPeers(c.pool)
	}
	if err == nil {
		err = c.queues.collect(c.pool, out)
	}
	if err != nil {
		// An invalid metric would fail the scrape for the whole process.
		out <- prometheus.MustNewConstMetric(c.up, prometheus.GaugeValue, 0)
		return
	}
	out <- prometheus.MustNewConstMetric(c.up, prometheus.GaugeValue, 1)
	c.peers.collect(peers, out)
	for i, f := range store {
		out <- prometheus.MustNewConstMetric(c.store[i], f.kind(), float64(f.value))
	}
	for i, f := range figures(stats) {
		if stats.CapacityBytes != 0 || f.name != capacity && f.name != largestFreeRun {
			out <- prometheus.MustNewConstMetric(c.descs[i], f.kind(), float64(f.value))
		}
	}
}
