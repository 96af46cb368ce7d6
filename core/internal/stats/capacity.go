package stats

import (
	"math"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/capacity"
	"github.com/peakquota/peakquota/core/internal/queue"
)

// The indexes of the families that collectCapacity returns.
const (
	capacityMetric = iota
	inFlightMetric
	waitingMetric
	waitMetric
	shedMetric
	wouldShedMetric
	slowdownMetric
	holdingMetric
	workersMetric
	demandMetric
)

func collectCapacity(zones []*Zone) []Metric {
	byZone := []string{"zone"}
	families := []Metric{
		{Name: "peakquota_capacity", Type: "gauge", Labels: byZone, Help: "This process's share of the places at the backend. It is +Inf while auto is open."},
		{Name: "peakquota_in_flight", Type: "gauge", Labels: byZone, Help: "Requests that hold a place at the backend."},
		{Name: "peakquota_waiting", Type: "gauge", Labels: byZone, Help: "Requests that wait for a place at the backend."},
		{Name: "peakquota_wait_seconds", Type: "histogram", Labels: byZone, Help: "Time that a request waited for a place, whether or not it got one."},
		{Name: "peakquota_shed_total", Type: "counter", Labels: []string{"zone", "priority"}, Help: "Requests that got no place, by priority."},
		{Name: "peakquota_would_shed_total", Type: "counter", Labels: byZone, Help: "Requests that a capacity in shadow mode would have shed."},
		{Name: "peakquota_slowdown", Type: "gauge", Labels: byZone, Help: "The latest response times, as a multiple of the usual ones."},
		{Name: "peakquota_holding", Type: "gauge", Labels: []string{"zone", "evidence"}, Help: "Whether auto holds requests back on this kind of evidence."},
		{Name: "peakquota_workers", Type: "gauge", Labels: byZone, Help: "The workers that auto has found the whole backend to have."},
		{Name: "peakquota_demand", Type: "gauge", Labels: byZone, Help: "The workers that this process's traffic needs, shed requests included."},
	}
	for _, z := range zones {
		if z.Gate != nil {
			status := z.Gate.Status()
			collectQueue(families, z, status)
			addGauge(&families[demandMetric], z.Gate.Demand(), z.Name)
			if status.Verdict != nil {
				collectVerdict(families, z.Name, status.Verdict)
			}
		}
	}
	return families
}

func collectQueue(families []Metric, z *Zone, status *capacity.Status) {
	now, size := status.Queue, math.Inf(1)
	if now.Size < queue.Unlimited {
		size = float64(now.Size)
	}
	addGauge(&families[capacityMetric], size, z.Name)
	addSample(&families[inFlightMetric], int64(now.Held), z.Name)
	addSample(&families[waitingMetric], int64(now.Waiting), z.Name)
	buckets, count, sum := z.Gate.Queue.Waits()
	histogram := Sample{Labels: []string{z.Name}, Value: sum, Count: count, Buckets: buckets}
	families[waitMetric].Samples = append(families[waitMetric].Samples, histogram)
	for i, priority := range []string{"high", "normal", "low"} {
		addSample(&families[shedMetric], now.Shed[i], z.Name, priority)
	}
	addSample(&families[wouldShedMetric], status.WouldShed, z.Name)
	if now.Usual > 0 {
		addGauge(&families[slowdownMetric], now.Typical/now.Usual, z.Name)
	}
}

func collectVerdict(families []Metric, zone string, v *capacity.Verdict) {
	evidence, _ := v.Why()
	for _, kind := range []string{backend.Queue, backend.Surge, backend.Rejections, backend.Timeouts} {
		addSample(&families[holdingMetric], gauge(kind == evidence), zone, kind)
	}
	if v.Workers > 0 {
		addGauge(&families[workersMetric], v.Workers, zone)
	}
}

func addGauge(m *Metric, value float64, zone string) {
	m.Samples = append(m.Samples, Sample{Labels: []string{zone}, Value: value})
}
