package core

import (
	"crypto/sha256"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/internal/blocks"
	"github.com/peakquota/peakquota/core/internal/jwt"
	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/stats"
	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
)

const (
	// engineLinger keeps an engine through a reload that closes zones before it opens them.
	engineLinger = 2 * time.Second

	// zoneLinger keeps a zone's metrics while someone fixes its config.
	zoneLinger = time.Hour

	sweepEvery = 10 * time.Second
)

// A registry holds what outlives a config. Opening or closing a zone takes the same time
// however many others there are, and requests to open zones do not come here at all.
type registry struct {
	mu          sync.Mutex
	engines     map[string]*engineRef // by policy, redis and jwt settings
	connections map[string]*connRef   // by redis settings
	zones       map[string]*zoneRef   // by name
	verifiers   *jwt.Pool
}

var process = &registry{
	engines: map[string]*engineRef{}, connections: map[string]*connRef{}, zones: map[string]*zoneRef{}, verifiers: jwt.NewPool(),
}

// An engineRef is an engine and the count of its users.
type engineRef struct {
	id       string
	engine   *engine
	steps    step
	conn     *connRef         // nil without Redis
	reporter *report.Reporter // likewise

	releaseVerifier func() // nil without a jwt block

	zones     int // open ones
	requests  int // under way on closed zones
	idleSince time.Time
	retiring  bool // a timer will check whether it is still idle
}

// A connRef is a connection and the count of the engines that use it.
type connRef struct {
	id      string
	conn    *redisstore.Connection
	watcher *blocks.Watcher
	log     *stats.SharedLog
	engines int
}

// A zoneRef is a zone's state and the engines that use it.
type zoneRef struct {
	name      string
	state     *zoneState
	engines   map[string]*engineRef
	idleSince time.Time
}

func connectionID(c *redisconn.Config) string {
	settings, _ := json.Marshal(c) // Plain fields always encode.
	sum := sha256.Sum256(settings)
	return string(sum[:])
}

// open gives z the engine for p.
func (r *registry) open(z *Zone, p *policy.Policy) error {
	// The slow work comes before the lock, which requests on closed zones need.
	id := p.Encode() + connectionID(p.Redis)
	if p.JWT != nil {
		id += jwt.ID(jwtConfig(p.JWT)) // Encode leaves out secrets.
	}
	prepared, err := rules.New(p)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	ref := r.engineFor(id, prepared, z.options)
	ref.zones++
	z.ref = ref
	z.engine = ref.engine
	z.steps = ref.steps
	z.engineLog = ref.engine.log.Add(z.options.Log)
	if ref.conn != nil {
		z.connLog = ref.conn.log.Add(z.options.Log)
	}
	applyMaxClients(r.zones[p.Zone])
	applyCapacity(r.zones[p.Zone])
	return nil
}

func (r *registry) close(z *Zone) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ref := z.ref
	ref.zones--
	ref.engine.log.Remove(z.engineLog)
	if ref.conn != nil {
		ref.conn.log.Remove(z.connLog)
	}
	applyMaxClients(r.zones[ref.engine.policy.Zone])
	applyCapacity(r.zones[ref.engine.policy.Zone])
	r.noteIdle(ref)
}

// borrow returns an engine for one request on a closed zone. It is not retired before giveBack.
func (r *registry) borrow(z *Zone) *engineRef {
	r.mu.Lock()
	defer r.mu.Unlock()
	ref := r.engineFor(z.ref.id, z.engine.rules, z.options)
	ref.requests++
	return ref
}

func (r *registry) giveBack(ref *engineRef) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ref.requests--
	r.noteIdle(ref)
}

// applyMaxClients bounds a zone's counts by the largest max_clients of its open policies.
func applyMaxClients(zone *zoneRef) {
	largest := 0
	for _, ref := range zone.engines {
		if ref.zones > 0 && ref.engine.policy.MaxClients > largest {
			largest = ref.engine.policy.MaxClients
		}
	}
	if largest > 0 {
		zone.state.counts.SetMaxClients(largest)
	}
}

