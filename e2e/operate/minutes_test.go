package operate

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// shopBackend has four workers behind one queue. A search takes one for 600 ms, and anything else for 25 ms.
func shopBackend(t *testing.T) string {
	workers := make(chan bool, 4)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		workers <- true
		defer func() { <-workers }()
		if strings.Contains(r.URL.Path, "search") {
			time.Sleep(575 * time.Millisecond)
		}
		time.Sleep(25 * time.Millisecond)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestTheIncidentInEachProxy(t *testing.T) {
	t.Parallel()
	for _, kind := range bothProxies {
		t.Run(fmt.Sprint(kind), func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			shop := route("api", redis.URL(), func(z *proxytest.Zone) { z.Limits, z.Settings["capacity"] = nil, "auto" })
			shop.Backend = shopBackend(t)
			held := newHeldBackend()
			full := route("full", redis.URL(), func(z *proxytest.Zone) { z.Capacity = proxytest.Settings{"size": "1", "wait": "10ms"} })
			full.Backend = proxytest.NewBackend(t, held).URL
			proxies := startFleet(t, []proxytest.Kind{kind}, shop, full,
				route("why", redis.URL(), func(z *proxytest.Zone) {
					z.Limits["address"] = proxytest.Settings{"window": "4/1h", "key": "ip"}
					z.Limits["login"] = proxytest.Settings{"window": "1/1h", "paths": "/why/login", "ban": "1h"}
				}),
				route("basic", redis.URL(), func(z *proxytest.Zone) { z.Settings["key"] = "header:Authorization"; z.Settings["capacity"] = "10" }),
				route("watched", redis.URL(), func(z *proxytest.Zone) { z.Limits["hour"]["window"] = "1000/1h" }))
			c := cliFor(redis.URL())
			for _, zone := range []string{"api", "why"} {
				c.awaitReplicas(t, zone, 1)
			}
			var cases sync.WaitGroup
			run := func(name string, test func(t *testing.T)) { cases.Go(func() { t.Run(name, test) }) }
			run("slow searches", func(t *testing.T) { testSlowSearches(t, c, proxies[0]) })
			run("why a 429", func(t *testing.T) { testWhyA429(t, c, proxies) })
			run("shed", func(t *testing.T) { testShedAndRefused(t, c, proxies, held) })
			run("passwords", func(t *testing.T) { testPasswordsInTheMinutes(t, c, proxies) })
			run("watch", func(t *testing.T) { testWatchRanksByNow(t, c, proxies) })
			cases.Wait()
		})
	}
}

type timed struct {
	Client, Route     string
	Allowed, Requests int
	BackendSeconds    float64 `json:"backend_seconds"`
}

