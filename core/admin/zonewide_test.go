package admin_test

import (
	"errors"
	"fmt"
	"math/rand"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core"
	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
	"github.com/peakquota/peakquota/internal/testbed/timeline"
)

// give sets overrides for a client or a group, by its name in a list.
func (r *rig) give(name string, lasting time.Duration, overrides ...admin.Override) {
	r.t.Helper()
	expect(r.t, "setting overrides of "+name, errOf(r.admin().SetOverrides(must(r.admin().NamedClient(name)), overrides, lasting)), nil)
	r.pass(500 * time.Millisecond) // A poll is due.
}

// play sends requests and checks the responses. Each line is written as in a timeline.
func (r *rig) play(lines ...string) {
	r.t.Helper()
	handler := r.zone.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }))
	for _, line := range lines {
		if err := timeline.CheckRequest(line, func(request *http.Request) *http.Response {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, request)
			return w.Result()
		}); err != nil {
			r.t.Fatalf("%s\n%v", line, err)
		}
	}
}

func size(limit string, n int64) admin.Override { return admin.Override{Limit: limit, Size: n} }

func closed(path string) admin.Override { return admin.Override{Block: true, Path: path} }

var (
	block  = admin.Override{Block: true}
	shadow = admin.Override{Shadow: true}
)

// listing writes overrides as "all m=5, plan:pro /a block".
func listing(overrides []admin.Override) string {
	var texts []string
	for _, o := range overrides {
		what := describe([]admin.Override{o})
		if o.Shadow {
			what = "shadow"
		}
		texts = append(texts, strings.Join(strings.Fields(o.Client+" "+o.Path+" "+what), " "))
	}
	return strings.Join(texts, ", ")
}

const withPlans = `"key": "header:K", "plans": "free,pro", "plan": "header:P", "status_path": "/status",
	"limits": {"m": {"window": "3/1h", "sizes": "pro=30", "size_from": "header:S"}}`

func TestTheMostSpecificSizeWins(t *testing.T) {
	eachBackend(t, everyLua, func(t *testing.T, on base) {
		r := newRig(t, on, withPlans)
		inspected := func(plan string) int64 {
			return must(r.admin().InspectPlan(must(r.admin().NamedClient("header:K=a")), plan)).Limits[0].Size
		}
		r.give("header:K=own", 3*time.Hour, size("m", 7))
		r.give("plan:pro", 2*time.Hour, size("m", 50))
		r.give("all", 3*time.Hour, size("m", 10))
		r.give("all", time.Hour, size("m", 20))
		r.play(
			"GET / | K: a => 200 | X-RateLimit-Limit: 20",
			"GET / | K: a | S: 999 => 200 | X-RateLimit-Limit: 20",
			"GET / | K: a | P: pro => 200 | X-RateLimit-Limit: 50",
			"GET / | K: own | P: pro => 200 | X-RateLimit-Limit: 7",
			`GET /status | K: a | P: pro => 200 | Body: "limit":50,"remaining":47`)
		expect(t, "inspect", fmt.Sprint(inspected("free"), inspected("pro")), "20 50")
		expect(t, "the list", listing(must(r.admin().ZoneWide())), "all m=20, all (m=10), plan:pro m=50")
		r.pass(time.Hour)
		r.play("GET / | K: a => 200 | X-RateLimit-Limit: 10", "GET / | K: a | P: pro => 200 | X-RateLimit-Limit: 50")
		r.pass(time.Hour)
		r.play("GET / | K: a | P: pro => 200 | X-RateLimit-Limit: 10")
		r.pass(time.Hour)
		r.play("GET / | K: a | P: pro => 200 | X-RateLimit-Limit: 30", "GET / | K: a | S: 999 => 200 | X-RateLimit-Limit: 999")
	})
}

