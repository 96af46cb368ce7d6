package capacity

import (
	"math"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/queue"
)

const (
	aim          = 1.5  // the response time to aim for, as a multiple of the baseline
	unqueued     = 1.15 // below this multiple, the backend has no queue to speak of
	similar      = 1.25 // two measurements of the baseline can differ this much by chance
	deepCut      = 0.7  // a size below this part of the last good one needs a probe
	partialFloor = 0.6  // the part of its size that a replica keeps while it adapts alone

	probeEvery = 10 * time.Second
	calmFor    = 10 * time.Second // without waiting, before it opens again

	// outgrownFor is how long the open backend must do more than its workers could, before they are forgotten.
	outgrownFor = 30 * time.Second

	// peakMemory is roughly for how many seconds the open backend's best throughput is remembered.
	peakMemory = 60
)

// A Law finds the size for "capacity auto". It holds requests back only while more of them at
// once get no more work done.
//
//  1. It stays open until a replica has evidence of overload: see package backend.
//  2. Then it freezes the size at the requests in flight. If a backlog forms, it tests the evidence
//     with a cut, and goes on with a probe. That lowers the size until answers stop getting quicker.
//     Their response time is the baseline, and the throughput shows how many workers the backend has.
//  3. It aims for 1.5 times the baseline: enough of a queue to keep every worker busy, and
//     little enough to keep answers quick. It probes again before any deep cut, and every ten
//     seconds or more, since the work itself may have become slower. A backend that rejects
//     requests gets as many as it takes.
//  4. It lets go if the test made nothing better, if many requests do not stand in the queue
//     at all, or when hardly anyone has had to wait for ten seconds.
type Law struct {
	Verdict
	size float64

	suspicion *suspicion

	step   *step
	spread float64 // the relative variance of one answer, as earlier steps saw it
	peak   float64 // the most work that the open backend has done lately

	goodSize   float64 // the last size at which answers were as quick as the aim
	probedSize float64 // the size after the last probe
	slow       bool    // the last step was slower than the aim
	calm       int     // steps in a row in which requests waited and the backend had no queue
	ceiling    *ceiling

	probeAt  time.Duration // when the next one is due, or the present one began
	trigger  *reading      // the step that started the probe
	previous *reading      // the step before the probe's latest cut

	waitedAt   time.Duration
	fittedAt   time.Duration // when the demand was last one that the workers could meet
	usual      float64       // the response time without a queue, in seconds
	latency    float64       // seconds, in the last step
	ignoreFor  time.Duration
	ignoreTill time.Duration
}

// Bounds is what a Law has to work within.
type Bounds struct {
	Min, Max float64
	Lag      time.Duration // until a new size is in force at every replica

	// Partial means that other replicas use the backend, but cannot be heard. They would fill the
	// room that a probe makes, so the Law keeps the baseline, and most of its size.
	Partial bool

	Shadow bool // the size holds nothing back, so it cannot be tested
}

// NewLaw returns a Law that knows nothing of its backend.
func NewLaw(now time.Duration) *Law {
	l := &Law{spread: 0.5, step: newStep(now), fittedAt: now}
	l.open()
	return l
}

// Follow takes over what another replica has found. A probe that is under way starts anew.
func (l *Law) Follow(now time.Duration, size float64, v *Verdict) {
	l.Verdict = *v
	if v.Phase != Open {
		l.Phase = Holding
	}
	l.size = size
	l.goodSize = size
	l.probedSize = size
	l.waitedAt = now
	l.fittedAt = now
	l.step = newStep(now)
	l.suspicion = newSuspicion(0)
}

// Scale makes the Law that of a larger or a smaller part of the traffic.
func (l *Law) Scale(now time.Duration, factor float64) {
	l.Follow(now, l.size*factor, &l.Verdict)
	l.Workers *= factor
	l.peak *= factor
	l.ceiling = newCeiling()
}

// Observe takes in the sample that ends now.
func (l *Law) Observe(now time.Duration, s *Sample, b *Bounds) {
	if now >= l.ignoreTill {
		l.Ignore = ""
	}
	if s.Waiting > s.Counted/2 || s.Shed > 0 || s.Waiting > 0 && (l.Phase == Frozen || l.Phase == Testing) {
		l.waitedAt = now
	}
	if l.step.stale > 0 && s.Seen.Started > 0 && s.InFlight > similar*l.size+2 { // These have joined the old queue.
		l.step.stale = s.InFlight + s.Seen.Answers
	}
	l.forgetOutgrownWorkers(now, s)
	before := l.size
	if l.Phase == Open {
		l.watch(now, s)
	} else if now-l.waitedAt > calmFor+seconds(2*l.latency) {
		l.open()
	} else if (l.Phase == Frozen || l.Phase == Testing) && l.suspicion.isRefuted(now, s) {
		l.letGo(now)
	} else if b.Shadow {
		l.estimate(now, s)
	} else if (l.step.add(now, s) || l.passedGentleCut()) && l.decide(now, l.step.read(), b) {
		l.size = clamp(l.size, b.Min, b.Max)
		l.step = newStep(now)
		if change := l.size / before; l.Phase != Open && (change > unqueued || change*unqueued < 1 || change != 1 && l.size == l.ceiling.size) {
			l.step.start += b.Lag
			l.step.stale = math.Max(s.InFlight, math.Min(l.size, s.InFlight+s.Waiting))
		}
	}
	l.size = clamp(l.size, b.Min, b.Max)
	if l.Phase == Open {
		l.size = b.Max
	}
	l.Exact = l.size >= l.ceiling.size
}

