//go:build bench

package bench

import (
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// These benchmarks run each case at two sizes, in turns. Ten times the size may
// cost about ten times as much, and a cost that is quadratic shows as 100.
const (
	fewZones, manyZones = 50, 500
	linearGrowth        = 15
	growthRounds        = 5
)

var traefiks = []proxytest.Kind{proxytest.Traefik, proxytest.Traefik2}

// zoneRoutes returns n routes, each with a zone of its own that has the README's
// policy. Another version changes a limit in every zone.
func zoneRoutes(n int, redis string, version int) []proxytest.Route {
	routes := make([]proxytest.Route, n)
	for i := range routes {
		zone := proxytest.ReadmeZone(fmt.Sprintf("zone%03d", i), redis)
		zone.Limits["address"]["window"] = fmt.Sprint(600+version, "/1m")
		routes[i] = proxytest.Route{Prefix: "/" + zone.Name, Zones: []proxytest.Zone{zone}}
	}
	return routes
}

func millisecondsOf(step func()) float64 {
	start := time.Now()
	step()
	return time.Since(start).Seconds() * 1000
}

// inTurns measures two cases alternately, prints both, and returns the second
// over the first.
func inTurns(what, baseName, otherName string, base, other func() float64) series {
	var bases, others series
	for range growthRounds {
		bases, others = append(bases, base()), append(others, other())
	}
	printTable(what+"\t", fmt.Sprintf("%s\t%v", baseName, bases), fmt.Sprintf("%s\t%v", otherName, others))
	return others.over(bases)
}

// growthWithZones times step in a proxy with few zones and in one with many.
func growthWithZones(t *testing.T, kind proxytest.Kind, what string, step func(*proxytest.Proxy, []proxytest.Route)) {
	timer := func(zones int) func() float64 {
		routes := zoneRoutes(zones, redistest.Start(t).URL(), 0)
		p := proxytest.Start(t, kind, proxytest.Options{}, routes...)
		for _, route := range routes {
			p.Do(t, proxytest.Request{Path: route.Prefix})
		}
		return func() float64 { return millisecondsOf(func() { step(p, routes) }) }
	}
	ratio := inTurns(what+", ms", fmt.Sprint(fewZones, " zones"), fmt.Sprint(manyZones, " zones"), timer(fewZones), timer(manyZones))
	atMost(fmt.Sprintf("%s: %d zones against %d", what, manyZones, fewZones), ratio, linearGrowth)
}

func TestGrowthOfACaddyReload(t *testing.T) {
	growthWithZones(t, proxytest.Caddy, "Caddy reload", func(p *proxytest.Proxy, routes []proxytest.Route) { p.Reload(t, routes...) })
}

func TestGrowthOfAScrape(t *testing.T) {
	for _, kind := range []proxytest.Kind{proxytest.Caddy, proxytest.Traefik} {
		t.Run(string(kind), func(t *testing.T) {
			growthWithZones(t, kind, "Scrape of "+string(kind), func(p *proxytest.Proxy, routes []proxytest.Route) {
				if last := routes[len(routes)-1].Zones[0].Name; !strings.Contains(p.Metrics(t), last) {
					t.Fatalf("the metrics lack %s", last)
				}
			})
		})
	}
}

// oneMiddleware returns a dynamic file in which manyZones routers share the only
// middleware of route.
func oneMiddleware(t *testing.T, p *proxytest.Proxy, route proxytest.Route) string {
	var file map[string]map[string]map[string]map[string]any
	if err := yaml.Unmarshal([]byte(p.Render(route)), &file); err != nil {
		t.Fatal(err)
	}
	routers := file["http"]["routers"]
	for i := 1; i < manyZones; i++ {
		router := maps.Clone(routers["route0"])
		router["rule"] = fmt.Sprintf("Path(`/%d`)", i)
		routers[fmt.Sprint("route", i)] = router
	}
	text, err := yaml.Marshal(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestGrowthOfATraefikReloadWithRouters(t *testing.T) {
	for _, kind := range traefiks {
		t.Run(string(kind), func(t *testing.T) {
			reloader := func(route proxytest.Route) func() float64 {
				p := proxytest.Launch(t, kind, proxytest.Options{})
				file := oneMiddleware(t, p, route)
				reload := func() float64 {
					before := cpu(t, p.PID())
					if err := p.LoadRaw(t, "dynamic.yml", file); err != nil {
						t.Fatal(err)
					}
					time.Sleep(200 * time.Millisecond) // for what the old routers still do
					return (cpu(t, p.PID()) - before) / 1000
				}
				reload()
				return reload
			}
			builtIn := proxytest.Route{Middlewares: []map[string]any{{"rateLimit": map[string]any{"average": 1, "burst": 20}}}}
			what := fmt.Sprintf("Reload of %s, one middleware on %d routers", kind, manyZones)
			ratio := inTurns(what+", ms of CPU", "built-in limiter", "peakquota",
				reloader(builtIn), reloader(zoneRoutes(1, redistest.Start(t).URL(), 0)[0]))
			atMost(what+": CPU against the built-in", ratio, 4)
		})
	}
}

// slowestRequest sends one request after another until done closes, and returns the
// milliseconds that the slowest took.
func slowestRequest(t *testing.T, p *proxytest.Proxy, path string, done <-chan struct{}) float64 {
	slowest := 0.0
	for i := 0; ; i++ {
		select {
		case <-done:
			return slowest
		case <-time.After(5 * time.Millisecond):
		}
		// A new client each time, so that Redis decides every request.
		header := http.Header{"X-Api-Key": {fmt.Sprint(time.Now().UnixNano())}, "X-Forwarded-For": {fmt.Sprint("10.0.0.", i%256)}}
		slowest = max(slowest, millisecondsOf(func() {
			got, err := p.Send(proxytest.Request{Path: path, Header: header})
			if got.Status != http.StatusOK || got.Header.Get("X-RateLimit-Limit") == "" {
				t.Errorf("a request during the reload got %d, %v, %v", got.Status, got.Header, err)
			}
		}))
	}
}

// A request that waits for the reload takes nearly as long as the reload does.
func TestGrowthOfATraefikReloadWithZones(t *testing.T) {
	for _, kind := range traefiks {
		t.Run(string(kind), func(t *testing.T) {
			redis := redistest.Start(t).URL()
			options := proxytest.Options{TrustedProxies: []string{"127.0.0.1/32"}}
			p := proxytest.Start(t, kind, options, zoneRoutes(manyZones, redis, 0)...)
			var reloads, requests series
			for version := 1; version <= 3; version++ {
				routes, done, slowest := zoneRoutes(manyZones, redis, version), make(chan struct{}), make(chan float64, 1)
				go func() { slowest <- slowestRequest(t, p, routes[0].Prefix, done) }()
				reloads = append(reloads, millisecondsOf(func() { p.Reload(t, routes...) }))
				time.Sleep(3 * time.Second) // until the old policies have been closed
				close(done)
				requests = append(requests, <-slowest)
			}
			what := fmt.Sprintf("Reload of %s that changes %d zones", kind, manyZones)
			printTable(what+", ms\t", fmt.Sprintf("the reload\t%v", reloads), fmt.Sprintf("the slowest request\t%v", requests))
			atMost(what+": slowest request against the reload", requests.over(reloads), 0.1)
		})
	}
}

func TestGrowthOfTraefiksHeapWithReloads(t *testing.T) {
	const reloads = 1000
	for _, kind := range traefiks {
		t.Run(string(kind), func(t *testing.T) {
			redis := redistest.Start(t).URL()
			megabytesLeft := func(route func(version int) proxytest.Route) float64 {
				p := proxytest.Start(t, kind, proxytest.Options{}, route(0))
				defer p.Stop()
				before := p.Heap(t)
				for version := 1; version <= reloads; version++ {
					p.Reload(t, route(version))
					p.Do(t, proxytest.Request{Path: "/zone000"})
				}
				time.Sleep(5 * time.Second) // until the old policies have been closed
				p.Heap(t)                   // Finalizers hold some of it through one collection.
				return float64(p.Heap(t)-before) / 1e6
			}
			builtIn := megabytesLeft(func(version int) proxytest.Route {
				return proxytest.Route{Middlewares: []map[string]any{{"rateLimit": map[string]any{"average": 600 + version}}}}
			})
			plugin := megabytesLeft(func(version int) proxytest.Route { return zoneRoutes(1, redis, version)[0] })
			what := fmt.Sprintf("Heap of %s after %d changed reloads, MB", kind, reloads)
			printTable(what+"\t", fmt.Sprintf("built-in limiter\t%.1f", builtIn), fmt.Sprintf("peakquota\t%.1f", plugin))
			atMost(what+" above the built-in", series{plugin - builtIn}, 10)
		})
	}
}

// blockAddresses gives n addresses an override, much faster than the CLI would.
func blockAddresses(t *testing.T, redis, zone string, n int) {
	config, err := redisconn.ParseURL(redis)
	if err != nil {
		t.Fatal(err)
	}
	config.Timeout = time.Minute
	p, err := policy.Decode(`{"zone": "` + zone + `", "limits": {"address": {"window": "600/1m"}}}`)
	if err != nil {
		t.Fatal(err)
	}
	conn := goredis.Dial(config)
	defer conn.Close()
	support := admin.New(p, config, conn)
	for i := range n {
		client, err := support.AddressClient(fmt.Sprintf("10.0.%d.%d", i/256, i%256))
		if err == nil {
			_, err = support.SetOverrides(client, []admin.Override{{Block: true}}, time.Hour)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestGrowthOfAnOverride(t *testing.T) {
	const runs = 10
	cli := testbed.Build(t, "./cmd/peakquota")
	timer := func(overrides int) func() float64 {
		redis := redistest.Start(t).URL()
		routes := zoneRoutes(1, redis, 0)
		zone := routes[0].Zones[0].Name
		proxytest.Start(t, proxytest.Caddy, proxytest.Options{}, routes...)
		blockAddresses(t, redis, zone, overrides)
		override := func() ([]byte, error) {
			return exec.Command(cli, "override", zone, "--ip", "192.0.2.1", "--block", "--redis", redis).CombinedOutput()
		}
		testbed.Eventually(t, time.Minute, "Caddy to publish its zone", func() bool {
			_, err := override()
			return err == nil
		})
		return func() float64 {
			return millisecondsOf(func() {
				for range runs {
					if out, err := override(); err != nil {
						t.Fatalf("%v: %s", err, out)
					}
				}
			}) / runs
		}
	}
	ratio := inTurns("peakquota override, ms", "10 in the zone", "10,000 in the zone", timer(10), timer(10_000))
	atMost("One override: 10,000 in the zone against 10", ratio, 1.5)
}
