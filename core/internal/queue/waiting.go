package queue

import (
	"context"
	"math"
	"time"
)

const (
	// MaxWaiting is how many requests may wait, unless the queue has more places than that, or
	// could work off more within the wait. Then it is at most maxBacklog.
	MaxWaiting = 1000
	maxBacklog = 20000

	// candidates is how many lines a full queue compares to find the heaviest.
	candidates = 16
)

// Wait gives a ticket that has no place the time to get one, unless ctx ends first.
func Wait(ctx context.Context, q *Fair, t *Ticket) {
	longest := t.request.Wait
	if longest == AutoWait {
		longest = maxPatience
	}
	waiting, wake := context.WithTimeout(ctx, longest) // Yaegi cannot select.
	Join(q, t, wake)
	<-waiting.Done()
	Cancel(q, t)
}

// Join makes a ticket that has no place wait. It calls wake once, now or later, when the
// request has got a place or no longer waits. wake must neither block nor use the queue.
func Join(q *Fair, t *Ticket, wake func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	t.wake = wake
	t.since = now
	behind := noteWaiting(q, t, now)
	t.turn = t.request.earlier / t.request.Weight
	if behind {
		t.turn = turnOfTicket(t, now)
	}
	l := addToLine(q, t, behind)
	q.waiting++
	q.stats.waitingTime -= now
	rerank(q, l, now)
	dispatch(q, now)
	if l.uploads && l.length > MaxWaiting/2 { // Its line may be in no ranking, where dropHeaviest looks.
		turnAway(q, l.tickets[0], now)
	} else if q.waiting > MaxWaiting && t.line != "" && q.waiting > mayWait(q, t) {
		dropHeaviest(q, l, now)
	}
}

func mayWait(q *Fair, t *Ticket) int {
	most := float64(q.places.Size)
	if t.request.Wait == AutoWait && q.monitor.Usual > 0 {
		most = math.Max(most, math.Min(maxBacklog, workable(q)))
	}
	return int(most)
}

// dropHeaviest turns away the oldest request of the client that has used and asks the most,
// of those with the lowest priority. It looks only at the newest line and at the end of the order.
func dropHeaviest(q *Fair, heaviest *line, now time.Duration) {
	for _, class := range q.classes {
		for i := len(class.heap) - 1; i >= 0 && i >= len(class.heap)-candidates; i-- {
			l := q.lines[class.heap[i].line]
			if l.class > heaviest.class || l.class == heaviest.class && burden(q, l) > burden(q, heaviest) {
				heaviest = l
			}
		}
	}
	fallBehind(q, now)
	turnAway(q, heaviest.tickets[0], now)
}

func burden(q *Fair, l *line) float64 {
	if l.class%2 == 0 {
		return l.rank.score
	}
	return load(q, l, l.length)
}

// Cancel ends a ticket's wait without a place. It does nothing to a ticket that no longer waits.
func Cancel(q *Fair, t *Ticket) {
	q.mu.Lock()
	if t.line != "" {
		now := q.now()
		noteLeaving(q, t, now)
		turnAway(q, t, now)
	}
	q.mu.Unlock()
}

func turnAway(q *Fair, t *Ticket, now time.Duration) {
	l := leave(q, t, now)
	t.RetryAfter = retryAfter(q, l, t, now)
	q.stats.shed[t.request.Priority-High]++
	q.asked.ShedWork += usualWork(q, t)
	if q.sampler != nil {
		sample(q, t, now)
	}
	rerank(q, l, now)
	t.wake()
}

// leave returns the line that t was in, which must then be ranked.
func leave(q *Fair, t *Ticket, now time.Duration) *line {
	q.waiting--
	q.overload.lastWaiting = now
	q.stats.addWait(now-t.since, now)
	return takeFromLine(q, t)
}

// dispatch gives the free places to those who wait.
func dispatch(q *Fair, now time.Duration) {
	for q.waiting > 0 && q.counted < q.places.Size && q.held < q.places.Max && handOut(q, now) {
	}
	if q.reserve.slowHeld > 0 && q.places.Soft {
		passSlow(q, now)
	}
}

// handOut gives one place to whoever is next, and reports whether anyone could take it.
func handOut(q *Fair, now time.Duration) bool {
	l := nextLine(q, now)
	for l != nil && l.uploads && !mayUpload(q, l.account) { // The size has shrunk.
		rerank(q, l, now)
		l = nextLine(q, now)
	}
	if l != nil {
		handOutTo(q, l, now)
	}
	return l != nil
}

func handOutTo(q *Fair, l *line, now time.Duration) {
	t := overdue(q, l, now)
	if t == nil {
		t = nextOf(q, l, now)
	}
	l = leave(q, t, now)
	admit(q, t, now)
	q.handedOut++
	noteServed(q.overload, l, t)
	rerank(q, l, now)
	t.wake()
}
