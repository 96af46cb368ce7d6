package queue

import (
	"math"
	"time"
)

// This file says who gets the next place:
//
//  1. The higher priority.
//  2. Ordinary clients before heavy ones.
//  3. Of the ordinary clients, the one whose turn it is. Of the heavy ones, the one that has
//     used the least backend time, divided by its weight.
//
// Until the queue is behind, there is room for everyone, and all clients are ordered as heavy
// ones are. The bounds in nextLine keep any class from shutting out the ones after it, and
// slow.go keeps slow requests from shutting out quick ones.

// A Priority is how urgent a request is.
type Priority int

// The priorities.
const (
	High   Priority = -1
	Normal Priority = 0
	Low    Priority = 1
)

// A class is a priority, and whether the client is heavy. Lower classes go first.
const classCount = 6

const (
	// A client is heavy once it has asked for this many requests, faded as accounts do.
	allowance = 25

	allowancePerKey = 5

	// leastPart is the least part of the allowance that a client has at one replica, since all
	// of a page's calls may come over one connection.
	leastPart = 0.42

	// Every so many places, the heavy clients in turn go before the ordinary ones. One of them
	// may be many users behind one address.
	heavyEvery = 20
)

// A rank is where a line stands in its class. Lower ones go first.
func rankOf(q *Fair, l *line, now time.Duration) (int, float64) {
	class := 2 * int(l.priority-High)
	if isOrdinary(q, l.account, l.priority, now) {
		return class, nextOf(q, l, now).turn
	}
	return class + 1, load(q, l, 0)
}

// isOrdinary reports whether a client is within the allowance. That starts at nothing
// and grows with the overload, since it takes time to see who goes on asking. An address has a
// little more for each of its keys with a history, so that an office can bring new ones.
func isOrdinary(q *Fair, a *account, priority Priority, now time.Duration) bool {
	o := q.overload
	if now >= o.behindTill || priority == High && 2*a.highHeld >= q.places.Size && a.highHeld > 0 {
		return false
	}
	age := float64(now-o.since) / math.Max(float64(minHalfLife), 100e9*unqueued(q))
	allowed := allowance*math.Max(q.places.Part*math.Min(1, math.Sqrt(age)), leastPart*math.Min(1, age/3)) + allowancePerKey*a.keys
	return a.asked <= allowed && a.used <= seconds(4*allowed*q.monitor.Typical)
}

// load returns a client's backend time divided by its weight. Each request that is at the
// backend, and each of so many more, counts as a typical one.
func load(q *Fair, l *line, more int) float64 {
	a := l.account
	return (a.used.Seconds() + float64(a.held+more)*(q.monitor.Typical+1e-9)) / l.weight
}

// nextLine returns the line that gets the next place, or nil.
func nextLine(q *Fair, now time.Duration) *line {
	var bounded *line
	for class := 0; class < classCount; class += 2 {
		l := nextOfPriority(q, q.classes[class].heap, q.classes[class+1].heap)
		if l != nil && isReserved(q, l.account, l.priority, now) {
			l = nextOfPriority(q, q.classes[class].heap, nil)
		}
		if l != nil && (l.priority != High || withinBounds(q, l.account)) {
			return l
		}
		if l != nil {
			bounded = l
		}
	}
	return bounded
}

func nextOfPriority(q *Fair, ordinary, heavy []*rank) *line {
	if len(ordinary) > 0 && (len(heavy) == 0 || q.handedOut%heavyEvery != 0) {
		return q.lines[ordinary[0].line]
	}
	if len(ordinary) > 0 {
		return q.lines[heavy[int(q.handedOut/heavyEvery)%len(heavy)].line]
	}
	if len(heavy) > 0 {
		return q.lines[heavy[0].line]
	}
	return nil
}

// withinBounds keeps one client's high requests to half of the places, and all high requests to
// nine tenths. A replica with a single place shares it out over time.
func withinBounds(q *Fair, a *account) bool {
	size := q.places.Size
	if size == 1 {
		return q.handedOut%10 != 9 && a.client != q.overload.lastServed
	}
	return 2*(a.highHeld+1) <= size && 10*(q.highHeld+1) <= 9*size
}
