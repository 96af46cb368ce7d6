package core_test

import (
	"math/big"
	"net/http"
	"slices"

	"github.com/peakquota/peakquota/core/policy"
)

// A model is the limits as the manual describes them, with no thought for speed: it
// keeps every request, counts in fractions, and finds a wait by searching.
type model struct {
	policy  *policy.Policy
	history map[counter][]*charge
	banned  map[counter]int64 // until when
}

func newModel(p *policy.Policy) *model {
	return &model{policy: p, history: map[counter][]*charge{}, banned: map[counter]int64{}}
}

type counter struct {
	client, limit string
	kind          policy.Kind
}

type charge struct {
	at, cost int64
	debt     *big.Rat // the tokens that a bucket lacked afterwards
	before   *big.Rat // and just before, had the requests that were refunded since never come
}

// A receipt is what one limit charged a request that has not ended yet.
type receipt struct {
	limit  *policy.Limit
	charge *charge
	used   int64 // of the limit, just after the charge

	pending *charge // with count
}

// An ending is how a request ends: a status or 0, and a reported cost or -1.
type ending struct {
	status int
	cost   int64
}

// A visit is a request, as far as the random policies can tell.
type visit struct {
	key, address, path, plan, method string
}

// A verdict is what a decision must say.
type verdict struct {
	violated, shadowed []string
	remaining          map[string]int64 // of each enforced limit that the headers name
	receipts           []receipt
	pending            bool // a violated limit would have room without the requests in progress
}

func (m *model) cost(v visit) int64 {
	for _, c := range m.policy.Costs {
		if c.Path.Text == v.path {
			return c.Units
		}
	}
	return 1
}

func (m *model) costUnder(l *policy.Limit, v visit) int64 {
	if l.Kind == policy.Concurrent {
		return 1
	}
	return m.cost(v)
}

func sizeFor(l *policy.Limit, v visit) int64 {
	if size, given := l.Sizes[v.plan]; given {
		return size
	}
	return l.Size
}

func (m *model) applies(l *policy.Limit, v visit, now int64) bool {
	plan := "free"
	if v.plan == "paid" {
		plan = "paid"
	}
	return l.At(now).Active &&
		(!l.SkipIfAbsent || v.key != "") &&
		(l.Paths == nil || l.Paths[0].Text == v.path) &&
		(l.Methods == nil || slices.Contains(l.Methods, http.MethodPost) == (v.method == http.MethodPost)) &&
		(l.Plans == nil || slices.Contains(l.Plans, plan))
}

func counterOf(l *policy.Limit, v visit) counter {
	client := v.address
	if len(l.Key) > 0 && l.Key[0][0].From == policy.Global {
		client = "everyone"
	} else if len(l.Key) > 0 && l.Key[0][0].From == policy.Header && v.key != "" {
		client = v.key
	}
	return counter{client, l.Name, l.Kind}
}

// used returns how much of l the visitor has in use.
func (m *model) used(l *policy.Limit, v visit, now int64) *big.Rat {
	history, used := m.history[counterOf(l, v)], new(big.Rat)
	if l.Kind == policy.Bucket && history != nil {
		last := history[len(history)-1]
		if used.Sub(last.debt, big.NewRat((now-last.at)*l.Count, l.Span.Milliseconds())); used.Sign() < 0 {
			used.SetInt64(0)
		}
		return used
	}
	from := l.At(now).Start
	if l.Kind == policy.Window {
		from = now - l.Span.Milliseconds() + 1
	}
	for _, c := range history {
		if c.at >= from {
			used.Add(used, big.NewRat(c.cost, 1))
		}
	}
	return used
}

func (m *model) free(l *policy.Limit, v visit, now int64) int64 {
	if now < m.banned[counterOf(l, v)] {
		return 0
	}
	return max(m.room(l, v, now), 0)
}

// room is negative for a client that is over the limit.
func (m *model) room(l *policy.Limit, v visit, now int64) int64 {
	room := new(big.Rat).Sub(big.NewRat(sizeFor(l, v), 1), m.used(l, v, now))
	return new(big.Int).Div(room.Num(), room.Denom()).Int64()
}

func (m *model) refuses(l *policy.Limit, v visit, now int64) bool {
	return m.applies(l, v, now) && m.free(l, v, now) < m.costUnder(l, v)
}

// partOf returns a limit under which to note those of l's requests that are in progress, or were cancelled.
func partOf(l *policy.Limit, part string) *policy.Limit {
	copied := *l
	copied.Name += " " + part
	return &copied
}

// fitsWithout reports whether a limit with count would have room without some parts of its requests.
func (m *model) fitsWithout(l *policy.Limit, v visit, now int64, parts ...string) bool {
	room := m.room(l, v, now)
	for _, part := range parts {
		room += sizeFor(l, v) - m.room(partOf(l, part), v, now)
	}
	return l.Counted != nil && room >= m.costUnder(l, v)
}

// hasRecentRequest reports whether the requests in progress under a limit have changed in the last minute.
func (m *model) hasRecentRequest(l *policy.Limit, v visit, now int64) bool {
	return slices.ContainsFunc(m.history[counterOf(partOf(l, "in progress"), v)], func(c *charge) bool {
		return now < c.at+60_000 && (c.cost > 0 || l.Kind != policy.Window)
	})
}

// stillRefuse reports whether any of the named limits refuses the visit at a time.
func (m *model) stillRefuse(names []string, v visit, at int64) bool {
	return slices.ContainsFunc(m.policy.Limits, func(l *policy.Limit) bool {
		return slices.Contains(names, l.Name) && m.refuses(l, v, at)
	})
}

