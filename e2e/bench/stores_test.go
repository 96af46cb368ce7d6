//go:build bench

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/peakquota/peakquota/core"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/internal/goredis"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// A limiter makes a function for one goroutine, which says whether a key may pass.
type limiter func() func(key string) bool

var zones atomic.Int64

// A setup is a zone to measure. The zero value of a field is the usual.
type setup struct {
	redis      string
	limits     proxytest.Limits
	maxClients int
	now        func() time.Time
}

func (s setup) open(t *testing.T) (limiter, func()) {
	if s.limits == nil {
		s.limits = limits
	}
	text, _ := json.Marshal(s.limits)
	p, err := policy.Decode(fmt.Sprintf(`{"zone": "z%d", "key": "header:X-Api-Key", "timezone": "Europe/Amsterdam", "limits": %s}`, zones.Add(1), text))
	if err != nil {
		t.Fatal(err)
	}
	if s.maxClients != 0 {
		p.MaxClients = s.maxClients
	}
	if s.redis != "" {
		if p.Redis, err = redisconn.ParseURL(s.redis); err != nil {
			t.Fatal(err)
		}
		p.Redis.Timeout, p.Redis.ProxyClock = 10*time.Second, s.now != nil
	}
	zone, err := core.Open(p, core.Options{Dial: goredis.Dial, Log: slog.New(slog.DiscardHandler), Now: s.now})
	if err != nil {
		t.Fatal(err)
	}
	return func() func(string) bool {
		sent := []string{""}
		request := &core.Request{HTTP: &http.Request{Header: http.Header{"X-Api-Key": sent}}}
		return func(key string) bool {
			sent[0] = key
			return zone.Decide(request).Result == core.Allowed
		}
	}, zone.Close
}

func redisRate(t *testing.T, addr string) limiter {
	client := redis.NewClient(&redis.Options{Addr: addr, PoolSize: connections})
	t.Cleanup(func() { _ = client.Close() })
	rate := redis_rate.NewLimiter(client)
	return func() func(string) bool {
		return func(key string) bool {
			got, err := rate.Allow(context.Background(), key, redis_rate.Limit{Rate: 30, Period: time.Minute, Burst: 20})
			return err == nil && got.Allowed == 1
		}
	}
}

// drive has the clients take turns for a number of decisions, all of which must
// pass, and returns the microseconds that elapsed per decision.
func drive(t *testing.T, l limiter, goroutines, clients, decisions int) float64 {
	t.Helper()
	var next, failed atomic.Int64
	var group sync.WaitGroup
	start := time.Now()
	for range goroutines {
		group.Go(func() {
			allow := l()
			for i := int(next.Add(1)); i <= decisions; i = int(next.Add(1)) {
				if !allow(strconv.Itoa(i % clients)) {
					failed.Add(1)
				}
			}
		})
	}
	group.Wait()
	if failed.Load() > 0 {
		t.Fatalf("%d of %d decisions did not pass", failed.Load(), decisions)
	}
	return float64(time.Since(start).Nanoseconds()) / 1e3 / float64(decisions)
}

// once drives a new zone.
func (s setup) once(t *testing.T, goroutines, clients, decisions int) float64 {
	l, closeZone := s.open(t)
	defer closeZone()
	return drive(t, l, goroutines, clients, decisions)
}

func likeTheProxies(t *testing.T) {
	percent, limit := debug.SetGCPercent(-1), debug.SetMemoryLimit(400<<20)
	t.Cleanup(func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	})
}

