package core

import (
	"net/http"
	"time"

	"github.com/peakquota/peakquota/core/internal/blocks"
	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
)

// startReports has an engine's usage reported, with what its capacity has measured.
func startReports(e *engine, reporter *report.Reporter) {
	if e.capacity == nil || !e.policy.Usage {
		reporter.Start(func() { e.recorder.Flush() })
		return
	}
	gate := e.state.gate
	collect := func() {
		e.recorder.Flush()
		now, workers := time.Now(), 0.0
		work, elapsed := gate.Queue.TakeWork(now)
		if verdict := gate.Status().Verdict; verdict != nil {
			workers = verdict.Workers
		}
		reporter.AddWork(work)
		reporter.AddDemand(now.Add(-elapsed), now, gate.Demand(), workers)
	}
	collect() // The first requests are timed too.
	reporter.Start(collect)
}

// usageName returns the name that top gives a request's client, before the decision is finished.
func usageName(v *visit, client string) string {
	e := v.engine
	if client == "" {
		return report.Exempt
	}
	if e.policy.ShowKeys {
		return identity.ShownName(e.rules.Key, v.request)
	}
	if e.mayHoldPassword {
		return identity.PublicName(e.rules.Key, v.request, client)
	}
	return client
}

// explain notes why a request is refused. The refusal was meant for its client, and for these others.
func explain(d *Decision, reason string, others []string) {
	client := d.Client
	if e := d.visit.engine; e.mayHoldPassword {
		client = identity.PublicName(e.rules.Key, d.visit.request, client)
	}
	d.explanation = &report.Explanation{Reason: reason, Client: client}
	for _, other := range others {
		if other != d.Client && other != client {
			d.explanation.Others = append(d.explanation.Others, other)
		}
	}
}

// explainLimit is explain for the limit that gives a refusal its name. That may count by another key than the zone's.
func explainLimit(d *Decision, a *store.Answer, limit *rules.Limit) {
	s, reason := a.Question.Selection, limit.Name
	for i, l := range s.Limits {
		if l == limit && a.Limits[i].State == store.Banned {
			reason += report.BanSuffix
		}
	}
	if foundBlock(a) {
		reason = report.Blocked
	}
	counted := identity.PublicName(limit.Key, d.visit.request, a.Question.Clients[s.IndexOf(limit.Key)])
	explain(d, reason, []string{counted})
}

// explainBlock is explain for a block, which may be meant for the request's address, or for any key that it carries.
func explainBlock(d *Decision, c *blockCheck) {
	carried, _ := identity.Carried(c.carrier, d.visit.request)
	others := []string{carried[0]}
	for i := 1; i < len(carried); i++ {
		if carried[i] != carried[0] && blocks.Until(c.list, carried[i:i+1]) > 0 {
			others = append(others, carried[i])
			break
		}
	}
	explain(d, report.Blocked, others)
}

// explanationOf explains a request that has not passed, or that a shadow limit would have refused.
func explanationOf(d *Decision) *report.Explanation {
	switch {
	case d.Result == Refused && d.explanation != nil:
		return d.explanation
	case d.Result == Refused:
		return &report.Explanation{Reason: report.Ambiguous, Client: d.Client}
	case d.Result == Shed:
		return &report.Explanation{Reason: report.Shed, Client: d.Client}
	case d.Status == http.StatusServiceUnavailable:
		return &report.Explanation{Reason: report.Outage, Client: d.Client}
	}
	return &report.Explanation{}
}
