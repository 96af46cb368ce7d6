package memstore

import (
	"time"

	"github.com/peakquota/peakquota/core/internal/ints"
	"github.com/peakquota/peakquota/core/internal/kinds"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/policy"
)

// A fallback stands in for a Redis that fails.
type fallback struct {
	seen  *Seen
	local *store.Store
	rules *rules.Rules
	clock func() time.Time
}

// Fallback returns a store that counts in local, under the overrides and bans that have been seen.
// Its answers are to a question of their own, which has the client's sizes and lacks the limits
// that do not apply to it. So Redis may go on reading the one that was asked.
func Fallback(seen *Seen, local *store.Store, r *rules.Rules, clock func() time.Time) *store.Store {
	f := &fallback{seen: seen, local: local, rules: r, clock: clock}
	return &store.Store{
		Take:    func(q *store.Question) *store.Answer { return standIn(f, q, true) },
		Peek:    func(q *store.Question) *store.Answer { return standIn(f, q, false) },
		Correct: local.Correct,
	}
}

func standIn(f *fallback, asked *store.Question, charge bool) *store.Answer {
	now, selection := f.clock().UnixMilli(), asked.Selection
	var overrides map[*rules.Limit]*store.Override
	if KnowsAny(f.seen, asked.Clients) {
		restoreBans(f.seen, asked, now)
		overrides = overridesFor(f.seen, asked, now)
	}
	if selection.Terms != nil {
		overrides = withNoRoom(selection, overrides)
	}
	if overrides != nil {
		selection = underOverrides(f.rules, selection, overrides)
	}
	q := store.Narrow(asked, selection)

	if overrides != nil || !charge {
		if a := f.local.Peek(q); applyBlocks(a, overrides) || !charge {
			return a
		}
	}
	a := f.local.Take(q)
	if a.Summary >= store.Shadowed {
		endWithOverrides(a, overrides)
		noteLocalBans(f.seen, a)
	}
	return a
}

// restoreBans copies the bans of a question's clients to the counts, which may have evicted them since.
func restoreBans(s *Seen, q *store.Question, now int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i, l := range q.Selection.Limits {
		client := q.Clients[q.Selection.KeyOf[i]]
		if ban, _ := splitBans(s.bans.notes[client], l.BanTag, now); ban != nil {
			putBan(s.counts, client, &kinds.Entry{Tag: ban.tag, At: ban.began, Expires: ban.ends}, now)
		}
	}
}

func putBan(t *Table, client string, ban *kinds.Entry, now int64) {
	shards, locks := lock(t, []string{client})
	defer unlock(t, locks)
	save(t, shards[0], client, ban, now)
}

func endBan(t *Table, client, tag string, now int64) {
	shards, locks := lock(t, []string{client})
	defer unlock(t, locks)
	if ban := find(shards[0].records[client], tag, now); ban != nil {
		ban.Expires = 0
	}
}

// noteLocalBans notes the bans that an outage has started, so that they are lifted like the others.
func noteLocalBans(s *Seen, a *store.Answer) {
	if !hasBan(a) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range a.Limits {
		if a.Limits[i].State == store.Banned {
			noteBan(s, a, i, a.Now, true)
		}
	}
	updateInUse(s)
}

// overridesFor returns the override that applies to each of a question's limits, or nil if none does.
func overridesFor(s *Seen, q *store.Question, now int64) map[*rules.Limit]*store.Override {
	s.mu.RLock()
	defer s.mu.RUnlock()
	applying := map[*rules.Limit]*store.Override{}
	for i, l := range q.Selection.Limits {
		if n := s.overrides.notes[q.Clients[q.Selection.KeyOf[i]]]; n != nil {
			if o := findOverride(n.overrides, l.Name, now); o != nil {
				applying[l] = o
			}
		}
	}
	if len(applying) == 0 {
		return nil
	}
	return applying
}

// withNoRoom adds a size of 0 for each limit that has no room, unless the client has an override of it.
func withNoRoom(s *rules.Selection, overrides map[*rules.Limit]*store.Override) map[*rules.Limit]*store.Override {
	for i, l := range s.Limits {
		if s.Terms[i].Size != rules.NoRoom || overrides[l] != nil {
			continue
		}
		if overrides == nil {
			overrides = map[*rules.Limit]*store.Override{}
		}
		overrides[l] = &store.Override{Limit: l.Name, Expires: policy.Forever}
	}
	return overrides
}

// findOverride chooses as the Redis script does. A block or an exemption applies only while it is the newest.
func findOverride(overrides []*store.Override, limit string, now int64) *store.Override {
	newest := true
	for _, o := range overrides {
		if o.Expires <= now {
			continue
		}
		if o.Limit == limit || newest && (o.Block || o.Unlimited) {
			return o
		}
		newest = false
	}
	return nil
}

// underOverrides returns the selection with a client's own sizes, and without the limits that cannot refuse it.
func underOverrides(r *rules.Rules, s *rules.Selection, overrides map[*rules.Limit]*store.Override) *rules.Selection {
	sizes, mask := make([]int64, len(s.Limits)), s.Mask
	for i, l := range s.Limits {
		o := overrides[l]
		if o == nil {
			continue
		}
		if o.Unlimited || l.Shadow && o.Size < s.Costs[i] {
			mask &^= l.Bit
		} else {
			sizes[i] = o.Size
		}
	}
	return rules.Only(r, rules.WithSizes(r, s, sizes), mask)
}

// applyBlocks turns a peek into a refusal if the client is blocked, or its own size is below the
// cost. It reports whether it has.
func applyBlocks(a *store.Answer, overrides map[*rules.Limit]*store.Override) bool {
	blocked := false
	for i, l := range a.Question.Selection.Limits {
		o := overrides[l]
		if o != nil && (o.Block || a.Limits[i].State != store.Idle && o.Size < a.Question.Selection.Costs[i]) {
			a.Limits[i] = store.Standing{State: store.Blocked, Size: uint32(o.Size), RetryAt: o.Expires}
			a.Summary = store.Refused
			blocked = true
		}
	}
	return blocked
}

// endWithOverrides shortens the wait of a client whose smaller size expires before it has room.
func endWithOverrides(a *store.Answer, overrides map[*rules.Limit]*store.Override) {
	for i, l := range a.Question.Selection.Limits {
		if o := overrides[l]; o != nil && a.Limits[i].State == store.Full && o.Size < l.Setting.Size {
			a.Limits[i].RetryAt = ints.Min(a.Limits[i].RetryAt, o.Expires)
		}
	}
}
