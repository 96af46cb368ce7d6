package store_test

import (
	"errors"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peakquota/peakquota/core/internal/kinds"
	"github.com/peakquota/peakquota/core/internal/lease"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/internal/store/memstore"
	"github.com/peakquota/peakquota/core/redisconn"
)

func TestLeasesAreRenewedAfterAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil, oneSlot)
		inner := memstore.New(r.table, r.rules.Calendar, time.Now)
		var panicked atomic.Bool
		faulty := *inner
		faulty.Correct = func(c *store.Correction) func() error {
			if !panicked.Swap(true) {
				panic("a bug")
			}
			return inner.Correct(c)
		}
		r.Store = lease.Keep(&faulty, r.rules, time.Now, false)

		r.now = time.Now()
		held := r.take("a")
		time.Sleep(3 * time.Duration(kinds.LeaseTime) * time.Millisecond)
		r.now = time.Now()
		expect(t, "a renewal has panicked", panicked.Load(), true)
		expect(t, "three leases later", standing(r.peek("a")), "c full 0")
		r.release(held)
		time.Sleep(time.Minute) // for the keeper to stop
	})
}

func redisWithLatency(latency time.Duration) func() *slowRedis {
	return func() *slowRedis {
		s := &slowRedis{latency: latency}
		s.found.Store(true)
		return s
	}
}

func TestHealthChecksGoOnAfterAPanic(t *testing.T) {
	onSlowRedis(t, &redisconn.Config{Timeout: time.Second}, redisWithLatency(0), oneAMinute, func(t *testing.T, r *rig) {
		forAMinute := func(call func() error) {
			r.redis.tap.intercept(func([]redisconn.Call) error { return call() })
			time.Sleep(time.Minute)
		}
		r.redis.tap.intercept(func([]redisconn.Call) error { panic("a bug") })
		r.redis.Monitor()
		time.Sleep(6 * time.Second)
		forAMinute(func() error { return errors.New("connection refused") })
		expect(t, "an outage is noticed", r.redis.log.Count("redis is failing"), 1)

		var panicked atomic.Bool
		forAMinute(func() error {
			if !panicked.Swap(true) {
				panic("a bug")
			}
			return nil
		})
		expect(t, "and so is its end", r.redis.log.Count("redis is back"), 1)
	})
}

// goroutines counts the stacks of a dump. runtime.NumGoroutine would also count those
// that have ended, for as long as the garbage collector is freeing their stacks.
func goroutines() int {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 2) // A Builder cannot fail.
	return strings.Count("\n"+stacks.String(), "\ngoroutine ")
}

// This test counts goroutines, so it does not run in parallel.
func TestAFloodOnShardsStartsNoGoroutineForEachRequest(t *testing.T) {
	const requests, twoKeys = 1000, `"limits": {"k": {"window": "5/1m"}, "address": {"window": "5/1m", "key": "ip"}}`
	onSlowRedis(t, &redisconn.Config{Timeout: 250 * time.Millisecond, Sharded: true}, redisWithLatency(100*time.Millisecond), twoKeys, func(t *testing.T, r *rig) {
		var waiting atomic.Int64
		before := goroutines()
		for i := range requests {
			waiting.Add(1)
			go func() {
				r.take(fmt.Sprint(i))
				waiting.Add(-1)
			}()
		}
		for range 20 {
			synctest.Wait()
			if extra := goroutines() - before - int(waiting.Load()); extra > 20 {
				t.Fatalf("%d goroutines beside those of the requests", extra)
			}
			time.Sleep(50 * time.Millisecond)
		}
		expect(t, "requests that still wait", waiting.Load(), 0)
	})
}
