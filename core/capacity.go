package core

import (
	"log/slog"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/capacity"
	"github.com/peakquota/peakquota/core/internal/queue"
	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/policy"
)

// withCapacity gets a place for a request that the limits have let pass, or sheds it.
func withCapacity(e *engine, next step) step {
	if e.capacity == nil {
		return next
	}
	fair, holdToEnd := e.state.gate.Queue, e.policy.Capacity.HoldToEnd
	return func(d *Decision) {
		next(d)
		if d.Status != 0 || d.earlier != nil && tookPlaceEarlier(d) {
			return
		}
		v := d.visit
		p := &capacity.Place{Queue: fair, Request: v.request.HTTP, HoldToEnd: holdToEnd}
		v.place = p
		v.client = d.Client
		v.path = v.request.URL.Path
		if p.Request.ContentLength == 0 {
			p.Group = queue.Pass(fair)
		}
		if p.Group == nil {
			takePlace(d, p)
		}
	}
}

// takePlace is for a request that has a body, or needs a ticket. Exempt requests, and all in shadow
// mode, get a place whether or not it is free.
func takePlace(d *Decision, p *capacity.Place) {
	v, e := d.visit, d.visit.engine
	if e.capacity.Size.Shadow {
		p.Ticket = e.state.gate.Shadow.Enter(p.Queue, claimOf(d, false))
		return
	}
	v.waited = true
	deciding := time.Since(v.started)
	upload := false
	if p.Request.ContentLength != 0 && d.Result != Exempt {
		// A client that stalls within the first part of its body waits here, without a place.
		if upload = !queue.Prefetch(p.Request); !upload {
			p.Group = queue.Pass(p.Queue)
		}
	}
	if p.Group == nil {
		waitForTicket(d, p, claimOf(d, upload))
	}
	v.started = time.Now().Add(-deciding) // The time to decide leaves out the wait.
}

func waitForTicket(d *Decision, p *capacity.Place, claim *queue.Request) {
	if t := capacity.Take(p, claim); t.Admitted {
		p.Ticket = t
	} else {
		shed(d)
		d.RetryAfter = t.RetryAfter
	}
}

// meterLate times a slow request that has passed without a ticket.
func meterLate(d *Decision) {
	v := d.visit
	claim := &queue.Request{Client: v.client, Name: d.Client, Shape: backend.Shape(v.request.HTTP.Method, v.path)}
	if d.Client == "" {
		claim.Name = report.Exempt
	} else if v.shownName != "" {
		claim.Name = v.shownName
	}
	capacity.MeterLate(v.place, claim, time.Since(v.started))
}

// claimOf describes a request to the queue.
func claimOf(d *Decision, upload bool) *queue.Request {
	compiled, r := d.visit.engine.rules, d.visit.request
	claim := &queue.Request{
		Client: d.Client, Name: usageName(d.visit, d.Client), Address: d.visit.origin, Shape: backend.Shape(r.HTTP.Method, r.URL.Path),
		Path: r.URL.Path, Query: r.URL.RawQuery, Length: r.HTTP.ContentLength,
		Weight: rules.Weight(compiled, r), Wait: queue.AutoWait, Upload: upload, Force: d.Result == Exempt,
	}
	if setting := compiled.Policy.Capacity; setting.HasWait {
		claim.Wait = setting.Wait
	}
	if compiled.Priorities != nil {
		claim.Priority = priorities[rules.PriorityOf(compiled.Priorities, r)]
	}
	return claim
}

var priorities = map[policy.Level]queue.Priority{policy.High: queue.High, policy.Normal: queue.Normal, policy.Low: queue.Low}

// useGate connects a new engine with a capacity to its zone's gate. The registry's lock is held.
func useGate(e *engine) {
	p := e.policy
	e.capacity = &capacity.Config{
		Size: capacity.Size{Fixed: p.Capacity.Size, Min: p.Capacity.Min, Max: p.Capacity.Max, Shadow: p.Shadow || p.Capacity.Shadow},
		Log:  func() *slog.Logger { return e.log.Logger() },
	}
	if e.redis != nil {
		e.capacity.Redis = e.redis.Conn
		e.capacity.Key = capacity.Key(p.Redis.Prefix, p.Zone)
		e.capacity.WorkersKey = capacity.WorkersKey(p.Redis.Prefix, p.Zone)
	}
	if e.state.gate == nil {
		e.state.gate = capacity.NewGate(p.Zone, e.capacity.Size)
	}
}

// applyCapacity gives a zone's gate the size of its open policies. If there are none, as in
// the gap of a reload, those that have just been closed count. The registry's lock is held.
func applyCapacity(zone *zoneRef) {
	if zone.state.gate == nil {
		return
	}
	var strictest *capacity.Config
	for _, e := range enginesOf(zone) {
		if e.capacity != nil && (strictest == nil || capacity.Stricter(e.capacity, strictest)) {
			strictest = e.capacity
		}
	}
	zone.state.gate.Configure(strictest)
}