func TestCountsOutliveASizeForAll(t *testing.T) {
	t.Parallel()
	on := connect(t, redis8.start(t))
	for _, limit := range []string{`"window": "2/1d"`, `"bucket": "1/1d", "burst": 2`, `"quota": "2/month"`, `"concurrent": 2`, `"window": "2/1d", "key": "global"`} {
		t.Run(limit, func(t *testing.T) {
			r := newRig(t, on, `"timezone": "UTC", "limits": {"m": {`+limit+`}}`)
			passes := func(n int) (passed int) {
				for range n {
					if r.ask("").Status == 0 { // It never finishes, so it keeps its place.
						passed++
					}
				}
				return passed
			}
			expect(t, "before", passes(3), 2)
			r.give("all", 5*time.Second, size("m", 5))
			expect(t, "half a second after a refusal", passes(2), 2)
			r.pass(5 * time.Second)
			expect(t, "after the raise", passes(1), 0)
			r.give("all", 5*time.Second, size("m", 5))
			expect(t, "under a second raise", passes(3), 1)
		})
	}
}

func TestAWaitEndsWithTheSizeThatCausesIt(t *testing.T) {
	eachBackend(t, everyLua, func(t *testing.T, on base) {
		r := newRig(t, on, withPlans)
		r.give("all", 10*time.Minute, size("m", 4))
		r.play(
			"4 x GET / | K: raised => 200", "2 x GET / | K: raised => 429 | Retry-After: 3600",
			"4 x GET / | K: lowered | P: pro => 200", "2 x GET / | K: lowered | P: pro => 429 | Retry-After: 600")
		r.pass(10 * time.Minute)
		r.play("GET / | K: lowered | P: pro => 200 | X-RateLimit-Remaining: 25")
	})
}

func TestALoweredSizeBansNobody(t *testing.T) {
	eachBackend(t, everyLua, func(t *testing.T, on base) {
		for _, outage := range []bool{false, true} {
			r, down := newFailingRig(t, on, `"key": "header:K", "plans": "free,pro", "plan": "header:P", "costs": ["3 /dear"],
				"limits": {"w": {"window": "5/1h", "ban": "1d", "sizes": "pro=3"}}`)
			r.give("header:K=own", time.Hour, size("w", 1))
			r.give("plan:pro", time.Minute, size("w", 4))
			r.give("all", time.Minute, size("w", 2))
			r.play("GET / | K: own => 200")
			if down.Store(outage); outage {
				r.play("GET / | K: own => 200") // The process counts from zero.
			}
			r.play("2 x GET / | K: a => 200", "GET / | K: a => 429 | Retry-After: 60", "GET /dear | K: b => 429 | Retry-After: 60",
				"4 x GET / | K: raised | P: pro => 200", "GET / | K: raised | P: pro => 429 | Retry-After: 86400",
				"GET / | K: own => 429 | Retry-After: 86400")
			r.pass(time.Minute)
			r.play("3 x GET / | K: a => 200", "GET / | K: a => 429 | Retry-After: 86400", "GET /dear | K: b => 200")
		}
	})
}

func TestTheEndOfARaiseBansNobody(t *testing.T) {
	eachBackend(t, everyLua, func(t *testing.T, on base) {
		for _, outage := range []bool{false, true} {
			for _, raised := range []string{"all", "header:K=a"} {
				r, down := newFailingRig(t, on, `"key": "header:K", "limits": {"w": {"window": "2/1h", "ban": "1d"}}`)
				r.give(raised, time.Minute, size("w", 9))
				if outage {
					r.play("GET / | K: a => 200") // The process learns of the override, and then counts from zero.
					down.Store(true)
				}
				r.play("5 x GET / | K: a => 200")
				r.pass(time.Minute)
				r.play("2 x GET / | K: a => 429 | Retry-After: 3540")
				r.pass(59 * time.Minute)
				r.play("2 x GET / | K: a => 200", "GET / | K: a => 429 | Retry-After: 86400")
			}
		}
	})
}

