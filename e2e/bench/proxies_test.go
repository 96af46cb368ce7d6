//go:build bench

package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

var seconds = flag.Int("seconds", 3, "how long each contender runs in a round")

// limits is the reference policy with all four limits active at once.
var limits = proxytest.Limits{
	"minute":    {"window": "30/1m"},
	"burst":     {"bucket": "1/1s", "burst": "20"},
	"peak":      {"quota": "150", "during": "00:00-24:00"},
	"two-hours": {"window": "150/2h"},
}

func zone(redis string) []proxytest.Zone {
	return []proxytest.Zone{{Name: "api", Redis: redis, Limits: limits,
		Settings: proxytest.Settings{"key": "header:X-Api-Key", "timezone": "Europe/Amsterdam"}}}
}

// builtIn is n of Traefik's own Redis limiter, each like the policy's bucket.
func builtIn(n int, redis string) []map[string]any {
	var chain []map[string]any
	for range n {
		chain = append(chain, map[string]any{"rateLimit": map[string]any{
			"average": 1, "period": "1s", "burst": 20,
			"sourceCriterion": map[string]any{"requestHeaderName": "X-Api-Key"},
			"redis":           map[string]any{"endpoints": []string{redis}},
		}})
	}
	return chain
}

// A contender is a proxy with one way of limiting.
type contender struct {
	name  string
	route proxytest.Route
	flood bool // one client, and so nearly all refused

	proxy                                           *proxytest.Proxy
	perSecond, p50, p99, proxyCPU, redisCPU, called series
}

// race runs the contenders in turn, there and back. A machine's speed drifts, so those
// to be compared should be neighbours. Each run has a new proxy and an empty Redis, so
// that the in-process store does not carry more clients than Redis does.
func race(t *testing.T, kind proxytest.Kind, redis *redistest.Server, contenders ...*contender) {
	backend := startBackend(t)
	unlimited := &contender{}
	unlimited.start(t, kind, backend)
	// Enough that none of them uses up a burst of 20.
	clients := max(10_000, int(load(t, unlimited.proxy.URL, "probe", 1, 2).perSecond)**seconds/12)
	unlimited.proxy.Stop()

	order := slices.Clone(contenders)
	for range *rounds {
		for _, c := range order {
			c.start(t, kind, backend)
			c.warmUp(t, clients)
			c.measure(t, redis, clients)
			c.proxy.Stop()
		}
		slices.Reverse(order)
	}
	rows := []string{fmt.Sprintf("%s, %d clients\tREQUESTS/S\tP50 MS\tP99 MS\tPROXY µs\tREDIS µs\tCALLS/100", kind, clients)}
	for _, c := range contenders {
		rows = append(rows, fmt.Sprintf("%s\t%v\t%v\t%v\t%v\t%v\t%v", c.name, c.perSecond, c.p50, c.p99, c.proxyCPU, c.redisCPU, c.called))
	}
	printTable(rows...)
}

func (c *contender) start(t *testing.T, kind proxytest.Kind, backend string) {
	c.route.Backend = backend
	o := proxytest.Options{Env: []string{"GOGC=off", "GOMEMLIMIT=400MiB"}}
	if kind == proxytest.Traefik {
		o.Args = []string{"--api.debug=false"} // It would record a stack whenever a goroutine blocks.
	}
	c.proxy = proxytest.Launch(t, kind, o)
	name, config := "bench.yml", c.proxy.Render(c.route)
	if kind == proxytest.Caddy {
		// Caddy's default of 32 would have half the requests dial the backend.
		name, config = "Caddyfile", strings.Replace(config, backend, backend+" {\ntransport http {\nkeepalive_idle_conns_per_host 200\n}\n}", 1)
	}
	if err := c.proxy.LoadRaw(t, name, config); err != nil {
		t.Fatal(err)
	}
}

// warmUp loads the proxy until its heap has reached the limit. Until then it pays for page
// faults, and a contender that allocates more slowly would pay for longer.
func (c *contender) warmUp(t *testing.T, clients int) {
	for before := 0.0; residentPages(t, c.proxy.PID()) > 1.02*before; {
		before = residentPages(t, c.proxy.PID())
		load(t, c.proxy.URL, "warm-up", clients, 1)
	}
}

