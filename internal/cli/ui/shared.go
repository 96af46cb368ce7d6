package ui

import (
	"context"
	"sync"
	"time"
)

// An expensive read is repeated less often: the pause after it is restFactor times as long as it
// took, up to longestRest. After a read that failed, the pause is retryEvery.
const (
	restFactor  = 9
	longestRest = 15 * time.Second
	retryEvery  = time.Second
)

// A shared value is read for all open pages at once, and only while one of them asks for it.
type shared[T any] struct {
	mu       sync.Mutex
	last     reading[T]
	due      time.Time // of the next read
	rested   time.Time // when the next read may start, if the value is outdated
	outdated bool
	running  chan struct{} // closed when the read ends; nil between reads
}

// A reading is the last value that could be read.
type reading[T any] struct {
	value T
	at    time.Time // zero if there has been none
	err   error     // of the latest try

	overdue time.Duration // for how long a newer value has been due, if it did not come in time
}

// get returns the last reading. If that is older than maxAge, it first starts a read, and waits
// for it until ctx ends.
func (s *shared[T]) get(ctx context.Context, maxAge time.Duration, read func() (T, error)) reading[T] {
	s.mu.Lock()
	if now := time.Now(); s.running == nil && (!now.Before(s.due) || s.outdated && !now.Before(s.rested)) {
		s.running, s.outdated = make(chan struct{}), false
		go s.refresh(maxAge, read)
	}
	running, due := s.running, s.due
	s.mu.Unlock()

	var overdue time.Duration
	if running != nil {
		select {
		case <-running:
		case <-ctx.Done():
			overdue = time.Since(due)
		}
	}
	last := s.latest()
	last.overdue = overdue
	return last
}

// outdate has the value read again before its maxAge is over.
func (s *shared[T]) outdate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outdated = true
}

// latest returns the last reading, however old it is.
func (s *shared[T]) latest() reading[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

func (s *shared[T]) refresh(maxAge time.Duration, read func() (T, error)) {
	start := time.Now()
	value, err := read()
	now := time.Now()

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.last.err, s.due = err, now.Add(retryEvery)
	} else {
		rest := min(restFactor*now.Sub(start), longestRest)
		s.last, s.rested, s.due = reading[T]{value: value, at: now}, now.Add(rest), now.Add(max(maxAge, rest))
	}
	close(s.running)
	s.running = nil
}
