package core

import (
	"sync/atomic"

	"github.com/peakquota/peakquota/core/policy"
)

// This file is the way of a request. Here and wherever else a request that passes
// goes, the code uses functions, not methods, and leaves what is rare to other
// functions: Yaegi charges a call by the size of what is called, and a method
// three times as much as a small function.

// decide takes a request from start to end.
func decide(z *Zone, r *Request) *Decision {
	e := z.engine
	if atomic.LoadInt32(&z.closed) != 0 {
		late := &Zone{id: z.id, options: z.options}
		process.join(late, e.policy)
		defer late.Close()
		e = late.engine
	}
	d := attempt(e, r)
	if d.Wait > 0 && !e.replay {
		d = e.wait(r, d)
	}
	if r.Earlier != nil {
		inheritHeaders(d)
	}
	if d.repeat || e.replay {
		return d
	}
	if e.policy.ShowKeys && d.Client != "" {
		d.shownKey = shownName(e.key, e.policy, r)
	}
	account(e, d)
	if atomic.LoadInt32(&z.closed) != 0 {
		post(e) // The engine may have retired while the request waited.
	}
	return d
}

// attempt decides the request as things stand.
func attempt(e *engine, r *Request) *Decision {
	d := new(Decision)
	*d = e.blank
	d.earlier = r.Earlier
	d.started = e.clock()
	s := selectFor(e, r, d)
	if s == nil || !stake(e, r, d, s) {
		return d
	}
	if e.link == nil {
		askMemory(e, d)
	} else if atomic.LoadInt64(&e.refusals.until) == 0 || !repeatRefusal(e.refusals, d) {
		askRedis(e, d)
	}
	return d
}

// selectFor returns the limits that the request meets, or settles d and returns nil.
func selectFor(e *engine, r *Request, d *Decision) *selection {
	if len(e.policy.Exempt) > 0 && isExempt(e.policy, r) {
		d.Result = Exempt
		d.repeat = d.earlier != nil && d.sameZoneEarlier() != nil
		return nil
	}
	if e.selector.fixed != nil {
		return e.selector.fixed
	}
	return match(e.selector, r, d)
}

// stake gives d its claim, and reports whether a store has to hear it.
func stake(e *engine, r *Request, d *Decision, s *selection) bool {
	clients := make([]string, len(s.keys))
	for i, k := range s.keys {
		clients[i] = identify(k, r, d)
	}
	if s.own >= 0 {
		d.Client = clients[s.own]
	}
	d.claim = &claim{selection: s, clients: clients}
	return (d.Client != "" && d.earlier == nil && !d.doubtful) || amend(e, r, d)
}

// amend finishes stake for a request that has an ambiguous key, that no limit
// counts by the zone's key, or that has met a zone before.
func amend(e *engine, r *Request, d *Decision) bool {
	s := d.claim.selection
	for i := 0; d.doubtful && i < len(s.keys); i++ {
		if _, _, err := search(s.keys[i], e.policy, r); err != nil && s.enforces[i] {
			d.claim = nil
			reject(d, err)
			return false
		}
	}
	if d.Client == "" {
		d.Client = identify(e.key, r, d) // for usage and logs
	}
	if d.earlier != nil {
		d.claim = d.unmet(d.claim, e.selector)
	}
	if len(d.claim.clients) == 0 {
		d.claim = nil
	}
	return d.claim != nil
}

func askMemory(e *engine, d *Decision) {
	grantInMemory(e.ledger.memory, d.claim, e.calendar, e.clock)
	conclude(d)
}

func askRedis(e *engine, d *Decision) {
	if failedOn(d.earlier, e.link) {
		d.claim.err = errUnavailable // The request has had its wait.
	} else if e.redis.sole != nil {
		carry(e.redis, e.redis.sole, d.claim)
	} else {
		grantOnCluster(e.redis, d.claim)
	}
	heed(e, d)
}

// heed reads whatever came back from Redis, and keeps the refusal cache true.
func heed(e *engine, d *Decision) {
	if d.claim.err != nil {
		withoutRedis(e, d)
		return
	}
	if d.claim.values != nil {
		adopt(d, d.claim.values)
	} else {
		conclude(d)
	}
	if d.Violated != nil {
		keepRefusal(e.refusals, d)
	} else if e.priced && atomic.LoadInt64(&e.refusals.until) != 0 {
		outdateRefusals(e.refusals, d)
	}
}

// withoutRedis does what on_error says.
func withoutRedis(e *engine, d *Decision) {
	e.ledger.storeErrors.Add(1)
	d.failed = true
	if e.policy.OnError == policy.Local {
		askMemory(e, d)
		return
	}
	d.Result = Unchecked
	if e.policy.OnError == policy.Deny && !e.policy.Shadow && d.claim.selection.enforced {
		d.deny()
	}
}
