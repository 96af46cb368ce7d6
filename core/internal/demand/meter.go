// Package demand measures how many workers a replica's traffic needs. By Little's law, that is
// its requests a second times their response time without a queue. Shed requests count, so the
// figure goes on rising when the backend is full. Their retries do not: see [Retries].
//
// It decides nothing, and takes the time as an argument. It imports the standard library only,
// and runs under Yaegi.
package demand

import (
	"math"
	"time"
)

const (
	// A rate is averaged over about so many requests, within these bounds in seconds.
	requestsAveraged = 200
	minMemory        = 3
	maxMemory        = 30

	manyRetries = 0.15
)

// Totals are what a replica has been asked for. Work is the requests' usual times, in seconds.
type Totals struct {
	Requests, Work float64
	ShedWork       float64

	// A [Sampler] leaves these out, so none of them is taken for a retry.
	Frequent, FrequentWork float64
}

// A Meter turns Totals into rates. Its zero value has seen nothing.
type Meter struct {
	last Totals
	at   time.Duration

	retries float64 // their share of the infrequent requests

	recent  Totals // faded
	seconds float64
}

// Observe takes in the totals at this time, and the share of the infrequent requests that are retries.
func (m *Meter) Observe(now time.Duration, t *Totals, retries float64) {
	m.retries = retries
	if m.at > 0 {
		elapsed := (now - m.at).Seconds()
		keep, r, last := math.Exp(-elapsed/m.Memory()), &m.recent, &m.last
		r.Requests = keep*r.Requests + t.Requests - last.Requests
		r.Work = keep*r.Work + t.Work - last.Work
		r.ShedWork = keep*r.ShedWork + t.ShedWork - last.ShedWork
		r.Frequent = keep*r.Frequent + t.Frequent - last.Frequent
		r.FrequentWork = keep*r.FrequentWork + t.FrequentWork - last.FrequentWork
		m.seconds = keep*m.seconds + elapsed
	}
	m.last = *t
	m.at = now
}

// Memory returns roughly over how many seconds the rates are averaged.
func (m *Meter) Memory() float64 {
	least := float64(minMemory)
	if m.retries > manyRetries { // They come in waves, so the rates must cover the same time as their share.
		least = retryMemory
	}
	return math.Max(least, math.Min(maxMemory, requestsAveraged/(m.perSecond(m.recent.Requests)+1)))
}

func (m *Meter) perSecond(sum float64) float64 { return math.Max(0, sum) / math.Max(1, m.seconds) }

// Infrequent returns the requests a second that a [Sampler] chooses from.
func (m *Meter) Infrequent() float64 { return m.perSecond(m.recent.Requests - m.recent.Frequent) }

// Workers returns how many workers the requests would keep busy at their usual times, without
// the retries. It is never below what the backend has been sent.
func (m *Meter) Workers() float64 {
	r := &m.recent
	return m.perSecond(r.Work - math.Min(r.ShedWork, m.retries*math.Max(0, r.Work-r.FrequentWork)))
}
