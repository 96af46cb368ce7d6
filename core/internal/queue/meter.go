package queue

import (
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
)

const (
	// meterLease is how long stays are kept after the last call of TakeWork. So a zone that
	// reports no usage keeps none.
	meterLease = time.Minute

	// maxStays bounds the stays between two calls. Beyond half of it, only late ones are kept.
	maxStays = 100000

	// A request is late if it takes so many typical response times, and at least minLate. A busy
	// proxy delays many requests by less than that, and timing them all would slow it further.
	lateFactor = 4
	minLate    = 100 * time.Millisecond
)

// A meter keeps the time that requests were at the backend, for the reports of who has used it.
//
// A request with a Ticket stands for those that have passed without one. Such a sample would miss a rare
// slow client, so every late request is timed, and stands only for itself.
type meter struct {
	stays     []*backend.Stay
	until     time.Duration // the end of the lease
	takenAt   time.Duration
	lateAfter time.Duration

	mu         sync.Mutex // guards the accountant, and is taken before the queue's
	accountant *backend.Accountant
}

// followTypical keeps what counts as late up to date.
func followTypical(q *Fair, now time.Duration) {
	q.meter.lateAfter = longer(minLate, seconds(lateFactor*q.monitor.Typical))
	if now < q.meter.until {
		q.lateBefore = now - q.meter.lateAfter
	}
}

// meterTicket notes the end of a ticket's time at the backend.
func meterTicket(q *Fair, t *Ticket, o backend.Outcome, now time.Duration) {
	s := &backend.Stay{Visit: t.visit, Client: t.request.Name, Outcome: o, Seconds: (now - t.since).Seconds(), StandsFor: t.visit.StandsFor, Ended: now}
	m := q.meter
	if t.since < q.lateBefore && now-t.since >= m.lateAfter {
		s.StandsFor = 1
	} else if len(m.stays) >= maxStays/2 {
		m.stays[q.chance.Intn(len(m.stays))].StandsFor += s.StandsFor
		return
	}
	if len(m.stays) < maxStays {
		m.stays = append(m.stays, s)
	}
}

// MeterLate times a request that has left a Group, of which [Leave] said that it may be late.
func MeterLate(q *Fair, g *Group, r *Request, o backend.Outcome, took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now, m := q.now(), q.meter
	if took > now-g.since {
		took = now - g.since
	}
	if took >= m.lateAfter && now-took < q.lateBefore && now < m.until && len(m.stays) < maxStays {
		v := backend.NewLateVisit(q.monitor, r.Shape, r.Client, o, now)
		m.stays = append(m.stays, &backend.Stay{Visit: v, Client: r.Name, Outcome: o, Seconds: took.Seconds(), StandsFor: 1, Ended: now})
	}
}

// TakeWork returns the backend's work since the last call, and how long ago that was. The first
// call starts the meter, and returns nothing.
func (q *Fair) TakeWork(wall time.Time) ([]*backend.Work, time.Duration) {
	m := q.meter
	m.mu.Lock()
	defer m.mu.Unlock()

	q.mu.Lock()
	now := q.now()
	batch, elapsed := backend.NewBatch(q.monitor, m.stays), now-m.takenAt
	if now >= m.until {
		elapsed = 0
	}
	m.stays = nil
	m.takenAt = now
	m.until = now + meterLease
	q.mu.Unlock()

	return m.accountant.Account(batch, now, wall), elapsed
}
