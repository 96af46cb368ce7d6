package core

import (
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
)

// A movedRedis takes its latency to answer. Until a call has failed after it moved,
// calls go to its old place and are never answered, as on a Cluster whose master froze.
type movedRedis struct {
	redisconn.Conn
	moves   time.Time
	latency time.Duration
	found   chan bool // holds a value once it is
}

func (m *movedRedis) Close() {}

func (m *movedRedis) Run(deadline time.Time, _ []redisconn.Call) []redisconn.Reply {
	if len(m.found) > 0 && m.latency < time.Until(deadline) {
		time.Sleep(m.latency)
		return []redisconn.Reply{{}}
	}
	time.Sleep(time.Until(deadline))
	if time.Now().After(m.moves) {
		select {
		case m.found <- true:
		default:
		}
	}
	return []redisconn.Reply{{Err: os.ErrDeadlineExceeded}}
}

// recovery returns how long an outage went on after Redis had moved, or a minute if it did not end.
func recovery(t *testing.T, timeout, latency, movesAfter time.Duration) (took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		redis, log := &movedRedis{moves: time.Now().Add(movesAfter), latency: latency, found: make(chan bool, 1)}, &logbook{}
		to := newLink(&redisconn.Config{Addrs: []string{"redis:6379"}, Timeout: timeout},
			Options{Dial: func(*redisconn.Config) redisconn.Conn { return redis }, Log: log.logger()})
		to.fail(to.breaker(""), os.ErrDeadlineExceeded, "key")
		for took = -movesAfter; !to.up() && took < time.Minute; took += 10 * time.Millisecond {
			time.Sleep(10 * time.Millisecond)
		}
		to.close()
		time.Sleep(time.Hour) // for the probes that are under way
		if to.up() {
			expect(t, "lines logged", fmt.Sprint(log.count("redis is failing"), log.count("redis is back")), "1 1")
		}
	})
	return took
}

func TestLimitingResumesWithinTwoSecondsWhateverTheTimeout(t *testing.T) {
	for _, timeout := range []time.Duration{10 * time.Millisecond, 250 * time.Millisecond, time.Second, 30 * time.Second} {
		for movesAfter := time.Duration(0); movesAfter < 5*time.Second; movesAfter += 70 * time.Millisecond {
			if took := recovery(t, timeout, time.Millisecond, movesAfter); took > 2*time.Second {
				t.Fatalf("timeout %v, moved after %v: limiting resumed %v later", timeout, movesAfter, took)
			}
		}
	}
}

func TestASlowRedisIsBackOnlyIfItAnswersWithinTheTimeout(t *testing.T) {
	expect(t, "3 s under a timeout of 5 s", recovery(t, 5*time.Second, 3*time.Second, 0) < time.Minute, true)
	expect(t, "0.5 s under a timeout of 0.25 s", recovery(t, 250*time.Millisecond, 500*time.Millisecond, 0) < time.Minute, false)
}
