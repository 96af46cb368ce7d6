package admin_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/peakquota/peakquota/core"
	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// A backend starts a Redis and returns its URL.
type backend struct {
	name  string
	start func(t testing.TB) string
}

var (
	redis8  = backend{"redis", func(t testing.TB) string { return redistest.Start(t).URL() }}
	cluster = backend{"cluster", func(t testing.TB) string { return redistest.StartCluster(t, 3).URL() }}

	// everyLua is a Redis for each Lua that the scripts must work in.
	everyLua = []backend{
		redis8,
		{"miniredis", func(t testing.TB) string { return "redis://" + miniredis.RunT(t).Addr() }},
		{"Lua 5.4", func(t testing.TB) string { return redistest.StartLua54(t, redistest.Start(t).Addr).URL() }},
	}
)

// A base is a connection that rigs share.
type base struct {
	redisconn.Conn
	config *redisconn.Config
}

// Close leaves the connection open when a zone closes. It ends with the test.
func (base) Close() {}

func connect(t testing.TB, url string) base {
	config := redisConfig(t, url)
	config.ProxyClock = true
	conn := goredis.Dial(config)
	t.Cleanup(conn.Close)
	return base{conn, config}
}

func eachBackend(t *testing.T, backends []backend, test func(*testing.T, base)) {
	t.Parallel()
	for _, b := range backends {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			test(t, connect(t, b.start(t)))
		})
	}
}

func redisConfig(t testing.TB, url string) *redisconn.Config {
	t.Helper()
	config := must(redisconn.ParseURL(url))
	config.Timeout = time.Minute
	return config
}

func parse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Decode(text)
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return p
}

// A rig is a zone in Redis with a clock to set.
type rig struct {
	t      testing.TB
	on     base
	policy *policy.Policy
	zone   *core.Zone
	now    time.Time
}

var (
	zones atomic.Int64
	start = time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
)

// newRig makes a zone that no other rig shares. Its settings are the inside of a JSON object.
func newRig(t testing.TB, on base, settings string) *rig {
	t.Helper()
	r := &rig{t: t, on: on, now: start}
	r.policy = parse(t, fmt.Sprintf(`{"zone": "zone%d", %s}`, zones.Add(1), settings))
	r.policy.Redis = on.config
	r.open()
	return r
}

// newRedisRig is newRig on a Redis of its own, which the test can look into.
func newRedisRig(t *testing.T, settings string) (*rig, *redistest.Server) {
	t.Parallel()
	server := redistest.Start(t)
	return newRig(t, connect(t, server.URL()), settings), server
}

func (r *rig) open() {
	dial := func(*redisconn.Config) redisconn.Conn { return r.on }
	r.zone = must(core.Open(r.policy, core.Options{Dial: dial, Log: slog.New(slog.DiscardHandler), Now: r.clock}))
	r.t.Cleanup(r.zone.Close)
}

// key returns the Redis key of a client, or of anything else in the zone.
func (r *rig) key(name string) string { return "peakquota:" + r.policy.Zone + ":" + name }

func (r *rig) clock() time.Time { return r.now }

func (r *rig) pass(d time.Duration) { r.now = r.now.Add(d) }

// admin works on the rig's zone, at the rig's time.
func (r *rig) admin() *admin.Admin { return admin.NewWithClock(r.policy, r.on.config, r.on, r.clock) }

func (r *rig) override(t *testing.T, client admin.Client, lasting time.Duration, overrides ...admin.Override) {
	t.Helper()
	if err := errOf(r.admin().SetOverrides(client, overrides, lasting)); err != nil {
		t.Fatal(err)
	}
	r.pass(time.Second) // Cached refusals end.
}

func (r *rig) decide(request *http.Request) *core.Decision {
	return r.zone.Decide(&core.Request{HTTP: request})
}

// ask decides a request with an X-Key.
func (r *rig) ask(key string) *core.Decision { return r.askWith(key, "X-Other", "") }

// askWith is ask with one more header.
func (r *rig) askWith(key, header, value string) *core.Decision {
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header.Set("X-Key", key)
	request.Header.Set(header, value)
	return r.decide(request)
}

func headersOf(d *core.Decision) http.Header {
	h := http.Header{}
	d.SetHeaders(h)
	return h
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func expectError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %.300v, want an error with %q", err, want)
	}
}

// adminBefore returns an Admin that calls before ahead of each of its exchanges with Redis.
func (r *rig) adminBefore(before func([]redisconn.Call)) *admin.Admin {
	return r.adminAround(func(calls []redisconn.Call, run func() []redisconn.Reply) []redisconn.Reply {
		before(calls)
		return run()
	})
}

type around func(calls []redisconn.Call, run func() []redisconn.Reply) []redisconn.Reply

// adminAround returns an Admin whose exchanges with Redis go through a function.
func (r *rig) adminAround(f around) *admin.Admin {
	return admin.NewWithClock(r.policy, r.on.config, watchedConn{r.on, f}, r.clock)
}

type watchedConn struct {
	redisconn.Conn
	around around
}

func (c watchedConn) Run(deadline time.Time, calls []redisconn.Call) []redisconn.Reply {
	return c.around(calls, func() []redisconn.Reply { return c.Conn.Run(deadline, calls) })
}

// once returns a function for adminBefore, which calls do ahead of the first exchange with a matching call.
func once(matches func(redisconn.Call) bool, do func()) func([]redisconn.Call) {
	var done atomic.Bool
	return func(calls []redisconn.Call) {
		if slices.ContainsFunc(calls, matches) && done.CompareAndSwap(false, true) {
			do()
		}
	}
}

// writeOf matches a call that gives a client overrides.
func (r *rig) writeOf(client string) func(redisconn.Call) bool {
	return func(call redisconn.Call) bool {
		return call.Keys[0] == r.key(client) && strings.Contains(strings.Join(call.Args, ""), "!override")
	}
}
