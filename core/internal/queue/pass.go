package queue

import (
	"math"
	"time"
)

// Knowing a request's route and client is most of the cost of its place. While there is plenty
// of room and three times this rate, about this many get a Ticket, and the others are only counted.
const watchedPerSecond = 100

// A Group is the requests that have passed without a Ticket between two that got one.
type Group struct {
	since  time.Duration
	held   int
	counts bool // towards the size
}

// Pass gives a request a place in a Group, which it must [Leave]. It returns nil if the request
// needs a Ticket.
func Pass(q *Fair) *Group {
	var g *Group
	q.mu.Lock()
	if q.mayPass > 0 && q.held < q.roomy {
		g = q.group
		g.held++
		q.mayPass--
		q.passed++
		q.held++
		q.counted++
	}
	q.mu.Unlock()
	return g
}

// Leave frees one place of a Group. It reports whether the request may be late, so that [MeterLate] must follow.
func Leave(q *Fair, g *Group) bool {
	q.mu.Lock()
	late := g.since < q.lateBefore
	g.held--
	q.held--
	q.monitor.Ended++
	if g.counts {
		q.counted--
	}
	if q.waiting > 0 {
		dispatch(q, q.now())
	}
	q.mu.Unlock()
	return late
}

// LeaveLater is Leave for a request that was abandoned, and that the backend may still work on.
func LeaveLater(q *Fair, g *Group) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.after(abandonedFor(q, q.now()-g.since), func() { Leave(q, g) })
	return g.since < q.lateBefore
}

// nextGroup follows a request with a Ticket. It returns how many requests that one stands for.
// Groups have random sizes, so that they cannot fall in step with a balancer's round robin.
func nextGroup(q *Fair, now time.Duration) float64 {
	followTypical(q, now)
	passed := q.passed
	q.stats.requests += int64(passed)
	q.passed = 0
	q.mayPass = 0
	if q.held < q.roomy {
		q.mayPass = q.chance.Intn(2*q.stride + 1)
	}
	if q.mayPass > 0 {
		q.group = &Group{since: now, counts: true}
		q.groups = append(q.groups, q.group)
	}
	return float64(passed + 1)
}

// roomyBelow returns how few requests must be in flight for one to pass.
func roomyBelow(p Places) int {
	if p.Auto && !p.Open {
		return 0
	}
	return p.Size / 2
}

// followRate sets the mean size of a Group from the requests since the last call.
func followRate(q *Fair, now time.Duration) {
	if elapsed := now - q.ratedAt; elapsed > minHold {
		q.stride = int(math.Max(0, float64(q.stats.requests-q.ratedRequests)/elapsed.Seconds()/watchedPerSecond-2))
		q.ratedAt = now
		q.ratedRequests = q.stats.requests
	}
	dropOvertakenGroups(q, 0)
}

// dropOvertakenGroups is dropOvertaken for Groups. It also forgets those that are empty.
func dropOvertakenGroups(q *Fair, overtaken time.Duration) {
	var kept []*Group
	for _, g := range q.groups {
		if g == q.group && q.mayPass > 0 || g.held > 0 && g.since >= overtaken {
			kept = append(kept, g)
		} else {
			g.counts = false
			q.counted -= g.held
			q.monitor.Totals.Overtaken += float64(g.held)
		}
	}
	q.groups = kept
}

// inGroups returns the requests in Groups that count.
func inGroups(q *Fair) int {
	count := 0
	for _, g := range q.groups {
		count += g.held
	}
	return count
}
