package core

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
)

const nearCall, slowCall = 200 * time.Microsecond, 5 * time.Millisecond

func TestWhatCountsAsARush(t *testing.T) {
	type calls struct {
		times, claims int
		took          time.Duration
	}
	for _, c := range []struct {
		name   string
		calls  []calls
		inRush int
	}{
		{"full batches that nothing holds up", []calls{{1, 1, nearCall}, {50, fullBatch, 3 * nearCall}}, 0},
		{"a distant Redis", []calls{{1, 1, slowCall}, {50, fullBatch, slowCall + 2*nearCall}}, 0},
		{"slow calls for a few", []calls{{1, 1, nearCall}, {50, rushBatch - 1, slowCall}}, 0},
		{"slow calls for very many", []calls{{1, 1, nearCall}, {50, fullBatch + 1, slowCall}}, 0},
		{"one hiccup", []calls{{1, 1, nearCall}, {1, rushBatch, slowCall}, {50, 1, slowCall}}, int(rushLasts / slowCall)},
		{"a rush", []calls{{1, 1, nearCall}, {25, rushBatch, slowCall}, {25, fullBatch, slowCall}}, 50},
		{"a Redis that has moved away", []calls{{1, 1, nearCall}, {2000, 1, slowCall}, {50, rushBatch, slowCall}}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, got := &lane{pacer: &pacer{timer: time.NewTimer(0)}}, 0
			for _, some := range c.calls {
				for range some.times {
					start := time.Now()
					time.Sleep(some.took)
					noteCall(l, some.claims, start)
					if holds(l.pacer, time.Now()) {
						got++
					}
				}
			}
			expect(t, c.name+": calls in a rush", got, c.inRush)
		})
	}
}

// A slowConn takes a slowCall to give every claim the same line.
type slowConn struct {
	redisconn.Conn
	line string
}

func (c *slowConn) Run(_ time.Time, calls []redisconn.Call) []redisconn.Reply {
	time.Sleep(slowCall)
	return []redisconn.Reply{{Value: calls[0].Args[0] + strings.Repeat("\t"+c.line+strings.Repeat("\t", fieldCount-1), len(calls[0].Keys))}}
}

func TestALaneHoldsABatchOnlyWhereThatHelps(t *testing.T) {
	const granted, ms = "2 1 0 1", time.Millisecond
	type arrival struct {
		at     time.Duration // after a slow call
		claims int
		waits  time.Duration // before their call
	}
	for _, c := range []struct {
		name     string
		timeout  time.Duration
		line     string
		arrivals []arrival
	}{
		{"a rush", time.Second, granted, []arrival{{0, 1, gathering}, {ms, 5, gathering - ms}}},
		{"a batch that fills", time.Second, granted, []arrival{{0, 1, ms}, {ms, fullBatch - 1, 0}}},
		{"a release during a call", time.Second, granted, []arrival{{0, fullBatch, 0}, {ms, 1, slowCall - ms}}},
		{"a call that ends first", time.Second, granted, []arrival{{0, fullBatch, 0}, {slowCall - ms, 1, gathering}}},
		{"after the rush", time.Second, granted, []arrival{{rushLasts, 1, 0}}},
		{"a short timeout", 2 * slowCall, granted, []arrival{{0, 1, 0}}},
		{"a failed call", time.Second, "unreadable", []arrival{{0, 1, 0}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			config := &redisconn.Config{Timeout: c.timeout, ProxyClock: true}
			to := newLink(config, Options{Dial: func(*redisconn.Config) redisconn.Conn { return &slowConn{line: c.line} }, Log: new(logbook).logger()})
			e := newRig(t, to, oneAMinute).engine
			newClaim := func() *claim { return &claim{selection: e.selector.fixed, clients: []string{globalClient}} }

			l, slow := e.redis.sole, &batch{deadline: time.Now().Add(c.timeout), call: make(chan bool)}
			for range rushBatch {
				slow.claims = append(slow.claims, newClaim())
			}
			if l.calls = 1; l.pacer != nil {
				l.pacer.fastest = nearCall
			}
			deliver(e.redis, l, slow)

			var group sync.WaitGroup
			for _, a := range c.arrivals {
				for range a.claims {
					group.Go(func() {
						time.Sleep(a.at)
						start := time.Now()
						carry(e.redis, l, newClaim())
						if waited := time.Since(start) - slowCall; waited != a.waits {
							t.Errorf("%s: a claim at %v waited %v, want %v", c.name, a.at, waited, a.waits)
						}
					})
				}
			}
			group.Wait()
			synctest.Wait()
			expect(t, c.name+": calls and batches left", fmt.Sprint(l.calls, l.waiting), "0 <nil>")
		})
	}
}
