package metrics

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool"
)

func queueFigures(q format.QueueUsage) []figure {
	return []figure{
		{"mpool_queue_depth", int64(q.Depth), "How many messages may wait from each sender."},
		{"mpool_queue_waiting_messages", q.Waiting.Buffers, "Messages that no receiver has."},
		{"mpool_queue_waiting_bytes", q.Waiting.Bytes, "The sizes of the waiting messages' buffers."},
		{"mpool_queue_unacknowledged_messages", q.Unacknowledged.Buffers, "Messages that receivers have."},
		{"mpool_queue_senders", int64(q.Senders), "Living senders, with those of the queue's topic."},
		{"mpool_queue_receivers", int64(q.Receivers), "Living receivers."},
		{"mpool_queue_drops_total", q.Drops, "Messages that ended without being acknowledged."},
		{"mpool_queue_redeliveries_total", q.Redeliveries, "Deliveries after a message's first."},
	}
}

type queueDescs struct {
	unrouted, oldest *prometheus.Desc
	figures          []*prometheus.Desc // one for each of queueFigures
}

func newQueueDescs(labels prometheus.Labels) queueDescs {
	byQueue := []string{"queue"}
	return queueDescs{
		unrouted: prometheus.NewDesc("mpool_unrouted_messages_total", "Messages sent to a topic while it had no queue.", nil, labels),
		oldest:   prometheus.NewDesc("mpool_queue_oldest_age_seconds", "The time since the oldest waiting message was sent, or 0.", byQueue, labels),
		figures:  descsOf(queueFigures(format.QueueUsage{}), byQueue, labels),
	}
}

func (d queueDescs) describe(out chan<- *prometheus.Desc) {
	out <- d.unrouted
	out <- d.oldest
	for _, desc := range d.figures {
		out <- desc
	}
}

// collect sends nothing if it fails, or if the pool is not shared.
func (d queueDescs) collect(pool mpool.Mpool, out chan<- prometheus.Metric) error {
	access, err := heap.AccessTo(pool, "queues")
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	queues, err := access.Usage()
	if err != nil {
		return err
	}
	unrouted, err := access.CountUnrouted()
	if err != nil {
		return err
	}
	out <- prometheus.MustNewConstMetric(d.unrouted, prometheus.CounterValue, float64(unrouted))
	seen := map[string]bool{}
	for _, q := range queues {
		// A queue that is deleted and made again during the walk may be listed twice, which would fail the scrape.
		name := labelValue(q.Name)
		if seen[name] {
			continue
		}
		seen[name] = true
		out <- prometheus.MustNewConstMetric(d.oldest, prometheus.GaugeValue, q.Oldest.Seconds(), name)
		for i, f := range queueFigures(q) {
			out <- prometheus.MustNewConstMetric(d.figures[i], f.kind(), float64(f.value), name)
		}
	}
	return nil
}
