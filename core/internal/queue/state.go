package queue

import (
	"sort"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/demand"
)

// waitBounds are the buckets of the time that requests wait, in nanoseconds.
var waitBounds = []int{1e6, 5e6, 10e6, 25e6, 50e6, 100e6, 250e6, 500e6, 1e9, 2e9, 5e9}

// statistics are what has happened in a queue since it was made.
type statistics struct {
	requests int64
	shed     []int64 // by priority, highest first
	waits    []int64 // by bucket of waitBounds; the last has no bound
	waited   time.Duration

	// Each start has been subtracted from these, and each end added.
	countedTime, waitingTime time.Duration
}

func newStatistics() *statistics {
	return &statistics{shed: make([]int64, 3), waits: make([]int64, len(waitBounds)+1)}
}

func (s *statistics) addWait(waited, now time.Duration) {
	s.waitingTime += now
	s.waited += waited
	s.waits[sort.SearchInts(waitBounds, int(waited))]++
}

// State is a queue at one moment.
type State struct {
	At                     time.Duration // by the queue's clock
	Size                   int
	Held, Counted, Waiting int
	Grouped                int // of those counted: they are in a Group, and are left out of CountedTime
	Overdue                int // of those waiting: it is their turn, and they have had the short wait

	// CountedTime and WaitingTime are Counted and Waiting, summed over time. They may
	// wrap around, so only differences have a meaning.
	CountedTime, WaitingTime time.Duration

	Requests int64
	Shed     []int64 // by priority, highest first

	Asked    demand.Totals
	Attempts []demand.Attempt // the latest that have been sampled

	Backend  backend.Totals
	Evidence *backend.Evidence // since the last Resize, or nil

	// These are averages of the latest answers, in seconds.
	Typical, Usual float64

	HasSlow  bool    // slow clients are kept from some places: see slow.go
	Unqueued float64 // see [backend.Monitor.Unqueued]
}

// AllShed returns the shed requests of all priorities.
func (s *State) AllShed() int64 { return s.Shed[0] + s.Shed[1] + s.Shed[2] }

// State returns the state now.
func (q *Fair) State() *State {
	q.mu.Lock()
	defer q.mu.Unlock()
	now, m, grouped := q.now(), q.monitor, inGroups(q)
	s := &State{
		At: now, Size: q.places.Size, Held: q.held, Counted: q.counted, Waiting: q.waiting,
		Grouped: grouped, Overdue: len(stillWaiting(q.letIn.tickets)),
		CountedTime: q.stats.countedTime + time.Duration(q.counted-grouped)*now,
		WaitingTime: q.stats.waitingTime + time.Duration(q.waiting)*now,
		Requests:    q.stats.requests + int64(q.passed), Shed: append([]int64(nil), q.stats.shed...),
		Evidence: m.Evidence, Typical: m.Typical, Usual: m.Usual, Unqueued: m.Unqueued(), HasSlow: q.reserve.places > 0,
	}
	s.Backend = *m.Totals
	s.Asked = *q.asked
	s.Asked.Requests = float64(s.Requests)
	if q.sampler != nil {
		s.Attempts = q.sampler.Latest(now)
	}
	return s
}

// UsualTime returns how long a request like this one takes without a queue. It returns 0 while
// that is unknown, and the request is still at the backend.
func UsualTime(q *Fair, t *Ticket) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	usual := seconds(t.visit.Route.Usual())
	if usual == 0 && !t.holds {
		return time.Nanosecond
	}
	return usual
}

// Tick does the queue's work that goes by time. Call it a few times a second.
func (q *Fair) Tick() {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	q.monitor.Tick(now)
	followRate(q, now)
	followReserve(q, now)
	followTypical(q, now)
	scout(q, now)
}

// Waits returns the histogram of the time that requests have waited: for each bound in
// seconds, how many waited no longer; how many there were; and their seconds together.
func (q *Fair) Waits() (map[float64]uint64, uint64, float64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	count := q.stats.requests + int64(q.passed-q.waiting)
	buckets := map[float64]uint64{}
	within := count
	for i := len(waitBounds) - 1; i >= 0; i-- {
		within -= q.stats.waits[i+1]
		buckets[float64(waitBounds[i])/1e9] = uint64(within)
	}
	return buckets, uint64(count), q.stats.waited.Seconds()
}