func TestASizeOfZeroBansNobody(t *testing.T) {
	eachBackend(t, everyLua, func(t *testing.T, on base) {
		r, down := newFailingRig(t, on, `"key": "header:K", "costs": ["2 /b/dear"],
			"limits": {"b": {"bucket": "5/1h", "paths": "/b*"}, "w": {"window": "5/1h", "ban": "1d", "paths": "/w"}}`)
		r.give("header:K=own", time.Hour, size("b", 1))
		for _, outage := range []bool{false, true} {
			r.give("all", time.Minute, size("b", 0), size("w", 0))
			r.play("GET /b/dear | K: own => 429", "GET / | K: a => 200")
			down.Store(outage)
			r.play("2 x GET /b | K: a => 429 | Retry-After: 60 | X-RateLimit-Limit: 0 | Body: Rate limit reached: b", "GET /w | K: a => 429 | Retry-After: 60", "GET /b | K: own => 200")
			r.pass(time.Minute)
			r.play("GET /b | K: a => 200", "GET /w | K: a => 200")
		}
	})
}

// newFailingRig returns a rig whose Redis refuses every call while the flag is set.
func newFailingRig(t *testing.T, on base, settings string) (*rig, *atomic.Bool) {
	down := new(atomic.Bool)
	on.Conn = watchedConn{on.Conn, func(sent []redisconn.Call, run func() []redisconn.Reply) []redisconn.Reply {
		if down.Load() {
			return slices.Repeat([]redisconn.Reply{{Err: errors.New("connection refused")}}, len(sent))
		}
		return run()
	}}
	return newRig(t, on, settings), down
}

func TestShadowForAllKeepsCountsAndBlocks(t *testing.T) {
	r, _ := newRedisRig(t, `"key": "header:K", "limits": {"m": {"window": "2/1h", "ban": "1d"}, "g": {"window": "99/1h", "key": "global", "paths": "/g"}}`)
	r.play("2 x GET / | K: banned => 200", "GET / | K: banned => 429")
	r.give("header:K=blocked", 2*time.Hour, block)
	r.give("global", 2*time.Hour, block)
	r.give("all", 2*time.Hour, closed("/closed"))
	r.give("all", time.Hour, shadow)
	r.play("GET / | K: banned => 200", "5 x GET / | K: a => 200 | X-RateLimit-Limit: -", "GET / | K: blocked => 429", "GET /g | K: b => 429", "GET /closed => 429")
	expect(t, "what it would refuse", fmt.Sprint(r.askWith("", "K", "a").Violated), "[m]")
	r.pass(30 * time.Minute)
	r.play("GET / | K: counted => 200")
	r.pass(30 * time.Minute)
	r.play("GET / | K: banned => 429", "GET / | K: a => 200", "GET / | K: counted => 200 | X-RateLimit-Remaining: 0")
}

func TestRangesInAnyNotation(t *testing.T) {
	r, _ := newRedisRig(t, elsewhere)
	for typed, want := range map[string]string{
		"203.0.113.77/24": "range:203.0.113.0/24", "203.0.113.0 / 255.255.255.0": "range:203.0.113.0/24", "::FFFF:203.0.113.9/120": "range:203.0.113.0/24",
		"::ffff:cb00:7100/120": "range:203.0.113.0/24", "64:ff9b::cb00:7100/120": "range:203.0.113.0/24", "::ffff:0:0/96": "range:0.0.0.0/0",
		"[2001:0DB8:0::5]/48": "range:2001:db8::/48", "2001:db8::1/128": "range:2001:db8::1/128", "fe80::1%eth0/32": "range:fe80::/32",
		"203.0.113.7/32": "ip:203.0.113.7", "2001:db8::9/64": "ip:2001:db8::/64",
	} {
		expect(t, typed, must(r.admin().AddressClient(typed)).ID, want)
	}
	for _, typed := range []string{"203.0.113.0/33", "203.0.113/24", "203.0.113.0/", "/24", "203.0.113.0/255.0.255.0", "::ffff:203.0.113.0/24"} {
		expectError(t, errOf(r.admin().AddressClient(typed)), "such as 203.0.113.0/24")
	}
}

