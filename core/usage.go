package core

import (
	"net/http"
	"time"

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
		work, _ := gate.Queue.TakeWork(time.Now())
		reporter.AddWork(work)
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

// A cause is why a limit or a block has refused a request.
type cause struct {
	reason string   // see [report.Verdict]
	others []string // the clients that it was meant for, if they are not the zone's
}

// causeOf returns the cause of a refusal by a limit.
func causeOf(d *Decision, a *store.Answer, limit *rules.Limit) *cause {
	c, s := &cause{reason: limit.Name}, a.Question.Selection
	for i, l := range s.Limits {
		if l != limit {
			continue
		}
		if a.Limits[i].State == store.Banned {
			c.reason += report.BanSuffix
		}
		if client := a.Question.Clients[s.IndexOf(l.Key)]; client != d.Client {
			c.others = []string{identity.PublicName(l.Key, d.visit.request, client)}
		}
	}
	return c
}

// verdictOf explains a request that has not passed, or that a shadow limit would have refused.
func verdictOf(d *Decision) *report.Verdict {
	v := &report.Verdict{Client: d.Client}
	switch {
	case d.Result == Shed:
		v.Reason = report.Shed
	case d.Result == Refused && d.cause != nil:
		v.Reason = d.cause.reason
		v.Others = d.cause.others
	case d.Result == Refused:
		v.Reason = report.Blocked
	case d.Status == http.StatusServiceUnavailable:
		v.Reason = report.Outage
	}
	return v
}
