package core

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/peakquota/peakquota/core/internal/panics"
	"github.com/peakquota/peakquota/core/redisconn"
)

var errSlow = errors.New("redis did not answer for every key in time")

// grantOnCluster is carry for Cluster, where each shard has its own lane and
// breaker, and a script can reach one key only.
func grantOnCluster(s *redisStore, c *claim) {
	if len(c.clients) == 1 {
		carry(s, s.laneOf(c), c)
		return
	}
	// The turns go on without a request that runs out of time, so they work on a
	// copy of its claim, and leave a verdict as soon as there is one.
	verdict := &atomic.Value{}
	waiting, finish := context.WithTimeout(context.Background(), s.config.Timeout) // Yaegi cannot select.
	go s.grantInTurns(waiting, finish, &claim{selection: c.selection, clients: c.clients}, verdict)
	<-waiting.Done()
	if found := verdict.Load(); found != nil {
		decided := found.(*claim)
		*c = *decided
	} else {
		c.err = errSlow
	}
}

func (s *redisStore) laneOf(c *claim) *lane {
	shard := s.link.conn.Shard(s.prefix + c.clients[0])
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes[shard] == nil {
		s.lanes[shard] = &lane{breaker: s.link.breaker(shard)}
	}
	return s.lanes[shard]
}

// grantInTurns takes from one key after another, narrowest first, so that a
// client over its own limit never touches a shared one. After a refusal it only
// looks at the rest, for a true Retry-After, and gives back what it took.
func (s *redisStore) grantInTurns(waiting context.Context, finish context.CancelFunc, c *claim, verdict *atomic.Value) {
	defer panics.Survive()
	defer finish()
	whole := c.selection
	c.answers = make([]answer, len(whole.limits))
	outcome := takeTurn
	var parts []*claim
	var fault error
	for slot := range whole.keys {
		part := c.narrow(s.selector.of(whole.maskOf(slot), whole.cost))
		part.mode = outcome
		carry(s, s.laneOf(part), part)
		if part.err != nil {
			fault = part.err
			if !whole.enforces[slot] {
				continue // A shadow limit must not hide the others.
			}
			if outcome != takeNothing {
				c.err = fault
			}
			break
		}
		parts = append(parts, part)
		outcome = c.absorb(part, slot, outcome)
		if outcome == takeNothing {
			verdict.Store(c.kept(outcome))
		}
	}
	if parts == nil {
		c.err = fault
	}
	if fault == nil && waiting.Err() != nil && outcome != takeNothing {
		s.link.warnOnce("on_error applies, though Redis answers", errSlow, s.prefix+c.clients[0],
			"on Cluster each key of a request takes a round trip: raise timeout")
	}
	verdict.Store(c.kept(outcome))
	for _, part := range parts {
		s.undo(part, outcome)
	}
}

// kept returns a copy of c as it is once all that the outcome rules out is given back.
func (c *claim) kept(outcome mode) *claim {
	copied := new(claim)
	*copied = *c
	copied.answers = make([]answer, len(c.answers))
	copy(copied.answers, c.answers)
	for i, l := range c.selection.limits {
		if a := &copied.answers[i]; a.state == charged && !keeps(outcome, l) {
			a.state = fits
			a.remaining += c.selection.cost
		}
	}
	return copied
}

// maskOf returns the selection's limits that count by one of its keys.
func (s *selection) maskOf(slot int) uint32 {
	mask := uint32(0)
	for i, l := range s.limits {
		if s.slots[i] == slot {
			mask |= l.bit
		}
	}
	return mask
}

// absorb copies the answers for one key into c, and returns what may still be taken.
func (c *claim) absorb(part *claim, slot int, outcome mode) mode {
	if outcome != takeNothing || c.phase == nil {
		c.now = part.now
		c.phase = part.phase
	}
	next := 0
	for i, l := range c.selection.limits {
		if c.selection.slots[i] != slot {
			continue
		}
		c.answers[i] = part.answers[next]
		next++
		if c.answers[i].state >= full && !l.shadow {
			outcome = takeNothing
		} else if c.answers[i].state >= full && outcome == takeTurn {
			outcome = takeEnforced
		}
	}
	return outcome
}

// keeps reports whether a claim with that outcome is charged to l.
func keeps(outcome mode, l *limit) bool {
	return outcome == takeTurn || (outcome == takeEnforced && !l.shadow)
}

// undo gives back what a part took and the whole claim does not keep. If that
// fails the client stays charged, which is the strict side.
func (s *redisStore) undo(part *claim, outcome mode) {
	mask := uint32(0)
	for i, l := range part.selection.limits {
		if part.answers[i].state == charged && !keeps(outcome, l) {
			mask |= l.bit
		}
	}
	if mask == 0 {
		return
	}
	back := part.narrow(s.selector.of(mask, part.selection.cost))
	back.mode = giveBack
	back.now = part.now
	back.phase = part.phase
	carry(s, s.laneOf(back), back)
}

func (s *redisStore) encodeGiveBack(c *claim, now int64) redisconn.Call {
	return redisconn.Call{
		Script: giveBackScript,
		Keys:   []string{s.prefix + c.clients[0]},
		Args:   []string{timeArg(s.config, now), c.selection.wire[giveBack], strconv.FormatInt(c.now, 10), c.phase.wire},
	}
}
