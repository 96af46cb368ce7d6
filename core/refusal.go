package core

import (
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/internal/ints"
	"github.com/peakquota/peakquota/core/internal/respond"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
)

// applyRefusals is the rest of applyAnswer, for a request that some limit had no room for.
func applyRefusals(d *Decision, a *store.Answer) {
	p := d.visit.engine.policy
	enforced, shadow := store.Refusals(a)
	if store.AllPending(shadow) { // Enforced, they would have made the request wait, and not refused it.
		shadow = nil
	}
	if p.Shadow && store.AllPending(enforced) {
		enforced = nil
	}
	d.Violated = namesOf(enforced)
	d.Shadowed = namesOf(shadow)
	d.lackedRoom = len(enforced)+len(shadow) > 0
	if enforced == nil {
		return
	}
	longest := longestRefusal(a, enforced)
	if longest.Setting.Hidden {
		d.Limit, d.Remaining = longest.Name, 0
	}
	d.RetryAfter = store.WaitFor(a, enforced, rules.Second) / rules.Second
	if p.Jitter > 0 {
		d.RetryAfter += respond.Jitter(d.Client, p.Jitter)
	}
	if p.Shadow && !(d.visit.engine.standsIn && foundBlock(a)) {
		return
	}
	explainLimit(d, a, longest)
	if foundBlock(a) {
		answerBlocked(d)
		return
	}

	limitStatus := longest.Setting.Status
	for _, refusal := range enforced {
		if refusal.Blocked { // by an operator, whatever the limit's status would suggest
			limitStatus = 0
		}
	}
	d.Result, d.Status = Refused, p.Refusal.Status
	if limitStatus != 0 {
		d.Status = limitStatus
	}
	d.body = respond.Refusal(&p.Refusal, limitStatus, d.Violated, d.RetryAfter)
	if store.AllPending(enforced) {
		q := a.Question
		d.visit.line = longest.Name + " " + q.Clients[q.Selection.IndexOf(longest.Key)]
		d.Wait = minPoll
	} else if wait := store.WaitFor(a, enforced, 1); wait <= p.Delay.Milliseconds() {
		d.Wait = time.Duration(wait) * time.Millisecond
	}
}

func namesOf(refusals []*rules.Refusal) []string {
	var names []string
	named := uint32(0)
	for _, refusal := range refusals {
		if l := refusal.Limit; l.Origin == nil || named&l.Origin.Bit == 0 {
			names = append(names, l.Name)
			named |= l.Bit
		}
	}
	return names
}

// longestRefusal returns the limit that refuses for longest. It gives the refusal its name and status.
func longestRefusal(a *store.Answer, refusals []*rules.Refusal) *rules.Limit {
	longest, wait := refusals[0].Limit, int64(0)
	for i := 0; len(refusals) > 1 && i < len(refusals); i++ {
		if own := store.WaitFor(a, refusals[i:i+1], 1); own > wait {
			longest = refusals[i].Limit
			wait = own
		}
	}
	return longest
}

// maxMemoRefusals bounds a refusalMemo. An entry is of use for a second at most.
const maxMemoRefusals = 4096

// A refusalMemo keeps the decision for each refusal that the store repeats, so that a flood
// is worded once a second.
type refusalMemo struct {
	mu        sync.RWMutex
	decisions map[*store.Answer]*Decision // without a visit
}

// repeatRefusal is applyAnswer for a refusal that the store gave to an earlier question than q.
func repeatRefusal(m *refusalMemo, d *Decision, q *store.Question) {
	v, earlier := d.visit, d.earlier
	v.refusalRepeated = true
	m.mu.RLock()
	known := m.decisions[v.answer]
	m.mu.RUnlock()
	if known != nil && known.Client == d.Client {
		*d = *known
		d.visit = v
		d.earlier = earlier
	} else {
		applyAnswer(d, v.answer)
		rememberRefusal(m, d)
	}
	if d.Wait > 0 {
		d.Wait -= ageOf(v.answer, q)
	}
}

func ageOf(a *store.Answer, q *store.Question) time.Duration {
	return time.Duration(ints.Max(q.AskedAt-a.Question.AskedAt, 0)) * time.Millisecond
}

func rememberRefusal(m *refusalMemo, d *Decision) {
	kept := new(Decision)
	*kept = *d
	kept.visit = nil
	kept.earlier = nil
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.decisions == nil || len(m.decisions) >= maxMemoRefusals {
		m.decisions = map[*store.Answer]*Decision{}
	}
	m.decisions[d.visit.answer] = kept
}
