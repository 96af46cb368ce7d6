package core

import (
	"strconv"
	"sync"

	"github.com/peakquota/peakquota/core/internal/blocks"
	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/ints"
	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/core/internal/respond"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/stats"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/internal/store/memstore"
	"github.com/peakquota/peakquota/core/internal/zonewide"
)

// watchBlocks gives an engine with a Redis its zone's blocks. They belong to the zone's state, so
// that a reload during an outage keeps them.
func watchBlocks(e *engine, w *blocks.Watcher) {
	lists, keyspace := e.state.blocks, e.redis.Keyspace
	if lists[keyspace] == nil {
		lists[keyspace] = blocks.NewList(w, memstore.Witness(e.state.seen))
	}
	e.list = lists[keyspace]
	e.watcher = w
	blocks.Attach(e.list, e.rules.Keyring)
	blocks.Watch(w, e.zone, e.list)
}

func unwatchBlocks(e *engine) {
	blocks.Unwatch(e.watcher, e.zone)
	blocks.Detach(e.list, e.rules.Keyring)
}

// A blockCheck is what it takes to refuse a blocked client.
type blockCheck struct {
	list    *blocks.List
	carrier *identity.Carrier
	skipped *rules.Skipped

	mu      sync.Mutex
	headers map[string]*blockHeaders // of recent refusals, so that a flood is worded once a second
}

type blockHeaders struct {
	limit  string
	values respond.Headers
}

func newBlockCheck(e *engine) *blockCheck {
	return &blockCheck{list: e.list, carrier: identity.NewCarrier(e.policy, e.rules.Network, e.verifier), skipped: rules.NewSkipped(e.policy.Skip)}
}

// withBlocks refuses a request if any key that it carries, or its path, is blocked. It goes
// around every step that could let such a request pass. Only the paths in skip are outside the zone.
//
// Each kind of block that the edition has adds one cheap test, which only suspects fail.
func withBlocks(c *blockCheck, edition *blocks.Edition, next step) step {
	set := edition.ZoneWide
	if edition.BlocksKeys {
		next = withBlockedClients(c, set, next)
	}
	if set.SuspectPaths != nil {
		next = withClosedPaths(c, set, next)
	}
	return next
}

// stopBlockedAddress reports whether it has refused a request for its address. checkLimits learns of a suspect
// address with the request's names, for free. So this is for each step that can end a request before that.
func stopBlockedAddress(d *Decision) bool {
	e := d.visit.engine
	if e.blocks == nil || len(e.list.Screening) == 0 {
		return false
	}
	screen := blocks.Screen(e.list)
	return screen != nil && identity.IsSuspect(screen, e.rules.Network, d.visit.request) && stopSuspectAddress(d)
}

func stopSuspectAddress(d *Decision) bool {
	c := d.visit.engine.blocks
	return c != nil && stopSuspect(c, blocks.ZoneWide(c.list), d, nil)
}

func withBlockedClients(c *blockCheck, set *zonewide.Set, next step) step {
	list, carrier := c.list, c.carrier
	return func(d *Decision) {
		clients, incomplete := identity.Carried(carrier, d.visit.request)
		if blocks.Until(list, clients) == 0 && incomplete == nil || !stopSuspect(c, set, d, incomplete) {
			next(d)
		}
	}
}

func withClosedPaths(c *blockCheck, set *zonewide.Set, next step) step {
	suspect := set.SuspectPaths
	return func(d *Decision) {
		if rules.ClosedUntil(suspect, d.visit.request) == 0 || !stopSuspect(c, set, d, hidesClient(c, set, d.visit)) {
			next(d)
		}
	}
}

// hidesClient returns why a request could hide a key or a plan that the set names, or nil.
func hidesClient(c *blockCheck, set *zonewide.Set, v *visit) error {
	var err error
	if set.NamesKeys {
		_, err = identity.Carried(c.carrier, v.request)
	}
	if set.NamesPlans && err == nil {
		_, err = rules.PlanOf(v.engine.rules, v.request)
	}
	return err
}

// groupsOf returns the names of everyone, and of the request's plan and ranges.
func groupsOf(set *zonewide.Set, v *visit) []string {
	groups := []string{zonewide.Everyone}
	if set.NamesPlans {
		plan, _ := rules.PlanOf(v.engine.rules, v.request)
		groups = append(groups, zonewide.PlanPrefix+plan)
	}
	if set.NamesRanges {
		groups = append(groups, identity.RangesHolding(set.Ranges, identity.AddressOf(v.engine.rules.Network, v.request))...)
	}
	return groups
}