func TestRangesBlockExactlyTheirAddresses(t *testing.T) {
	r, _ := newRedisRig(t, elsewhere+`, "exempt": "10.0.0.0/8", "trusted_proxies": "192.0.2.1"`)
	random := rand.New(rand.NewSource(1))
	pick := func() netip.Addr {
		return netip.MustParseAddr(fmt.Sprintf([]string{"10.0.%d.%d", "2001:db8::%x:%x"}[random.Intn(2)], random.Intn(16), random.Intn(256)))
	}
	var list []admin.Override
	ends := map[netip.Prefix]int64{}
	for range 150 {
		first := pick()
		if prefix := must(first.Prefix(first.BitLen() - random.Intn(9))); ends[prefix] == 0 {
			ends[prefix] = 1 + random.Int63n(1000)
			list = append(list, row("ip:"+prefix.String(), block, r.now.Add(time.Duration(ends[prefix])*time.Second)))
		}
	}
	must(r.admin().Import(t.Context(), list, false, approve))
	blocked := 0
	for range 1000 {
		address, want := pick(), int64(0)
		for prefix, end := range ends {
			if prefix.Contains(address) {
				want = max(want, end)
			}
		}
		expect(t, "the wait of "+address.String(), r.askWith("", "X-Forwarded-For", "10.0.0.1, "+address.String()).RetryAfter, want)
		blocked += int(min(want, 1))
	}
	expect(t, "both outcomes occur", blocked > 200 && blocked < 800, true)
}

func TestNothingLetsABlockedAddressPass(t *testing.T) {
	t.Parallel()
	on := connect(t, redis8.start(t))
	const limits = `"key": "header:K", "plans": "free,pro", "plan": "header:P", "limits": {"m": {"window": "99/1h", "ban": "1h", "sizes": "pro=999"}}`
	for name, c := range map[string]struct{ zone, request string }{
		"a limit":           {limits, "GET / | K: a"},
		"a long key":        {limits, "GET / | K: " + strings.Repeat("a", 300)},
		"two keys":          {limits, "GET / | K: a | K: b"},
		"two plans":         {limits, "GET / | P: free | P: pro"},
		"no limit":          {elsewhere, "GET /"},
		"an exempt address": {limits + `, "exempt": "192.0.2.1"`, "GET /"},
		"the status page":   {limits + `, "status_path": "/s"`, "GET /s"},
		"a preflight":       {limits + `, "cors": "https://a.example"`, "OPTIONS / | Origin: https://a.example | Access-Control-Request-Method: GET"},
	} {
		for _, client := range []string{"ip:192.0.2.0/24", "ip:192.0.2.1"} {
			t.Run(name+" from "+client, func(t *testing.T) {
				r := newRig(t, on, c.zone)
				r.give("all", time.Second, shadow)
				r.play(c.request + " => 200")
				r.give(client, time.Hour, block)
				for _, meanwhile := range []admin.Override{size("m", 5), shadow, closed("/other")} {
					r.play("2 x " + c.request + " => 429 | Body: This client is blocked")
					r.give("all", time.Hour, meanwhile)
				}
				must(r.admin().LiftOverride(must(r.admin().NamedClient(client)), block))
				r.pass(time.Second)
				r.play(c.request + " => 200")
			})
		}
	}
}

func TestEachNewBlockReachesAKnownAddress(t *testing.T) {
	r, _ := newRedisRig(t, withPlans)
	for _, address := range []string{"192.0.2.1", "192.0.2.2", "[2001:db8::1]", "[64:ff9b::192.0.2.3]"} {
		from := " | From: " + address + ":1"
		r.play("GET / | P: pro | K: a"+from+" => 200", "GET / | P: pro | K: b"+from+" => 200")
		r.give("ip:"+address, time.Hour, block)
		r.play("GET / | P: pro | K: a"+from+" => 429", "GET / | P: pro | K: b"+from+" => 429")
	}
}

func TestARangeKeepsToItsFamily(t *testing.T) {
	r, _ := newRedisRig(t, elsewhere+`, "skip": "/healthz"`)
	r.play("GET / | From: [2001:db8::1]:1 => 200")
	r.give("ip:::/0", time.Minute, block)
	r.play("GET / | From: [2001:db8::1]:1 => 429", "GET /healthz | From: [2001:db8::1]:1 => 200", "GET / => 200", "GET / | From: [::ffff:192.0.2.1]:1 => 200")
	r.pass(time.Minute)
	r.give("ip:0.0.0.0/0", time.Minute, block)
	r.play("GET / | From: [2001:db8::1]:1 => 200", "GET / | From: [::1]:1 => 200", "GET / | From: [::ffff:192.0.2.1]:1 => 429",
		"GET / | From: [64:ff9b::1.2.3.4]:1 => 429", "GET / | X-Forwarded-For: 2001:db8::1 => 429")
}

