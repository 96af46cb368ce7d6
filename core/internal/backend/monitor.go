// Package backend keeps what one replica has seen of a zone's backend: its routes, how long
// each usually takes, and any evidence that it is overloaded. It decides nothing, and takes
// the time as an argument.
//
// It imports the standard library only, and runs under Yaegi.
package backend

import (
	"math"
	"time"
)

// MinDelay is the least delay, in seconds, that counts. A smaller one is not worth making
// anyone wait, and is as likely to come from the proxy or the network.
const MinDelay = 0.03

// maxOutlier bounds a response time, as a multiple of the typical one, so that one long poll
// does not look like overload.
const maxOutlier = 20

// calmMemory is roughly how many seconds it takes to get used to more requests in flight.
const calmMemory = 2

// An Outcome is what the backend did with a request.
type Outcome int

// The outcomes. The first three are answers, whose time says how busy the backend is.
const (
	Served       Outcome = iota
	Declined             // a client error, such as 404
	Unauthorized         // 401: the request's key is not real
	Rejected             // 429, 502 or 503, which may mean that the backend is full
	Failed               // another error
	Abandoned            // the client left, or the proxy stopped waiting
	Unmeasured           // not the backend's usual work, such as the start of a WebSocket
)

// Totals are sums over the requests of all routes that are not apart. Times are in seconds.
type Totals struct {
	Started, Answers, Rejections, Timeouts float64

	Overtaken float64 // requests that stopped counting, since much later ones had ended
	Skipped   float64 // answers that came in their usual time, before most of the requests that they found
	Took      float64 // the answers' response times
	Usual     float64 // the usual times of their routes

	// Roots is like Took, but for the square roots of the response times. It is scaled so
	// that it equals Usual while answers are as quick as usual.
	Roots float64
}

// Add adds the difference between two readings of another replica's totals.
func (t *Totals) Add(now, before *Totals) {
	t.Started += now.Started - before.Started
	t.Answers += now.Answers - before.Answers
	t.Rejections += now.Rejections - before.Rejections
	t.Timeouts += now.Timeouts - before.Timeouts
	t.Overtaken += now.Overtaken - before.Overtaken
	t.Skipped += now.Skipped - before.Skipped
	t.Took += now.Took - before.Took
	t.Usual += now.Usual - before.Usual
	t.Roots += now.Roots - before.Roots
}

// A Monitor watches the requests that one replica sends to a backend. It is not safe for
// concurrent use.
type Monitor struct {
	Totals *Totals

	// These are averages of the latest answers, in seconds. They are 0 before the first.
	Typical float64 // of their response times
	Usual   float64 // of their routes' usual times

	// Evidence is the latest that has been found, until its reader clears it.
	Evidence *Evidence

	// Holding is set while requests are held back. Response times are then not usual ones.
	Holding bool

	// Workers is how many requests from this replica were too many in an earlier overload, or 0.
	Workers float64

	// Crowded is set while the other replicas have more requests in flight than their traffic needs.
	Crowded bool

	// Ended counts the requests that have ended. The queue adds those that had no Visit.
	Ended float64

	calm     float64 // the requests in flight, on average, when answers took their usual time
	delay    float64 // Typical less Usual, without the outliers
	rejected float64 // the share of the latest requests
	skipping float64 // likewise, see Totals.Skipped
	troubled *Route  // the latest that was in trouble

	calmAt     time.Duration
	heldAt     time.Duration // when it was last Holding; what earlier requests show has been tested
	routes     *routeTable
	growth     *growth
	room       *room
	rejections *rejections
	timeouts   *timeouts
}

// NewMonitor returns a Monitor that knows nothing of its backend.
func NewMonitor(now time.Duration) *Monitor {
	return &Monitor{
		Totals: &Totals{}, routes: newRouteTable(), growth: newGrowth(now), room: &room{foundAt: now},
		rejections: &rejections{}, timeouts: &timeouts{},
	}
}

// A Visit is one request's time at the backend.
type Visit struct {
	Route *Route

	// StandsFor is how many requests it counts as in the Totals, since not all have a Visit.
	StandsFor float64

	client string
	shape  string  // of its path, if that may yet become a route of its own
	cohort *cohort // nil if it is no evidence
	found  float64 // the requests that were in flight when it started
	ended  float64 // and those that had ended
	steady float64 // for how many seconds that number had not been growing

	hadRoom bool // it has found a free worker, as far as can be told
}

