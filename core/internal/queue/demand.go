package queue

import (
	"fmt"
	"time"

	"github.com/peakquota/peakquota/core/internal/demand"
)

// usualWork returns the usual time of the requests that a ticket stands for, in seconds.
func usualWork(q *Fair, t *Ticket) float64 {
	if q.reserve.places > 0 {
		if extra := extraTime(q, t.account); extra > 0 { // Its route may be quick for others, or known only from the rush.
			return t.visit.StandsFor * (q.overload.ordinaryUsual + extra).Seconds()
		}
	}
	usual := t.visit.Route.Usual()
	if usual == 0 {
		usual = q.monitor.Usual
	}
	return t.visit.StandsFor * usual
}

// requestText tells requests apart. It is cut, because it is hashed under the lock.
const requestText = "%.200s %s %.500s %.1000s %d"

// sample offers a request that has got a place or has been shed to the sampler.
func sample(q *Fair, t *Ticket, now time.Duration) {
	r := t.request
	if demand.Offer(q.sampler, fmt.Sprintf(requestText, r.Client, r.Shape, r.Path, r.Query, r.Length), t.RetryAfter, now) {
		q.asked.Frequent += t.visit.StandsFor
		q.asked.FrequentWork += usualWork(q, t)
	}
}

// Sample makes the queue sample its attempts, for a zone with so many infrequent requests a second.
func (q *Fair) Sample(perSecond float64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.sampler == nil {
		q.sampler = &demand.Sampler{}
	}
	q.sampler.Follow(perSecond, q.places.Part)
}

// StopSampling ends what [Fair.Sample] has begun.
func (q *Fair) StopSampling() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sampler = nil
}
