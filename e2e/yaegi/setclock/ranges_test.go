package setclock

import (
	"net/http"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/testbed/overridetest"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// These are what a request may allocate on top, while other addresses and ranges are blocked.
const (
	budgetForRanges            = 5
	budgetForRangesOfNewClient = 220
)

func TestAThousandRangesCostOthersLittle(t *testing.T) {
	const zone, sample = `{"zone": "ranges", "capacity": "auto"}`, 64
	server := redistest.Start(t)
	overridetest.Import(t, server.URL(), zone, overridetest.Ranges(1000)...)
	blockAnother := func() {
		overridetest.Import(t, server.URL(), zone, admin.Override{Client: "ip:10.0.0.0", Block: true})
	}

	withSetClock(t, func(t *testing.T, r *rig) {
		open := func(name string) http.Handler {
			return r.Middleware(t.Context(), t, backend, proxytest.ReadmeZone(name, server.URL()).Middleware(), name+"@file")
		}
		limiter, plain := open("ranges"), open("none")
		abuser, w := newClients(sample, 1)[0], &response{header: http.Header{}}
		abuser.RemoteAddr = "9.0.15.1:1"
		if limiter.ServeHTTP(w, abuser); w.status != http.StatusTooManyRequests {
			t.Fatalf("an address in a blocked range got %d", w.status)
		}

		others := newClients(0, sample)
		send(t, plain, 1, newClients(sample, 1))
		send(t, limiter, 1, newClients(sample, 1))
		first := allocations(t, limiter, 1, others) - allocations(t, plain, 1, others)
		extra := allocations(t, limiter, 1, others) - allocations(t, plain, 1, others)
		if t.Logf("the ranges cost a request %.0f allocations, and a client's first request %.0f", extra, first); extra > budgetForRanges || first > budgetForRangesOfNewClient {
			t.Errorf("the budgets are %d and %d", budgetForRanges, budgetForRangesOfNewClient)
		}

		r.offTheClock(blockAnother)
		w.status = 0
		time.Sleep(time.Second)
		if limiter.ServeHTTP(w, others[0]); w.status != http.StatusTooManyRequests {
			t.Errorf("a known address got %d after it was blocked", w.status)
		}
		extra = allocations(t, limiter, 1, others[1:]) - allocations(t, plain, 1, others[1:])
		if t.Logf("after one more address is blocked, they cost %.0f", extra); extra > budgetForRangesOfNewClient {
			t.Error("the other clients' names were forgotten")
		}
	})
}
