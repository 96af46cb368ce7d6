package core

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// A tap counts the round trips on a connection, and can hold them up or change their calls.
type tap struct {
	redisconn.Conn
	trips  atomic.Int64
	before func([]redisconn.Call)
}

func (c *tap) Run(deadline time.Time, calls []redisconn.Call) []redisconn.Reply {
	if c.trips.Add(1); c.before != nil {
		c.before(calls)
	}
	return c.Conn.Run(deadline, calls)
}

// A logbook is a log that a test can read.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *logbook) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *logbook) count(text string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.text.String(), text)
}

func (j *logbook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

// A redisRig is a rig on a Redis of its own, which the test can look into.
type redisRig struct {
	*rig
	server *redis.Client
	tap    *tap
	log    *logbook
}

func newRedisRig(t *testing.T, settings string) redisRig {
	t.Parallel()
	server := redistest.Start(t)
	to := dial(t, server.URL())
	r := redisRig{server: server.Client(), tap: &tap{Conn: to.conn}, log: &logbook{}}
	to.conn = r.tap
	to.log.set(r.log.logger())
	r.rig = newRig(t, to, settings)
	return r
}

func (r redisRig) addressKey() string { return r.engine.redis.prefix + "ip:192.0.2.1" }

const oneAMinute = `"key": "header:X-Key", "limits": {"m": {"window": "1/1m"}}`

func TestAFullClientTakesLittleOfRedis(t *testing.T) {
	r := newRedisRig(t, benchmarkLimits)
	fill(t, r.rig, 1)
	expect(t, "round trips", r.tap.trips.Load(), 150)
	keys := r.server.Keys(t.Context(), "*").Val()
	expect(t, "keys", len(keys), 1)
	bytes := r.server.MemoryUsage(t.Context(), keys[0]).Val()
	t.Logf("%d bytes", bytes)
	expect(t, "at most 1,500 bytes", 0 < bytes && bytes <= 1500, true)
}

func TestFingerprintsNeverChange(t *testing.T) {
	// printf 'header:X-Key=secret' | sha256sum
	expect(t, "client", newRig(t, nil, oneAMinute).ask("secret").Client, "key:d5f493da29997d9006116e28fc2ad5b9")
}

func TestKeysExpireWithTheirLastUseAndNoSooner(t *testing.T) {
	r := newRedisRig(t, `"limits": {"m": {"window": "5/1h"}}`)
	r.link.config.ProxyClock = false
	r.now = time.Now()
	lives := func(want time.Duration) {
		t.Helper()
		if got := r.server.PTTL(t.Context(), r.addressKey()).Val(); got > want || got < want-time.Minute {
			t.Fatalf("the key lives for %v, want %v", got, want)
		}
	}
	r.ask("")
	lives(time.Hour)
	r.reload(t, `"limits": {"m": {"window": "5/2m"}, "other": {"bucket": "1/5m"}}`)
	r.ask("")
	lives(time.Hour)
	r.reload(t, `"limits": {"slow": {"bucket": "1/3h", "burst": 9}}`)
	r.ask("")
	lives(3 * time.Hour)
	r.reload(t, `"limits": {"m": {"window": "5/2m"}}`)
	r.ask("")
	lives(3 * time.Hour)
}

func TestARefusalCreatesNoRecord(t *testing.T) {
	eachBackend(t, []backend{redis8, cluster}, func(t *testing.T, to *link) {
		r := newRig(t, to, `"key": "header:X-Key", "timezone": "UTC", "limits": {"address": {"window": "1/1m", "key": "ip"},
			"b": {"bucket": "5/1m"}, "q": {"quota": "5/day"}, "w": {"window": "5/1m"}}`)
		exists := redisconn.NewScript(`return tostring(redis.call('EXISTS', KEYS[1]))`)
		for i, want := range []string{"1", "0", "0"} {
			key := r.engine.redis.prefix + r.ask(fmt.Sprint(i)).Client
			reply := to.conn.Run(time.Now().Add(time.Minute), []redisconn.Call{{Script: exists, Keys: []string{key}}})
			expect(t, "exists", reply[0].Value, want)
		}
	})
}

func TestGivingBackLeavesLaterChargesAlone(t *testing.T) {
	r := newRedisRig(t, `"timezone": "UTC", "limits": {"b": {"bucket": "1/10s", "burst": 5}, "q": {"quota": "5/day"}, "w": {"window": "5/1m"}}`)
	r.ask("")
	r.pass(20 * time.Second)
	undone := r.ask("").claim
	r.pass(20 * time.Second) // The bucket refills the token that is to come back.
	r.ask("")
	undone.mode = giveBack
	carry(r.engine.redis, r.engine.redis.sole, undone)
	r.pass(time.Second)
	expect(t, "counts", headersOf(r.ask("")).Get("RateLimit"), `"b";r=3;t=9, "q";r=2;t=53959, "w";r=2;t=19`)
	r.pass(19 * time.Second)
	expect(t, "the window", strings.HasSuffix(headersOf(r.ask("")).Get("RateLimit"), `"w";r=2;t=40`), true)
}

func TestRedisClockChoosesThePeriod(t *testing.T) {
	r := newRedisRig(t, `"timezone": "UTC", "limits": {"q": {"quota": "5/month"}}`)
	r.link.config.ProxyClock = false
	r.now = time.Now().AddDate(-1, 0, 0)
	d := r.ask("")
	expect(t, "remaining", d.Remaining, 4)
	expect(t, "the period is Redis's", d.claim.phase.terms[0].end > time.Now().Add(-time.Minute).UnixMilli(), true)
	r.ask("")
	expect(t, "round trips, one of them to learn the time", r.tap.trips.Load(), 3)
}

func TestClaimsThatArriveMeanwhileShareARoundTrip(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ followers, underWay, waiting, trips int }{
		{followers: fullBatch - 1, underWay: 1, waiting: fullBatch - 1, trips: 2},
		{followers: fullBatch + 1, underWay: 2, waiting: 1, trips: 3},
		{followers: fullBatch + 2*maxClaimsPerCall + 7, underWay: 2, waiting: 2*maxClaimsPerCall + 7, trips: 3},
	} {
		t.Run(fmt.Sprint(c.followers), func(t *testing.T) {
			r := newRedisRig(t, oneAMinute)
			lane, release := r.engine.redis.sole, make(chan struct{})
			r.tap.before = func([]redisconn.Call) { <-release }
			var passed atomic.Int64
			var group sync.WaitGroup
			for i := range 1 + c.followers {
				group.Go(func() {
					if d := r.ask(fmt.Sprint(i % 20)); d.Result == Allowed {
						passed.Add(1)
					}
				})
			}
			testbed.Eventually(t, time.Minute, "the followers to queue", func() bool {
				lane.mu.Lock()
				defer lane.mu.Unlock()
				return lane.calls == c.underWay && lane.waiting != nil && len(lane.waiting.claims) == c.waiting
			})
			close(release)
			group.Wait()
			expect(t, "passed", passed.Load(), 20)
			expect(t, "round trips", int(r.tap.trips.Load()), c.trips)
		})
	}
}

