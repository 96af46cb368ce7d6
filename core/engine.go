package core

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/peakquota/peakquota/core/internal/blocks"
	"github.com/peakquota/peakquota/core/internal/capacity"
	"github.com/peakquota/peakquota/core/internal/charge"
	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/jwt"
	"github.com/peakquota/peakquota/core/internal/lease"
	"github.com/peakquota/peakquota/core/internal/queue"
	"github.com/peakquota/peakquota/core/internal/respond"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/stats"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/internal/store/memstore"
	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/policy"
)

// An engine is the parts that decide requests under one policy. All open zones with
// equal policies share one, so their requests share calls to Redis.
type engine struct {
	zone     string
	policy   *policy.Policy
	rules    *rules.Rules
	layouts  *respond.Layouts
	state    *zoneState
	clock    func() time.Time
	setClock bool // the clock is the caller's, so nothing waits or runs in the background
	log      *stats.SharedLog

	mayHoldPassword bool // the zone's key

	store *store.Store
	local *store.Store           // in this process; it is also store, unless there is a Redis
	redis *redisstore.Connection // nil without one
	seen  *memstore.Seen         // nil unless local stands in for a Redis that fails

	list    *blocks.List    // the zone's blocks and zone-wide overrides; nil without a Redis
	watcher *blocks.Watcher // of that list
	blocks  *blockCheck     // nil without a Redis, and under a policy with shadow

	shadow   *atomic.Value // the *engine that stands in while an override has the limits in shadow mode
	standsIn bool          // this is such an engine, so blocks and the capacity are enforced

	charges *charge.Tracker // nil unless a limit needs to know how requests end

	recorder *stats.Recorder // nil with a set clock
	verifier *jwt.Verifier   // nil without a jwt block

	capacity *capacity.Config // nil if the policy has no capacity, and with a set clock
}

// A zoneState is what a process keeps of one zone through any change of its policy.
type zoneState struct {
	counts   *memstore.Table
	seen     *memstore.Seen
	counters *stats.Counters
	sampler  *stats.Sampler
	delayed  *queue.Room
	gate     *capacity.Gate // nil until a policy has a capacity

	blocks map[string]*blocks.List // by the keyspace of the Redis that has them
}

func newZoneState(p *policy.Policy) *zoneState {
	counts := memstore.NewTable(p.MaxClients)
	return &zoneState{
		counts: counts, seen: memstore.NewSeen(counts), counters: stats.NewCounters(), sampler: &stats.Sampler{}, delayed: queue.NewRoom(),
		blocks: map[string]*blocks.List{},
	}
}

// newEngine takes a set clock, or nil for the real one.
func newEngine(r *rules.Rules, state *zoneState, redis *redisstore.Connection, clock func() time.Time, log *slog.Logger) *engine {
	e := &engine{
		zone: r.Policy.Zone, state: state, clock: clock, setClock: clock != nil, log: stats.NewSharedLog(log), redis: redis, shadow: new(atomic.Value),
		mayHoldPassword: identity.MayHoldPassword(r.Key),
	}
	if clock == nil {
		e.clock = time.Now
	}
	useRules(e, r)
	return e
}

// useRules gives an engine a policy's rules, and the parts that are made for them.
func useRules(e *engine, r *rules.Rules) {
	state, redis := e.state, e.redis
	e.policy = r.Policy
	e.rules = r
	e.layouts = respond.NewLayouts(r.Policy)
	e.charges = charge.NewTracker(r, e.setClock, func(reason string) { reportIgnoredCost(e, reason) })
	e.local = lease.Keep(memstore.New(state.counts, r.Calendar, e.clock), r, e.clock, e.setClock)
	e.store = e.local
	if redis != nil {
		e.store = lease.Keep(redisstore.New(redis, r, e.clock), r, e.clock, e.setClock)
	}
	if redis != nil && r.Policy.OnError == policy.Local {
		e.seen = state.seen
		e.local = memstore.Fallback(e.seen, e.local, r, e.clock)
	}
}

// openPrivate gives a zone with a set clock an engine of its own.
func openPrivate(z *Zone, p *policy.Policy) error {
	r, err := rules.New(p)
	if err != nil {
		return err
	}
	var redis *redisstore.Connection
	if p.Redis != nil {
		redis = connect(p, z.options, stats.NewSharedLog(z.options.Log))
	}
	z.engine = newEngine(r, newZoneState(p), redis, z.options.Now, z.options.Log)
	if redis != nil {
		watchBlocks(z.engine, blocks.NewWatcher(redis, z.options.Now, func() *slog.Logger { return z.options.Log }))
	}
	if p.JWT != nil {
		z.engine.verifier = jwt.New(jwtConfig(p.JWT), z.options.Now)
	}
	z.steps = allSteps(z.engine)
	return nil
}

func connect(p *policy.Policy, o Options, log *stats.SharedLog) *redisstore.Connection {
	conn := o.Dial(p.Redis)
	return redisstore.Connect(p.Redis, conn, func() *slog.Logger { return log.Logger() })
}
