package ui_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/cli/ui"
)

func TestHosts(t *testing.T) {
	anywhere := []string{"localhost", "LOCALHOST.:9000", "ui.localhost:1", "127.0.0.1:18090", "[::1]:8090", "[::1]", "10.0.0.5", "quota.example.com:443"}
	private := []string{"peakquota-ui:8090", "ui.shop.svc", "ui.shop.svc.cluster.local:8090", "ops.internal"}
	foreign := []string{"example.com", "example.com:8090", "localhost.example.com", "127.0.0.1.example.com", "notlocalhost.test", "a.quota.example.com"}
	for address, want := range map[string][3]int{"0": {200, 403, 403}, "localhost:0": {200, 403, 403}, ":0": {200, 200, 403}} {
		l, _ := serveAt(t, address, newSource(newZone("api")), "https://Quota.example.com/")
		if l.IsLoopback() == (address == ":0") {
			t.Errorf("--listen %s listens on %s", address, l.Addr())
		}
		for i, hosts := range [][]string{anywhere, private, foreign} {
			for _, host := range hosts {
				for _, path := range []string{"", "static/page.js"} {
					if got := send(t, http.MethodGet, l.URL()+path, host); got.status != want[i] || got.status == 403 && strings.Contains(got.body, "api") {
						t.Errorf("--listen %s, Host %s, /%s: got %d, want %d", address, host, path, got.status, want[i])
					}
				}
			}
		}
	}
}

func TestOnlyGetAndHeadAreAnswered(t *testing.T) {
	url := serve(t, newSource())
	for method, want := range map[string]int{"GET": 200, "HEAD": 200, "POST": 405, "PUT": 405, "DELETE": 405, "OPTIONS": 405} {
		got := send(t, method, url, "")
		if policy := got.header.Get("Content-Security-Policy"); got.status != want || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: got %d with the policy %q, want %d", method, got.status, policy, want)
		}
	}
	expectText(t, textOf(get(t, url)), "No data yet No proxy has published a zone")
}

func TestAnAddressThatCannotBeUsed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	const form = "--listen takes a host and a port"
	for address, want := range map[string]string{
		taken.Addr().String(): "is already in use", "": form, "localhost": form, "127.0.0.1:99999": form,
		"http://127.0.0.1:8090": form, "user@localhost:1": form,
	} {
		if _, err := ui.Listen(address); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", address, err, want)
		}
	}
}

func TestManyTabsAndZonesShareBoundedReads(t *testing.T) {
	const tabs, zones = 30, 200
	source := newSource()
	for i := range zones {
		source.put(newZone(fmt.Sprintf("z%03d", i)).count(0, 10, 0, 0))
	}
	url, start := serve(t, source), time.Now()
	var open sync.WaitGroup
	for range tabs {
		open.Go(func() { get(t, url) })
	}
	open.Wait()
	page := get(t, url)
	rounds := 1 + int(time.Since(start)/time.Second)
	source.mu.Lock()
	if r := source.reads; r["names"] > rounds || r["zone"] > rounds*zones || r["week"] != 6 || r["overrides"] > 6*rounds || r["heaviest"] > 6*rounds {
		t.Errorf("%d tabs caused these reads in %d seconds: %v", tabs, rounds, r)
	}
	source.mu.Unlock()
	if verdicts, detailed := strings.Count(page, `class="verdict`), strings.Count(page, "Overrides in force"); verdicts != zones || detailed != 6 {
		t.Errorf("the page has %d verdicts, and the figures of %d zones", verdicts, detailed)
	}

	expectText(t, page, `<a class="more" href="?zone=z199">`)
	expectText(t, textOf(get(t, url+"?zone=z199")), "z199 Limits are fine 2 replicas", "Overrides in force")
	expectText(t, textOf(get(t, url+"?zone=other")), "No such zone")
}

func TestANewOverrideShowsAtTheNextRefresh(t *testing.T) {
	t.Parallel()
	source := newSource(newZone("api"))
	url := serve(t, source)
	expectText(t, textOf(get(t, url)), "Overrides in force None.")
	source.put(newZone("api").with(func(z *zone) {
		z.LastChange, z.overrides.Rows = "1", []support.OverrideRow{{Client: "all", Path: "/search*", Block: true, Expires: now.Add(time.Hour)}}
	}))
	for deadline := time.Now().Add(8 * time.Second); !strings.Contains(get(t, url), "/search* closed"); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the page waits for its regular read of the overrides")
		}
	}
}

// A frozenSource answers once it has been thawed.
type frozenSource struct {
	*source
	thawed chan struct{}
}

func (s frozenSource) ZoneNames() ([]string, error) {
	<-s.thawed
	return s.source.ZoneNames()
}

func TestThePageDoesNotHangWithRedis(t *testing.T) {
	t.Parallel()
	source := frozenSource{newSource(newZone("api")), make(chan struct{})}
	url := serve(t, source)
	expectText(t, textOf(get(t, url)), "Waiting for Redis.")
	close(source.thawed)
	expectText(t, textOf(get(t, url)), "api No data yet")
}
