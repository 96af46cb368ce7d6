package upgrade

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// A mixedFleet is a replica and the support tools of each release, on one Redis.
type mixedFleet struct {
	old, current *proxytest.Proxy
	oldTool      func(t *testing.T, args ...string) string
	admin        *admin.Admin
	usage        *usage.Reader
	redis        *live.Redis
}

func TestBothReleasesShareOverridesAndUsage(t *testing.T) {
	t.Parallel()
	source := releasedSource(t)
	server := redistest.Start(t)
	route := func(name, rate string, settings proxytest.Settings) proxytest.Route {
		return proxytest.Route{Prefix: "/" + name, Zones: []proxytest.Zone{{
			Name: name, Redis: server.URL(), RedisBlock: proxytest.Settings{"timeout": "30s"},
			Settings: settings, Limits: proxytest.Limits{"w": {"window": rate}},
		}}}
	}
	routes := []proxytest.Route{route("api", "100000/1h", nil), route("trial", "1/1h", proxytest.Settings{"shadow": "true"})}
	config := succeed(redisconn.ParseURL(server.URL()))
	config.Timeout = 30 * time.Second
	conn := goredis.Dial(config)
	t.Cleanup(conn.Close)
	f := &mixedFleet{
		old:     startReleased(t, source, routes...),
		current: proxytest.Start(t, proxytest.Caddy, proxytest.Options{}, append(routes, shopRoute(server.URL()))...),
		oldTool: buildReleasedTool(t, source, server.URL()),
		admin:   admin.New(succeed(policy.Decode(`{"zone": "api", "limits": {"w": {"window": "100000/1h"}}}`)), config, conn),
		usage:   usage.NewReader(config, conn),
		redis:   live.NewRedis(config, conn),
	}
	testbed.Eventually(t, patience, "the zone to be published", func() bool { return succeed(f.usage.Presence("api")).Last != "" })
	t.Run("overrides", f.testOverrides)
	t.Run("zone-wide overrides", f.testZoneWide)
	t.Run("usage of a shadow zone", f.testUsage)
	t.Run("a policy with new settings", f.testNewSettings)
}

func (f *mixedFleet) testZoneWide(t *testing.T) {
	testbed.Eventually(t, patience, "both replicas", func() bool { return len(succeed(f.usage.Presence("api")).Live) == 2 })
	var warnings strings.Builder
	desk := succeed(support.Open(f.redis, "api", &warnings))
	succeed(desk.Set(support.Who{By: support.ByAll}, support.Closing([]string{"/api/closed"}), support.Terms{For: time.Hour}))
	if got := warnings.String(); !strings.Contains(got, "older release") || strings.Count(got, "/") != 1 || !strings.Contains(got, fmt.Sprint("/", f.old.PID(), ".")) {
		t.Errorf("want a warning of the process %d alone, got %q", f.old.PID(), got)
	}
	closed := proxytest.Request{Path: "/api/closed"}
	testbed.Eventually(t, patience, "the path to be closed", func() bool { return f.current.Do(t, closed).Status == 429 })
	if got := f.old.Do(t, closed).Status; got != 200 {
		t.Errorf("the old replica answers %d", got)
	}
}