// testSlowSearches has one customer keep three of four workers busy. Another's many quick requests wait for the fourth,
// so that their response times add up to more than the searches'.
func testSlowSearches(t *testing.T, c cli, proxy *proxytest.Proxy) {
	get := func(path, key string) {
		if _, err := proxy.Send(withKey("api"+path, secret+key)); err != nil {
			t.Error(err)
		}
	}
	for range 10 {
		get("/items", "quick")
	}
	var sent sync.WaitGroup
	for i := range 3 {
		sent.Go(func() {
			for j := range 5 {
				get(fmt.Sprintf("/search/%s%d%d", secret, i, j), "acme")
			}
		})
	}
	for range 12 {
		sent.Go(func() {
			for range 10 {
				get("/items", "quick")
			}
		})
	}
	sent.Wait()
	const all = 10 + 15 + 120

	var routes []timed
	poll(t, "every request to be timed", func() bool {
		routes = ask[[]timed](t, c, "top", "api", "--since", "1m", "--routes")
		sum := 0
		for _, r := range routes {
			sum += r.Requests
		}
		return sum == all
	})
	if routes[0].Route != "GET /api/search/*" || routes[0].Requests != 15 {
		t.Errorf("the routes are %+v", routes)
	}
	var byTime []timed
	poll(t, "the requests to be counted", func() bool {
		byTime = ask[[]timed](t, c, "top", "api", "--since", "1m", "--by", "time")
		return len(byTime) == 2 && byTime[0].Allowed+byTime[1].Allowed == all
	})
	t.Logf("%+v", byTime)
	if byTime[0].Allowed != 15 || byTime[0].BackendSeconds < 15*0.6 {
		t.Errorf("by time, the clients are %+v", byTime)
	}
	expectText(t, c.ok(t, "top", "api"), "BACKEND TIME "+byTime[1].Client, byTime[0].Client+" took the most backend time")
	if hours := ask[[]timed](t, c, "top", "api", "--since", "2d", "--by", "time"); !slices.Equal(hours, byTime) {
		t.Errorf("the hours have %+v", hours)
	}
	type demand struct {
		Total struct {
			PeakDemand float64 `json:"peak_demand"`
		}
	}
	poll(t, "usage to show the demand", func() bool { return ask[demand](t, c, "usage", "api").Total.PeakDemand > 0 })
	expectText(t, c.ok(t, "usage", "api"), "REFUSED DEMAND", "It was highest from")
	c.fails(t, `add "capacity auto"`, "top", "why", "--by", "time")
	c.fails(t, `add "capacity auto"`, "top", "why", "--routes")
	c.fails(t, "--by takes time or requests", "top", "api", "--routes", "--by", "shed")
}

type refusal struct {
	Minute        time.Time
	Reason, Limit string
	Requests      int
}

// awaitRefusals waits for inspect to show these numbers of requests, by "reason limit", and returns the first minute.
func (c cli) awaitRefusals(t *testing.T, want string, args ...string) (first time.Time) {
	t.Helper()
	poll(t, fmt.Sprint("inspect to show ", want), func() bool {
		got := c.run(t, append([]string{"inspect", "--json"}, args...)...)
		if got.status != 0 { // The client is unknown until the report has come.
			return false
		}
		sums := map[string]int{}
		for _, r := range slices.Backward(decoded[[]struct{ Refusals []refusal }](t, got.stdout)[0].Refusals) {
			sums[strings.TrimSpace(r.Reason+" "+r.Limit)] += r.Requests
			first = r.Minute
		}
		return fmt.Sprint(sums) == want
	})
	return first
}

func testWhyA429(t *testing.T, c cli, proxies fleet) {
	request := func(path, key, address string) proxytest.Request {
		r := withKey("why"+path, secret+key)
		r.From = address
		return r
	}
	c.ok(t, "override", "why", "--ip", "127.0.0.4", "--block")
	c.ok(t, "override", "why", "--all", "--path", "/why/closed", "--block", "--for", "1h")
	began := time.Now().Truncate(time.Minute)
	proxies.expect(t, request("", "heavy", "127.0.0.2"), 200, 200, 200, 429, 429)
	proxies.expect(t, request("", "fine", "127.0.0.2"), 200)
	proxies.expect(t, request("", "light", "127.0.0.2"), 429)
	proxies.expect(t, request("/login", "guesser", "127.0.0.3"), 200, 429, 429)
	takeEffect()
	takeEffect()
	proxies.expect(t, request("", "blocked", "127.0.0.4"), 429)
	proxies.expect(t, request("/closed", "blocked", "127.0.0.5"), 429)

	minute := c.awaitRefusals(t, "map[limit hour:2]", "why", "--key", secret+"heavy")
	c.awaitRefusals(t, "map[limit address:1]", "why", "--key", secret+"light")
	c.awaitRefusals(t, "map[limit address:1]", "why", "--ip", "127.0.0.2")
	c.awaitRefusals(t, "map[ban login:2]", "why", "--key", secret+"guesser")
	c.awaitRefusals(t, "map[block:1 closed:1]", "why", "--key", secret+"blocked")
	c.awaitRefusals(t, "map[block:1]", "why", "--ip", "127.0.0.4")
	if minute.Before(began) || minute.After(time.Now()) {
		t.Errorf("the refusal is in the minute %v", minute)
	}
	expectText(t, c.ok(t, "inspect", "why", "--key", secret+"light"), "MINUTE LIMIT REQUESTS WHY", "address 1 over the limit")
	expectText(t, c.ok(t, "inspect", "why", "--key", secret+"fine"), "No refusals or sheds since")

	within := func(from time.Time) []heavy {
		const layout = "2006-01-02 15:04"
		return ask[[]heavy](t, c, "top", "why", "--by", "refused", "--since", from.UTC().Format(layout), "--until", from.Add(time.Minute).UTC().Format(layout))
	}
	if in, before := within(minute), within(began.Add(-time.Minute)); len(in) == 0 || len(before) > 0 {
		t.Errorf("that minute has %+v, and an earlier one %+v", in, before)
	}
}

