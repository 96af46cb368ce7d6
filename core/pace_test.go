package core

import (
	"strings"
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
		{"large batches that nothing holds up", []calls{{1, 1, nearCall}, {50, fullBatch - 1, 3 * nearCall}}, 0},
		{"a distant Redis", []calls{{1, 1, slowCall}, {50, fullBatch - 1, slowCall + 2*nearCall}}, 0},
		{"slow calls for a few", []calls{{1, 1, nearCall}, {50, rushBatch - 1, slowCall}}, 0},
		{"one hiccup", []calls{{1, 1, nearCall}, {1, rushBatch, slowCall}, {50, 1, slowCall}}, int(rushLasts / slowCall)},
		{"a rush", []calls{{1, 1, nearCall}, {50, rushBatch, slowCall}}, 50},
		{"a Redis that has moved away", []calls{{1, 1, nearCall}, {2000, 1, slowCall}, {50, rushBatch, slowCall}}, 0},
	} {
		p, now, got := &pacer{}, time.Unix(1, 0), 0
		for _, some := range c.calls {
			for range some.times {
				if inRush(p, some.claims, now, now.Add(some.took)) {
					got++
				}
				now = now.Add(some.took)
			}
		}
		expect(t, c.name+": calls in a rush", got, c.inRush)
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

func TestALaneRestsOnlyWhereThatHelps(t *testing.T) {
	const granted = "2 1 0 1"
	for _, c := range []struct {
		name          string
		sent, waiting int
		timeout       time.Duration
		line          string
		rest          time.Duration
	}{
		{"a rush", rushBatch, 1, time.Second, granted, rushRest},
		{"a full batch sent", fullBatch, 1, time.Second, granted, 0},
		{"a full batch waiting", rushBatch, fullBatch, time.Second, granted, 0},
		{"a near deadline", rushBatch, 1, 2 * slowCall, granted, 0},
		{"a failed call", rushBatch, 1, time.Second, "unreadable", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			config := &redisconn.Config{Timeout: c.timeout, ProxyClock: true}
			to := newLink(config, Options{Dial: func(*redisconn.Config) redisconn.Conn { return &slowConn{line: c.line} }, Log: new(logbook).logger()})
			e := newRig(t, to, oneAMinute).engine
			batchOf := func(n int) *batch {
				b := &batch{deadline: time.Now().Add(c.timeout), done: make(chan struct{})}
				for range n {
					b.claims = append(b.claims, &claim{selection: e.selector.fixed, clients: []string{globalClient}})
				}
				return b
			}
			l, next, start := e.redis.sole, batchOf(c.waiting), time.Now()
			l.calls, l.waiting, l.pacer.fastest = 1, next, nearCall
			go drain(e.redis, l, batchOf(c.sent))
			<-next.done
			expect(t, c.name+": the rest", time.Since(start)-2*slowCall, c.rest)
			time.Sleep(rushRest) // for drain to end
		})
	}
}