func (f *mixedFleet) testOverrides(t *testing.T) {
	const ip = "127.0.0.5"
	client := succeed(f.admin.AddressClient(ip))
	set := func(o admin.Override, lasting time.Duration) {
		succeed(f.admin.SetOverrides(client, []admin.Override{o}, lasting))
	}
	// The old replica goes first, so it is the one that meets what the current release wrote.
	awaitSize := func(size string) {
		t.Helper()
		for _, p := range []*proxytest.Proxy{f.old, f.current} {
			testbed.Eventually(t, patience, fmt.Sprint(p.Kind, " to give the size ", size), func() bool {
				return p.Do(t, proxytest.Request{Path: "/api", From: ip}).Header.Get("X-RateLimit-Limit") == size
			})
		}
	}
	expectLists := func(want string) {
		t.Helper()
		current := ""
		for _, o := range succeed(f.admin.Overrides()) {
			current += fmt.Sprintf("%s=%d/%t%s ", o.Limit, o.Size, o.Block, o.Note)
		}
		if old := f.oldTool(t, "list"); old != want || current != want {
			t.Fatalf("the old list is %q and the current one %q, want %q", old, current, want)
		}
	}

	f.oldTool(t, "resize", ip, "w", "7007")
	awaitSize("7007")
	set(admin.Override{Limit: "w", Size: 9000}, time.Second)
	testbed.Eventually(t, patience, "the boost to expire", func() bool { return len(succeed(f.admin.Overrides())) == 1 })
	awaitSize("7007")

	set(admin.Override{Limit: "w", Size: 50000, Note: "(Acme)"}, time.Hour)
	awaitSize("50000")
	f.oldTool(t, "block", ip)
	awaitSize("0")
	set(admin.Override{Unlimited: true}, time.Hour)
	set(admin.Override{Block: true}, 30*time.Minute)
	awaitSize("0")
	succeed(f.admin.LiftOverride(client, admin.Override{Unlimited: true}))
	set(admin.Override{Limit: "w", Size: 8000}, time.Hour)
	awaitSize("0")

	// Neither the old replica's writes nor the old reset lose anything.
	f.oldTool(t, "reset", ip)
	expectLists("=0/true =0/true w=8000/false w=50000/false(Acme) w=7007/false ")
	succeed(f.admin.LiftOverride(client, admin.Override{Limit: "w", Size: admin.AnySize}))
	awaitSize("0")
	succeed(f.admin.LiftOverride(client, admin.Override{Block: true}))
	awaitSize("50000")

	// The old CLI lets a size cover its block. Only the current replica's copy of the blocks refuses then.
	f.oldTool(t, "block", ip)
	f.oldTool(t, "resize", ip, "w", "6000")
	testbed.Eventually(t, patience, "the block to hold", func() bool {
		return strings.Contains(f.current.Do(t, proxytest.Request{Path: "/api", From: ip}).Body, "This client is blocked")
	})

	f.oldTool(t, "clear", ip)
	awaitSize("100000")
	expectLists("")
}

func (f *mixedFleet) testUsage(t *testing.T) {
	began := time.Now()
	for _, p := range []*proxytest.Proxy{f.old, f.current, f.current, f.old, f.current} {
		p.Do(t, proxytest.Request{Path: "/trial", From: "127.0.0.6"})
	}
	const want = "map[ip:127.0.0.6:{5 0}] map[ip:127.0.0.6:{4 0}]"
	testbed.Eventually(t, patience, "both replicas to report", func() bool {
		ranking := succeed(f.usage.Ranking("trial", time.Now().Add(-time.Hour), time.Now()))
		return fmt.Sprint(ranking.Requests.Clients, ranking.Shadowed.Clients) == want
	})
	// The old replica reports no minutes, so even a short period must be read from the hours.
	short := succeed(f.usage.Ranking("trial", began, time.Now()))
	if got := fmt.Sprint(short.Requests.Clients, short.Shadowed.Clients); got != want || short.HourlyOnly != 2 || short.From.Unix()%3600 != 0 {
		t.Errorf("a short period has %+v", short)
	}
	if got := f.oldTool(t, "top", "trial"); got != want {
		t.Errorf("the old release reads %s, want %s", got, want)
	}
}

func buildReleasedTool(t *testing.T, source, url string) func(*testing.T, ...string) string {
	succeed(0, os.CopyFS(filepath.Join(source, "cmd", "releasedtool"), os.DirFS("testdata/releasedtool")))
	program := filepath.Join(t.TempDir(), "releasedtool")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", program, "./cmd/releasedtool")
	build.Dir = source
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return func(t *testing.T, args ...string) string {
		t.Helper()
		out, err := exec.Command(program, append([]string{url}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("the old release's %s: %v: %s", strings.Join(args, " "), err, out)
		}
		return string(out)
	}
}
