package main

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

var (
	leaderDesc   = prometheus.NewDesc("cidrwatch_leader", "1 if this replica holds the Lease.", nil, nil)
	readyDesc    = prometheus.NewDesc("cidrwatch_ready", "1 if the whole tree is ready.", nil, nil)
	troublesDesc = prometheus.NewDesc("cidrwatch_troubles", "The number of troubles in the tree.", nil, nil)
	ageDesc      = prometheus.NewDesc("cidrwatch_trouble_seconds",
		"How long a trouble has lasted. With no subject, the source as a whole is out of date.", []string{"source", "subject"}, nil)
)

// collector reads the tree's report at each scrape, so a trouble's series ends
// when it does.
type collector struct{ root *election }

func (collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leaderDesc, readyDesc, troublesDesc, ageDesc} {
		ch <- desc
	}
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	number := map[bool]float64{true: 1}
	report := catacomb.Inspect(c.root)
	troubles := report.AllTroubles()
	gauge(leaderDesc, number[c.root.leading.Load()])
	gauge(readyDesc, number[report.Ready])
	gauge(troublesDesc, float64(len(troubles)))

	// Two workers may have the same path, and a series may appear only once.
	ages := make(map[[2]string]float64)
	for _, t := range troubles {
		labels := [2]string{t.Source, t.Subject}
		ages[labels] = max(ages[labels], time.Since(t.Since).Seconds())
	}
	for labels, age := range ages {
		gauge(ageDesc, age, labels[:]...)
	}
}
