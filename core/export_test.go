package core

import (
	"time"

	"github.com/peakquota/peakquota/core/internal/blocks"
	"github.com/peakquota/peakquota/core/internal/lease"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/policy"
)

// Reopen does for zones with a set clock what a reload does for others. It returns a zone for p
// that has z's Redis, and z's counts in this process if the two have the same name.
func Reopen(z *Zone, p *policy.Policy, now func() time.Time) (*Zone, error) {
	r, err := rules.New(p)
	if err != nil {
		return nil, err
	}
	state := z.engine.state
	if p.Zone != z.engine.policy.Zone {
		state = newZoneState(p)
	}
	e := newEngine(r, state, z.engine.redis, now, z.options.Log)
	if e.redis != nil {
		watchBlocks(e, blocks.NewWatcher(e.redis, now, e.log.Logger))
	}
	return &Zone{engine: e, steps: allSteps(e), options: z.options}, nil
}

// HealthyAnswers returns how many response times the zone's capacity has gone by.
func HealthyAnswers(z *Zone) int64 { return int64(z.engine.state.gate.Queue.State().Backend.Answers) }

// DisableRefusalCache makes a zone ask Redis about every request.
func DisableRefusalCache(z *Zone) {
	if e := z.engine; e.redis != nil {
		uncached := redisstore.New(e.redis, e.rules, e.clock)
		uncached.Take = func(q *store.Question) *store.Answer { return redisstore.New(e.redis, e.rules, e.clock).Take(q) }
		e.store = lease.Keep(uncached, e.rules, e.clock, true)
		z.steps = allSteps(e)
	}
}