func (m *model) decide(v visit, now int64) verdict {
	want := verdict{remaining: map[string]int64{}}
	onlyPending := map[bool]bool{false: true, true: true} // by whether the limits are shadow ones
	for _, l := range m.policy.Limits {
		who := counterOf(l, v)
		sizeFell := m.room(l, v, now) < 0 && l.Charge == ""
		if l.Ban > 0 && m.refuses(l, v, now) && now >= m.banned[who] && !sizeFell && !m.fitsWithout(l, v, now, "in progress", "cancelled") {
			m.banned[who] = now + l.Ban.Milliseconds()
		}
		if m.refuses(l, v, now) {
			pending := now >= m.banned[who] && m.fitsWithout(l, v, now, "in progress") && m.hasRecentRequest(l, v, now)
			want.pending, onlyPending[l.Shadow] = want.pending || pending && !l.Shadow, onlyPending[l.Shadow] && pending
		}
		switch {
		case !m.refuses(l, v, now):
		case l.Shadow:
			want.shadowed = append(want.shadowed, l.Name)
		default:
			want.violated = append(want.violated, l.Name)
			want.remaining[l.Name] = m.free(l, v, now)
		}
	}
	for _, l := range m.policy.Limits {
		if !m.applies(l, v, now) || want.violated != nil || (l.Shadow && want.shadowed != nil) {
			continue
		}
		made := m.record(l, v, now, m.costUnder(l, v), big.NewRat(m.costUnder(l, v), 1))
		r := receipt{limit: l, charge: made, used: sizeFor(l, v) - m.free(l, v, now)}
		if l.Counted != nil {
			r.pending = m.record(partOf(l, "in progress"), v, now, made.cost, big.NewRat(made.cost, 1))
		}
		want.receipts = append(want.receipts, r)
		if !l.Shadow {
			want.remaining[l.Name] = m.free(l, v, now)
		}
	}
	if onlyPending[true] {
		want.shadowed = nil
	}
	if onlyPending[false] && m.policy.Shadow {
		want.violated = nil
	}
	return want
}

// record adds a charge to the history. For a bucket, it changes the debt by so many tokens.
func (m *model) record(l *policy.Limit, v visit, now, cost int64, tokens *big.Rat) *charge {
	debt, who := m.used(l, v, now), counterOf(l, v)
	if debt.Add(debt, tokens).Sign() < 0 {
		debt.SetInt64(0)
	}
	made := &charge{now, cost, debt, m.used(l, v, now)}
	m.history[who] = append(m.history[who], made)
	return made
}

// finish rewrites history, as if the request had cost what its ending says.
func (m *model) finish(v visit, receipts []receipt, end ending, now int64) {
	for _, r := range receipts {
		l, cost := r.limit, r.charge.cost
		failed, succeeded := end.status >= 500, end.status != 0 && end.status < 500
		switch {
		case l.Kind == policy.Concurrent, l.Refunded != nil && failed, l.Counted != nil && succeeded:
			cost = 0
		case l.Charge != "" && end.cost >= 0:
			cost = end.cost
		}
		if r.pending != nil {
			m.settle(l, v, r.pending, end.status == 0, now)
		}
		m.change(l, v, r.charge, cost, r.used, now)
	}
}

// change gives a charge another cost. If used is not 0, it is what the limit had in use after the charge.
func (m *model) change(l *policy.Limit, v visit, c *charge, cost, used, now int64) {
	more := cost - c.cost
	c.cost = cost
	leftWindow := l.Kind == policy.Window && now >= c.at+l.Span.Milliseconds()
	leftPeriod := l.Kind == policy.Quota && now >= l.At(c.at).End && l.At(now).Active
	if more > 0 && (l.Kind == policy.Bucket || leftWindow || leftPeriod) {
		m.record(l, v, now, more, big.NewRat(more, 1))
	}
	if more >= 0 || l.Kind != policy.Bucket {
		return
	}

	// What the refill has replaced does not come back.
	bounds := []*big.Rat{big.NewRat(-more, 1), m.used(l, v, now)}
	if used > 0 {
		bounds = append(bounds, big.NewRat(max(used*l.Span.Milliseconds()-(now-c.at)*l.Count, 0), l.Span.Milliseconds()))
	}
	for _, later := range m.history[counterOf(l, v)] {
		if later.at > c.at {
			bounds = append(bounds, later.before)
		}
	}
	change := new(big.Rat).Neg(slices.MinFunc(bounds, (*big.Rat).Cmp))
	m.record(l, v, now, 0, change)
	for _, later := range m.history[counterOf(l, v)] {
		if later.at > c.at {
			later.before.Add(later.before, change)
		}
	}
}

// settle ends a request that is in progress under a limit with count.
func (m *model) settle(l *policy.Limit, v visit, pending *charge, cancelled bool, now int64) {
	inProgress, cost, at := partOf(l, "in progress"), pending.cost, pending.at
	history := m.history[counterOf(inProgress, v)]
	roomThen, idle := m.room(inProgress, v, history[len(history)-1].at), m.used(inProgress, v, now).Sign() == 0
	m.change(inProgress, v, pending, 0, 0, now)
	if l.Kind == policy.Bucket {
		cost, at = min(cost, m.room(inProgress, v, now)-roomThen), now
	}
	if cancelled && !idle {
		m.record(partOf(l, "cancelled"), v, at, cost, big.NewRat(cost, 1))
	}
}