func TestAClosedPathMatchesAsALimitDoes(t *testing.T) {
	t.Parallel()
	on := connect(t, redis8.start(t))
	targets := strings.Fields(`/search /SEARCH/x /searching //search /a/../search /%73earch /search;v=1 /./search/ /search/../a /a /a/search
		/orgs/1/export /orgs/a%2Fb/export /orgs/1/export/ /orgs/export /orgs/1/2/export /api /api/ /apix /caf%C3%A9 /a%20b /`)
	for _, pattern := range []string{"/search*", "/Search", "/orgs/*/export", "/api/*", "/café", "/a%20b", "/"} {
		limited := newRig(t, on, `"limits": {"m": {"window": "999/1m", "paths": "`+pattern+`"}}`)
		r := newRig(t, on, elsewhere)
		r.give("all", time.Hour, closed(pattern))
		matches := 0
		for _, target := range targets {
			request := httptest.NewRequest(http.MethodGet, target, nil)
			want := limited.decide(request).Limit == "m"
			if expect(t, pattern+" closes "+target, r.decide(request).Result == core.Refused, want); want {
				matches++
			}
		}
		expect(t, pattern+" matches some", matches > 0, true)
	}
}

func TestAPathClosesForWhomItIsMeant(t *testing.T) {
	r, _ := newRedisRig(t, withPlans)
	const isClosed = " => 429 | Body: This path is closed | X-RateLimit-Remaining: - | Retry-After: "
	r.give("all", 100*time.Second, closed("/all*"))
	r.give("header:K=a", 200*time.Second, closed("/key"), closed("/all/key"))
	r.give("plan:free", 300*time.Second, closed("/plan"))
	r.give("ip:198.51.100.0/24", 400*time.Second, closed("/range"))
	r.give("ip:198.51.100.7", 500*time.Second, closed("/address"))
	r.play(
		"GET /all | K: a"+isClosed+"98", "GET /all/key | K: a"+isClosed+"198", "GET /all/key | K: b"+isClosed+"98",
		"GET /key | K: b | K: a"+isClosed+"198", "GET /key | K: b => 200",
		"GET /key | "+strings.Repeat("K: b | ", 40)+"K: a => 400", "GET /plan | P: unknown"+isClosed+"299", "GET /plan | P: pro => 200", "GET /plan | P: pro | P: free"+isClosed+"299",
		"GET /range | From: 198.51.100.1:1"+isClosed+"399", "GET /range | K: c => 200", "GET /address | From: 198.51.100.1:1 => 200",
		"GET /address | K: d | From: 198.51.100.7:1"+isClosed+"500",
		"GET / | K: a => 200 | X-RateLimit-Remaining: 2")

	a := r.admin()
	key := must(a.NamedClient("header:K=a"))
	expect(t, "lifted in another spelling", len(must(a.LiftOverride(key, closed("/KEY/")))), 1)
	expect(t, "lifted without a path", must(a.LiftOverride(key, block))[0].Path, "/all/key")
	expect(t, "cleared", listing(must(a.ClearOverrides(a.Everyone()))), "all /all* block")
	r.give("plan:pro", time.Minute, block)
	r.play("GET /all/key | K: a => 200", "GET /plan | K: a => 429", "GET / | P: pro => 429 | Body: This client is blocked")
}

