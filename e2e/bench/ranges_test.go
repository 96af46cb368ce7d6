//go:build bench

package bench

import (
	"strings"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed/overridetest"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
)

// TestCostOfBlockedRanges compares a zone that has 1,000 blocked ranges with one that has none. No client of the load is in them.
func TestCostOfBlockedRanges(t *testing.T) {
	for _, kind := range []proxytest.Kind{proxytest.Caddy, proxytest.Traefik} {
		t.Run(string(kind), func(t *testing.T) {
			none, blocking := withRedis(t, "no ranges", readmeZone), withRedis(t, "1,000 blocked ranges", readmeZone)
			ranges := overridetest.Ranges(1000)
			for i, o := range ranges { // As a client's block, a single address would not outlast the flush.
				ranges[i].Client = strings.Replace(o.Client, "ip:", "range:", 1)
			}
			overridetest.Import(t, blocking.redis.URL(), `{"zone": "api", "capacity": "auto"}`, ranges...)
			blocking.flush = func(t *testing.T) {
				const allButRanges = `local kept = redis.call('GET', KEYS[1]) redis.call('FLUSHALL') return redis.call('SET', KEYS[1], kept)`
				blocking.redis.Do("eval", allButRanges, 1, "peakquota:api:overrides:zone:v1")
				if n := blocking.proxy.Metric(t, "peakquota_overrides", `kind="range"`); n != 1000 {
					t.Fatalf("only %v ranges are in force", n)
				}
			}
			r := newRace(t, kind)
			r.clients, r.thenAllNew = 10_000, true
			r.run(t, none, blocking)
			atLeast("1,000 blocked ranges in "+string(kind)+": throughput against none", blocking.perSecond.over(none.perSecond), 0.9)
			withoutTarget("The same with every client new", blocking.allNew.perSecond.over(none.allNew.perSecond))
		})
	}
}
