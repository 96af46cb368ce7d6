//go:build bench

package bench

import (
	"testing"

	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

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

func withRedis(t *testing.T, name string) *contender {
	redis := redistest.Start(t)
	return &contender{name: name, redis: redis, route: proxytest.Route{Zones: zone(redis.URL())}}
}

func withBuiltIn(t *testing.T, name string, n int) *contender {
	redis := redistest.Start(t)
	return &contender{name: name, redis: redis, route: proxytest.Route{Middlewares: builtIn(n, redis.Addr)}}
}

func TestCaddy(t *testing.T) {
	bare := &contender{name: "no limiter"}
	local := &contender{name: "peakquota in process", route: proxytest.Route{Zones: zone("")}}
	shared := withRedis(t, "peakquota with Redis")
	newRace(t, proxytest.Caddy).run(t, local, bare, shared)

	atLeast("Caddy with Redis: throughput against no limiter", shared.perSecond.over(bare.perSecond), 0.8)
	atLeast("Caddy in process: throughput against no limiter", local.perSecond.over(bare.perSecond), 0.9)
}

func TestTraefik(t *testing.T) {
	bare := &contender{name: "no limiter"}
	plugin := withRedis(t, "peakquota with Redis")
	one, two := withBuiltIn(t, "one built-in limit", 1), withBuiltIn(t, "two built-in limits", 2)
	newRace(t, proxytest.Traefik).run(t, bare, one, plugin, two)

	atLeast("Traefik: throughput against two built-in limits", plugin.perSecond.over(two.perSecond), 1.2)
	atLeast("Traefik: throughput against one built-in limit", plugin.perSecond.over(one.perSecond), 0.85)
	atMost("Traefik: Redis CPU per decision against one built-in limit", plugin.redisCPU.over(one.redisCPU), 0.5)
}

func TestFlood(t *testing.T) {
	plugin, one := withRedis(t, "peakquota, flooded"), withBuiltIn(t, "one built-in limit, flooded", 1)
	flood := newRace(t, proxytest.Traefik)
	flood.clients = 1
	flood.run(t, plugin, one)

	atLeast("Refused flood in Traefik: throughput against the built-in", plugin.perSecond.over(one.perSecond), 1)
	atMost("Refused flood: Redis calls per 100 requests", plugin.called, 1)
}
