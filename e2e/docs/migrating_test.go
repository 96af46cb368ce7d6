package docs

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
)

// A migration is a middleware of Traefik's own, and the zone that the manual makes of it.
type migration struct {
	theirs, ours map[string]any
}

// readMigration reads the first row of the table about one of Traefik's middlewares in docs/migrating.md.
func readMigration(t *testing.T, middleware string) migration {
	t.Helper()
	_, table, _ := strings.Cut(readPage(t, "docs/migrating.md").prose, "| `"+middleware+"` | peakquota |\n|---|---|\n")
	row, _, _ := strings.Cut(table, "\n")
	cells := strings.Split(row, "|")
	if len(cells) != 4 {
		t.Fatalf("the page has no table about %s", middleware)
	}
	limit, zone, _ := strings.Cut(cells[2], "on the zone")
	m := migration{theirs: map[string]any{middleware: settingsIn(t, cells[1])}, ours: settingsIn(t, zone)}
	m.ours["limits"] = map[string]any{"migrated": settingsIn(t, limit)}
	return m
}

// settingsIn reads each `name: value` of a text.
func settingsIn(t *testing.T, text string) map[string]any {
	t.Helper()
	settings := map[string]any{}
	for _, code := range inlineCode.FindAllString(text, -1) {
		if err := yaml.Unmarshal([]byte(strings.Trim(code, "`")), &settings); err != nil {
			t.Fatal(err)
		}
	}
	return settings
}

// zoneRoute serves /name through a zone of that name with these settings.
func zoneRoute(name string, settings map[string]any) proxytest.Route {
	settings = maps.Clone(settings)
	settings["zone"] = name
	return proxytest.Route{Prefix: "/" + name, Middlewares: []map[string]any{{"plugin": map[string]any{"peakquota": settings}}}}
}

func TestTheMigrationFromRateLimit(t *testing.T) {
	t.Parallel()
	m := readMigration(t, "rateLimit")
	withoutDelay := maps.Clone(m.ours)
	delete(withoutDelay, "delay")
	p := proxytest.Start(t, proxytest.Traefik, proxytest.Options{},
		proxytest.Route{Prefix: "/theirs", Middlewares: []map[string]any{m.theirs}},
		zoneRoute("ours", m.ours), zoneRoute("undelayed", withoutDelay))

	// served counts the requests that pass, of a new client that pauses after each response.
	var clients atomic.Int64
	served := func(t *testing.T, path string, requests int, pause time.Duration) int {
		n, passed := clients.Add(1), 0
		for range requests {
			if p.Do(t, proxytest.Request{Path: path, From: fmt.Sprintf("127.1.%d.%d", n/256, n%256)}).Status == http.StatusOK {
				passed++
			}
			time.Sleep(pause)
		}
		return passed
	}
	// At 10 a second, such a client is 45 ms early. A busy machine can only slow a client
	// down, so the checks that expect a refusal try again.
	const pause = 55 * time.Millisecond

	for path, burst := range map[string]int{"/theirs": 5, "/ours": 6} {
		t.Run(path[1:], func(t *testing.T) {
			t.Parallel()
			if got := served(t, path, 40, pause); got != 40 {
				t.Errorf("a client that is a little early got %d of 40 requests through", got)
			}
			testbed.Eventually(t, time.Minute, "a client that never pauses to get exactly the burst", func() bool {
				return served(t, path, burst+1, 0) == burst
			})
		})
	}
	t.Run("the delay is needed", func(t *testing.T) {
		t.Parallel()
		testbed.Eventually(t, time.Minute, "a refusal", func() bool { return served(t, "/undelayed", 40, pause) < 40 })
	})
}

func TestTheMigrationFromInFlightReq(t *testing.T) {
	t.Parallel()
	m := readMigration(t, "inFlightReq")
	release := make(chan struct{})
	defer close(release)
	backend := proxytest.NewBackend(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("hold") {
			<-release
		}
	}))
	routes := []proxytest.Route{{Prefix: "/theirs", Middlewares: []map[string]any{m.theirs}}, zoneRoute("ours", m.ours)}
	routes[0].Backend, routes[1].Backend = backend.URL, backend.URL
	p := proxytest.Start(t, proxytest.Traefik, proxytest.Options{}, routes...)

	for _, r := range routes {
		full := backend.Requests() + 10
		for range 10 {
			go func() { _, _ = p.Send(proxytest.Request{Host: "a.test", Path: r.Prefix + "?hold"}) }()
		}
		testbed.Eventually(t, time.Minute, "ten requests at the backend", func() bool { return backend.Requests() == full })
		for host, want := range map[string]int{"a.test": http.StatusTooManyRequests, "b.test": http.StatusOK} {
			if got := p.Do(t, proxytest.Request{Host: host, Path: r.Prefix, From: "127.0.0.2"}).Status; got != want {
				t.Errorf("%s: another client of %s got %d, want %d", r.Prefix, host, got, want)
			}
		}
	}
}
