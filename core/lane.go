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
// free goes at once. Those that arrive meanwhile go together when it is back, so
// batches grow with the load. Only in a rush does any wait for a timer: see pacer.
//
// A batch is sent by one of its claims. A new goroutine would first have to grow its stack.
//
// A batch has the deadline of its first claim, and the batches ahead earlier
// ones. Conn.Run keeps deadlines, so no claim needs a timer of its own.
type lane struct {
	breaker *breaker

	mu      sync.Mutex
	calls   int // under way
	waiting *batch
	pacer   *pacer // nil with a short timeout, and on Cluster, where a batch saves few calls
}

type batch struct {
	claims   []*claim
	deadline time.Time
	held     bool // by the pacer, unless it is full

	// call tells one of the waiting claims to send the batch. It is closed when they
	// have their answers.
	call chan bool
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
	if chosen := <-b.call; chosen {
		deliver(s, l, b)
	}
}

// carryFirst is carry, with the lock held, for a claim that has no batch to join.
func carryFirst(s *redisStore, l *lane, c *claim) {
	now := time.Now()
	b := &batch{claims: []*claim{c}, deadline: now.Add(s.config.Timeout)}
	b.held = l.pacer != nil && holds(l.pacer, now)
	if l.calls == 0 && !b.held {
		l.calls++
		l.mu.Unlock()
		send(s, l, b)
		endCall(l)
		return
	}
	b.call = make(chan bool, 1)
	l.waiting = b
	l.mu.Unlock()
	if chosen := <-b.call; chosen {
		deliver(s, l, b)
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
		l.mu.Unlock()
		deliver(s, l, b)
		return
	}
	l.mu.Unlock()
	if chosen := <-b.call; chosen {
		deliver(s, l, b)
	}
}

// deliver sends a batch that claims wait for, and wakes them.
func deliver(s *redisStore, l *lane, b *batch) {
	start := time.Now()
	send(s, l, b)
	if l.pacer != nil && b.claims[0].err == nil {
		noteCall(l, len(b.claims), start)
	}
	close(b.call)
	endCall(l)
}

// endCall has the waiting batch sent, unless that is not full and can grow until
// another call is back, or until its release.
func endCall(l *lane) {
	l.mu.Lock()
	l.calls--
	if b := l.waiting; b != nil && (len(b.claims) >= fullBatch || (l.calls == 0 && !b.held)) {
		startCall(l)
	}
	l.mu.Unlock()
}

// startCall has the waiting batch sent. The lock is held.
func startCall(l *lane) {
	l.calls++
	l.waiting.call <- true
	l.waiting = nil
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
// the other claims of its batch waiting.
func contain(s *redisStore, l *lane, b *batch) {
	if cause := recover(); cause != nil {
		fail(b.claims, errUnavailable)
		blame(s, l, b, fmt.Errorf("panic: %v", cause))
	}
}