// stopSuspect takes a request that may have met a block, or that could hide who sent it. It reports
// whether it has refused it. Of several blocks, the one that ends last gives the answer.
func stopSuspect(c *blockCheck, set *zonewide.Set, d *Decision, ambiguous error) bool {
	v := d.visit
	clients, _ := identity.Carried(c.carrier, v.request)
	blocked, closed := blocks.Until(c.list, clients), int64(0)
	if len(set.Overrides) > 0 {
		clients = append(groupsOf(set, v), clients...)
		blocked = ints.Max(blocked, zonewide.BlockedUntil(set, clients))
		closed = zonewide.ClosedUntil(set, clients, v.request)
	}
	until := ints.Max(blocked, closed)
	stopped := until > v.started.UnixMilli()
	if !stopped && ambiguous == nil || rules.IsSkipped(c.skipped, v.request) {
		return false
	}
	v.counted = lastInSameZone(d) != nil // An error route may lead back here.
	if stopped {
		refuseBlocked(c, d, until, closed > blocked)
	} else {
		rejectAmbiguous(d, ambiguous)
	}
	return true
}

// refuseBlocked says nothing of the limits if only the path is closed, since they have room elsewhere.
func refuseBlocked(c *blockCheck, d *Decision, until int64, onlyPath bool) {
	v, e := d.visit, d.visit.engine
	selection, err := rules.Select(e.rules, v.request)
	if err != nil {
		selection = rules.Only(e.rules, e.rules.All, 0)
	}
	now := v.started.UnixMilli()
	d.Client = selection.Names(v.request).Client
	d.RetryAfter = ints.CeilDiv(until-now, rules.Second)
	if e.policy.Jitter > 0 {
		d.RetryAfter += respond.Jitter(d.Client, e.policy.Jitter)
	}
	why := "blocked"
	if onlyPath {
		why = "closed"
		explain(d, report.Closed, nil)
		d.Result, d.Status = Refused, e.policy.Refusal.Status
		d.body = respond.Closed(&e.policy.Refusal, d.RetryAfter)
	} else {
		described := describeBlock(c, e, selection, now, until)
		d.Limit = described.limit
		d.headers = described.values
		answerBlocked(d)
		explainBlock(d, c)
	}

	if log, unlogged := stats.ShouldLog(e.state.sampler, now, v.counted); log && !e.setClock {
		e.log.Logger().Info("request refused", "zone", d.Zone, why, true, "client", identity.PublicName(e.rules.Key, v.request, d.Client),
			"retry_after", d.RetryAfter, "shadow", false, "unlogged", unlogged)
	}
}

// answerBlocked has the zone's status, whatever a limit's own would suggest.
func answerBlocked(d *Decision) {
	setting := &d.visit.engine.policy.Refusal
	d.Result, d.Status = Refused, setting.Status
	d.body = respond.Blocked(setting, d.RetryAfter)
}

// describeBlock returns headers in which every limit that the request meets has the size 0.
func describeBlock(c *blockCheck, e *engine, s *rules.Selection, now, until int64) *blockHeaders {
	id := s.ID + strconv.FormatInt(ints.CeilDiv(until, rules.Second), 10) + strconv.FormatInt(ints.CeilDiv(until-now, rules.Second), 10)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.headers == nil || len(c.headers) >= maxMemoRefusals {
		c.headers = map[string]*blockHeaders{}
	}
	if c.headers[id] == nil {
		a := &store.Answer{Question: &store.Question{Selection: s}, Summary: store.Refused, Now: now}
		a.Phase = rules.PhaseAt(rules.Around(e.rules.Calendar, now), now)
		a.Limits = make([]store.Standing, len(s.Limits))
		for i := range a.Limits {
			a.Limits[i] = store.Standing{State: store.Blocked, RetryAt: until}
		}
		limit, _, values := respond.Describe(e.layouts, a)
		c.headers[id] = &blockHeaders{limit: limit, values: values}
	}
	return c.headers[id]
}

// foundBlock reports whether the store has found a block in a record: one that this process has
// yet to read, or that of the client "global". An override that is below the cost has a size.
func foundBlock(a *store.Answer) bool {
	for i, l := range a.Question.Selection.Limits {
		if a.Limits[i].State == store.Blocked && a.Limits[i].Size == 0 && !l.Shadow {
			return true
		}
	}
	return false
}
