package core

import (
	"sync"
	"sync/atomic"

	"github.com/peakquota/peakquota/core/internal/blocks"
	"github.com/peakquota/peakquota/core/internal/ints"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/internal/zonewide"
	"github.com/peakquota/peakquota/core/policy"
)

// An operator's blocks and zone-wide overrides change the steps that a request meets. They are
// built anew for each change, as if the policy had been reloaded, but on the same stores and queue.

// An overlay holds an engine's steps under its zone's overrides.
type overlay struct {
	engine *engine
	plain  step // its limitSteps

	// Yaegi: new steps keep the variables of every call that led to them, back to a closure. This
	// one keeps them from holding the old steps, and through those every earlier edition.
	rebuildAndRun step

	mu      sync.Mutex   // held to build steps
	current atomic.Value // *overlaySteps
}

// overlaySteps are right until their edition is outdated, or a size or a shadow ends.
type overlaySteps struct {
	steps    step
	outdated chan bool
	until    int64
}

// withOverrides goes straight on to next while the zone has no overrides but blocks of addresses and ranges,
// which the steps within look after.
func withOverrides(e *engine, next step) step {
	if e.list == nil {
		return next
	}
	if !e.policy.Shadow {
		e.blocks = newBlockCheck(e)
	}
	o, inUse := &overlay{engine: e, plain: next}, e.list.InUse
	o.rebuildAndRun = func(d *Decision) { rebuild(o, d.visit).steps(d) }
	none := &overlaySteps{outdated: make(chan bool, 1)}
	none.outdated <- true
	o.current.Store(none)
	current, rebuildAndRun := &o.current, o.rebuildAndRun
	overridden := func(d *Decision) {
		if s := current.Load().(*overlaySteps); len(s.outdated) == 0 {
			s.steps(d)
		} else {
			rebuildAndRun(d)
		}
	}
	checked := func(d *Decision) {
		if len(inUse) == 0 {
			next(d)
		} else {
			overridden(d)
		}
	}
	if !e.setClock {
		return checked
	}
	return func(d *Decision) {
		blocks.CatchUp(e.watcher)
		checked(d)
	}
}

// rebuild returns the steps for a visit that has found the current ones out of date.
func rebuild(o *overlay, v *visit) *overlaySteps {
	e, now := o.engine, v.started.UnixMilli()
	o.mu.Lock()
	defer o.mu.Unlock()
	edition := blocks.Current(e.list)
	if built := builtFor(o, edition, now); built != nil {
		return built
	}
	limits, steps := zonewide.LimitsAt(edition.ZoneWide, now), o.plain
	if limits.Shadow || limits.Sizes != nil {
		steps = stepsUnder(o, limits)
	}
	if e.blocks != nil {
		steps = withBlocks(e.blocks, edition, steps)
	}
	s := &overlaySteps{steps: steps, outdated: edition.Outdated, until: limits.Until}
	o.current.Store(s)
	return s
}

// builtFor returns nil unless another request has built the steps for this edition and moment.
// Yaegi: rebuild must not have the old steps in a variable.
func builtFor(o *overlay, edition *blocks.Edition, now int64) *overlaySteps {
	if s := o.current.Load().(*overlaySteps); s.outdated == edition.Outdated && now < s.until {
		return s
	}
	return nil
}

// stepsUnder hands requests to a copy of the engine that has other limits.
func stepsUnder(o *overlay, limits *zonewide.Limits) step {
	e, until := o.engine, limits.Until
	if limits.Shadow && !e.policy.Shadow {
		e = startShadow(e)
	}
	changed := new(engine)
	*changed = *e
	changed.rules = rules.Resized(e.rules, limits.Sizes)
	steps := limitSteps(changed)
	return func(d *Decision) {
		if d.visit.started.UnixMilli() >= until { // The watcher may be waiting for Redis.
			o.rebuildAndRun(d)
			return
		}
		d.visit.engine = changed
		steps(d)
	}
}

// startShadow returns an engine for the same policy with "shadow" set, but with e's capacity. It has
// stores of its own, so that the bans which it starts are never enforced. The overlay's lock is held.
func startShadow(e *engine) *engine {
	if started := startedShadow(e); started != nil {
		return started
	}
	shadow := new(engine)
	*shadow = *e
	shadow.standsIn = true
	useRules(shadow, rules.InShadow(e.rules))
	e.shadow.Store(shadow)
	return shadow
}

// startedShadow returns nil if no override has put the engine's limits in shadow mode yet.
func startedShadow(e *engine) *engine {
	if started := e.shadow.Load(); started != nil {
		return started.(*engine)
	}
	return nil
}

// endWithResizes shortens each wait that a lowered size causes to the end of that override.
func endWithResizes(v *visit, a *store.Answer) *store.Answer {
	r := v.engine.rules
	if r.Resized == 0 || a.Summary < store.Shadowed {
		return a
	}
	own := new(store.Answer) // Requests share answers.
	*own = *a
	own.Limits = append([]store.Standing(nil), a.Limits...)
	s := a.Question.Selection
	plan, _ := rules.PlanOf(r, v.request)
	for i, l := range s.Limits {
		standing := &own.Limits[i]
		if standing.State == store.Blocked && standing.RetryAt == policy.Forever { // see [rules.NoRoom]
			standing.State = store.Full
		}
		if standing.State != store.Full || s.Terms == nil || !s.Terms[i].Lowered {
			continue
		}
		if lowering := rules.ResizeOf(r, l, plan); lowering != nil && lowering.Size == int64(standing.Size) { // not the client's own
			standing.RetryAt = ints.Min(standing.RetryAt, a.Now+ints.Max(lowering.Expires-a.Question.AskedAt, 1))
		}
	}
	return own
}
