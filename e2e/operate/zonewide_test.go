package operate

import (
	"net/http"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// awaitOverrides waits until each replica has n overrides of a kind in force. It sends no request to the zone.
func (f fleet) awaitOverrides(t *testing.T, zone, kind string, n float64) {
	t.Helper()
	for _, p := range f {
		testbed.Eventually(t, patience, string(p.Kind)+" to have the overrides of the kind "+kind, func() bool {
			return p.Metric(t, "peakquota_overrides", `zone="`+zone+`"`, `kind="`+kind+`"`) == n
		})
	}
}

// expectEach sends r to each replica, and expects a status and some text in the headers or the body.
func (f fleet) expectEach(t *testing.T, r proxytest.Request, status int, parts ...string) {
	t.Helper()
	for _, p := range f {
		got := p.Do(t, r)
		var text strings.Builder
		_ = got.Header.Write(&text)
		if got.Status != status {
			t.Errorf("%s from %s: got %d, want %d", r.Path, p.Kind, got.Status, status)
		}
		expectText(t, text.String()+got.Body, parts...)
	}
}

func sentFrom(path, address string) proxytest.Request {
	r := withKey(path, secret+address)
	r.From = address
	return r
}

func TestZoneWideOverrides(t *testing.T) {
	t.Parallel()
	server, cluster := redistest.Start(t), redistest.StartCluster(t, 3)
	plans := func(z *proxytest.Zone) {
		z.Settings["plans"], z.Settings["plan"], z.Settings["status_path"] = "free,pro", "header:X-Plan", "/"+z.Name+"/status"
		z.Limits["hour"]["sizes"] = "pro=30"
	}
	arrived, finish := make(chan bool, 64), make(chan bool)
	busy := route("shadow", server.URL(), func(z *proxytest.Zone) { z.Capacity = proxytest.Settings{"size": "2", "wait": "10ms"} })
	busy.Backend = proxytest.NewBackend(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/slow") {
			arrived <- true
			<-finish
		}
	})).URL
	routes := []proxytest.Route{
		route("sizes", cluster.URL(), plans), busy, route("blocks", server.URL(), nil), route("files", server.URL(), plans), route("outage", server.URL(), nil),
	}
	proxies := startFleet(t, bothProxies, routes...)
	c := cliFor(server.URL())
	for _, zone := range []string{"shadow", "blocks", "files", "outage"} {
		c.awaitReplicas(t, zone, len(proxies))
	}

	t.Run("sizes", func(t *testing.T) {
		c, free, pro := cliFor(cluster.URL()), withKey("sizes", secret+"free"), withKey("sizes", secret+"pro")
		pro.Header.Set("X-Plan", "pro")
		c.awaitReplicas(t, "sizes", len(proxies))
		proxies.expect(t, free, 200, 200, 200, 429, 429)
		got := c.run(t, "override", "sizes", "--all", "hour=5", "--for", "1h", "--note", "the rush")
		expectText(t, got.stdout, "all hour=5", "raises plan free from 3 to 5", "lowers plan pro from 30 to 5", "--plan pro hour=30")
		if got.stderr != "" {
			t.Errorf("it warns: %s", got.stderr)
		}
		proxies.awaitOverrides(t, "sizes", "size", 1)
		proxies.expect(t, free, 200, 200, 429, 429)
		proxies.expectEach(t, pro, 200, "X-Ratelimit-Limit: 5")

		c.ok(t, "override", "sizes", "--plan", "Pro", "hour=50", "--for", "1h")
		proxies.awaitOverrides(t, "sizes", "size", 2)
		proxies.expectEach(t, pro, 200, "X-Ratelimit-Limit: 50")
		proxies.expectEach(t, withKey("sizes/status", secret+"free"), 200, `"limit":5,"remaining":0`)
		expectText(t, c.ok(t, "inspect", "sizes", "--key", secret+"pro", "--plan", "pro"), "Override for plan:pro: hour=50", "hour 46 50 ")
		expectText(t, c.ok(t, "inspect", "sizes", "--key", secret+"free"), "Override for all: hour=5", "hour 0 5?")
		expectText(t, c.ok(t, "zones", "sizes"), "all hour=5", "the rush", "plan:pro hour=50")
		c.ok(t, "override", "sizes", "--key", secret+"pro", "hour=7")
		proxies.expectEach(t, pro, 200, "X-Ratelimit-Limit: 7")

		expectText(t, c.ok(t, "override", "sizes", "--all", "--lift", "hour"), "Lifted: CLIENT", "all hour=5")
		c.ok(t, "override", "sizes", "--plan", "pro", "--clear")
		proxies.awaitOverrides(t, "sizes", "size", 0)
		proxies.expectEach(t, free, 429, "X-Ratelimit-Limit: 3")
		for _, p := range proxies {
			testbed.Eventually(t, patience, "the log of "+string(p.Kind), func() bool { return strings.Count(p.Output(), "hour=50") == 2 })
			expectText(t, p.Output(), "override in force", "override ended")
		}
	})

	t.Run("shadow", func(t *testing.T) {
		r := withKey("shadow", secret)
		proxies.expect(t, r, 200, 200, 200, 429)
		c.ok(t, "override", "shadow", "--ip", "127.0.0.9", "--block")
		c.ok(t, "override", "shadow", "--all", "--shadow", "--for", "1h")
		proxies.awaitOverrides(t, "shadow", "shadow", 1)
		proxies.expect(t, r, 200, 200, 200, 200)
		proxies.expectBlocked(t, sentFrom("shadow", "127.0.0.9"), true)

		var slow sync.WaitGroup
		for _, p := range proxies {
			if n := p.Metric(t, "peakquota_refusals_total", `zone="shadow"`, `shadow="true"`); n != 2 {
				t.Errorf("%s would have refused %v", p.Kind, n)
			}
			testbed.Eventually(t, patience, "a share of the capacity", func() bool { return p.Metric(t, "peakquota_capacity", `zone="shadow"`) == 1 })
			slow.Go(func() { _, _ = p.Send(withKey("shadow/slow", secret)) })
			<-arrived
		}
		proxies.expect(t, r, 503, 503)
		close(finish)
		slow.Wait()

		c.ok(t, "override", "shadow", "--all", "--lift", "shadow")
		proxies.awaitOverrides(t, "shadow", "shadow", 0)
		proxies.expect(t, r, 429, 429)
	})

	t.Run("ranges and paths", func(t *testing.T) {
		const key = secret + "searcher"
		expectText(t, c.ok(t, "override", "blocks", "--ip", "::ffff:127.0.5.77/120", "--block"), "range:127.0.5.0/24 blocked")
		c.ok(t, "override", "blocks", "--all", "--path", "/blocks/search*", "--block", "--for", "10m")
		c.ok(t, "override", "blocks", "--key", key, "--path", "/blocks/a,/blocks/b", "--block", "--for", "1h")
		proxies.awaitOverrides(t, "blocks", "path", 3)
		inRange := sentFrom("blocks", "127.0.5.200")
		inRange.Header.Set("X-Forwarded-For", "198.51.100.1")
		proxies.expectEach(t, inRange, 429, "This client is blocked")
		proxies.expectEach(t, sentFrom("blocks", "127.0.6.1"), 200)
		proxies.expectEach(t, withKey("blocks/%53earch;x/y", secret), 429, "This path is closed")
		proxies.expectEach(t, withKey("blocks/b", key), 429, "This path is closed")
		proxies.expectEach(t, withKey("blocks/b", secret), 200)
		if wait, _ := strconv.Atoi(proxies[1].Do(t, withKey("blocks/search", key)).Header.Get("Retry-After")); wait > 600 || wait < 500 {
			t.Errorf("Retry-After is %d", wait)
		}
		expectText(t, c.ok(t, "inspect", "blocks", "--ip", "127.0.5.1"), "Override for range:127.0.5.0/24: blocked", "hour blocked")
		expectText(t, c.run(t, "override", "blocks", "--ip", "127.0.5.1", "--clear").stderr, "--ip 127.0.5.0/24 --lift block")
		if got := ask[[]struct{ Client, Path string }](t, c, "override", "blocks", "--list", "--path", "/blocks/Search*"); len(got) != 1 || got[0].Client != "all" {
			t.Errorf("the list is %+v", got)
		}

		c.ok(t, "override", "blocks", "--ip", "127.0.5.0/24", "--lift", "block")
		c.ok(t, "override", "blocks", "--all", "--path", "/blocks/search*", "--lift", "block")
		c.ok(t, "override", "blocks", "--key", key, "--clear")
		proxies.awaitOverrides(t, "blocks", "path", 0)
		proxies.expectEach(t, inRange, 200)
		proxies.expectEach(t, withKey("blocks/search", key), 200)

		me, _ := user.Current()
		host, _ := os.Hostname()
		expectText(t, c.ok(t, "override", "blocks", "--history"), me.Username+"@"+host+" set range:127.0.5.0/24 blocked", "lifted all /blocks/search* closed")
		type history struct {
			Changes []struct{ Action, Path string }
		}
		if got := ask[history](t, c, "override", "blocks", "--history", "--key", key).Changes; len(got) != 4 || got[0].Action != "cleared" || got[3].Action != "set" {
			t.Errorf("the client's history is %+v", got)
		}
	})

	t.Run("mistakes and files", func(t *testing.T) {
		for args, want := range map[string]string{
			"--all hour=9": "need --for", "--plan pro hour=9": "need --for", "--ip 192.0.2.1 --path /a --block": "need --for", "--client all --shadow --for 1h": "needs --all",
			"--ip 0.0.0.0/0 --block": "--force", "--all --path /** --block --for 1h": "--force", "--all --block --for 1h": "--force", "--all hour=0 --for 1h": "--force",
			"--path /a --block --for 1h": "--all", "--all --plan pro hour=9 --for 1h": "exactly one", "--all --path /a hour=9 --for 1h": "--path can only",
			"--plan " + secret + " hour=9 --for 1h": "unknown plan", "--all day=9 --for 1h": "unknown limit", "--all --lift hour": "no such override",
		} {
			c.fails(t, want, append([]string{"override", "files"}, strings.Fields(args)...)...)
		}
		end, file := time.Now().Add(time.Hour).UTC().Format(time.RFC3339), c
		file.stdin = strings.ReplaceAll("client,limit,size,expires,note\nall,hour,9,END,\nall,/files/a*,block,END,\nall,,shadow,END,\n"+
			"plan:pro,hour,90,END,Zoë\n::/0,,block,END,\nheader:X-Api-Key="+secret+",/files/b,block,END,\n192.0.2.1,hour,4,END,\n", "END", end)
		file.fails(t, "line 6: ::/0 is every IPv6 address; if you mean that, add --force", "override", "files", "--import", "-")
		expectText(t, file.ok(t, "override", "files", "--import", "-", "--force", "--dry-run"), "7 added")
		expectText(t, c.ok(t, "override", "files", "--history"), "No changes")
		file.ok(t, "override", "files", "--import", "-", "--force")
		proxies.awaitOverrides(t, "files", "path", 2)
		proxies.expectEach(t, withKey("files/b", secret), 429, "This path is closed")

		file.stdin = c.ok(t, "override", "files", "--export", "-")
		c.ok(t, "override", "files", "--ip", "10.0.0.0/8", "--block", "--force")
		expectText(t, file.ok(t, "override", "files", "--import", "-", "--replace"), "0 added, 0 updated, 1 removed, 7 unchanged")
		expectText(t, c.ok(t, "override", "files", "--history"), "imported plan:pro hour=90", "imported ip:192.0.2.1 hour=4", "lifted by import range:10.0.0.0/8")
	})

	t.Run("through an outage and a reload", func(t *testing.T) {
		c.ok(t, "override", "outage", "--all", "hour=50", "--for", "1h")
		c.ok(t, "override", "outage", "--ip", "127.0.5.0/24", "--block")
		c.ok(t, "override", "outage", "--all", "--path", "/outage/long", "--block", "--for", "1h")
		c.ok(t, "override", "outage", "--all", "--path", "/outage/short", "--block", "--for", "6s")
		ends := time.Now().Add(6 * time.Second)
		proxies.awaitOverrides(t, "outage", "path", 2)
		server.Kill()
		routes[4].Zones[0].RedisBlock["timeout"] = "4s" // The zone gets a new connection.
		for _, p := range proxies {
			p.Reload(t, routes...)
		}
		proxies.expectEach(t, withKey("outage", secret), 200, "X-Ratelimit-Limit: 50")
		proxies.expectEach(t, withKey("outage/long", secret), 429, "This path is closed")
		proxies.expectEach(t, sentFrom("outage", "127.0.5.1"), 429, "This client is blocked")
		time.Sleep(time.Until(ends)) // A test cannot set a proxy's clock.
		proxies.expectEach(t, withKey("outage/short", secret), 200)
	})
}
