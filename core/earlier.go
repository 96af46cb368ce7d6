package core

import (
	"errors"

	"github.com/peakquota/peakquota/core/internal/charge"
	"github.com/peakquota/peakquota/core/internal/respond"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
)

// One request can meet several zones, or one zone several times: in a chain of
// middlewares, a named route, or an error route. Its decisions form a list, newest
// first. The functions here read that list, so that nothing is charged twice.

// joinHeaders adds what earlier zones said about the request to what d says.
func joinHeaders(d *Decision) {
	d.earlier.later = d
	d.headers = respond.Join(d.earlier.headers, d.headers, d.Status != 0)
	if d.origin == "" {
		d.origin = d.earlier.origin
	}
}

// lastInSameZone returns the request's latest earlier decision on d's counts, or nil.
func lastInSameZone(d *Decision) *Decision {
	for earlier := d.earlier; earlier != nil; earlier = earlier.earlier {
		if shareCounts(earlier, d) {
			return earlier
		}
	}
	return nil
}

func shareCounts(a, b *Decision) bool {
	one, other := a.visit.engine.redis, b.visit.engine.redis
	if a.Zone != b.Zone || (one == nil) != (other == nil) {
		return false
	}
	return one == nil || one.Keyspace == other.Keyspace
}

var errFailedEarlier = errors.New("redis has already failed this request")

// handleReentry returns what is left to ask the store about a request that has met a zone before.
// It returns nil if the earlier decisions settle this one.
func handleReentry(d *Decision, q *store.Question) *store.Question {
	v := d.visit
	if last := lastInSameZone(d); last != nil {
		if wasShed(d.earlier) {
			// An error route has led it back. The zone has refunded it, and must not charge it again.
			v.counted = true
			if !v.engine.policy.Shadow || v.engine.standsIn {
				shed(d)
			}
			return nil
		}
		q = dropAlreadyCharged(d, q)
		v.counted = len(q.Clients) == 0 || last.Status != 0 // An error route may lead back here after a refusal.
	}
	if len(q.Clients) > 0 && sawStoreFail(d.earlier, v.engine) { // It has already waited for this Redis once.
		v.answer = &store.Answer{Question: q, Err: errFailedEarlier}
		applyError(d)
		return nil
	}
	return q
}

// dropAlreadyCharged returns the question without the limits that the request has already paid.
func dropAlreadyCharged(d *Decision, q *store.Question) *store.Question {
	s := q.Selection
	mask := s.Mask
	for i, l := range s.Limits {
		for earlier := d.earlier; earlier != nil; earlier = earlier.earlier {
			if shareCounts(earlier, d) && hasSettled(earlier, l, q.Clients[s.KeyOf[i]]) {
				mask &^= l.Bit
			}
		}
	}
	return store.Narrow(q, rules.Only(d.visit.engine.rules, s, mask))
}

// hasSettled reports whether a decision has settled a limit for this client. It has if it let the
// request pass that very limit, or if it may have charged one of that name.
func hasSettled(d *Decision, l *rules.Limit, client string) bool {
	v := d.visit
	if v.answer == nil || v.refunded {
		return false
	}
	q := v.answer.Question
	for i, other := range q.Selection.Limits {
		if other.Name != l.Name || q.Clients[q.Selection.KeyOf[i]] != client {
			continue
		}
		if v.charge != nil && charge.Released(v.charge)&other.Bit != 0 {
			return false // An error route has led the request back after it was refunded.
		}
		return d.Result == Unchecked || (other == l && d.Status == 0) || store.ChargedLimits(v.answer)&other.Bit != 0
	}
	return false
}

// tookPlaceEarlier reports whether the request has already been through the zone's queue.
func tookPlaceEarlier(d *Decision) bool {
	for earlier := d.earlier; earlier != nil; earlier = earlier.earlier {
		if earlier.visit.place != nil && earlier.visit.engine.state == d.visit.engine.state {
			return true
		}
	}
	return false
}

// wasShed reports whether d, or a decision before it, shed the request.
func wasShed(d *Decision) bool {
	for ; d != nil; d = d.earlier {
		if d.Result == Shed {
			return true
		}
	}
	return false
}

// sawStoreFail reports whether d, or a decision before it, saw the engine's Redis fail.
func sawStoreFail(d *Decision, e *engine) bool {
	for ; d != nil; d = d.earlier {
		if d.visit.storeFailed && d.visit.engine.redis == e.redis {
			return true
		}
	}
	return false
}
