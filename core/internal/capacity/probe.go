package capacity

import (
	"math"
	"time"
)

// This file has the Law's probes, which find the baseline and the workers.

func (l *Law) startProbe(now time.Duration, r *reading) {
	l.probeAt = now
	l.Phase = Probing
	l.trigger = r
	l.halve(r)
}

func (l *Law) halve(r *reading) {
	l.previous = r
	l.size = math.Min(l.size, math.Ceil(r.counted)) / 2
}

// backOff follows a step in which most requests timed out. The probe ends when answers come again.
func (l *Law) backOff(now time.Duration) {
	if l.Phase == Holding {
		l.probeAt = now
		l.Phase = Probing
		l.trigger = &reading{work: l.Workers / l.Baseline, counted: l.size, slowdown: math.Inf(1)}
	}
	l.previous = l.trigger
	l.size = math.Max(l.size/2, l.trigger.work/4)
}

// continueProbe ends the probe, unless the backend may still have a queue. The sign of
// one is that the cut cost no throughput, or that answers became as much quicker.
func (l *Law) continueProbe(now time.Duration, r *reading, b *Bounds) {
	trigger, previous := l.trigger, l.previous
	if l.Phase == Testing && r.slowdown*similar > l.trigger.slowdown {
		if l.suspicion.sawTimeouts() {
			l.suspicion.seen.Timeouts = 0
			trigger.slowdown = r.slowdown
			trigger.mean = r.mean
		} else {
			l.letGo(now)
		}
		return
	}
	l.Phase = Probing
	cut := r.counted / previous.counted
	confirmed := r.slowdown < similar*l.Baseline && l.Baseline < similar*r.slowdown
	queued := r.work > 0.9*previous.work || !confirmed && r.slowdown/previous.slowdown < math.Pow(cut, 0.75)
	if queued && cut < 0.8 && r.mean > minBaseline && l.step.crowded && l.size > b.Min && previous.answers > 0 {
		l.Baseline = math.Min(l.Baseline, r.slowdown)
		l.halve(r)
		return
	}
	rest := 5 * (now - l.probeAt) // Probes cost throughput, so a long one is followed by a long rest.
	if confirmed {
		l.Baseline = math.Sqrt(l.Baseline * r.slowdown)
		rest *= 3
	} else {
		l.Baseline = r.slowdown
	}
	l.Workers = math.Max(l.workers(trigger), math.Max(l.workers(previous), l.workers(r)))
	l.size = math.Min(aim*l.Workers, l.ceiling.size)
	l.goodSize = l.size
	l.probedSize = l.size
	l.Phase = Holding
	l.probeAt = now + seconds(clamp(rest.Seconds(), probeEvery.Seconds(), math.Max(60, 100*r.mean)))
}
