package operate

import (
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

func TestZonesFollowsARollout(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	c := cliFor(redis.URL())
	version := func(rate string) proxytest.Route {
		return route("api", redis.URL(), func(z *proxytest.Zone) {
			z.Limits["hour"]["window"] = rate
			z.RedisBlock["timeout"] = "1s" // a replaced policy lingers for that much longer
		})
	}
	if got := c.run(t, "zones", "--json"); got.stdout != "[]\n" || got.status != 0 || !strings.Contains(got.stderr, "no proxy has published") {
		t.Errorf("before any proxy, zones gives %+v", got)
	}

	proxies := startFleet(t, bothProxies, version("3/1h"))
	c.awaitZone(t, "api", "to agree", func(z zoneStatus) bool { return z.Replicas == 2 && !z.Disagree })
	expectText(t, c.ok(t, "__complete", "top", ""), "api")

	proxies[0].Reload(t, version("4/1h"))
	c.awaitZone(t, "api", "to disagree", func(z zoneStatus) bool { return z.Disagree })
	expectText(t, c.ok(t, "zones"), "2 replicas, which disagree", "3 in any 1h", "4 in any 1h")
	expectText(t, c.ok(t, "doctor"), "replicas disagree on the policy of api")

	proxies[1].Reload(t, version("4/1h"))
	c.awaitZone(t, "api", "to have one policy", func(z zoneStatus) bool { return z.Replicas == 2 && len(z.Policies) == 1 })

	// What was counted since the last report is not lost with the zone.
	proxies.expect(t, proxytest.Request{Path: "/api"}, 200, 200)
	for _, p := range proxies {
		p.Reload(t, route("other", "", nil))
	}
	c.awaitReplicas(t, "api", 0)
	expectText(t, c.ok(t, "zones"), "no live replica", "4 in any 1h")
	expectText(t, c.ok(t, "top", "api"), "ip:127.0.0.1 2 0")
}

type finding struct {
	Check, Server, Status, Detail, Mend string
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Config(
		"user notime on >p ~* +@all -time",
		"user noset on >p ~* +@all -set",
		"user noinfo on >p ~* +@all -info",
		"user noload on >p ~* +@all -eval -script",
		"user elsewhere on >p ~other:* +@all",
	))
	expect := func(url string, status int, check, verdict, fix string, args ...string) {
		t.Helper()
		got := cliFor(url).run(t, append(args, "doctor", "--json")...)
		for _, f := range decoded[[]finding](t, got.stdout) {
			if got.status == status && f.Check == check && f.Status == verdict && strings.Contains(f.Mend, fix) {
				return
			}
		}
		t.Errorf("doctor on %s: got %+v, want status %d and %s %s with the fix %q", url, got, status, check, verdict, fix)
	}
	as := func(user string) string { return "redis://" + user + ":p@" + redis.Addr }

	expect(redis.URL(), 0, "eviction", "ok", "")
	expect(as("notime"), 1, "rights", "problem", "clock proxy")
	expect(as("notime"), 0, "rights", "ok", "", "--clock", "proxy")
	expect(as("noset"), 1, "rights", "problem", "grant")
	expect(as("noinfo"), 0, "eviction", "unknown", "+info")
	expect(as("noload"), 1, "connection", "problem", "grant")
	expect(as("elsewhere"), 1, "connection", "problem", "every key under the prefix")

	relay := redistest.StartRelay(t, redis.Addr)
	relay.SetLatency(150 * time.Millisecond)
	expect(relay.URL(), 1, "latency", "problem", "move Redis")

	redis.Do("config", "set", "maxmemory", "100mb", "maxmemory-policy", "volatile-lru")
	expect(redis.URL(), 1, "eviction", "problem", "noeviction")

	replica := redistest.Start(t)
	replica.Follow(redis)
	expect(replica.URL(), 1, "rights", "problem", "point the URL at the master")
}

func TestWithoutRedisEveryCommandSaysSoInOneLine(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Password("right"))
	frozen := redistest.Start(t)
	frozen.Freeze()
	stopped := redistest.New(t)
	for _, line := range []string{
		"zones", "top api", "usage api", "doctor",
		"inspect api --key " + secret, "reset api --key " + secret, "override api --block --key " + secret,
	} {
		cliFor("redis://:"+secret+"@"+stopped.Addr).fails(t, "check that Redis is running", strings.Fields(line)...)
	}
	cli{}.fails(t, "PEAKQUOTA_REDIS", "zones")
	cliFor("redis://:"+secret+"@"+redis.Addr).fails(t, "check username and password", "zones")
	cliFor(frozen.URL()).fails(t, "timeout", "zones", "--timeout", "200ms")
	cliFor("redis+cluster://"+stopped.Addr).fails(t, stopped.Addr, "zones")
	cliFor("redis+sentinel://"+stopped.Addr+"/main").fails(t, stopped.Addr, "zones")
	cliFor(redis.URL()).fails(t, "--redis", "--redis", "http://:"+secret+"@"+stopped.Addr, "zones")
	cliFor(redis.URL()).fails(t, "--ca: cannot read the file", "zones", "--ca", secret)
}

func TestHelpVersionAndCompletions(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"zones", "top", "usage", "ui", "inspect", "reset", "override", "doctor"} {
		expectText(t, cli{}.ok(t, command, "--help"), "Examples: peakquota "+command, "--redis URL", "PEAKQUOTA_REDIS_PASSWORD")
	}
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		expectText(t, cli{}.ok(t, "completion", shell), "__complete")
	}
	expectText(t, cli{}.ok(t, "version"), "peakquota "+ask[struct{ Version string }](t, cli{}, "version").Version+" (go")
	cli{}.fails(t, `did you mean zones?`, "zone")
	cli{}.fails(t, "unknown command", secret)
}

func TestAMistypedCommandLineNamesTheFix(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"tpo api --since 5m":             "did you mean top?",
		"block api --key KEY":            "did you mean override?",
		"status":                         "did you mean zones?",
		"KEY --since 5m":                 "unknown command;",
		"--since 5m":                     "unknown flag",
		"top":                            "peakquota zones lists them",
		"inspect api KEY":                "name the client with --key",
		"check Caddyfile":                "put --config before each file",
		"doctor redis://:KEY@redis:6379": "give the Redis URL with --redis",
	} {
		cli{}.fails(t, want, strings.Fields(strings.ReplaceAll(line, "KEY", secret))...)
	}
}
