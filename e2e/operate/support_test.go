package operate

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

type standing struct {
	Client string
	Limits []struct {
		Name            string
		Size, Remaining int
	}
	Overrides []override
}

type override struct {
	Client, Limit    string
	Size             int
	Block, Unlimited bool
}

type heavy struct {
	Client           string
	Allowed, Refused int
}

// takeEffect waits out the one second that a change may take to reach every
// replica. Polling would hide a broken promise, and spend the client's allowance.
func takeEffect() { time.Sleep(time.Second) }

// TestSupportWork shares one Caddy and one Traefik between its cases, each of
// which has a zone of its own.
func TestSupportWork(t *testing.T) {
	t.Parallel()
	certificates := redistest.NewCertificates(t, t.TempDir())
	single := redistest.Start(t)
	cluster := redistest.StartCluster(t, 3)
	sentinel := redistest.StartSentinel(t, 1, secret+"sentinel")
	locked := redistest.Start(t, redistest.Program("redis-server-6.2"), redistest.TLS(certificates),
		redistest.Config("user limiter on >"+secret+"acl ~team:* +@all -time -info -keys"))
	lockedURL := "rediss://" + locked.Addr
	held := newHeldBackend()
	banning := route("bans", single.URL(), func(z *proxytest.Zone) {
		z.Limits = proxytest.Limits{"exports": {"concurrent": "5"}, "login": {"window": "2/10m", "ban": "1h"}}
	})
	banning.Backend = proxytest.NewBackend(t, held).URL

	proxies := startFleet(t, bothProxies,
		banning,
		route("paid", single.URL(), paidAPI),
		route("single", single.URL(), nil),
		route("cluster", cluster.URL(), nil),
		route("sentinel", sentinel.URL(), func(z *proxytest.Zone) { z.RedisBlock["sentinel_password"] = secret + "sentinel" }),
		route("locked", lockedURL, func(z *proxytest.Zone) {
			maps.Copy(z.RedisBlock, proxytest.Settings{
				"username": "limiter", "password": secret + "acl", "prefix": "team", "clock": "proxy",
				"ca": certificates.CA, "cert": certificates.Cert, "cert_key": certificates.Key,
			})
		}),
		route("ways", single.URL(), func(z *proxytest.Zone) {
			z.Settings["key"] = "header:X-Api-Key,bearer"
			z.Limits["org"] = proxytest.Settings{"window": "100/1h", "key": "header:X-Org"}
		}),
		route("names", single.URL(), func(z *proxytest.Zone) { z.Settings["key"], z.Settings["show_keys"] = "query:user", "true" }),
		route("contracts", cluster.URL(), func(z *proxytest.Zone) { z.Limits["minute"] = proxytest.Settings{"window": "2/10m"} }),
		route("shadow", single.URL(), func(z *proxytest.Zone) { z.Settings["shadow"] = "true" }),
		route("trial", single.URL(), func(z *proxytest.Zone) { z.Limits["next"] = proxytest.Settings{"window": "1/1h", "shadow": "true"} }),
		route("flood", single.URL(), nil),
		route("quiet", single.URL(), func(z *proxytest.Zone) { z.Settings["usage"] = "false" }),
		route("mistakes", single.URL(), func(z *proxytest.Zone) { z.Limits["address"] = proxytest.Settings{"window": "9/1h", "key": "ip"} }),
	)

	plain := cliFor(single.URL())
	cases := map[string]func(*testing.T, cli, fleet, string){
		"ways": testOneKeyInSeveralSources, "names": testShownKeys, "quiet": testUsageOff, "flood": testTopInAFlood,
		"contracts": testContracts, "shadow": testAShadowZone, "trial": testAShadowLimit, "paid": testAPayingCustomer,
		"bans":     func(t *testing.T, c cli, f fleet, zone string) { testBansAndPlaces(t, c, f, zone, held) },
		"mistakes": func(t *testing.T, c cli, f fleet, zone string) { testMistakes(t, c, f, zone, single) },
	}
	tools := map[string]cli{"contracts": cliFor(cluster.URL())}
	for zone, tool := range map[string]cli{
		"single":   plain,
		"cluster":  cliFor(cluster.URL()),
		"sentinel": cliFor(sentinel.URL(), "PEAKQUOTA_REDIS_SENTINEL_PASSWORD="+secret+"sentinel"),
		"locked": cliFor(lockedURL, "PEAKQUOTA_REDIS_USERNAME=limiter", "PEAKQUOTA_REDIS_PASSWORD="+secret+"acl",
			"PEAKQUOTA_REDIS_PREFIX=team", "PEAKQUOTA_REDIS_CLOCK=proxy", "PEAKQUOTA_REDIS_CA="+certificates.CAFile,
			"PEAKQUOTA_REDIS_CERT="+certificates.CertFile, "PEAKQUOTA_REDIS_CERT_KEY="+certificates.KeyFile),
	} {
		cases[zone], tools[zone] = testADayAtTheDesk, tool
	}
	// The cases mostly wait, so they all run at once, whatever -parallel says.
	var running sync.WaitGroup
	for zone, test := range cases {
		running.Go(func() {
			t.Run(zone, func(t *testing.T) {
				tool, special := tools[zone]
				if !special {
					tool = plain
				}
				tool.awaitReplicas(t, zone, len(proxies))
				test(t, tool, proxies, zone)
			})
		})
	}
	running.Wait()

	for _, server := range append(cluster.Masters, single, sentinel.Master(), locked) {
		if n := calls(t, server, "keys") + calls(t, server, "scan"); n > 0 {
			t.Errorf("%s ran KEYS or SCAN %d times", server.Addr, n)
		}
		for _, key := range server.Client().Keys(t.Context(), "*").Val() {
			if server.Client().PTTL(t.Context(), key).Val() == -1 {
				t.Errorf("%s never expires", key)
			}
			if strings.Contains(key+server.Client().Get(t.Context(), key).Val(), secret) {
				t.Errorf("%s holds a secret", key)
			}
		}
	}
}