func TestZoneWideOverridesHoldAndEndDuringAnOutage(t *testing.T) {
	twemproxy := backend{"twemproxy", func(t testing.TB) string { return redistest.StartTwemproxy(t, 3).URL() }}
	eachBackend(t, []backend{cluster, twemproxy, smallestACL("redis-server"), smallestACL("redis-server-6.2")}, func(t *testing.T, on base) {
		on.config.Sharded = strings.HasSuffix(t.Name(), twemproxy.name) // A zone with a set clock does not find that out.
		r, down := newFailingRig(t, on, withPlans)
		r.give("all", time.Minute, size("m", 5), closed("/a"))
		r.give("ip:198.51.100.0/24", time.Minute, block)
		before := must(r.admin().LastChange())
		expect(t, "recording", r.admin().Record(admin.Operator{}, admin.Set, must(r.admin().ZoneWide())), nil)
		expect(t, "the last change differs", must(r.admin().LastChange()) != before, true)
		expect(t, "the history", len(must(r.admin().History()).Events), 3)
		r.play("GET / => 200")
		down.Store(true)
		r.pass(58 * time.Second)
		r.play("5 x GET / | K: a => 200", "GET / | K: a => 429", "GET /a => 429 | Retry-After: 1", "GET / | From: 198.51.100.1:1 => 429")
		r.pass(time.Second)
		r.play("GET /a => 200 | X-RateLimit-Limit: 3", "GET / | From: 198.51.100.1:1 => 429")
		r.pass(499 * time.Millisecond)
		r.play("GET / | From: 198.51.100.1:1 => 429")
		r.pass(time.Millisecond)
		r.play("GET / | From: 198.51.100.1:1 => 200")
	})
}

func TestOperatorsAtOnceLoseNothing(t *testing.T) {
	const operators = 24
	r, _ := newRedisRig(t, withPlans)
	var all sync.WaitGroup
	errs := make([]error, operators)
	for i := range operators {
		all.Go(func() {
			a, name, o := r.admin(), fmt.Sprintf("ip:10.0.%d.0/24", i), block
			if i < 6 {
				name, o = "all", size("m", int64(10+i))
			}
			set, err := a.SetOverrides(must(a.NamedClient(name)), []admin.Override{o}, time.Hour)
			errs[i] = errors.Join(err, a.Record(admin.Operator{}, admin.Set, set))
		})
	}
	all.Wait()
	expect(t, "errors", errors.Join(errs...), nil)
	expect(t, "overrides", len(must(r.admin().ZoneWide())), operators)
	expect(t, "events", len(must(r.admin().History()).Events), operators)
}

func (r *rig) ranges(first, n int) []admin.Override {
	var list []admin.Override
	for i := first; i < first+n; i++ {
		list = append(list, row(fmt.Sprintf("ip:10.%d.%d.0/24", i/256, i%256), block, r.now.Add(time.Hour)))
	}
	return list
}

func TestWhatIsZoneWideIsBoundedAndExpires(t *testing.T) {
	r, server := newRedisRig(t, withPlans)
	a := r.admin()
	expectError(t, errOf(a.PlanImport(r.ranges(0, 5001), false)), "up to 5,000")
	must(a.Import(t.Context(), r.ranges(0, 5000), false, approve))
	expectError(t, errOf(a.SetOverrides(must(a.AddressClient("192.0.2.0/24")), []admin.Override{block}, time.Hour)), "up to 5,000")
	r.give("all", time.Minute, size("m", 9), closed("/a")) // Ranges cannot use up the room for these.
	expect(t, "replacing them all", len(must(a.Import(t.Context(), r.ranges(5000, 5000), true, approve)).Removed), 5002)
	first, more, err := a.FirstOverrides(2)
	expect(t, "the first", fmt.Sprintln(len(first), more, err), "2 true <nil>\n")
	expect(t, "the key's lifetime", server.Client().PTTL(t.Context(), r.key("overrides:zone:v1")).Val().Round(time.Minute), time.Hour)
}