// forgetOutgrownWorkers follows a backend that has been scaled out since it was last full.
func (l *Law) forgetOutgrownWorkers(now time.Duration, s *Sample) {
	if l.Phase != Open || l.Workers == 0 || s.Needed < similar*l.Workers {
		l.fittedAt = now
	} else if now-l.fittedAt > outgrownFor {
		l.Workers = 0
	}
}

func (l *Law) open() {
	l.Phase = Open
	l.Evidence = nil
	l.suspicion = newSuspicion(0)
	l.Baseline = 1
	l.size = queue.Unlimited
	l.ceiling = newCeiling()
}

// watch waits for evidence.
func (l *Law) watch(now time.Duration, s *Sample) {
	l.step.add(now, s)
	if r := l.step.read(); r.longEnough() {
		l.peak = math.Max(r.work, l.peak*math.Exp(-r.length.Seconds()/peakMemory))
		l.learnSpread(r)
		l.step = newStep(now)
	}
	l.usual = s.Usual
	if s.Evidence != nil && s.Evidence.Kind != l.Ignore {
		l.Phase = Frozen
		l.Evidence = s.Evidence
		l.size = s.InFlight
		l.suspicion = newSuspicion(s.InFlight)
		l.waitedAt = now
		l.step = newStep(now)
	}
}

// estimate stands in for the probes in shadow mode. It takes the work that the backend gets
// done for its workers, and the overload to last while more requests go in than are answered.
func (l *Law) estimate(now time.Duration, s *Sample) {
	l.step.add(now, s)
	r, seen := l.step.read(), l.step.seen
	if !r.longEnough() && r.length < calmFor/2 {
		return
	}
	l.step = newStep(now)
	l.suspicion.gentle = nil
	if l.Phase == Frozen {
		l.size = math.Max(l.peak, r.work)
	} else if r.timedOut < someRejections {
		l.size += (r.work - l.size) / 4
	}
	l.Phase = Holding
	if seen.Started > similar*seen.Answers {
		l.waitedAt = now
	}
}

// decide acts on a step, and reports whether that had shown enough.
func (l *Law) decide(now time.Duration, r *reading, b *Bounds) bool {
	if l.Phase == Testing && l.trigger != nil {
		l.noteDrained()
	}
	timeouts := l.step.seen.Timeouts
	silent := r.timedOut > 0.5 && timeouts >= math.Min(minAnswers, l.size)
	if l.Phase == Frozen {
		if !r.longEnough() && r.length < minStep+seconds(math.Max(4*l.usual, r.mean/2)) && !l.suspicion.sawTimeouts() {
			return false
		}
		if !l.suspicion.needsTest(r) && l.Evidence.Kind != backend.Rejections {
			return !l.step.crowded
		}
		l.startTest(now, r)
	} else if l.suspicion.gentle != nil {
		return false
	} else if l.passedGentleCut() {
		l.cutDeep(l.previous)
	} else if silent {
		l.backOff(now)
	} else if l.Phase == Testing && l.isOverdue() {
		l.letGo(now)
	} else if l.Phase != Holding && l.step.draining {
		return true
	} else if !l.measured(r) {
		return false
	} else if l.Phase == Holding {
		l.steer(now, r, b)
	} else {
		l.continueProbe(now, r, b)
	}
	l.latency = r.mean
	return true
}

// measured reports whether a step's slowdown is known well enough to act on.
func (l *Law) measured(r *reading) bool {
	if !r.longEnough() {
		return false
	}
	margin := math.Sqrt(math.Max(r.spread, l.spread) / r.answers)
	obvious := l.Phase == Holding && (math.Log(l.queueing(r)/aim) > 4*margin || l.ceiling.isExceeded(r))
	if l.Phase == Testing {
		obvious = math.Log(l.trigger.slowdown/r.slowdown/similar) < -2*margin
	}
	if margin > precision && !obvious {
		return false
	}
	l.learnSpread(r)
	return true
}

func (l *Law) learnSpread(r *reading) {
	l.spread += math.Max((r.spread-l.spread)/2, (r.spread-l.spread)*r.answers/(r.answers+100))
}
