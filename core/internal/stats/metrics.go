package stats

import (
	"sort"
	"strconv"

	"github.com/peakquota/peakquota/core/internal/capacity"
	"github.com/peakquota/peakquota/core/internal/ignored"
)

// A Metric is one family of Prometheus series.
type Metric struct {
	Name, Help string
	Type       string // "counter", "gauge" or "histogram"
	Labels     []string
	Samples    []Sample
}

// A Sample is one series.
type Sample struct {
	Labels []string // a value for each of the Metric's labels
	Value  float64  // for a histogram, the sum

	// For a histogram only: its observations, and how many of them were at most
	// each bound.
	Count   uint64
	Buckets map[float64]uint64
}

// A Zone is the state of one zone at the time of a scrape.
type Zone struct {
	Name      string
	Counters  *Counters
	Limits    []*Limit // of all its policies, so a name may be there several times
	StoreUp   bool
	Evictions int64
	Gate      *capacity.Gate   // nil without a capacity
	Overrides map[string]int64 // the zone-wide ones in force, by kind; nil without Redis

	HasJWKS, JWKSDown bool
	Ignorable         map[string]bool // the settings whose values can be ignored
}

// A Limit is the state of one limit at the time of a scrape.
type Limit struct {
	Name           string
	Shadow, Active bool
}

// The indexes of the families that Collect returns.
const (
	requestsMetric = iota
	refusalsMetric
	activeMetric
	upMetric
	errorsMetric
	evictionsMetric
	secondsMetric
	jwksMetric
	tokensMetric
	ignoredMetric
	overridesMetric
)

// Collect returns every family, with the series of these zones in order of name.
func Collect(zones []*Zone) []Metric {
	byZone := []string{"zone"}
	families := []Metric{
		{Name: "peakquota_requests_total", Type: "counter", Labels: []string{"zone", "result"}, Help: "Requests that met the zone, by result."},
		{Name: "peakquota_refusals_total", Type: "counter", Labels: []string{"zone", "limit", "shadow"}, Help: "Requests that the limit refused, or in shadow would have."},
		{Name: "peakquota_limit_active", Type: "gauge", Labels: []string{"zone", "limit"}, Help: "Whether the limit's schedule has it apply now."},
		{Name: "peakquota_store_up", Type: "gauge", Labels: byZone, Help: "Whether the zone's store is deciding requests."},
		{Name: "peakquota_store_errors_total", Type: "counter", Labels: byZone, Help: "Requests that Redis did not decide, and on_error did."},
		{Name: "peakquota_evictions_total", Type: "counter", Labels: byZone, Help: "Clients whose live counts were dropped to stay within max_clients."},
		{Name: "peakquota_decision_seconds", Type: "histogram", Labels: byZone, Help: "Time taken to decide a request, without any delay."},
		{Name: "peakquota_jwks_up", Type: "gauge", Labels: byZone, Help: "Whether the last fetch of the zone's JWKS succeeded."},
		{Name: "peakquota_valid_tokens_total", Type: "counter", Labels: byZone, Help: "Requests with a valid token."},
		{Name: "peakquota_ignored_total", Type: "counter", Labels: []string{"zone", "setting", "reason"}, Help: "Values that were present and could not be used."},
		{Name: "peakquota_overrides", Type: "gauge", Labels: []string{"zone", "kind"}, Help: "Zone-wide overrides, blocked ranges and closed paths in force."},
	}
	sort.Slice(zones, func(i, j int) bool { return zones[i].Name < zones[j].Name })
	for _, z := range zones {
		collectDecisions(families, z)
		collectLimits(families, z)
		collectIgnored(families, z)
		collectOverrides(families, z)
		addSample(&families[upMetric], gauge(z.StoreUp), z.Name)
		addSample(&families[errorsMetric], z.Counters.storeErrors.Load(), z.Name)
		addSample(&families[evictionsMetric], z.Evictions, z.Name)
		if z.HasJWKS {
			addSample(&families[jwksMetric], gauge(!z.JWKSDown), z.Name)
		}
	}
	return append(families, collectCapacity(zones)...)
}

func collectDecisions(families []Metric, z *Zone) {
	c := z.Counters
	c.mu.Lock()
	defer c.mu.Unlock()
	buckets := make([]int64, len(decisionBounds)+1)
	for _, result := range results {
		total := int64(0)
		for i, count := range c.decisions[result] {
			total += count
			buckets[i] += count
		}
		addSample(&families[requestsMetric], total, z.Name, result)
	}
	histogram := Sample{Labels: []string{z.Name}, Value: c.deciding.Seconds(), Buckets: map[float64]uint64{}}
	for i, count := range buckets {
		histogram.Count += uint64(count)
		if i < len(decisionBounds) {
			histogram.Buckets[float64(decisionBounds[i])/1e9] = histogram.Count
		}
	}
	families[secondsMetric].Samples = append(families[secondsMetric].Samples, histogram)
}

// collectLimits adds each series once. A limit is active if it is in any of the zone's policies.
func collectLimits(families []Metric, z *Zone) {
	c := z.Counters
	c.mu.Lock()
	defer c.mu.Unlock()
	var names []string
	active := map[string]bool{}
	listed := map[string]bool{}
	for _, l := range z.Limits {
		if _, known := active[l.Name]; !known {
			names = append(names, l.Name)
			active[l.Name] = false
		}
		if l.Active {
			active[l.Name] = true
		}
		if key := refusalKey(l.Name, l.Shadow); !listed[key] {
			listed[key] = true
			addSample(&families[refusalsMetric], c.refusals[key], z.Name, l.Name, strconv.FormatBool(l.Shadow))
		}
	}
	for _, name := range names {
		addSample(&families[activeMetric], gauge(active[name]), z.Name, name)
	}
}

func collectIgnored(families []Metric, z *Zone) {
	if z.Ignorable[ignored.JWT] {
		addSample(&families[tokensMetric], z.Counters.ValidTokens.Load(), z.Name)
	}
	for _, cause := range ignored.Causes() {
		if z.Ignorable[cause.Setting] {
			addSample(&families[ignoredMetric], ignored.Total(z.Counters.Ignored, cause), z.Name, cause.Setting, cause.Reason)
		}
	}
}

func collectOverrides(families []Metric, z *Zone) {
	var kinds []string
	for kind := range z.Overrides {
		kinds = append(kinds, kind)
	}
	sort.Strings(kinds)
	for _, kind := range kinds {
		addSample(&families[overridesMetric], z.Overrides[kind], z.Name, kind)
	}
}

func addSample(m *Metric, value int64, labels ...string) {
	m.Samples = append(m.Samples, Sample{Labels: labels, Value: float64(value)})
}

func gauge(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
