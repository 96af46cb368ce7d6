package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
)

func TestSupportWork(t *testing.T) {
	eachBackend(t, []backend{redis8, cluster}, func(t *testing.T, on base) {
		r := newRig(t, on, `"key": "header:X-Key", "limits": {"address": {"window": "100/1h", "key": "ip"},
			"burst": {"bucket": "1/1h", "burst": 4}, "hour": {"window": "2/1h"}}`)
		a := r.admin()
		alice := must(a.KeyClients(" alice\n"))[0]
		expect(t, "counted before any request", must(a.Inspect(alice)).Counted, false)
		expect(t, "client", r.ask("alice").Client, alice.ID)
		for range 2 {
			standing := must(a.Inspect(alice))
			expect(t, "standing", fmt.Sprint(standing.Counted, len(standing.Limits), standing.Limits[1].Remaining), "true 2 1")
		}
		r.ask("alice")
		expect(t, "over the limit", r.ask("alice").Status, 429)

		r.override(t, alice, time.Minute, admin.Override{Limit: "hour", Size: 30}, admin.Override{Limit: "burst", Size: 8})
		h := headersOf(r.ask("alice"))
		expect(t, "policy", h.Get("RateLimit-Policy"), `"address";q=100;w=3600, "burst";q=8;w=14400, "hour";q=30;w=3600`)
		expect(t, "counts", h.Get("RateLimit"), `"address";r=97;t=3599, "burst";r=5;t=1799, "hour";r=27;t=3599`)
		expect(t, "another client's limit", headersOf(r.ask("bob")).Get("X-RateLimit-Limit"), "2")

		expect(t, "reset", must(a.Reset(alice)), true)
		expect(t, "remaining after a reset", r.ask("alice").Remaining, 7)
		expect(t, "listed", len(must(a.Overrides())), 2)
		r.pass(time.Minute)
		expect(t, "remaining once it has lapsed", r.ask("alice").Remaining, 0)
		expect(t, "listed then", len(must(a.Overrides())), 0)

		r.override(t, alice, time.Hour, admin.Override{Unlimited: true})
		expect(t, "limits of an unlimited client", headersOf(r.ask("alice")).Get("RateLimit-Policy"), `"address";q=100;w=3600`)
		r.override(t, alice, 24*time.Hour, admin.Override{Block: true})
		expect(t, "a blocked client's wait", r.ask("alice").RetryAfter, 86399)
		expect(t, "cleared", must(a.ClearOverrides(alice))[0].Block, true)
		r.pass(time.Second)
		expect(t, "counts survive all that", fmt.Sprint(r.ask("alice").Violated), "[hour]")
	})
}

func TestABlockHoldsOutsideTheSchedule(t *testing.T) {
	r, _ := newRedisRig(t, `"timezone": "UTC", "limits": {"peak": {"quota": 5, "during": "12:00-14:00"}}`)
	r.override(t, must(r.admin().AddressClient("::ffff:192.0.2.1")), time.Hour, admin.Override{Block: true})
	h := headersOf(r.ask(""))
	expect(t, "headers", h.Get("RateLimit-Policy")+" "+h.Get("Retry-After"), `"peak";q=0 3599`)
}

func TestABadOverrideChangesNothing(t *testing.T) {
	r, server := newRedisRig(t, `"key": "bearer", "limits": {"address": {"window": "9/1m", "key": "ip"}, "b": {"bucket": "1/366d"}}`)
	client := must(r.admin().KeyClients("token"))[0]
	for want, o := range map[string]admin.Override{
		"has no limit":             {Limit: "typo", Size: 5},
		"does not count by":        {Limit: "address", Size: 5},
		"a size is from 1":         {Limit: "b"},
		"too large to count exact": {Limit: "b", Size: 1e9},
	} {
		err := errOf(r.admin().SetOverrides(client, []admin.Override{{Limit: "b", Size: 2}, o}, time.Hour))
		expect(t, want, strings.Contains(fmt.Sprint(err), want), true)
	}
	expect(t, "keys", server.Client().DBSize(t.Context()).Val(), 0)
}

func TestTheAdminNamesClientsAsRequestsDo(t *testing.T) {
	t.Parallel()
	on := connect(t, redis8.start(t))
	for key, c := range map[string]struct{ header, sent, typed, shown string }{
		"bearer":          {"Authorization", "bearer abc", "Bearer abc", "bearer=abc"},
		"cookie:sid":      {"Cookie", "sid=a%2Fb", "a/b", "cookie:sid=a/b"},
		"host":            {"X-None", "", "EXAMPLE.com", "host=example.com"},
		"ip+header:X-Key": {"X-Key", "a+b", "192.0.2.1+a+b", "ip+header:X-Key=192.0.2.1+a%2Bb"},
	} {
		r := newRig(t, on, `"key": "`+key+`", "show_keys": true, "limits": {"m": {"window": "1/1m"}}`)
		a := r.admin()
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.Header.Set(c.header, c.sent)
		d := r.decide(request)
		expect(t, key+" by its value", must(a.KeyClients(c.typed))[0].ID, d.Client)
		expect(t, key+" by its shown name", must(a.NamedClient(c.shown)).ID, d.Client)
		expect(t, key+" by its fingerprint", fmt.Sprint(must(a.NamedClient(d.Client)).Limits), "[m]")
	}
}