func heap() float64 {
	runtime.GC()
	runtime.GC() // What a sync.Pool holds takes two.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// eachStore gives measure a store's name, its URL, and a reading of its memory.
func eachStore(t *testing.T, measure func(name, url string, memory func() float64)) {
	server := redistest.Start(t)
	measure("in process", "", heap)
	measure("in Redis", server.URL(), func() float64 { return number(t, server.Info("used_memory")) })
}

// This comes before the zones that report usage. They free their memory a while after
// closing, which would be taken off the reading.
func TestFullClients(t *testing.T) {
	const clients = 2_000
	rows := []string{"150 LOGGED\tBYTES A CLIENT\tµs A DECISION, LAST 30"}
	eachStore(t, func(name, url string, memory func() float64) {
		now := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
		l, closeZone := setup{redis: url, now: func() time.Time { return now }}.open(t)
		defer closeZone()
		before := memory()
		var elapsed series
		for request := range 150 {
			if now = now.Add(2 * time.Second); request < 120 {
				now = now.Add(50 * time.Second)
			}
			elapsed = append(elapsed, drive(t, l, connections, clients, clients))
		}
		bytes := series{(memory() - before) / clients}
		rows = append(rows, fmt.Sprintf("%s\t%v\t%v", name, bytes, elapsed[120:]))
		atMost("Bytes a client with 150 logged, "+name, bytes, 1500)
	})
	printTable(rows...)
}

func TestAgainstRedisRate(t *testing.T) {
	likeTheProxies(t)
	server := redistest.Start(t)
	theirs := redisRate(t, server.Addr)
	rows := []string{"COMPILED\tµs A DECISION\tREDIS µs"}
	// A round is ten requests from each client. The two take turns after each one, so that
	// a drift in the machine's speed meets both alike.
	const turns = 10
	compare := func(goroutines, clients int) (series, series) {
		elapsed := [2]series{make(series, *rounds), make(series, *rounds)}
		redis := [2]series{make(series, *rounds), make(series, *rounds)}
		for round := range *rounds {
			server.Do("flushall")
			ours, closeZone := setup{redis: server.URL()}.open(t)
			for range turns {
				for i, l := range []limiter{ours, theirs} {
					before := redisCPU(t, server)
					elapsed[i][round] += drive(t, l, goroutines, clients, clients) / turns
					redis[i][round] += (redisCPU(t, server) - before) / float64(clients*turns)
				}
			}
			closeZone()
		}
		for i, name := range []string{"peakquota", "redis_rate"} {
			rows = append(rows, fmt.Sprintf("%s, %d at a time\t%v\t%v", name, goroutines, elapsed[i], redis[i]))
		}
		return elapsed[0], elapsed[1]
	}
	ours, others := compare(connections, 10_000)
	atLeast("Compiled, 64 goroutines: decisions a second against redis_rate", others.over(ours), 2)
	ours, others = compare(1, 2_000)
	atMost("One connection: latency against redis_rate's call", ours.over(others), 1.3)
	printTable(rows...)
}

func TestDistantRedis(t *testing.T) {
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	relay.SetLatency(2 * time.Millisecond)
	var alone, crowded series
	for range *rounds {
		alone = append(alone, setup{redis: relay.URL()}.once(t, 1, 300, 300))
		crowded = append(crowded, connections*setup{redis: relay.URL()}.once(t, connections, 10_000, 10_000))
	}
	printTable("REDIS 2 MS AWAY\tWAIT µs", fmt.Sprint("one client\t", alone), fmt.Sprint("64 clients\t", crowded))
	atMost("Redis 2 ms away, 64 clients: wait in round trips", crowded.over(alone), 2.2)
}

func TestHotWindow(t *testing.T) {
	eachStore(t, func(name, url string, _ func() float64) {
		// The clock moves with the decisions, at a pace that keeps each log long.
		cost := func(size int, pace time.Duration) float64 {
			var decisions atomic.Int64
			start := time.Now()
			now := func() time.Time { return start.Add(time.Duration(decisions.Load()) * pace) }
			l, closeZone := setup{redis: url, now: now, limits: proxytest.Limits{"all": {"window": fmt.Sprint(size, "/1m"), "key": "global"}}}.open(t)
			defer closeZone()
			paced := func() func(string) bool {
				allow := l()
				return func(key string) bool {
					defer decisions.Add(1)
					return allow(key)
				}
			}
			drive(t, paced, connections, 1, int(time.Minute/pace))
			return drive(t, paced, connections, 1, 50_000)
		}
		var small, large series
		for range *rounds {
			small, large = append(small, cost(1000, 100*time.Millisecond)), append(large, cost(1_000_000, time.Millisecond))
		}
		atMost("Hot window of 1,000,000 against 1,000, "+name, large.over(small), 2)
	})
}

func TestGrowth(t *testing.T) {
	rows := []string{"CLIENTS\tµs A DECISION\tBYTES A CLIENT"}
	eachStore(t, func(name, url string, memory func() float64) {
		var cost []series
		for _, clients := range []int{10_000, 100_000, 1_000_000} {
			// With a set clock no burst runs out, and the zone's memory is freed afterwards.
			now := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
			before := memory()
			l, closeZone := setup{redis: url, maxClients: clients, now: func() time.Time { return now }}.open(t)
			drive(t, l, connections, clients, clients)
			bytes := series{(memory() - before) / float64(clients)}
			var elapsed series
			for range *rounds {
				now = now.Add(30 * time.Second)
				elapsed = append(elapsed, drive(t, l, connections, clients, min(clients, 200_000)))
			}
			closeZone()
			cost = append(cost, elapsed)
			rows = append(rows, fmt.Sprintf("%d %s\t%v\t%v", clients, name, elapsed, bytes))
		}
		atMost("Cost at 100,000 clients against 10,000, "+name, cost[1].over(cost[0]), 1.5)
		atMost("Cost at 1,000,000 clients against 100,000, "+name, cost[2].over(cost[1]), 1.5)
	})

	const maxClients = 10_000
	var held series
	for _, clients := range []int{100_000, 1_000_000} {
		before := heap()
		l, closeZone := setup{maxClients: maxClients, now: time.Now}.open(t)
		elapsed := series{drive(t, l, connections, clients, clients)}
		held = append(held, (heap()-before)/maxClients)
		closeZone()
		rows = append(rows, fmt.Sprintf("%d through a max_clients of %d\t%v\t%v", clients, maxClients, elapsed, held[len(held)-1:]))
	}
	atMost("Memory past max_clients, at ten times the clients", series{held[1] / held[0]}, 1.1)
	printTable(rows...)
}
