package setclock

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed/golden"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// budgetForBlocks is what a request may allocate on top, while a key in its zone is blocked.
const budgetForBlocks = 140

func TestManyBlocksLoadAndCostOthersLittle(t *testing.T) {
	const blocked, sample = 2000, 64
	server := redistest.Start(t)
	entry := func(tag string) string {
		return golden.Bytes(fmt.Sprintf("%08x%012x%040x", len(tag), time.Now().Add(time.Hour).UnixMilli(), 0)) + tag
	}
	// The blocks are as 11a4921 stores them. Their clients send keys, and meet no limit by address.
	abusers, index, pairs := newClients(sample, blocked), "\x01", []any{"mset"}
	for _, r := range abusers {
		client := "ip:" + strings.TrimSuffix(r.RemoteAddr, ":40000")
		index, pairs = index+entry("i"+client), append(pairs, "peakquota:blocks:"+client, "\x01"+entry("!override:block"))
	}
	const key = "key:dce2548755420ffcc7240f0cef72390e"
	index, pairs = index+entry("i"+key), append(pairs, "peakquota:blocks:"+key, "\x01"+entry("!override:block"))
	server.Do(append(pairs, "peakquota:blocks:overrides", index)...)

	withSetClock(t, func(t *testing.T, r *rig) {
		open := func(name string) http.Handler {
			z := proxytest.ReadmeZone(name, server.URL())
			delete(z.Limits, "address")
			return r.Middleware(t.Context(), t, backend, z.Middleware(), name+"@file")
		}
		limiter := open("blocks")
		for i := 0; i < blocked; i += 37 { // The first of these requests waits for the list.
			w := &response{header: http.Header{}}
			if limiter.ServeHTTP(w, abusers[i]); w.status != http.StatusTooManyRequests {
				t.Fatalf("the blocked address %s got %d", abusers[i].RemoteAddr, w.status)
			}
		}

		others := newClients(0, sample)
		cost := func(h http.Handler) float64 {
			send(t, h, 1, others)
			return allocations(t, h, 1, others)
		}
		extra := cost(limiter) - cost(open("none"))
		if t.Logf("blocks cost another client's request %.0f allocations", extra); extra > budgetForBlocks {
			t.Errorf("that is over the budget of %d", budgetForBlocks)
		}
	})
}
