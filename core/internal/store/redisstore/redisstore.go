package redisstore

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/redisconn"
)

// A redisStore is the store of one policy.
type redisStore struct {
	watchingLateKey int32 // atomic; 1 while reportIfAnswered is waiting

	conn     *Connection
	rules    *rules.Rules
	clock    func() time.Time
	tick     time.Duration // of the watchdog
	prefix   string        // of every client's key
	refusals *refusalCache
	window   atomic.Value // *encodedWindow, of the latest call

	batcher *batcher // nil on Cluster

	// dispatchNext is dispatch for a batch that has finished. Yaegi: a goroutine keeps the calls that led
	// to it in memory, so under steady load each batch would keep all before it. A closure cuts that chain.
	dispatchNext func(b *batcher)

	mu      sync.Mutex
	byShard map[string]*batcher // only on Cluster

	outbox outbox
}

// New returns the store for a policy.
func New(conn *Connection, r *rules.Rules, clock func() time.Time) *store.Store {
	s := &redisStore{
		conn: conn, rules: r, clock: clock, tick: conn.config.Timeout / ticksPerTimeout, prefix: keyPrefix(conn, r.Policy.Zone),
		refusals: newRefusalCache(r.Policy), byShard: map[string]*batcher{},
	}
	s.window.Store(&encodedWindow{})
	s.dispatchNext = func(b *batcher) { dispatch(s, b, b.open) }
	if conn.config.Topology != redisconn.Cluster {
		s.batcher = newBatcher(conn.breakerOf(""))
	}
	return &store.Store{
		Take:    asker(s, takeAll),
		Peek:    asker(s, peek),
		Correct: func(c *store.Correction) func() error { return correctCharge(s, c) },
	}
}

func keyPrefix(conn *Connection, zone string) string { return conn.config.Prefix + ":" + zone + ":" }

// asker returns the function that asks questions in this mode.
func asker(s *redisStore, mode string) func(q *store.Question) *store.Answer {
	refusals, b := s.refusals, s.batcher
	refusingUntil, sharded := &refusals.until, &s.conn.sharded
	if mode != takeAll {
		refusingUntil = new(int64) // Only a charge can repeat a refusal.
	}
	return func(q *store.Question) *store.Answer {
		if atomic.LoadInt64(refusingUntil) != 0 {
			if repeated := repeatRefusal(refusals, q); repeated != nil {
				return repeated
			}
		}
		if atomic.LoadInt32(sharded) == oneServer {
			j := &job{question: q, mode: mode}
			<-submit(s, b, j).Done()
			if j.answer.Err == nil || !foundShards(j.answer) {
				return j.answer
			}
		}
		return askByKey(s, q, mode)
	}
}

// foundShards reports whether a job's batch was the one that found out that Redis is sharded.
func foundShards(a *store.Answer) bool { return errors.Is(a.Err, errCrossSlot) }

// batcherOf returns the batcher of the server that has a client's record.
func batcherOf(s *redisStore, client string) *batcher {
	if s.batcher != nil {
		return s.batcher
	}
	shard := s.conn.Conn.Shard(s.prefix + client)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byShard[shard] == nil {
		s.byShard[shard] = newBatcher(s.conn.breakerOf(shard))
	}
	return s.byShard[shard]
}