// testADayAtTheDesk takes every command through one customer's troubles.
func testADayAtTheDesk(t *testing.T, c cli, proxies fleet, zone string) {
	const key = secret + "customer"
	customer, stranger := withKey(zone, key), proxytest.Request{Path: "/" + zone, From: "127.0.0.7"}
	expectLimit := func(want string) {
		t.Helper()
		for _, p := range proxies {
			if got := p.Do(t, customer); got.Status != 200 || got.Header.Get("X-RateLimit-Limit") != want {
				t.Errorf("%s answers %d with the limit %q, want 200 with %q", p.Kind, got.Status, got.Header.Get("X-RateLimit-Limit"), want)
			}
		}
	}

	proxies.expect(t, customer, 200, 200)
	proxies.expect(t, stranger, 200)
	name := ask[[]standing](t, c, "inspect", zone, "--key", key)[0].Client
	piped := cli{env: c.env, stdin: "\ufeff" + key + "\r\n"}
	for _, got := range [][]standing{ask[[]standing](t, piped, "inspect", zone, "--key", "-"), ask[[]standing](t, c, "inspect", zone, "--client", name)} {
		if len(got) != 1 || got[0].Client != name || got[0].Limits[0].Remaining != 1 || got[0].Limits[0].Size != 3 {
			t.Errorf("inspect gives %+v, want 1 of 3 left", got)
		}
	}
	expectText(t, c.ok(t, "inspect", zone, "--ip", "::ffff:127.0.0.7"), "ip:127.0.0.7", "hour 2 3")
	proxies.expect(t, customer, 200, 429, 429, 429)

	want := []heavy{{name, 3, 3}, {"ip:127.0.0.7", 1, 0}}
	poll(t, fmt.Sprint("top to show ", want), func() bool { return slices.Equal(ask[[]heavy](t, c, "top", zone, "--since", "2h"), want) })
	expectText(t, c.ok(t, "top", zone, "-n", "1"), name+" 3 3 85.7% All clients", "4 allowed, 3 refused")
	var total heavy
	for _, hour := range ask[struct{ Hours []heavy }](t, c, "usage", zone).Hours {
		total.Allowed, total.Refused = total.Allowed+hour.Allowed, total.Refused+hour.Refused
	}
	if total != (heavy{"", 4, 3}) {
		t.Errorf("usage sums to %+v", total)
	}

	proxies.expect(t, customer, 429, 429) // so that both remember a refusal
	c.ok(t, "override", zone, "--key", key, "hour=5", "--for", "24h")
	takeEffect()
	expectLimit("5")
	proxies.expect(t, customer, 429, 429)
	proxies.expect(t, stranger, 200, 200, 429)

	expectText(t, c.ok(t, "reset", zone, "--client", name), "Its overrides stay")
	takeEffect()
	expectLimit("5")
	if got := ask[[]override](t, c, "override", zone, "--list"); !slices.Equal(got, []override{{Client: name, Limit: "hour", Size: 5}}) {
		t.Errorf("the list is %+v", got)
	}

	c.ok(t, "override", zone, "--key", key, "--block")
	c.ok(t, "override", zone, "--ip", "127.0.0.7", "--unlimited", "--for", "1d")
	takeEffect()
	proxies.expect(t, customer, 429, 429)
	proxies.expect(t, stranger, 200, 200, 200, 200)
	expectText(t, c.ok(t, "inspect", zone, "--key", key), "Override: blocked until")
	expectText(t, c.ok(t, "override", zone, "--list"), "ip:127.0.0.7 unlimited", name+" blocked")

	c.ok(t, "override", zone, "--key", key, "--clear")
	c.ok(t, "reset", zone, "--key", key)
	takeEffect()
	expectLimit("3")

	c.ok(t, "override", zone, "--ip", "127.0.0.7", "--lift", "unlimited")
	c.ok(t, "override", zone, "--ip", "127.0.0.7", "--unlimited", "--for", "500ms")
	testbed.Eventually(t, patience, "the override to expire", func() bool { return proxies[1].Do(t, stranger).Status == 429 })
	if got := c.ok(t, "override", zone, "--list", "--json"); got != "[]\n" {
		t.Errorf("the list is %s", got)
	}

	servers := map[string]bool{}
	for _, f := range ask[[]finding](t, c, "doctor") {
		if f.Check == "rights" && f.Status == "ok" {
			servers[f.Server] = true
		}
	}
	if want := map[bool]int{true: 3, false: 1}[zone == "cluster"]; len(servers) != want {
		t.Errorf("doctor passed the servers %v, want %d", servers, want)
	}
}

