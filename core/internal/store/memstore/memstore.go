// Package memstore keeps counts in this process. It serves zones without Redis, and
// zones with on_error local while their Redis fails.
package memstore

import (
	"time"

	"github.com/peakquota/peakquota/core/internal/ints"
	"github.com/peakquota/peakquota/core/internal/kinds"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
)

// New returns a store for one policy. Its counts are in the table, where every
// policy of the zone finds them.
func New(t *Table, calendar *rules.Calendar, clock func() time.Time) *store.Store {
	return &store.Store{
		Take: func(q *store.Question) *store.Answer { return decide(t, calendar, clock, q, true) },
		Peek: func(q *store.Question) *store.Answer { return decide(t, calendar, clock, q, false) },
		Correct: func(c *store.Correction) func() error {
			correct(t, calendar, clock, c)
			return func() error { return nil }
		},
	}
}

// A draft is an entry as it would be after the charge.
type draft struct {
	entry    kinds.Entry
	extended bool // it now has to last longer
	excused  bool // it is full through no fault of the client, so no ban starts
}

func decide(t *Table, calendar *rules.Calendar, clock func() time.Time, q *store.Question, charge bool) *store.Answer {
	shards, locks := lock(t, q.Clients)
	now := clock().UnixMilli()
	a := &store.Answer{Question: q, Now: now, Phase: rules.PhaseAt(rules.Around(calendar, now), now)}
	drafts := draftCharges(q, a, shards)
	if charge {
		commit(t, a, shards, drafts)
	} else if a.Summary == store.AllCharged {
		a.Summary = store.HasRoom
	}
	unlock(t, locks)

	if t.size.Load() > t.maxSize.Load() {
		evict(t, now)
	}
	return a
}

// draftCharges answers for every limit, and changes no record.
func draftCharges(q *store.Question, a *store.Answer, shards []*shard) []draft {
	s := q.Selection
	drafts, standings := make([]draft, len(s.Limits)), make([]store.Standing, len(s.Limits))
	summary := store.AllCharged
	for i, l := range s.Limits {
		state := a.Phase.Limits[l.Index]
		if !state.Active {
			continue
		}
		key, e, params, cost := s.KeyOf[i], &drafts[i].entry, state.Params, s.Costs[i]
		if s.Terms != nil {
			params = rules.ParamsOf(s, i, a.Phase)
		}
		stored := shards[key].records[q.Clients[key]]
		load(stored, l.Tag, a.Now, e)
		available, retryAt, expiresAt := l.Kind.Take(e, params, a.Now, cost, q.Lease)
		standings[i] = store.Standing{State: store.Fits, Size: uint32(params.Size), Remaining: uint32(ints.Max(available, 0)), RetryAt: retryAt}
		if expiresAt > e.Expires {
			e.Expires = expiresAt
			drafts[i].extended = true
		}
		if available < cost {
			standings[i].State = store.Full
			if l.PendingTag != "" {
				drafts[i].excused = excuse(stored, l, params, a.Now, cost-available, &standings[i])
			}
			if available < 0 && l.Setting.Charge == "" { // The client kept to a size that has since fallen.
				drafts[i].excused = true
			}
		}
		if l.Ban > 0 {
			applyBan(banEnd(stored, l, a.Now), &standings[i])
		}
		if standings[i].State == store.Fits {
			continue
		}
		if !l.Shadow {
			summary = store.Refused
		} else if summary != store.Refused {
			summary = store.Shadowed
		}
	}
	a.Limits = standings
	a.Summary = summary
	return drafts
}

// commit saves the drafts of the limits that the summary charges.
func commit(t *Table, a *store.Answer, shards []*shard, drafts []draft) {
	s, clients, now := a.Question.Selection, a.Question.Clients, a.Now
	for i, l := range s.Limits {
		standing := &a.Limits[i]
		if standing.State == store.Fits && (a.Summary == store.AllCharged || (a.Summary == store.Shadowed && !l.Shadow)) {
			standing.State = store.Charged
			standing.Remaining -= uint32(s.Costs[i])
			if l.PendingTag != "" {
				addPending(t, shards[s.KeyOf[i]], a, i)
			}
		}
		key := s.KeyOf[i]
		if standing.State == store.Full && l.Ban > 0 && !drafts[i].excused && (s.Terms == nil || !s.Terms[i].Lowered) {
			save(t, shards[key], clients[key], &kinds.Entry{Tag: l.BanTag, At: now, Expires: now + l.Ban}, now)
			applyBan(now+l.Ban, standing)
		}
		// A full entry is saved only to last longer, after its limit was lengthened.
		if standing.State == store.Charged || (standing.State == store.Full && drafts[i].extended) {
			save(t, shards[key], clients[key], &drafts[i].entry, now)
		}
	}
	if a.Summary != store.AllCharged {
		noteRefusals(t, a, shards)
	}
}
