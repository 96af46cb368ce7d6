package backend

import (
	"math"
	"time"
)

const (
	// firstAnswers is how many answers make a route's first usual time, whatever the load.
	firstAnswers = 8

	// usualMemory is roughly how many seconds it takes a usual time to follow a change.
	usualMemory = 30

	// minNoise is the least, in seconds, by which response times are taken to vary.
	minNoise = 0.005

	// maxDoubt bounds a route's doubt both ways. So a route stays apart despite a few late answers.
	maxDoubt = 24

	// failingMatters is the share of rejections and timeouts from which there is trouble.
	failingMatters = 0.2
)

// A Route is a method and a path whose variable parts are replaced, such as GET /orders/*/items.
// Response times are compared only within a route.
type Route struct {
	// Apart is set once the route has stayed quick while the others were in trouble. It then has
	// workers of its own, or needs none, so holding it back would help nobody.
	Apart bool

	// Held is how many of its requests are in flight. The queue keeps it.
	Held int

	name    string
	clients []string // the first few that have used it
	usedAt  time.Duration

	// These are in seconds.
	usual    float64 // the mean response time without a queue
	root     float64 // the mean of its square root
	variance float64
	noise    float64 // a delay below this may be chance
	delay    float64 // of the latest answers, over the usual time

	answers   float64 // that the usual time comes from
	learnedAt time.Duration

	// These are like usual, answers and learnedAt, for the requests that have found [room].
	unqueued, unqueuedAnswers float64
	unqueuedAt                time.Duration

	failing float64 // the share of its latest requests that were rejected or timed out

	// troubled is set if the route itself has been slow or failing in this overload.
	troubled bool

	// doubt goes up with each answer that shared the other routes' trouble, and down with each that did not.
	doubt int
}

// Usual returns the mean response time without a queue, in seconds. It is 0 before the first answer.
func (r *Route) Usual() float64 { return r.usual }

// Untried reports whether nothing shows yet that the route shares the backend's trouble.
func (r *Route) Untried() bool { return r.doubt <= 0 && !r.troubled }

// learnUsual averages all answers at first, and later those of the last half minute or so.
func learnUsual(r *Route, seconds float64, now time.Duration) {
	r.answers++
	weight := math.Max(1/r.answers, math.Min((now-r.learnedAt).Seconds()/usualMemory, 1.0/firstAnswers))
	r.learnedAt = now
	seconds += 1e-6 // A usual time is never 0.
	change := seconds - r.usual
	r.usual += weight * change
	r.root += weight * (math.Sqrt(seconds) - r.root)
	r.variance += weight * (change*(seconds-r.usual) - r.variance)
	r.noise = 3*math.Sqrt(r.variance) + r.usual/r.answers + minNoise
}

// judge takes in one answer of a route, which was so much later than usual. A queue delays every
// route that stands in it by the same time, so a route with far less delay is not in it.
func judge(m *Monitor, r *Route, delay float64) {
	r.failing *= 1 - 1.0/8
	if slow := r.usual + r.noise/3 + MinDelay/2; r.delay > slow {
		if !r.Apart {
			trouble(m, r)
		} else if delay > slow {
			doubt(r)
		}
		return
	}
	r.troubled = r.troubled && (m.Holding || r.failing > failingMatters/4 || r.delay > r.noise/3)
	if r.troubled || r == m.troubled || m.troubled == nil || r.answers < 2 {
		return
	}
	queued := m.delay > r.noise && m.delay > MinDelay/2
	if queued && delay > m.delay/2 {
		doubt(r)
	} else if queued && delay < m.delay/3 || m.rejected > failingMatters {
		if r.doubt > -maxDoubt {
			r.doubt--
		}
		r.Apart = r.doubt <= -2
	}
}

// doubt outweighs four answers without trouble, since some requests of any route find the queue empty.
func doubt(r *Route) {
	if r.doubt < maxDoubt {
		r.doubt += 4
	}
	r.Apart = r.Apart && r.doubt <= -2
}

func trouble(m *Monitor, r *Route) {
	r.Apart = false
	r.troubled = true
	r.doubt = 0
	m.troubled = r
}

// judgeFailure takes in a rejection or a timeout.
func judgeFailure(m *Monitor, r *Route) {
	doubt(r)
	if r.failing += (1 - r.failing) / 8; r.failing > failingMatters {
		trouble(m, r)
	}
}