func testOneKeyInSeveralSources(t *testing.T, c cli, proxies fleet, zone string) {
	const key = secret + "twice"
	bearer := proxytest.Request{Path: "/" + zone, Header: http.Header{"Authorization": {"Bearer " + key}}}
	proxies.expect(t, bearer, 200)
	expectText(t, c.ok(t, "inspect", zone, "--key", key), "(bearer)")
	c.ok(t, "override", zone, "--key", key, "--block")
	proxies.expect(t, bearer, 429, 429)
	proxies.expect(t, withKey(zone, key), 429, 429)

	// A user and an organisation of one name are two clients.
	both := proxytest.Request{Path: "/" + zone, Header: http.Header{"X-Api-Key": {"42"}, "X-Org": {"42"}}}
	proxies.expect(t, both, 200)
	c.fails(t, "choose with --source", "reset", zone, "--key", "42")
	c.ok(t, "reset", zone, "--key", "42", "--source", "header:x-org")
	c.ok(t, "override", zone, "--key", "42", "org=7")
	expectText(t, c.ok(t, "inspect", zone, "--key", "42"), "hour 2 3", "org 7 7")
}

func testShownKeys(t *testing.T, c cli, proxies fleet, zone string) {
	const name = "query:user=Zoë\x1b[2J\n\u202e1"
	r := proxytest.Request{Path: "/" + zone + "?user=" + url.QueryEscape(strings.TrimPrefix(name, "query:user="))}
	proxies.expect(t, r, 200, 200)
	poll(t, "top to show the name", func() bool { return slices.Equal(ask[[]heavy](t, c, "top", zone), []heavy{{name, 2, 0}}) })
	const printed = `query:user=Zoë\x1b[2J\n\u202e1`
	expectText(t, c.ok(t, "top", zone), printed+" 2 0")
	expectText(t, c.ok(t, "inspect", zone, "--client", printed), "hour 1 3")

	// Without counts, a client that top shows is still no stranger.
	c.ok(t, "reset", zone, "--client", name)
	expectText(t, c.ok(t, "inspect", zone, "--client", name), "hour 3 3")
}

// testTopInAFlood passes the bounds of a report and of Redis's list, interpreted.
func testTopInAFlood(t *testing.T, c cli, proxies fleet, zone string) {
	traefik := proxies[1]
	for i := range 600 {
		traefik.Do(t, withKey(zone, fmt.Sprint(secret, i)))
		if i%60 == 0 {
			traefik.Do(t, proxytest.Request{Path: "/" + zone})
		}
	}
	poll(t, "a full list with the heavy client first", func() bool {
		top := ask[[]heavy](t, c, "top", zone, "-n", "0")
		return len(top) == 500 && top[0] == heavy{"ip:127.0.0.1", 3, 7}
	})
	poll(t, "the totals", func() bool { return strings.Contains(c.ok(t, "top", zone), "603 allowed, 7 refused") })
	expectText(t, c.ok(t, "top", zone), "more clients than are kept")
	expectText(t, c.ok(t, "top", zone, "--json"), `"incomplete": true`)
}

func testUsageOff(t *testing.T, c cli, proxies fleet, zone string) {
	proxies.expect(t, withKey(zone, secret), 200, 200)
	type seen struct {
		LastSeen time.Time `json:"last_seen"`
	}
	sent := time.Now()
	poll(t, "a later report", func() bool { return ask[[]seen](t, c, "zones", zone)[0].LastSeen.After(sent) })
	if got := c.run(t, "top", zone, "--json"); got.stdout != "[]\n" || !strings.Contains(got.stderr, "usage false") {
		t.Errorf("top gives %+v", got)
	}
	expectText(t, c.ok(t, "inspect", zone, "--key", secret), "hour 1 3", "is not known", "With usage false")
}
