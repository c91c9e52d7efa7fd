package metrics

import (
	"errors"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool"
)

func peerFigures(p format.PeerUsage) []figure {
	var wanted int64
	for _, w := range p.Waits {
		wanted += w.Wanted.Bytes
	}
	return []figure{
		{"mpool_peer_attached", 1, "Peers with this label and user."},
		{"mpool_peer_held_bytes", p.Held.Bytes, "The sizes of the buffers that they alone hold."},
		{"mpool_peer_shared_bytes", p.Shared.Bytes, "The sizes of the shared buffers that they hold, once for each holder."},
		{"mpool_peer_wanted_bytes", wanted, "The sizes that their calls of AllocContext are waiting for."},
	}
}

type peerDescs struct {
	waiting *prometheus.Desc
	figures []*prometheus.Desc // one for each of peerFigures
}

func newPeerDescs(labels prometheus.Labels) peerDescs {
	return peerDescs{
		waiting: prometheus.NewDesc("mpool_peer_waiting", "Peers with this label and user that wait for this.", []string{"peer", "uid", "for", "queue"}, labels),
		figures: descsOf(peerFigures(format.PeerUsage{}), []string{"peer", "uid"}, labels),
	}
}

func (d peerDescs) describe(out chan<- *prometheus.Desc) {
	out <- d.waiting
	for _, desc := range d.figures {
		out <- desc
	}
}

// readPeers returns none if the pool is not shared.
func readPeers(pool mpool.Mpool) ([]format.PeerUsage, error) {
	access, err := heap.AccessTo(pool, "peers")
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return access.Peers()
}

// collect adds up the peers that have one label and user. With a PID or a slot, or the
// name of a load, each restart or load would begin new series.
func (d peerDescs) collect(peers []format.PeerUsage, out chan<- prometheus.Metric) {
	type series struct {
		desc                   *prometheus.Desc
		peer, uid, kind, queue string
	}
	sums := map[series]int64{}
	for _, p := range peers {
		label, uid := labelValue(p.Label), strconv.FormatUint(uint64(p.UID), 10)
		for i, f := range peerFigures(p) {
			sums[series{desc: d.figures[i], peer: label, uid: uid}] += f.value
		}
		for i, w := range p.Waits {
			s := series{d.waiting, label, uid, w.Kind.String(), ""}
			if w.Kind != format.ForRoom && w.Kind != format.ForLoad {
				s.queue = labelValue(w.Name)
			} else if i > 0 && p.Waits[i-1].Kind == w.Kind {
				continue
			}
			sums[s]++
		}
	}
	for s, sum := range sums {
		values := []string{s.peer, s.uid}
		if s.desc == d.waiting {
			values = append(values, s.kind, s.queue)
		}
		out <- prometheus.MustNewConstMetric(s.desc, prometheus.GaugeValue, float64(sum), values...)
	}
}
