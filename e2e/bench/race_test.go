//go:build bench

package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

var seconds = flag.Int("seconds", 6, "how many turns of a second each proxy has in a round")

// A race compares ways of limiting in one kind of proxy.
type race struct {
	kind    proxytest.Kind
	backend string
	clients int // 1 for a flood, which is nearly all refused

	// thenAllNew ends each round with turns in which every request comes from a new client.
	thenAllNew bool
}

// A contender is a proxy with one way of limiting.
type contender struct {
	name   string
	route  proxytest.Route
	redis  *redistest.Server // its own, if it needs one
	tokens string            // see crowd

	flush func(t *testing.T) // empties its Redis, if that must keep something

	proxy *proxytest.Proxy
	round tally

	figures
	allNew figures
}

// figures are a contender's results under one load.
type figures struct {
	perSecond, p50, p99, proxyCPU, redisCPU, called series
}

// A tally is a contender's turns in one round.
type tally struct {
	began                      time.Time
	decidedBefore              float64
	sent                       int // includes those that were under way when a turn ended
	requests, refused, seconds float64
	proxyCPU, redisCPU, calls  float64
	p50, p99                   series
}

// newRace has enough clients that none of them uses up a burst of 20.
func newRace(t *testing.T, kind proxytest.Kind) *race {
	r := &race{kind: kind, backend: startBackend(t)}
	unlimited := r.launch(t, proxytest.Route{})
	defer unlimited.Stop()
	probe := load(t, unlimited.URL, crowd{name: "probe", clients: 1})
	r.clients = max(10_000, int(probe.requests)**seconds/10)
	return r
}

// run gives the contenders short turns, in one order and then in reverse, so that a drift in the
// machine's speed affects all alike. Those to be compared should be neighbours. Each round has new
// proxies, as two processes with one config can differ in speed for as long as they run.
func (r *race) run(t *testing.T, contenders ...*contender) {
	order := slices.Clone(contenders)
	for range *rounds {
		for _, c := range order {
			c.proxy = r.launch(t, c.route)
			c.warmUp(t, r.clients)
		}
		takeTurns(t, order, *seconds, crowd{name: "known", clients: r.clients})
		for _, c := range order {
			c.add(c.round)
		}
		if r.thenAllNew {
			takeTurns(t, order, min(*seconds, 4), crowd{name: "new"})
			for _, c := range order {
				c.allNew.add(c.round)
			}
		}
		for _, c := range order {
			c.proxy.Stop()
		}
	}
	rows := []string{fmt.Sprintf("%s, %d clients\tREQUESTS/S\tP50 MS\tP99 MS\tPROXY µs\tREDIS µs\tCALLS/100", r.kind, r.clients)}
	for _, c := range contenders {
		rows = append(rows, c.row(c.name))
		if r.thenAllNew {
			rows = append(rows, c.allNew.row(c.name+", every client new"))
		}
	}
	printTable(rows...)
}

// takeTurns leaves each contender's tally in its field round.
func takeTurns(t *testing.T, order []*contender, turns int, from crowd) {
	for _, c := range order {
		c.startAfresh(t)
	}
	for range turns {
		for _, c := range order {
			c.takeTurn(t, from)
		}
		slices.Reverse(order)
	}
	for _, c := range order {
		c.check(t, from.clients)
	}
}

func (r *race) launch(t *testing.T, route proxytest.Route) *proxytest.Proxy {
	route.Backend = r.backend
	o := proxytest.Options{Env: []string{"GOGC=off", "GOMEMLIMIT=400MiB"}, TrustedProxies: []string{"127.0.0.1/32"}}
	if r.kind == proxytest.Traefik {
		o.Args = []string{"--api.debug=false"} // It would record a stack whenever a goroutine blocks.
	}
	proxy := proxytest.Launch(t, r.kind, o)
	name, config := "bench.yml", proxy.Render(route)
	if r.kind == proxytest.Caddy {
		// Caddy's default of 32 would have half the requests dial the backend.
		name, config = "Caddyfile", strings.Replace(config, r.backend, r.backend+" {\ntransport http {\nkeepalive_idle_conns_per_host 200\n}\n}", 1)
	}
	if err := proxy.LoadRaw(t, name, config); err != nil {
		t.Fatal(err)
	}
	return proxy
}

