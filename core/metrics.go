package core

import (
	"io"
	"time"

	"github.com/peakquota/peakquota/core/internal/blocks"
	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/jwt"
	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/stats"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/internal/zonewide"
)

// A Metric is one family of Prometheus series. It has a Name, a Help text, a Type
// ("counter", "gauge" or "histogram"), the names of its Labels, and its Samples.
type Metric = stats.Metric

// A Sample is one series. It has a value for each of the Metric's Labels, and a Value.
// For a histogram that is the sum, with the Count of observations and their cumulative
// Buckets by upper bound.
type Sample = stats.Sample

// Metrics returns every family, with the series of the zones in use. Their
// number follows the config, never the clients.
func Metrics() []Metric {
	for _, recorder := range process.recorders() {
		recorder.Flush()
	}
	now := time.Now().UnixMilli()
	var zones []*stats.Zone
	for name, engines := range process.enginesInUse() {
		state := engines[0].state
		z := &stats.Zone{Name: name, Counters: state.counters, Evictions: state.counts.Evictions(), StoreUp: true, Ignorable: map[string]bool{}}
		for _, e := range engines {
			z.StoreUp = z.StoreUp && (e.redis == nil || e.redis.Up())
			if e.verifier != nil && e.policy.JWT.JWKS != "" {
				z.HasJWKS = true
				z.JWKSDown = z.JWKSDown || !jwt.JWKSUp(e.verifier)
			}
			for setting := range ignorable(e.policy) {
				z.Ignorable[setting] = true
			}
			if e.capacity != nil {
				z.Gate = state.gate
			}
			phase := rules.PhaseAt(rules.Around(e.rules.Calendar, now), now)
			for i, l := range e.policy.Limits {
				z.Limits = append(z.Limits, &stats.Limit{Name: l.Name, Shadow: l.Shadow || e.policy.Shadow, Active: phase.Limits[i].Active})
				if startedShadow(e) != nil {
					z.Limits = append(z.Limits, &stats.Limit{Name: l.Name, Shadow: true})
				}
			}
			if e.list != nil {
				z.Overrides = zonewide.Count(blocks.ZoneWide(e.list), now)
			}
		}
		zones = append(zones, z)
	}
	return stats.Collect(zones)
}

// WriteMetrics writes [Metrics] in Prometheus's text format.
func WriteMetrics(w io.Writer) error {
	_, err := io.WriteString(w, stats.Text(Metrics()))
	return err
}

// record counts a request's last decision in the metrics and in usage.
func record(d *Decision, v *visit, e *engine) {
	event := &report.Request{Result: string(d.Result), Client: d.Client, Started: v.started}
	if e.policy.ShowKeys {
		showKey(event, v)
	}
	if d.lackedRoom || d.Status != 0 {
		recordRefusal(d, event)
	}
	stats.Record(e.recorder, event)
}

// withPublicName keeps the fingerprint of a password out of the finished decision.
func withPublicName(e *engine, next step) step {
	key := e.rules.Key
	if !e.mayHoldPassword {
		return next
	}
	return func(d *Decision) {
		next(d)
		d.Client = identity.PublicName(key, d.visit.request, d.Client)
	}
}

func showKey(event *report.Request, v *visit) {
	if event.Client != "" {
		v.shownName = usageName(v, event.Client)
		event.Client = v.shownName
	}
}

// recordRefusal notes why a request was refused. It counts the limits that lacked room, and logs a sample of such requests.
func recordRefusal(d *Decision, event *report.Request) {
	event.Explanation = explanationOf(d)
	if !d.lackedRoom {
		return
	}
	e := d.visit.engine
	for _, limit := range d.Violated {
		stats.CountRefusal(e.state.counters, limit, e.policy.Shadow)
	}
	for _, limit := range d.Shadowed {
		stats.CountRefusal(e.state.counters, limit, true)
	}
	if log, unlogged := stats.ShouldLog(e.state.sampler, d.visit.started.UnixMilli(), d.visit.refusalRepeated); log {
		logRefusal(e, d, unlogged)
	}
}

func logRefusal(e *engine, d *Decision, unlogged int64) {
	message, limit, shadow := "request refused", d.Limit, d.Result != Refused
	if shadow {
		message = "request would be refused"
	}
	a := endWithResizes(d.visit, d.visit.answer)
	refusals, shadowed := store.Refusals(a)
	if refusals == nil {
		limit = d.Shadowed[0]
		refusals = shadowed[:1]
	}
	e.log.Logger().Info(message, "zone", d.Zone, "limit", limit, "client", d.Client,
		"retry_after", store.WaitFor(a, refusals, rules.Second)/rules.Second, "shadow", shadow, "unlogged", unlogged)
}
