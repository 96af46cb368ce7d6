package core

import (
	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/policy"
)

// The status page and preflights are not charged to every limit. The functions here keep them
// from being a way around a ban.

// withPreflightBans refuses a preflight from an address that a limit by key has banned. The
// limits by address need no help, since a preflight meets them.
func withPreflightBans(e *engine, next step) step {
	if !rules.PreflightsMissBans(e.rules) {
		return next
	}
	peeks := &store.PeekCache{}
	return func(d *Decision) {
		r := d.visit.request
		if missed := rules.BansMissed(e.rules, r); missed != nil && !identity.IsExempt(e.rules.Network, r) {
			if stopPreflight(d, peeks, missed) {
				return
			}
		}
		next(d)
	}
}

func stopPreflight(d *Decision, peeks *store.PeekCache, missed *rules.Selection) bool {
	if stopBlockedAddress(d) {
		return true
	}
	a := peek(d, peeks, missed)
	return a == nil || refuseIfBarred(d, a)
}

// peek returns where the request stands with some limits, and charges nothing. If a key is
// ambiguous it rejects the request, and returns nil.
func peek(d *Decision, peeks *store.PeekCache, s *rules.Selection) *store.Answer {
	v, e := d.visit, d.visit.engine
	names := s.Names(v.request)
	d.Client = names.Client
	q := checkKeys(d, &store.Question{Selection: s, Clients: names.Clients, AskedAt: v.started.UnixMilli()}, names)
	if q == nil {
		return nil
	}
	if e.redis == nil || len(q.Clients) == 0 {
		return e.local.Peek(q)
	}
	a := &store.Answer{Question: q, Err: errFailedEarlier}
	if !v.storeFailed {
		a = peeks.Peek(e.store, q)
	}
	if a.Err != nil && e.policy.OnError == policy.Local {
		return e.local.Peek(q)
	}
	return a
}

// refuseIfBarred refuses the request if a peek shows a ban, or an address that has used up the
// failures which a limit with count allows it. It reports whether it did.
func refuseIfBarred(d *Decision, peeked *store.Answer) bool {
	if peeked.Err != nil || peeked.Summary != store.Refused {
		return false
	}
	a := new(store.Answer) // Requests share the peek.
	*a = *peeked
	a.Limits = make([]store.Standing, len(peeked.Limits))
	barred := false
	for i, l := range peeked.Question.Selection.Limits {
		if state := peeked.Limits[i].State; state == store.Banned || state == store.Full && rules.CountsFailuresOfAddress(l) {
			a.Limits[i] = peeked.Limits[i]
			barred = true
		}
	}
	if barred {
		d.visit.answer = a
		applyAnswer(d, a)
		d.Wait = 0
	}
	return barred
}