func testShedAndRefused(t *testing.T, c cli, proxies fleet, backend *heldBackend) {
	release := backend.hold(t, proxies[0], from("full", "127.0.0.2"))
	defer release()
	proxies.expect(t, from("full", "127.0.0.3"), 503, 503)
	proxies.expect(t, from("full", "127.0.0.4"), 503)
	release()
	proxies.expect(t, from("full", "127.0.0.2"), 200, 200, 429)

	c.awaitRefusals(t, "map[shed:2]", "full", "--ip", "127.0.0.3")
	type sums struct {
		Allowed, Refused, Shed int
		RefusedClients         int `json:"refused_clients"`
		ShedClients            int `json:"shed_clients"`
	}
	poll(t, "usage to count them", func() bool { return ask[struct{ Total sums }](t, c, "usage", "full").Total == sums{3, 4, 3, 1, 2} })
	expectText(t, c.ok(t, "usage", "full"), "ALLOWED REFUSED CLIENTS SHED CLIENTS", "Refused: 1 request from 1 client.", "Shed: 3 requests from 2 clients.")
	poll(t, "top to agree", func() bool { return strings.Contains(c.ok(t, "top", "full"), "3 allowed, 1 refused, 3 shed") })
	expectText(t, c.ok(t, "top", "full"), "ip:127.0.0.2 3 1 57.1% 0", "ip:127.0.0.3 0 0 28.6% 2")
}

func testPasswordsInTheMinutes(t *testing.T, c cli, proxies fleet) {
	credentials := "Basic " + base64.StdEncoding.EncodeToString([]byte("alice:"+secret))
	proxies.expect(t, proxytest.Request{Path: "/basic", Header: http.Header{"Authorization": {credentials}}}, 200, 200, 200, 429)
	c.awaitRefusals(t, "map[limit hour:1]", "basic", "--key", credentials)
	if top := ask[[]timed](t, c, "top", "basic"); len(top) != 1 || !strings.HasPrefix(top[0].Client, "user:") {
		t.Errorf("the clients are %+v", top)
	}
}

func testWatchRanksByNow(t *testing.T, c cli, proxies fleet) {
	proxies.expect(t, from("watched", "127.0.0.2"), slices.Repeat([]int{200}, 20)...)
	c.awaitTop(t, []ranked{{Client: "ip:127.0.0.2", Allowed: 20}}, "watched", "--since", "1m")
	cmd := exec.Command(testbed.Build(t, "./cmd/peakquota"), "top", "watched", "--watch", "--every", "200ms", "--timeout", "30s")
	cmd.Env = c.env
	watcher := testbed.Start(t, cmd)
	await := func(text string) {
		t.Helper()
		testbed.Eventually(t, patience, "top --watch to show "+text, func() bool {
			return strings.Contains(strings.Join(strings.Fields(watcher.Output()), " "), text)
		})
	}
	await("ip:127.0.0.2 20 0")
	proxies.expect(t, from("watched", "127.0.0.3"), 200, 200)
	await("NEW ip:127.0.0.3 2 0 9.1% 0 ip:127.0.0.2 20 0")
}
