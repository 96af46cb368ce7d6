package core

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A batch of fullBatch claims gains little by growing, so it does not wait for
	// the call ahead, unless maxCalls are under way.
	fullBatch = 32
	maxCalls  = 2

	// maxBacklog is how many claims may wait for a lane. Any more go undecided at once.
	maxBacklog = 4096
)

// A lane takes an engine's claims to one Redis server. A claim that finds the lane
// free goes at once, on its own goroutine. Those that arrive meanwhile go together
// when it is back, so batches grow with the load. Only in a rush does any wait for a
// timer: see pacer.
//
// A batch has the deadline of its first claim, and the batches ahead earlier
// ones. Conn.Run keeps deadlines, so no claim needs a timer of its own.
type lane struct {
	breaker *breaker

	mu      sync.Mutex
	calls   int // under way
	waiting *batch
	pacer   *pacer // nil on Cluster, where a batch saves few calls
}

type batch struct {
	claims   []*claim
	deadline time.Time
	done     chan struct{}
	held     bool // by the pacer, unless it is full
}

// carry returns, within the timeout, when the claim has its answers or its err.
func carry(s *redisStore, l *lane, c *claim) {
	l.mu.Lock()
	b := l.waiting
	if b == nil {
		carryFirst(s, l, c)
		return
	}
	if len(b.claims) >= fullBatch-1 {
		carryLast(s, l, c)
		return
	}
	b.claims = append(b.claims, c)
	l.mu.Unlock()
	<-b.done
}

// carryFirst is carry, with the lock held, for a claim that has no batch to join.
func carryFirst(s *redisStore, l *lane, c *claim) {
	now := time.Now()
	b := &batch{claims: []*claim{c}, deadline: now.Add(s.config.Timeout)}
	b.held = l.pacer != nil && holds(l.pacer, now)
	if l.calls > 0 || b.held {
		b.done = make(chan struct{})
		l.waiting = b
		l.mu.Unlock()
		<-b.done
		return
	}
	l.calls++
	l.mu.Unlock()
	send(s, l, b)
	if next := nextBatch(l); next != nil {
		go drain(s, l, next)
	}
}

// carryLast is carry, with the lock held, for a claim that fills its batch or finds it full.
func carryLast(s *redisStore, l *lane, c *claim) {
	b := l.waiting
	if len(b.claims) >= maxBacklog {
		l.mu.Unlock()
		c.err = errBacklog
		return
	}
	b.claims = append(b.claims, c)
	if l.calls < maxCalls {
		l.calls++
		l.waiting = nil
		go drain(s, l, b)
	}
	l.mu.Unlock()
	<-b.done
}

// drain sends batches for as long as one is ready.
func drain(s *redisStore, l *lane, first *batch) {
	for b := first; b != nil; b = nextBatch(l) {
		start := time.Now()
		send(s, l, b)
		if l.pacer != nil && b.claims[0].err == nil {
			noteCall(l, len(b.claims), start)
		}
		close(b.done)
	}
}

// nextBatch follows a call. It takes the waiting batch, unless that is not full and
// can grow until another call is back, or until its release.
func nextBatch(l *lane) *batch {
	l.mu.Lock()
	b := l.waiting
	if b == nil || (len(b.claims) < fullBatch && (l.calls > 1 || b.held)) {
		b = nil
		l.calls--
	} else {
		l.waiting = nil
	}
	l.mu.Unlock()
	return b
}

func send(s *redisStore, l *lane, b *batch) {
	if atomic.LoadInt32(&l.breaker.failures) >= maxFailures {
		fail(b.claims, errUnavailable)
		return
	}
	defer contain(s, l, b)
	if err := exchange(s, b.claims, b.deadline); err != nil {
		blame(s, l, b, err)
	}
	if s.afterCall != nil {
		s.afterCall(b.claims)
	}
}

func blame(s *redisStore, l *lane, b *batch, err error) {
	s.link.fail(l.breaker, err, s.prefix+b.claims[0].clients[0])
}

// contain turns a panic into a fault. It would leave its call under way for good, and
// in drain's goroutine it would end the proxy.
func contain(s *redisStore, l *lane, b *batch) {
	if cause := recover(); cause != nil {
		fail(b.claims, errUnavailable)
		blame(s, l, b, fmt.Errorf("panic: %v", cause))
	}
}
