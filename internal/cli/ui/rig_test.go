package ui_test

import (
	"context"
	"html"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/cli/traffic"
	"github.com/peakquota/peakquota/internal/cli/ui"
)

// now is a Thursday, in the peak of the test zones.
var now = func() time.Time {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		panic(err)
	}
	return time.Date(2027, 3, 4, 12, 41, 35, 0, berlin)
}()

// A zone is all that a source knows of one.
type zone struct {
	ui.Zone
	load      traffic.Load
	week      usage.Series
	overrides support.InForce
	err       error
}

// newZone returns a zone with two replicas and no requests. Each of settings is a member of its JSON policy.
func newZone(name string, settings ...string) *zone {
	settings = append(settings, `"zone": "`+name+`"`, `"timezone": "Europe/Berlin"`,
		`"limits": {"peak": {"window": "100/1m", "during": "12:00-14:00"}}`)
	p, err := policy.Decode("{" + strings.Join(settings, ",") + "}")
	if err != nil {
		panic(err)
	}
	published := &live.Zone{
		Name: name, LastSeen: now, Clocks: map[string]time.Duration{"a": 0, "b": 0},
		Variants: []*live.Variant{{Policy: p, Replicas: []string{"a", "b"}}},
	}
	minutes := emptySeries(120, time.Minute)
	return &zone{
		Zone: ui.Zone{Zone: published, Now: now, Minutes: &minutes},
		week: emptySeries(7*24, time.Hour),
		load: traffic.Load{Since: now.Add(-time.Minute), ByTime: p.Capacity != nil},
	}
}

func emptySeries(steps int, step time.Duration) (s usage.Series) {
	for i := range steps {
		s.Points = append(s.Points, usage.Point{Start: now.Truncate(step).Add(time.Duration(i+1-steps) * step).UTC()})
	}
	return s
}

// count sets the requests of the minute that began so many minutes before the running one.
func (z *zone) count(ago int, served, refused, shed int64) *zone {
	p := &z.Minutes.Points[len(z.Minutes.Points)-1-ago]
	p.Served, p.Refused, p.Shed = served, refused, shed
	return z
}

// A source stands in for Redis, and counts its reads.
type source struct {
	mu    sync.Mutex
	zones map[string]*zone
	reads map[string]int
}

func newSource(zones ...*zone) *source {
	s := &source{zones: map[string]*zone{}, reads: map[string]int{}}
	s.put(zones...)
	return s
}

func (s *source) put(zones ...*zone) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, z := range zones {
		s.zones[z.Name] = z
	}
}

func (s *source) read(what, name string) *zone {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads[what]++
	return s.zones[name]
}

func (s *source) String() string { return "redis://redis:6379, prefix peakquota" }

func (s *source) ZoneNames() ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads["names"]++
	return slices.Sorted(maps.Keys(s.zones)), nil
}

func (s *source) Zone(name string) (*ui.Zone, error) {
	z := s.read("zone", name)
	return &z.Zone, z.err
}

func (s *source) Heaviest(z *live.Zone, _ time.Duration, _ int) (*traffic.Load, error) {
	return &s.read("heaviest", z.Name).load, nil
}

func (s *source) Week(z *live.Zone) (*usage.Series, error) { return &s.read("week", z.Name).week, nil }

func (s *source) Overrides(z *live.Zone, _ int) (support.InForce, error) {
	return s.read("overrides", z.Name).overrides, nil
}

// serve returns the page's URL.
func serve(t *testing.T, s ui.Source) string {
	l, _ := serveAt(t, "127.0.0.1:0", s)
	return l.URL()
}

func serveAt(t *testing.T, address string, s ui.Source, names ...string) (l *ui.Listener, stop func()) {
	t.Helper()
	l, err := ui.Listen(address, names...)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- ui.Serve(ctx, l, s) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return l, stop
}

type response struct {
	status int
	header http.Header
	body   string
}

func send(t *testing.T, method, url, host string) response {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, url, nil)
	request.Host = host
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return response{}
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(answer.Body)
	return response{answer.StatusCode, answer.Header, string(body)}
}

func get(t *testing.T, url string) string { return send(t, http.MethodGet, url, "").body }

var (
	inlineTag = regexp.MustCompile(`</?code>`)
	tag       = regexp.MustCompile(`<[^>]*>`)
)

// textOf returns the words of some HTML.
func textOf(markup string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(inlineTag.ReplaceAllString(markup, ""), " "))), " ")
}

// all returns the first group of each match.
func all(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in\n%s", part, text)
		}
	}
}
