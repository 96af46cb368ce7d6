package backend

import (
	"math"
	"time"
)

// queuedFrom is how many times its quiet time a route must take on average to count as queued.
const queuedFrom = 1.25

// A Stay is the time that one request was at the backend.
type Stay struct {
	Visit   *Visit
	Client  string // as it may be shown
	Outcome Outcome

	Seconds   float64
	StandsFor float64 // requests
	Ended     time.Duration

	route *routeWork
}

// Work is what one client's requests to one route have cost the backend, within one minute.
type Work struct {
	Client, Route string
	Minute        int64 // since the Unix epoch

	Seconds, Requests float64 // estimates, if only a sample was timed
	Timed             int     // requests
}

// An Accountant turns stays into work. A response time includes the wait in the backend's own queue,
// which would blame the many quick requests that stand behind a few slow ones. So on a route that has become
// slower than it is when quiet, a request counts with the route's quiet time. Only a client whose
// requests take longer than anyone else's wait could explain counts with its own time, less that wait.
//
// It is not safe for concurrent use.
type Accountant struct {
	levels map[*Route]*levels
}

// NewAccountant returns an Accountant that knows no route.
func NewAccountant() *Accountant { return &Accountant{levels: map[*Route]*levels{}} }

// A routeWork is a route, in one batch of stays.
type routeWork struct {
	name   string
	apart  bool
	usual  float64
	levels *levels

	quiet float64 // infinite before its first answer

	requests, seconds float64 // of the shares that are not slow
}

// A share is one client's stays on one route.
type share struct {
	client string
	route  *routeWork
	work   []*Work

	requests, seconds, squares float64
	slow                       bool
}

// A Batch is the stays of a few seconds, in the order in which they ended.
type Batch struct {
	stays  []*Stay
	routes map[*Route]*routeWork
}

// NewBatch reads what it needs from the Monitor, so that the rest of the work needs no lock on that.
func NewBatch(m *Monitor, stays []*Stay) *Batch {
	b := &Batch{stays: stays, routes: map[*Route]*routeWork{}}
	for _, s := range stays {
		r := s.Visit.Route
		if r == m.routes.other && m.routes.byShape[s.Visit.shape] != nil { // It has become a route since.
			r = m.routes.byShape[s.Visit.shape]
		}
		if b.routes[r] == nil {
			b.routes[r] = &routeWork{name: r.Name(), apart: r.Apart, usual: r.usual}
		}
		s.route = b.routes[r]
	}
	return b
}

// NewLateVisit is NewVisit for a request that has ended without one. It teaches only its route's name.
func NewLateVisit(m *Monitor, shape, client string, o Outcome, now time.Duration) *Visit {
	v := NewVisit(m, shape, client, now)
	if v.shape != "" && o == Served {
		learnRoute(m.routes, v, now)
	}
	return v
}

// Account returns the work of a batch, minute by minute. The stays' clock says now, and the real one says wall.
func (a *Accountant) Account(b *Batch, now time.Duration, wall time.Time) []*Work {
	a.learn(b, now)
	shares, work := sharesOf(b, time.Duration(wall.UnixNano())-now)
	if len(shares) == 1 { // A client that is alone can be compared only with itself.
		shares[0].slow = !wasQuick(shares[0].route.levels, shares[0].client, shares[0].route.quiet)
	}
	var together, apart []*share
	for _, s := range shares {
		if s.route.apart {
			apart = append(apart, s)
		} else {
			together = append(together, s)
		}
	}
	charge(together)
	charge(apart)
	return work
}

// charge fills in the seconds of shares that may have stood in one queue.
func charge(shares []*share) {
	markSlow(shares)
	markSlow(shares) // The slowest may have hidden others.
	wait := ordinaryWait(shares)
	for _, s := range shares {
		each := secondsEach(s, wait)
		for _, w := range s.work {
			w.Seconds = w.Requests * each
		}
	}
}