func TestTheBacklogIsBounded(t *testing.T) {
	r := newRedisRig(t, oneAMinute)
	lane := r.engine.redis.sole
	lane.calls, lane.waiting = maxCalls, &batch{claims: make([]*claim, maxBacklog)}
	d := r.ask("")
	expect(t, "result", d.Result, Unchecked)
	expect(t, "cause", errors.Is(d.claim.err, errBacklog), true)
}

func TestAPanicInTheClientIsAFault(t *testing.T) {
	r := newRedisRig(t, oneAMinute)
	var panicked atomic.Bool
	r.tap.before = func([]redisconn.Call) {
		if !panicked.Swap(true) {
			panic("a bug")
		}
	}
	expect(t, "result", r.ask("").Result, Unchecked)
	expect(t, "the next result", r.ask("").Result, Allowed)
}

func TestAFloodOfRefusalsAsksRedisOnceASecond(t *testing.T) {
	r := newRedisRig(t, oneAMinute)
	r.ask("")
	for i := range 300 {
		expect(t, "Retry-After", r.ask("").RetryAfter, int64(60-i/100))
		r.pass(10 * time.Millisecond)
	}
	expect(t, "round trips", r.tap.trips.Load(), 4)
}

func TestRecordsThatCannotBeReadAreLeftAlone(t *testing.T) {
	r := newRedisRig(t, oneAMinute)
	r.ask("")
	sound := r.server.Get(t.Context(), r.addressKey()).Val()
	for _, text := range []string{"\x03from the future", "\x02no pack", "hello", "", sound[:len(sound)-1], sound + "\x00"} {
		r.server.Set(t.Context(), r.addressKey(), text, 0)
		expect(t, "result", r.ask("").Result, Unchecked)
		expect(t, "the record", r.server.Get(t.Context(), r.addressKey()).Val(), text)
	}
	r.server.Del(t.Context(), r.addressKey())
	r.server.RPush(t.Context(), r.addressKey(), "a list")
	expect(t, "result", r.ask("").Result, Unchecked)

	expect(t, "another client", r.ask("other").Result, Allowed)
	expect(t, "the store is up", r.link.up(), true)
	expect(t, "reports of a newer record", r.log.count("upgrade this proxy"), 1)
	expect(t, "reports of the others", r.log.count("delete the key"), 1)
}

func TestKindsFromALaterReleaseAreKept(t *testing.T) {
	r := newRedisRig(t, oneAMinute)
	unknown := spellEntry("zm", []byte("data"), r.now.Add(time.Hour).UnixMilli(), 1, 2, 3, 4)
	r.server.Set(t.Context(), r.addressKey(), "\x01"+unknown, time.Hour)
	expect(t, "result", r.ask("").Result, Allowed)
	expect(t, "kept", strings.Contains(r.server.Get(t.Context(), r.addressKey()).Val(), unknown), true)
}

func TestOnErrorAndTheBreaker(t *testing.T) {
	r := newRedisRig(t, oneAMinute)
	r.server.ConfigSet(t.Context(), "maxmemory", "1")
	for range maxFailures {
		expect(t, "result", r.ask("").Result, Unchecked)
	}
	expect(t, "no call is made", errors.Is(r.ask("").claim.err, errUnavailable), true)
	expect(t, "headers", len(headersOf(r.ask(""))), 0)

	r.reload(t, `"on_error": "deny", `+oneAMinute)
	expect(t, "deny", r.ask("").Status, 503)
	expect(t, "its body", strings.Contains(string(refusalBody(r.ask(""))), "#temporary-reduced-capacity"), true)
	r.reload(t, `"on_error": "deny", "shadow": true, `+oneAMinute)
	expect(t, "deny in shadow", r.ask("").Status, 0)
	r.reload(t, `"on_error": "local", `+oneAMinute)
	expect(t, "local", fmt.Sprint(r.ask("").Status, r.ask("").Status), "0 429")

	r.server.ConfigSet(t.Context(), "maxmemory", "0")
	testbed.Eventually(t, time.Minute, "the breaker to close", r.link.up)
	expect(t, "Redis again", fmt.Sprint(r.ask("").Status, r.ask("").Status), "0 429")
	expect(t, "lines logged", fmt.Sprint(r.log.count("redis is failing"), r.log.count("redis is back"), r.log.count("\n")), "1 1 2")
}