func TestAnImportOfBothKindsIsWholeOrUndone(t *testing.T) {
	r, _ := newRedisRig(t, withPlans)
	r.give("all", time.Hour, closed("/old"))
	end := r.now.Add(time.Hour)
	list := []admin.Override{row("ip:192.0.2.1", size("m", 5), end), row("ALL", shadow, end), row("plan:Pro", size("m", 9), end), row("ip:10.0.0.0/24", closed("/A"), end)}

	var lost atomic.Bool
	losesReply := r.adminAround(func(calls []redisconn.Call, run func() []redisconn.Reply) []redisconn.Reply {
		replies, last := run(), len(calls)-1
		if strings.Contains(strings.Join(calls[last].Args, ""), "plan:pro\t") && lost.CompareAndSwap(false, true) {
			replies[last] = redisconn.Reply{Err: errors.New("timeout")}
		}
		return replies
	})
	expectError(t, errOf(losesReply.Import(t.Context(), list, true, approve)), "every change was undone")
	expect(t, "after the failure", listing(must(r.admin().Overrides())), "all /old block")

	meanwhile := r.adminBefore(once(r.writeOf("ip:192.0.2.1"), func() { r.give("plan:pro", time.Minute, size("m", 77)) }))
	must(meanwhile.Import(t.Context(), list, true, approve))
	all := must(r.admin().Overrides())
	expect(t, "after the import", listing(all), "all shadow, plan:pro m=77, plan:pro (m=9), range:10.0.0.0/24 /a block, ip:192.0.2.1 m=5")
	expect(t, "importing the list again", must(r.admin().Import(t.Context(), all, true, approve)).Unchanged, len(all))
}

func TestMistakesAreNamed(t *testing.T) {
	r, _ := newRedisRig(t, withPlans)
	for _, c := range []struct {
		client string
		o      admin.Override
		want   string
	}{
		{"ip:0.0.0.0/0", block, "risk: 0.0.0.0/0 is every IPv4"}, {"ip:::/0", block, "risk: ::/0 is every IPv6"}, {"ip:::ffff:0:0/96", block, "risk: 0.0.0.0/0"},
		{"ip:203.0.113.0/2", block, "risk: 192.0.0.0/2 has 1073 million"}, {"ip:2000::/3", block, "risk"}, {"ip:172.16.0.0/12", block, ""}, {"ip:2001:db8::/32", block, ""},
		{"all", closed("/*"), "risk"}, {"all", closed("*"), "risk"}, {"all", closed("/**"), "risk"}, {"all", closed("/a/../*"), "risk"}, {"ip:192.0.2.1", closed("/*/*"), "risk"},
		{"all", closed("/"), ""}, {"all", closed("/*/export"), ""}, {"all", block, "risk"}, {"all", size("m", 0), "risk"}, {"plan:free", size("m", 0), ""},
		{"all", closed("search"), "does not start with /"}, {"all", closed("/search?q=1"), "query"}, {"all", size("x", 1), "no limit"},
		{"plan:gold", size("m", 1), "unknown plan"}, {"plan:pro", shadow, "all clients at once"}, {"all", admin.Override{Unlimited: true}, "--shadow"},
		{"ip:10.0.0.0/24", size("m", 1), "can only be blocked"}, {"ip:192.0.2.1", size("m", 0), "from 1"}, {"global", closed("/a"), "can be closed for"},
	} {
		plan := must(r.admin().PlanImport([]admin.Override{row(c.client, c.o, r.now.Add(time.Hour))}, false))
		got := ""
		if plan.Problems[0] != nil {
			got = plan.Problems[0].Error()
		} else if plan.Risks[0] != nil {
			got = "risk: " + plan.Risks[0].Error()
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s %+v: got %q, want %q", c.client, c.o, got, c.want)
		}
	}
}

func TestManyWideRangesAreAMistake(t *testing.T) {
	r, _ := newRedisRig(t, withPlans)
	var list []admin.Override
	for i := range 4096 {
		list = append(list, row(fmt.Sprintf("ip:%d.%d.0.0/12", i/16, i%16*16), block, r.now.Add(time.Hour)))
	}
	expect(t, "the risks of a usual list", len(must(r.admin().PlanImport(append(r.ranges(0, 4000), list[:20]...), false)).Risks), 0)
	expect(t, "the risks of every address", fmt.Sprint(must(r.admin().PlanImport(list, false)).Risks), "map[95:the ranges up to here have over 100 million addresses]")
}
