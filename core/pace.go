package core

import (
	"sync"
	"time"
)

const (
	// A call shows a rush if it carries rushBatch claims, and takes rushDelay longer than
	// the lane's fastest. Distance and a large batch do not add up to that; a wait for
	// a processor, here or in Redis, does.
	rushBatch = 12
	rushDelay = time.Millisecond

	// A rush is over after rushCalls calls that do not show it.
	rushCalls = 8
	rushRest  = 2 * time.Millisecond

	// forgetting is how much slower the fastest call is taken to be at each call, as
	// Redis may have moved.
	forgetting = 2 * time.Microsecond
)

// A pacer has a lane rest between calls during a rush. A call costs as much as several
// claims do, so when requests queue for a processor, larger batches shorten their wait.
type pacer struct {
	mu      sync.Mutex
	fastest time.Duration
	rush    int // the calls that it has left
}

// restAfter notes a call, and returns how long the lane should rest after it.
func restAfter(p *pacer, claims int, took time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fastest == 0 || took < p.fastest+forgetting {
		p.fastest = took
	} else {
		p.fastest += forgetting
	}
	if claims >= rushBatch && took >= p.fastest+rushDelay {
		p.rush = rushCalls
	}
	if p.rush == 0 {
		return 0
	}
	p.rush--
	if claims >= fullBatch {
		return 0
	}
	return rushRest
}
