package core

import "time"

const (
	// A call shows a rush if it carries from rushBatch to fullBatch claims, and takes
	// rushDelay longer than the lane's fastest. Neither distance nor so few claims explain
	// that. A wait for a processor, here or in Redis, does.
	rushBatch = 12
	rushDelay = time.Millisecond

	rushLasts = 25 * time.Millisecond // after the last call that showed it
	gathering = 2 * time.Millisecond  // the longest that a batch is held for

	// forgetting is how much slower the fastest call is taken to be at each call, as
	// Redis may have moved.
	forgetting = 2 * time.Microsecond
)

// A pacer holds a lane's batches during a rush, so that they fill. A call costs as much as
// several claims do, so when requests queue for a processor, fewer calls shorten their wait.
// The lane's lock guards it.
type pacer struct {
	fastest  time.Duration
	rushEnds time.Time
	timer    *time.Timer // releases the batch that is held
}

// newPacer returns nil if the timeout has no time to spare.
func newPacer(l *lane, timeout time.Duration) *pacer {
	if timeout < 10*gathering {
		return nil
	}
	timer := time.AfterFunc(time.Hour, func() { release(l) })
	timer.Stop()
	return &pacer{timer: timer}
}

// noteCall learns from a call that Redis has answered. Its time includes our own work on it.
func noteCall(l *lane, claims int, start time.Time) {
	p, took := l.pacer, time.Since(start)
	l.mu.Lock()
	if p.fastest == 0 || took < p.fastest+forgetting {
		p.fastest = took
	} else {
		p.fastest += forgetting
	}
	if claims >= rushBatch && claims <= fullBatch && took >= p.fastest+rushDelay {
		p.rushEnds = start.Add(took + rushLasts)
	}
	l.mu.Unlock()
}

// holds reports whether a batch that opens now is to be held, and if so sees to its release.
func holds(p *pacer, now time.Time) bool {
	if !now.Before(p.rushEnds) {
		return false
	}
	p.timer.Reset(gathering)
	return true
}

// release stops holding the waiting batch, and has it sent unless a call is under way.
func release(l *lane) {
	l.mu.Lock()
	if b := l.waiting; b != nil {
		b.held = false
		if l.calls == 0 {
			startCall(l)
		}
	}
	l.mu.Unlock()
}