func (c *contender) measure(t *testing.T, redis *redistest.Server, clients int) {
	if c.flood {
		clients = 1
	}
	redis.Do("flushall")
	decided := c.decided(t)
	proxyCPU, storeCPU, calls := cpu(t, c.proxy.PID()), redisCPU(t, redis), scriptCalls(t, redis)
	r := load(t, c.proxy.URL, "measured", clients, *seconds)
	proxyCPU, storeCPU, calls = cpu(t, c.proxy.PID())-proxyCPU, redisCPU(t, redis)-storeCPU, scriptCalls(t, redis)-calls

	switch usesRedis := c.route.Middlewares != nil || (c.route.Zones != nil && c.route.Zones[0].Redis != ""); {
	case c.flood && r.requests-r.refused > float64(25+*seconds), !c.flood && r.refused > 0:
		t.Fatalf("%s: %v of %v requests were refused", c.name, r.refused, r.requests)
	case c.route.Zones != nil && c.decided(t)-decided < r.requests:
		t.Fatalf("%s: some requests were not decided", c.name)
	case c.route.Zones != nil && c.proxy.Metric(t, "peakquota_store_errors_total") > 0:
		t.Fatalf("%s fell back on on_error", c.name)
	case calls < float64(len(c.route.Middlewares))*r.requests && !c.flood,
		usesRedis && redis.Client().DBSize(t.Context()).Val() < int64(min(float64(clients), r.requests)/2):
		t.Fatalf("%s did not count in Redis", c.name)
	}
	c.perSecond, c.p50, c.p99 = append(c.perSecond, r.perSecond), append(c.p50, r.p50), append(c.p99, r.p99)
	c.proxyCPU, c.redisCPU = append(c.proxyCPU, proxyCPU/r.requests), append(c.redisCPU, storeCPU/r.requests)
	c.called = append(c.called, 100*calls/r.requests)
}

func (c *contender) decided(t *testing.T) float64 {
	if c.route.Zones == nil {
		return 0
	}
	return c.proxy.Metric(t, "peakquota_requests_total", `result="allowed"`) + c.proxy.Metric(t, "peakquota_requests_total", `result="refused"`)
}

func TestCaddy(t *testing.T) {
	redis := redistest.Start(t)
	bare := &contender{name: "no limiter"}
	local := &contender{name: "peakquota in process", route: proxytest.Route{Zones: zone("")}}
	shared := &contender{name: "peakquota with Redis", route: proxytest.Route{Zones: zone(redis.URL())}}
	race(t, proxytest.Caddy, redis, local, bare, shared)

	atLeast("Caddy with Redis: throughput against no limiter", shared.perSecond.over(bare.perSecond), 0.8)
	atLeast("Caddy in process: throughput against no limiter", local.perSecond.over(bare.perSecond), 0.9)
}

func TestTraefik(t *testing.T) {
	redis := redistest.Start(t)
	bare := &contender{name: "no limiter"}
	plugin := &contender{name: "peakquota with Redis", route: proxytest.Route{Zones: zone(redis.URL())}}
	one := &contender{name: "one built-in limit", route: proxytest.Route{Middlewares: builtIn(1, redis.Addr)}}
	two := &contender{name: "two built-in limits", route: proxytest.Route{Middlewares: builtIn(2, redis.Addr)}}
	pluginFlood := &contender{name: "peakquota, flooded", route: plugin.route, flood: true}
	oneFlood := &contender{name: "one built-in limit, flooded", route: one.route, flood: true}
	race(t, proxytest.Traefik, redis, bare, one, plugin, two, pluginFlood, oneFlood)

	atLeast("Traefik: throughput against two built-in limits", plugin.perSecond.over(two.perSecond), 1.2)
	atLeast("Traefik: throughput against one built-in limit", plugin.perSecond.over(one.perSecond), 0.85)
	atMost("Traefik: Redis CPU per decision against one built-in limit", plugin.redisCPU.over(one.redisCPU), 0.5)
	atLeast("Refused flood in Traefik: throughput against the built-in", pluginFlood.perSecond.over(oneFlood.perSecond), 1)
	atMost("Refused flood: Redis calls per 100 requests", pluginFlood.called, 1)
}
