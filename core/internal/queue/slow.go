package queue

import (
	"math"
	"time"
)

// Going first is no help to ordinary clients when a heavy one's slow requests hold all places,
// since none may be freed before their wait ends. So while the queue is behind, slow clients
// leave as many places free as the others use on average. With a soft size, ordinary requests
// may also pass the slow ones, which covers their bursts.

const (
	// A heavy client is slow if it holds a place at least this much longer than ordinary ones do.
	minSlow = shortWait / 4

	// passing is how many requests may pass each slow one.
	passing = 2

	// reserveMemory is roughly over how long the others' places are averaged.
	reserveMemory = time.Second
)

// A reserve is the places that slow clients must leave to the others.
type reserve struct {
	places float64 // 0 unless there are slow clients
	at     time.Duration

	slowHeld int // the places of slow clients
}

// extraTime returns how much longer than an ordinary client's a slow one's requests take, or 0 if it
// is not slow. The wait in the backend's queue is the same for both.
func extraTime(q *Fair, a *account) time.Duration {
	o := q.overload
	if extra := a.took - o.ordinaryTook; o.ordinaryUsual > 0 && extra > longer(minSlow, o.ordinaryUsual) {
		return extra
	}
	return 0
}

// isReserved reports whether the free places are reserved for others than this client.
func isReserved(q *Fair, a *account, priority Priority, now time.Duration) bool {
	r := q.reserve
	return r.places > 0 && float64(r.slowHeld)+r.places >= float64(q.places.Size) && extraTime(q, a) > 0 && !isOrdinary(q, a, priority, now)
}

func followReserve(q *Fair, now time.Duration) {
	r := q.reserve
	if now >= q.overload.behindTill {
		r.places = 0
	} else if r.slowHeld > 0 || r.places > 0 {
		others := float64(q.counted - r.slowHeld)
		r.places = others + (r.places-others)*math.Exp(-float64(now-r.at)/float64(reserveMemory))
	}
	r.at = now
}

// classify looks at a request that gets a place while the queue is behind.
func classify(q *Fair, t *Ticket, now time.Duration) {
	t.ordinary = isOrdinary(q, t.account, t.request.Priority, now)
	if !t.ordinary && extraTime(q, t.account) > 0 {
		t.slow = true
		q.reserve.slowHeld++
	}
}

// noteTook follows a request that has held its place for so long.
func noteTook(o *overload, t *Ticket, took time.Duration) {
	t.account.took += (took - t.account.took) / 4
	if !t.ordinary {
		return
	}
	if o.ordinaryAnswers < 16 {
		o.ordinaryAnswers++
	}
	o.ordinaryTook += (took - o.ordinaryTook) / time.Duration(o.ordinaryAnswers)
	o.ordinaryUsual += (seconds(t.visit.Route.Usual()) - o.ordinaryUsual) / time.Duration(o.ordinaryAnswers)
}

// forgetSlow follows a request that no longer counts towards the size.
func forgetSlow(q *Fair, t *Ticket) {
	if t.slow {
		t.slow = false
		q.reserve.slowHeld--
	}
}

// passSlow gives places beyond the size to the ordinary clients that wait.
func passSlow(q *Fair, now time.Duration) {
	for class := 0; class < classCount; class += 2 {
		for len(q.classes[class].heap) > 0 && q.counted < q.places.Size+passing*q.reserve.slowHeld && q.held < q.places.Max {
			handOutTo(q, q.lines[q.classes[class].heap[0].line], now)
		}
	}
}
