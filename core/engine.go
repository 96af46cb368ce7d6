package core

import (
	"time"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/usage"
)

// An engine is a policy made ready for requests. All open zones with equal
// policies share one, and with it their calls to Redis.
type engine struct {
	policy   *policy.Policy
	limits   []*limit
	key      *key     // the zone's
	blank    Decision // what every decision starts as
	selector *selector
	calendar *calendar
	ledger   *ledger
	journal  chan *Decision  // those not yet in the ledger
	link     *link           // nil for the in-process store
	redis    *redisStore     // likewise
	refusals *refusalCache   // likewise
	reporter *usage.Reporter // likewise, and with a set clock
	clock    func() time.Time
	replay   bool // the clock is set, so nothing may wait on it
	priced   bool // the policy has costs
	log      *sharedLog
}

// A limit is a policy's limit, made ready for requests.
type limit struct {
	rule     *policy.Limit
	index    int    // in the policy
	bit      uint32 // in a selection's mask
	name     string
	shadow   bool
	key      *key
	refusals *int64 // its series of peakquota_refusals_total, under the ledger's lock
}

func newEngine(p *policy.Policy, books *ledger, to *link, clock func() time.Time) *engine {
	keys := keyring{}
	e := &engine{policy: p, key: keys.get(p.Key), calendar: &calendar{limits: p.Limits}, ledger: books, clock: clock, log: &sharedLog{}}
	e.journal = make(chan *Decision, 2*journalLength)
	for i, rule := range p.Limits {
		e.limits = append(e.limits, &limit{
			rule:     rule,
			index:    i,
			bit:      uint32(1) << uint(i),
			name:     rule.Name,
			shadow:   rule.Shadow,
			key:      keys.get(rule.Key),
			refusals: books.refusalCounter(rule.Name, rule.Shadow || p.Shadow),
		})
	}
	e.blank = Decision{Zone: p.Zone, Result: Allowed, policy: p, headers: p.Headers, link: to}
	if p.Shadow {
		e.blank.headers = policy.NoHeaders
	}
	e.priced = len(p.Costs) > 0
	e.selector = newSelector(p, e.limits, e.key)
	if to != nil {
		e.link = to
		e.redis = newRedisStore(p.Zone, to, e.selector, e.calendar, clock)
		e.refusals = &refusalCache{}
	}
	if isUsual(e) {
		e.redis.afterCall = func(claims []*claim) { usher(e, claims) }
	}
	return e
}

// privateEngine makes an engine with a set clock, unknown to the registry.
func privateEngine(p *policy.Policy, o Options) *engine {
	var to *link
	if p.Redis != nil {
		to = newLink(p.Redis, o)
	}
	e := newEngine(p, newLedger(p.Zone), to, o.Now)
	e.replay = true
	e.ledger.memory.max.Store(int64(p.MaxClients))
	return e
}