// learn finds the quiet time of each route.
func (a *Accountant) learn(b *Batch, now time.Duration) {
	for route, r := range b.routes {
		if a.levels[route] == nil {
			a.levels[route] = &levels{byFound: map[int]*level{}}
		}
		r.levels = a.levels[route]
		r.levels.usedAt = now
	}
	for _, s := range b.stays {
		if s.Outcome == Served && s.Visit.cohort != nil { // Without one, nobody knows what it found.
			learnLevel(s.route.levels, s)
		}
	}
	for _, r := range b.routes {
		r.quiet = quietest(r.levels, now)
		if r.usual > 0 && r.usual < r.quiet {
			r.quiet = r.usual
		}
	}
	for route, l := range a.levels {
		if now-l.usedAt > idleRoute {
			delete(a.levels, route)
		}
	}
}

func sharesOf(b *Batch, toWall time.Duration) ([]*share, []*Work) {
	var shares []*share
	var work []*Work
	known := map[string]*share{}
	for _, stay := range b.stays {
		id := stay.route.name + "\n" + stay.Client
		for known[id] != nil && known[id].route != stay.route { // Routes may be shown under one name.
			id = "\n" + id
		}
		s := known[id]
		if s == nil {
			s = &share{client: stay.Client, route: stay.route}
			known[id] = s
			shares = append(shares, s)
		}
		minute := int64((stay.Ended + toWall) / time.Minute)
		if len(s.work) == 0 || s.work[len(s.work)-1].Minute != minute {
			w := &Work{Client: s.client, Route: s.route.name, Minute: minute}
			s.work = append(s.work, w)
			work = append(work, w)
		}
		addStay(s, stay)
	}
	return shares, work
}

func addStay(s *share, stay *Stay) {
	n, seconds, w := stay.StandsFor, stay.Seconds, s.work[len(s.work)-1]
	if stay.Outcome == Abandoned && !math.IsInf(s.route.quiet, 1) { // The backend has probably gone on with it.
		seconds = math.Max(seconds, s.route.quiet)
	}
	s.requests += n
	s.seconds += n * seconds
	s.squares += n * seconds * seconds
	w.Requests += n
	w.Timed++
}

// mayHaveWaited reports whether a share's time can be the queue's, for all that is known yet.
func mayHaveWaited(s *share) bool {
	return !s.slow && !math.IsInf(s.route.quiet, 1)
}

// markSlow finds the shares whose delay is clearly more than the others' whole response time. A queue would
// have kept the others as long.
func markSlow(shares []*share) {
	all, count := &share{}, 0
	for _, s := range shares {
		if mayHaveWaited(s) {
			all.requests += s.requests
			all.seconds += s.seconds
			all.squares += s.squares
			count++
		}
	}
	for _, s := range shares {
		if count == 1 || !mayHaveWaited(s) {
			continue
		}
		others := all.requests - s.requests
		mean := (all.seconds - s.seconds) / others
		spread := math.Sqrt(math.Max(0, (all.squares-s.squares)/others-mean*mean))
		s.slow = s.seconds/s.requests-s.route.quiet > 1.1*mean+spread*(0.25+2.75/math.Sqrt(s.requests))
	}
}

// ordinaryWait returns the mean delay of the shares that are not slow, and adds them to their routes.
func ordinaryWait(shares []*share) float64 {
	requests, delay := 0.0, 0.0
	for _, s := range shares {
		if mayHaveWaited(s) {
			s.route.requests += s.requests
			s.route.seconds += s.seconds
			requests += s.requests
			delay += s.seconds - s.requests*s.route.quiet
		}
	}
	return math.Max(0, delay/math.Max(1, requests))
}

// secondsEach returns the backend time of each request of a share.
func secondsEach(s *share, wait float64) float64 {
	r, took := s.route, s.seconds/s.requests
	if s.slow {
		return math.Min(took, math.Max(took-wait, r.quiet))
	}
	if mayHaveWaited(s) && r.seconds > queuedFrom*r.requests*r.quiet {
		return math.Min(took, r.quiet)
	}
	return took
}