// Start notes that a request goes to the backend, where so many are in flight.
func Start(m *Monitor, v *Visit, inFlight int, now time.Duration) {
	route, c, ahead := v.Route, m.growth.top, float64(inFlight)
	if route.Apart {
		return
	}
	if ahead >= c.closesAbove && c.starts >= cohortSize || ahead < c.closesBelow {
		c = closeCohort(m, ahead, now)
	}
	c.starts++
	c.requests += v.StandsFor
	if c.depth > 0 && c.starts%4 == 0 && ahead > 2*m.calm && surgeIsOverdue(m, c, now) {
		found(m, Surge)
	}
	m.Totals.Started += v.StandsFor
	v.cohort = c
	v.found = ahead
	v.hadRoom = ahead < m.room.busy && !m.Holding && !m.Crowded
	v.ended = m.Ended
	v.steady = (now - c.openedAt).Seconds()
}

// End notes how a request has ended, after so long at the backend. Without counted, its time
// is left out of the Totals, because the request had stopped counting as in flight.
func End(m *Monitor, v *Visit, o Outcome, took, now time.Duration, counted bool) {
	if v.cohort != nil {
		m.Ended++
	}
	if o > Unauthorized {
		endUnanswered(m, v, o, took.Seconds(), now)
		return
	}
	if v.shape != "" && o == Served {
		learnRoute(m.routes, v, now)
	}
	route, seconds := v.Route, took.Seconds()
	if route.Apart || route.answers == 0 || m.Holding && route.answers < firstAnswers ||
		!m.Holding && (v.found <= 1.5*m.calm+2 || v.steady > 2*(route.usual+route.delay)) {
		learnUsual(route, seconds, now)
		learnUnqueued(m, v, seconds, now)
		learnCalm(m, v, now)
	}
	usual := route.usual
	route.delay += (seconds - usual - route.delay) / 8
	if m.delay > route.noise || route.delay > usual || route.failing > 0.01 || route.troubled || m.rejected > failingMatters {
		judge(m, route, seconds-usual)
	}
	if route.Apart {
		return
	}
	if seconds < 2*usual+route.noise {
		m.timeouts.count = 0
		m.timeouts.quickAt = now - took
	}
	m.rejected *= 1 - 1.0/16
	m.rejections.answered.add(v.found)
	if c := v.cohort; c != nil {
		m.skipping *= 1 - 1.0/16
		if m.Ended-v.ended < (v.found-cohortSize/2)/2 && seconds < 2*usual && o == Served {
			m.skipping += 1.0 / 16
			m.Totals.Skipped += v.StandsFor
		}
		addAnswer(m, c, seconds, usual)
	}
	addTime(m, v, seconds, counted)
}

// learnCalm follows the requests in flight too slowly for an overload to pass as usual.
func learnCalm(m *Monitor, v *Visit, now time.Duration) {
	if v.cohort != nil {
		m.calm += (v.found - m.calm) * math.Min(1.0/firstAnswers, (now-m.calmAt).Seconds()/calmMemory)
		m.calmAt = now
	}
}

// addTime adds an answer to the averages and the totals.
func addTime(m *Monitor, v *Visit, seconds float64, counted bool) {
	usual, typical := v.Route.usual, m.Typical
	if typical == 0 {
		m.Typical = seconds
		m.Usual = usual
		m.room.unqueued = usual
	} else {
		most := maxOutlier * typical
		m.Typical += (math.Min(seconds, most) - typical) / 16
		m.Usual += (math.Min(usual, most) - m.Usual) / 16
		m.room.unqueued += (math.Min(v.Route.unqueued, most) - m.room.unqueued) / 16
		m.delay = m.Typical - m.Usual
		seconds = math.Min(seconds, most+maxOutlier*usual)
	}
	if !counted {
		return
	}
	m.room.work += v.StandsFor * v.Route.unqueued
	t, n := m.Totals, v.StandsFor
	t.Answers += n
	t.Took += n * seconds
	t.Usual += n * usual
	t.Roots += n * math.Sqrt(seconds) / v.Route.root * usual
}

// minTimeout is how long, in seconds, a request must have run for its failure to be a timeout.
const minTimeout = 0.05

func endUnanswered(m *Monitor, v *Visit, o Outcome, seconds float64, now time.Duration) {
	route := v.Route
	if c := v.cohort; c != nil && (o != Abandoned || seconds < 2*route.usual) {
		c.dropped++
	}
	if o == Unmeasured {
		return
	}
	if seconds > minTimeout && (o == Abandoned && seconds > route.usual || seconds > 2*route.usual+route.noise && route.answers > 0) {
		noteTimeout(m, v, seconds, now)
	} else if o == Rejected {
		noteRejection(m, v)
	}
}

// Tick keeps the averages that go by time. Call it a few times a second.
func (m *Monitor) Tick(now time.Duration) {
	elapsed := (now - m.growth.tickedAt).Seconds()
	if m.Holding {
		m.heldAt = now + time.Duration(MinDelay*1e9) // Those that waited go all at once.
	}
	m.room.tick(elapsed)
	m.growth.tick(m.Totals.Started, now)
	m.rejections.fade(math.Exp(-elapsed / rejectionMemory))
}
