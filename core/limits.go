package core

import (
	"errors"
	"net/http"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/respond"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/internal/store/memstore"
	"github.com/peakquota/peakquota/core/policy"
)

// checkLimits is the innermost step. It decides a request as the limits stand at that moment.
// fixed is the selection of every request, or nil.
func checkLimits(e *engine, fixed *rules.Selection) step {
	take, refusals := e.store.Take, &refusalMemo{}
	layouts, seen := e.layouts, e.seen
	var hasSeen chan bool
	if seen != nil {
		hasSeen = seen.InUse
	}

	return func(d *Decision) {
		v, selection := d.visit, fixed
		if selection == nil {
			if selection = selectLimits(d); selection == nil {
				return
			}
		}
		names := selection.Names(v.request)
		d.Client = names.Client
		v.origin = names.Origin
		q := &store.Question{Selection: selection, Clients: names.Clients, AskedAt: v.started.UnixMilli()}
		if names.Unusual || !selection.Unconditional || d.earlier != nil {
			if q = narrow(d, q, names); q == nil {
				return
			}
		}

		a := take(q)
		v.answer = a
		if a.Summary != store.AllCharged || a.Err != nil || len(hasSeen) != 0 && memstore.KnowsAny(seen, q.Clients) {
			applyAnyAnswer(refusals, d, q)
			return
		}
		// Yaegi: this is all that applyAnswer would do, and the call costs more than the work.
		limit, remaining, headers := respond.Describe(layouts, a)
		d.Limit = limit
		d.Remaining = remaining
		d.headers = headers
	}
}

// applyAnyAnswer also takes an error, a repeated refusal, and news of an override or a ban.
func applyAnyAnswer(refusals *refusalMemo, d *Decision, q *store.Question) {
	a := d.visit.answer
	if a.Err != nil {
		applyError(d)
	} else if a.Question != q {
		repeatRefusal(refusals, d, q)
	} else {
		if e := d.visit.engine; e.seen != nil {
			memstore.Note(e.seen, a, e.clock)
		}
		applyAnswer(d, a)
	}
}

// selectLimits returns the limits that the request meets. If that is ambiguous it rejects
// the request, and returns nil.
func selectLimits(d *Decision) *rules.Selection {
	selection, err := rules.Select(d.visit.engine.rules, d.visit.request)
	if err != nil {
		rejectUnlessBlocked(d, err)
	} else if d.visit.spared != 0 {
		return rules.Only(d.visit.engine.rules, selection, ^d.visit.spared)
	}
	return selection
}

func rejectUnlessBlocked(d *Decision, why error) {
	if !stopBlockedAddress(d) {
		rejectAmbiguous(d, why)
	}
}

// narrow drops the limits that the request's keys or its earlier decisions rule out. It returns
// nil if that leaves nothing to ask the store, or if the request's address is blocked.
func narrow(d *Decision, q *store.Question, names *identity.Names) *store.Question {
	if names.Suspect && stopSuspectAddress(d) {
		return nil
	}
	q = checkKeys(d, q, names)
	if q != nil && d.earlier != nil {
		q = handleReentry(d, q)
	}
	if q == nil || len(q.Clients) == 0 {
		return nil
	}
	return q
}

// checkKeys returns the question without the limits that need a key which the request lacks.
// If a key is ambiguous it rejects the request, and returns nil.
func checkKeys(d *Decision, q *store.Question, names *identity.Names) *store.Question {
	s, r := q.Selection, d.visit.request
	for i := 0; names.Ambiguous && i < len(s.Keys); i++ {
		if err := identity.Ambiguity(s.Keys[i], r); err != nil && s.KeyEnforced[i] {
			rejectAmbiguous(d, err)
			return nil
		}
	}
	if absent := s.Absent(r, q.Clients); absent != 0 {
		return store.Narrow(q, rules.Only(d.visit.engine.rules, s, ^absent))
	}
	return q
}

func rejectAmbiguous(d *Decision, cause error) {
	if !d.visit.engine.policy.Shadow {
		d.Result, d.Status = Refused, http.StatusBadRequest
		d.body = respond.Ambiguous(cause)
	}
}

// applyAnswer completes the decision from what a store said.
func applyAnswer(d *Decision, a *store.Answer) {
	if d.visit.engine.rules.Resized != 0 {
		a = endWithResizes(d.visit, a)
	}
	limit, remaining, headers := respond.Describe(d.visit.engine.layouts, a)
	d.Limit = limit
	d.Remaining = remaining
	d.headers = headers
	if a.Summary >= store.Shadowed {
		applyRefusals(d, a)
	}
}

// applyError completes a decision that the store could not make.
func applyError(d *Decision) {
	v := d.visit
	e, q := v.engine, v.answer.Question
	mayRefuse := !e.policy.Shadow && q.Selection.Enforced
	if errors.Is(v.answer.Err, store.ErrOverloaded) {
		d.Result = Unchecked
		if mayRefuse {
			shed(d)
		}
		return
	}

	e.state.counters.CountStoreError()
	v.storeFailed = true
	if e.policy.OnError == policy.Local {
		if v.answer.KeyMoments != nil {
			memstore.Note(e.seen, v.answer, e.clock)
		}
		v.answer = e.local.Take(q)
		applyAnswer(d, v.answer)
		return
	}
	d.Result = Unchecked
	if e.policy.OnError == policy.Deny && mayRefuse {
		answerStoreDown(d)
	}
}

var storeDownBody = respond.StoreDown()

func answerStoreDown(d *Decision) {
	d.Status, d.RetryAfter = http.StatusServiceUnavailable, 1
	d.body = storeDownBody
}
