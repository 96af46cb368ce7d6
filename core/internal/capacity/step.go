package capacity

import (
	"math"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
)

const (
	minStep    = 200 * time.Millisecond
	minAnswers = 8

	// precision is the relative error at which a slowdown is known well enough.
	precision = 0.1

	// minBaseline makes the aim a mean of at least [backend.MinDelay].
	minBaseline = backend.MinDelay / aim
)

// A Sample is what all replicas together saw of the backend since the last one.
type Sample struct {
	Seen     backend.Totals
	Counted  float64 // requests in flight that count, on average
	InFlight float64 // the same, now
	Waiting  float64 // requests without a place, on average
	Shed     float64
	Needed   float64 // workers, for all the traffic
	Usual    float64 // the response time without a queue, in seconds
	Evidence *backend.Evidence
}

// A step is the samples that the Law has gathered for its next decision.
type step struct {
	// After a change of the size, a step begins when so many requests from before it have
	// ended, and the time has come.
	stale      float64
	start, end time.Duration

	earlier  *backend.Totals // before it began
	seen     *backend.Totals
	counted  float64 // summed over seconds
	crowded  bool    // requests had to wait
	draining bool    // its first answers were behind a backlog, which has gone since
}

func newStep(start time.Duration) *step {
	return &step{start: start, end: start, earlier: &backend.Totals{}, seen: &backend.Totals{}}
}

// add takes in the sample that ends now, and reports whether the step has begun.
func (p *step) add(now time.Duration, s *Sample) bool {
	if p.stale > 0 || p.end < p.start {
		p.earlier.Add(&s.Seen, &backend.Totals{})
		if now > p.start {
			p.stale -= s.Seen.Answers + s.Seen.Rejections + s.Seen.Timeouts + s.Seen.Overtaken
			p.start = now
		}
		p.stale = math.Min(p.stale, 2*s.InFlight+s.Seen.Answers) // Some end in other ways.
		p.end = now
		return false
	}
	p.draining = s.Seen.Answers >= 2 && p.seen.Took*s.Seen.Usual > 4*s.Seen.Took*p.seen.Usual && p.seen.Took > 4*p.seen.Usual
	p.seen.Add(&s.Seen, &backend.Totals{})
	p.counted += s.Counted * (now - p.end).Seconds()
	p.crowded = p.crowded || s.Shed > 0 || s.Waiting > s.Counted/4
	p.end = now
	return true
}

// A reading is the result of a step.
type reading struct {
	length  time.Duration
	answers float64
	counted float64 // requests in flight, on average
	mean    float64 // the response time, in seconds

	// slowdown is the response times as a multiple of the usual ones. It goes by their square
	// roots, which a few slow requests move less than the mean, and many cached ones less than
	// the median.
	slowdown float64
	spread   float64 // the relative variance of one answer

	// work is how many workers the answers would have kept busy at their usual times.
	work float64

	// These are shares of the requests.
	rejected, timedOut float64
}

func (p *step) read() *reading { return read(p.seen, p.counted, p.end-p.start) }

func read(seen *backend.Totals, counted float64, lasted time.Duration) *reading {
	length := math.Max(1e-9, lasted.Seconds())
	ended := math.Max(1, seen.Answers+seen.Rejections+seen.Timeouts)
	r := &reading{
		length: lasted, answers: seen.Answers, counted: counted / length, work: seen.Usual / length,
		rejected: seen.Rejections / ended, timedOut: seen.Timeouts / ended,
	}
	if seen.Answers > 0 && seen.Usual > 0 {
		r.mean = seen.Took / seen.Answers
		r.slowdown = math.Pow(seen.Roots/seen.Usual, 2)
		r.spread = 4 * math.Max(0, seen.Took/seen.Usual/r.slowdown-1)
	}
	return r
}

// leastMean returns what the step's mean response time is at least, in seconds, when the
// requests that are still in flight at this size are included.
func (p *step) leastMean(size float64) float64 { return p.counted / (p.seen.Answers + math.Ceil(size)) }

func (r *reading) throughput() float64 { return r.answers / r.length.Seconds() }

// longEnough reports whether the step has seen enough answers to mean anything.
func (r *reading) longEnough() bool {
	return r.answers >= minAnswers && r.length >= minStep && r.length >= seconds(r.mean/math.Max(1, r.slowdown))
}

func clamp(x, low, high float64) float64 {
	return math.Max(low, math.Min(high, x))
}

func seconds(s float64) time.Duration {
	return time.Duration(s * 1e9)
}
