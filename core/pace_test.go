package core

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
)

func TestALaneRestsOnlyInARush(t *testing.T) {
	const near, far = 200 * time.Microsecond, 5 * time.Millisecond
	type calls struct {
		times, claims int
		took          time.Duration
	}
	for _, c := range []struct {
		name  string
		calls []calls
		rests int
	}{
		{"large batches that nothing holds up", []calls{{1, 1, near}, {50, fullBatch - 1, 3 * near}}, 0},
		{"a distant Redis", []calls{{1, 1, far}, {50, fullBatch - 1, far + 2*near}}, 0},
		{"a slow call for a few", []calls{{1, 1, near}, {50, rushBatch - 1, far}}, 0},
		{"full batches, however slow", []calls{{1, 1, near}, {50, fullBatch, far}}, 0},
		{"one hiccup", []calls{{1, 1, near}, {1, rushBatch, far}, {50, rushBatch, near}}, rushCalls},
		{"a rush", []calls{{1, 1, near}, {50, rushBatch, far}}, 50},
		{"a Redis that has moved away", []calls{{1, 1, near}, {2000, 1, far}, {50, rushBatch, far}}, 0},
	} {
		p, rests := &pacer{}, 0
		for _, some := range c.calls {
			for range some.times {
				if restAfter(p, some.claims, some.took) > 0 {
					rests++
				}
			}
		}
		expect(t, "rests for "+c.name, rests, c.rests)
	}
}

// A slowConn takes a while over every call, and finds no record that it can read.
type slowConn struct {
	redisconn.Conn
	takes time.Duration
}

func (c slowConn) Run(_ time.Time, calls []redisconn.Call) []redisconn.Reply {
	time.Sleep(c.takes)
	return []redisconn.Reply{{Value: calls[0].Args[0] + strings.Repeat("\nunreadable", len(calls[0].Keys))}}
}

func TestARestMakesNoClaimLate(t *testing.T) {
	const call = 5 * time.Millisecond
	for timeout, want := range map[time.Duration]time.Duration{time.Second: 2*call + rushRest, 2 * call: 2 * call} {
		synctest.Test(t, func(t *testing.T) {
			config := &redisconn.Config{Timeout: timeout, ProxyClock: true}
			to := newLink(config, Options{Dial: func(*redisconn.Config) redisconn.Conn { return slowConn{takes: call} }, Log: new(logbook).logger()})
			e := newRig(t, to, oneAMinute).engine
			newBatch := func() *batch {
				c := &claim{selection: e.selector.fixed, clients: []string{globalClient}}
				return &batch{claims: []*claim{c}, deadline: time.Now().Add(timeout), done: make(chan struct{})}
			}
			l, next, start := e.redis.sole, newBatch(), time.Now()
			l.calls, l.waiting, l.pacer.rush = 1, next, 1
			drain(e.redis, l, newBatch())
			<-next.done
			expect(t, "the next batch's wait", time.Since(start), want)
		})
	}
}
