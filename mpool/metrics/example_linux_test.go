package metrics_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/metrics"
)

func ExampleNewCollector() {
	pool, err := anon.Open(anon.Options{Size: 1 << 20})
	if err != nil {
		log.Fatal(err)
	}
	collector := metrics.NewCollector("frames", pool)
	prometheus.MustRegister(collector)
	defer prometheus.Unregister(collector)

	families, err := prometheus.DefaultGatherer.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "mpool_capacity_bytes" {
			metric := family.GetMetric()[0]
			fmt.Printf("%s: %.0f\n", metric.GetLabel()[0].GetValue(), metric.GetGauge().GetValue())
		}
	}
	if err := pool.Finalize(); err != nil {
		log.Fatal(err)
	}
	// Output: frames: 1048576
}