// engineFor returns the engine with this id, and starts it if there is none.
func (r *registry) engineFor(id string, prepared *rules.Rules, o Options) *engineRef {
	if known := r.engines[id]; known != nil {
		return known
	}
	p := prepared.Policy
	zone, ref := r.zoneFor(p), &engineRef{id: id}
	r.engines[id] = ref
	zone.engines[id] = ref
	if p.Redis == nil {
		ref.engine = newEngine(prepared, zone.state, nil, nil, o.Log)
		ref.engine.recorder = stats.NewRecorder(zone.state.counters, nil)
	} else {
		r.startWithRedis(ref, zone, prepared, o)
	}
	if p.Capacity != nil {
		useGate(ref.engine)
	}
	if p.Redis != nil {
		startReports(ref.engine, ref.reporter)
	}
	if p.JWT != nil {
		r.startVerifier(ref)
	}
	ref.steps = allSteps(ref.engine)
	return ref
}

func (r *registry) startVerifier(ref *engineRef) {
	e := ref.engine
	verifier, release := r.verifiers.Acquire(jwtConfig(e.policy.JWT), func() *slog.Logger { return e.log.Logger().With("zone", e.policy.Zone) })
	e.verifier = verifier
	ref.releaseVerifier = release
}

func (r *registry) startWithRedis(ref *engineRef, zone *zoneRef, prepared *rules.Rules, o Options) {
	p := prepared.Policy
	ref.conn = r.connectionFor(p, o)
	ref.conn.engines++
	e := newEngine(prepared, zone.state, ref.conn.conn, nil, o.Log)
	ref.engine = e
	watchBlocks(e, ref.conn.watcher)
	ref.reporter = report.New(p, e.redis.Conn, func(err error) {
		e.log.Logger().Warn("cannot report usage", "zone", p.Zone, "error", err.Error(), redisstore.AdviceField, redisconn.Advice(err))
	})
	e.recorder = stats.NewRecorder(zone.state.counters, ref.reporter)
}

func (r *registry) zoneFor(p *policy.Policy) *zoneRef {
	zone := r.zones[p.Zone]
	if zone == nil {
		zone = &zoneRef{name: p.Zone, state: newZoneState(p), engines: map[string]*engineRef{}}
		r.zones[p.Zone] = zone
		r.keepSweeping(zone)
	}
	return zone
}

func (r *registry) connectionFor(p *policy.Policy, o Options) *connRef {
	id := connectionID(p.Redis)
	ref := r.connections[id]
	if ref == nil {
		ref = &connRef{id: id, log: stats.NewSharedLog(o.Log)}
		ref.conn = connect(p, o, ref.log)
		ref.conn.Monitor()
		ref.watcher = blocks.NewWatcher(ref.conn, nil, func() *slog.Logger { return ref.log.Logger() })
		r.connections[id] = ref
	}
	return ref
}

// recorders returns those of all engines, open or not.
func (r *registry) recorders() []*stats.Recorder {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []*stats.Recorder
	for _, ref := range r.engines {
		all = append(all, ref.engine.recorder)
	}
	return all
}

// enginesInUse returns the engines of each zone that has any.
func (r *registry) enginesInUse() map[string][]*engine {
	r.mu.Lock()
	defer r.mu.Unlock()
	inUse := map[string][]*engine{}
	for name, zone := range r.zones {
		if engines := enginesOf(zone); len(engines) > 0 {
			inUse[name] = engines
		}
	}
	return inUse
}

// enginesOf returns a zone's open engines. In the gap of a reload, when it has none, it
// returns those that have just been closed.
func enginesOf(zone *zoneRef) []*engine {
	var open, all []*engine
	for _, ref := range zone.engines {
		all = append(all, ref.engine)
		if ref.zones > 0 {
			open = append(open, ref.engine)
		}
	}
	if len(open) > 0 {
		return open
	}
	return all
}
