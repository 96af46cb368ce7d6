package core

import "time"

const (
	// A call shows a rush if it carries rushBatch claims, and takes rushDelay longer than
	// the lane's fastest. Distance does not explain that, nor does a batch that is not
	// full. A wait for a processor, here or in Redis, does.
	rushBatch = 12
	rushDelay = time.Millisecond

	rushLasts = 25 * time.Millisecond // after the last call that showed it
	rushRest  = 2 * time.Millisecond

	// forgetting is how much slower the fastest call is taken to be at each call, as
	// Redis may have moved.
	forgetting = 2 * time.Microsecond
)

// A pacer has a lane rest between calls during a rush. A call costs as much as several
// claims do, so when requests queue for a processor, larger batches shorten their wait.
type pacer struct {
	fastest  time.Duration
	rushEnds time.Time
}

// inRush notes a call that Redis answered, and reports whether it ended in a rush.
func inRush(p *pacer, claims int, start, end time.Time) bool {
	took := end.Sub(start)
	if p.fastest == 0 || took < p.fastest+forgetting {
		p.fastest = took
	} else {
		p.fastest += forgetting
	}
	if claims >= rushBatch && took >= p.fastest+rushDelay {
		p.rushEnds = end.Add(rushLasts)
	}
	return end.Before(p.rushEnds)
}

// pace follows the call that took b at start. It rests in a rush, unless batches are full
// as it is, or the next deadline, which is no earlier than b's, may be near.
func pace(l *lane, b *batch, start time.Time) {
	if len(b.claims) >= fullBatch {
		return
	}
	end := time.Now()
	l.mu.Lock()
	rest := inRush(l.pacer, len(b.claims), start, end) && (l.waiting == nil || len(l.waiting.claims) < fullBatch)
	l.mu.Unlock()
	if rest && b.deadline.Sub(end) > 10*rushRest {
		time.Sleep(rushRest)
	}
}