// warmUp loads the proxy until its heap has reached the limit. Until then it pays for page
// faults, and a contender that allocates more slowly would pay for longer. Every client is
// seen at least once, so the proxy knows its names and has verified its token.
func (c *contender) warmUp(t *testing.T, clients int) {
	from := crowd{"known", max(clients, 10_000), 0, c.tokens}
	for before := 0.0; residentPages(t, c.proxy.PID()) > 1.02*before || from.sent < from.clients; {
		before = residentPages(t, c.proxy.PID())
		from.sent += int(load(t, c.proxy.URL, from).requests)
	}
}

func (c *contender) startAfresh(t *testing.T) {
	if c.flush != nil {
		c.flush(t)
	} else if c.redis != nil {
		c.redis.Do("flushall")
	}
	if c.redis != nil {
		c.redis.Do("config", "resetstat")
	}
	c.round = tally{began: time.Now(), decidedBefore: c.decided(t)}
}

func (c *contender) takeTurn(t *testing.T, from crowd) {
	from.sent, from.tokens = c.round.sent, c.tokens
	proxyCPU := cpu(t, c.proxy.PID())
	storeCPU, calls := c.redisWork(t)
	turn := load(t, c.proxy.URL, from)
	storeCPUAfter, callsAfter := c.redisWork(t)

	sum := &c.round
	sum.proxyCPU += cpu(t, c.proxy.PID()) - proxyCPU
	sum.redisCPU += storeCPUAfter - storeCPU
	sum.calls += callsAfter - calls
	sum.sent += int(turn.requests) + connections
	sum.requests += turn.requests
	sum.refused += turn.refused
	sum.seconds += turn.seconds
	sum.p50, sum.p99 = append(sum.p50, turn.p50), append(sum.p99, turn.p99)
}

// check fails unless the limiter has really been at work.
func (c *contender) check(t *testing.T, clients int) {
	sum, flood := c.round, clients == 1
	if clients == 0 {
		clients = int(sum.requests)
	}
	bursts := 1
	if c.route.Middlewares != nil {
		bursts = *seconds // The built-in's key can expire between turns.
	}
	mayPass := float64(21*bursts) + time.Since(sum.began).Seconds()
	switch {
	case flood && sum.requests-sum.refused > mayPass, !flood && sum.refused > 0:
		t.Fatalf("%s: %v of %v requests were refused", c.name, sum.refused, sum.requests)
	case c.route.Zones != nil && c.decided(t)-sum.decidedBefore < sum.requests:
		t.Fatalf("%s: some requests were not decided", c.name)
	case c.route.Zones != nil && c.proxy.Metric(t, "peakquota_store_errors_total") > 0:
		t.Fatalf("%s fell back on on_error", c.name)
	case sum.calls < float64(len(c.route.Middlewares))*sum.requests && !flood,
		c.redis != nil && c.keysMade(t) < min(float64(clients), sum.requests)/2:
		t.Fatalf("%s did not count in Redis", c.name)
	}
}

func (f *figures) add(sum tally) {
	f.perSecond = append(f.perSecond, sum.requests/sum.seconds)
	f.p50, f.p99 = append(f.p50, sum.p50.median()), append(f.p99, sum.p99.median())
	f.proxyCPU, f.redisCPU = append(f.proxyCPU, sum.proxyCPU/sum.requests), append(f.redisCPU, sum.redisCPU/sum.requests)
	f.called = append(f.called, 100*sum.calls/sum.requests)
}

func (f *figures) row(name string) string {
	return fmt.Sprintf("%s\t%v\t%v\t%v\t%v\t%v\t%v", name, f.perSecond, f.p50, f.p99, f.proxyCPU, f.redisCPU, f.called)
}

func (c *contender) redisWork(t *testing.T) (cpu, calls float64) {
	if c.redis == nil {
		return 0, 0
	}
	return redisCPU(t, c.redis), scriptCalls(t, c.redis)
}

// keysMade includes those that have expired in this round, as the built-in's do between turns.
func (c *contender) keysMade(t *testing.T) float64 {
	return float64(c.redis.Client().DBSize(t.Context()).Val()) + number(t, c.redis.Info("expired_keys"))
}

func (c *contender) decided(t *testing.T) float64 {
	if c.route.Zones == nil {
		return 0
	}
	return c.proxy.Metric(t, "peakquota_requests_total", `result="allowed"`) + c.proxy.Metric(t, "peakquota_requests_total", `result="refused"`)
}
