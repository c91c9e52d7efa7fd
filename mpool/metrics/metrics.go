// Package metrics reports pools to Prometheus.
//
// Register one collector for each pool. Its metrics are the fields of
// [mpool.Stats], with the pool's name in the label "pool".
package metrics

import (
	"strconv"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcapool/mcapool/mpool"
)

// A figure is one field of mpool.Stats as a metric.
type figure struct {
	name, help string
	kind       prometheus.ValueType
	read       func(mpool.Stats) int64
	omitZero   bool
}

var figures = []figure{
	{
		name: "mpool_live_buffers", kind: prometheus.GaugeValue,
		help: "Blocks that any peer holds or that are in transit.",
		read: func(s mpool.Stats) int64 { return s.LiveBuffers },
	}, {
		name: "mpool_live_bytes", kind: prometheus.GaugeValue,
		help: "The sizes that were asked for, summed over the live blocks.",
		read: func(s mpool.Stats) int64 { return s.LiveBytes },
	}, {
		name: "mpool_transit_buffers", kind: prometheus.GaugeValue,
		help: "Live blocks that were transferred and are not yet imported.",
		read: func(s mpool.Stats) int64 { return s.TransitBuffers },
	}, {
		name: "mpool_transit_bytes", kind: prometheus.GaugeValue,
		help: "The sizes that were asked for, summed over the blocks in transit.",
		read: func(s mpool.Stats) int64 { return s.TransitBytes },
	}, {
		name: "mpool_committed_bytes", kind: prometheus.GaugeValue,
		help: "Data pages taken from the system, in use or not.",
		read: func(s mpool.Stats) int64 { return s.CommittedBytes },
	}, {
		name: "mpool_pinned_bytes", kind: prometheus.GaugeValue,
		help: "Memory that this process has pinned through the pool.",
		read: func(s mpool.Stats) int64 { return s.PinnedBytes },
	}, {
		name: "mpool_capacity_bytes", kind: prometheus.GaugeValue,
		help: "The most data that the pool holds. Absent if it has no limit.",
		read: func(s mpool.Stats) int64 { return s.CapacityBytes },
		// A zero would make every "live / capacity" alert fire.
		omitZero: true,
	}, {
		name: "mpool_peers", kind: prometheus.GaugeValue,
		help: "Pools attached to the segment, this one included.",
		read: func(s mpool.Stats) int64 { return s.Peers },
	}, {
		name: "mpool_refusals_total", kind: prometheus.CounterValue,
		help: "Times that this process was refused memory because the pool was full.",
		read: func(s mpool.Stats) int64 { return s.Refusals },
	}, {
		name: "mpool_waits_total", kind: prometheus.CounterValue,
		help: "Calls of AllocContext in this process that had to wait for room.",
		read: func(s mpool.Stats) int64 { return s.Waits },
	}, {
		name: "mpool_recoveries_total", kind: prometheus.CounterValue,
		help: "Dead peers whose memory has been taken back.",
		read: func(s mpool.Stats) int64 { return s.Recoveries },
	}, {
		name: "mpool_transit_expiries_total", kind: prometheus.CounterValue,
		help: "Transfers that were freed without being imported.",
		read: func(s mpool.Stats) int64 { return s.TransitExpiries },
	}, {
		name: "mpool_unlinked", kind: prometheus.GaugeValue,
		help: "1 if the pool's files were removed while it was open, so that no new peer can meet it.",
		read: func(s mpool.Stats) int64 {
			if s.Unlinked {
				return 1
			}
			return 0
		},
	}, {
		name: "mpool_cache_hits_total", kind: prometheus.CounterValue,
		help: "Registrations in this process that needed no new pin.",
		read: func(s mpool.Stats) int64 { return s.CacheHits },
	}, {
		name: "mpool_cache_misses_total", kind: prometheus.CounterValue,
		help: "Registrations in this process that made a new pin.",
		read: func(s mpool.Stats) int64 { return s.CacheMisses },
	}, {
		name: "mpool_cache_evictions_total", kind: prometheus.CounterValue,
		help: "Idle pins that this process ended to make room.",
		read: func(s mpool.Stats) int64 { return s.CacheEvictions },
	},
}

type collector struct {
	pool  mpool.Mpool
	up    *prometheus.Desc
	descs []*prometheus.Desc // one for each of figures
}

// NewCollector returns a collector that calls [mpool.StatsOf] at each scrape.
// While that fails, as it does after Finalize, mpool_up is 0 and the pool's other
// metrics are absent; the scrape itself succeeds.
//
// The empty name becomes "default", and one that is not UTF-8 is quoted as in Go.
// A registry refuses a second collector with the same name.
func NewCollector(name string, pool mpool.Mpool) prometheus.Collector {
	labels := prometheus.Labels{"pool": labelValue(name)}
	c := &collector{
		pool: pool,
		up:   prometheus.NewDesc("mpool_up", "Whether the pool's statistics could be read.", nil, labels),
	}
	for _, f := range figures {
		c.descs = append(c.descs, prometheus.NewDesc(f.name, f.help, nil, labels))
	}
	return c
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
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	// The Must functions fail only on bad names and labels, which NewCollector rules out.
	stats, err := mpool.StatsOf(c.pool)
	if err != nil {
		// An invalid metric would fail the scrape for the whole process.
		out <- prometheus.MustNewConstMetric(c.up, prometheus.GaugeValue, 0)
		return
	}
	out <- prometheus.MustNewConstMetric(c.up, prometheus.GaugeValue, 1)
	for i, f := range figures {
		if value := f.read(stats); value != 0 || !f.omitZero {
			out <- prometheus.MustNewConstMetric(c.descs[i], f.kind, float64(value))
		}
	}
}
