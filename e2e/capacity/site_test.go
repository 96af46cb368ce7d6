package capacity

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

type (
	route    = proxytest.Route
	zone     = proxytest.Zone
	settings = proxytest.Settings
	limits   = proxytest.Limits
)

// patience bounds every wait for something that should happen.
const patience = 30 * time.Second

// patient is a capacity whose requests wait for longer than any test runs.
func patient(size int) settings { return settings{"size": fmt.Sprint(size), "wait": "10m"} }

// impatient is one place that nobody waits for.
var impatient = settings{"size": "1", "wait": "0"}

// A scenario is a policy and what clients see of it.
type scenario struct {
	name   string
	zone   zone    // guards every request, unless there are routes
	routes []route // whose Backend is only a scheme
	redis  bool
	only   func(proxytest.Kind) bool
	serve  http.HandlerFunc // answers every path but /hold
	play   func(*site)

	// byAddress gives each client of hold an address, and counts by that. A new key moves from its
	// address's account to its own after two seconds, which would change the order on a busy machine.
	byAddress bool
}

// run plays the scenarios in one process of each proxy, each under a host name of its own.
func run(t *testing.T, scenarios []scenario) {
	t.Helper()
	proxytest.Each(t, func(t *testing.T, kind proxytest.Kind) {
		proxy, redis := proxytest.Launch(t, kind, proxytest.Options{Env: []string{"GOGC=400"}}), redistest.Start(t)
		var routes []route
		var plays []func()
		for i, sc := range scenarios {
			if sc.only != nil && !sc.only(kind) {
				continue
			}
			s := &site{proxy: proxy, id: fmt.Sprint("z", i), backend: newBackend(t, sc.serve), byAddress: sc.byAddress}
			routes = append(routes, s.place(sc, redis)...)
			plays = append(plays, func() {
				t.Run(sc.name, func(t *testing.T) {
					t.Parallel()
					s.T = t
					sc.play(s)
				})
			})
		}
		proxy.Reload(t, routes...)
		for _, play := range plays {
			play()
		}
	})
}

// A site is a scenario in one proxy.
type site struct {
	*testing.T
	*backend
	proxy *proxytest.Proxy
	id    string // its zone and its host

	byAddress bool
}

// place returns the scenario's routes, made the site's own.
func (s *site) place(sc scenario, redis *redistest.Server) []route {
	routes := slices.Clone(sc.routes)
	if routes == nil {
		routes = []route{{Zones: []zone{sc.zone}}}
	}
	for i := range routes {
		r := &routes[i]
		r.Host, r.Backend, r.Zones = s.id+".test", cmp.Or(r.Backend, "http://")+s.Addr, slices.Clone(r.Zones)
		for j := range r.Zones {
			z := &r.Zones[j]
			z.Name += s.id
			own := z.Settings
			z.Settings = settings{"key": "header:X-Client"}
			if sc.byAddress {
				z.Settings["key"] = "ip"
			}
			for name, value := range own {
				z.Settings[name] = value
			}
			if sc.redis {
				z.Redis, z.RedisBlock = redis.URL(), settings{"timeout": "5s"} // A busy machine is no outage.
			}
		}
	}
	return routes
}

// A backend holds requests for /hold until they are released, whether or not their
// client is still there.
type backend struct {
	*proxytest.Backend
	mu      sync.Mutex
	arrived []string
	valves  map[string]chan struct{}
}

func newBackend(t *testing.T, serve http.HandlerFunc) *backend {
	b := &backend{valves: map[string]chan struct{}{}}
	b.Backend = proxytest.NewBackend(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/hold" {
			if serve != nil {
				serve(w, r)
			}
			return
		}
		name := r.URL.RawQuery
		b.mu.Lock()
		b.arrived = append(b.arrived, name)
		b.mu.Unlock()
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case <-b.valve(name):
		case <-t.Context().Done():
		}
	}))
	return b
}

func (b *backend) valve(name string) chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.valves[name] == nil {
		b.valves[name] = make(chan struct{})
	}
	return b.valves[name]
}

func (b *backend) release(names ...string) {
	for _, name := range names {
		close(b.valve(name))
	}
}

func (b *backend) arrivals() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.arrived)
}

// wantArrivals waits for as many requests as are named, and compares them in order.
func (s *site) wantArrivals(names ...string) {
	s.Helper()
	testbed.Eventually(s.T, patience, fmt.Sprint("the arrival of ", names), func() bool { return len(s.arrivals()) >= len(names) })
	if got := s.arrivals(); !slices.Equal(got, names) {
		s.Fatalf("the backend has seen %v, want %v", got, names)
	}
}

// A call is a request that is under way.
type call struct {
	status chan int // 0 without an answer
	hangUp context.CancelFunc
}

// hold starts a request that the backend will hold. The first letter of its name is the
// client, and header is names and values in turn.
func (s *site) hold(name string, header ...string) call {
	ctx, hangUp := context.WithCancel(s.Context())
	r := s.request(ctx, name[:1], "/hold?"+name, nil)
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	c := call{make(chan int, 1), hangUp}
	transport := http.DefaultTransport
	if s.byAddress {
		dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 1, name[0])}}
		transport = &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}
	}
	go func() {
		response, err := transport.RoundTrip(r)
		if err != nil {
			c.status <- 0
			return
		}
		response.Body.Close()
		c.status <- response.StatusCode
	}()
	return c
}

// queue is hold for a request that has to wait. It returns once that does.
func (s *site) queue(name string, header ...string) call {
	s.Helper()
	waiting := s.metric("waiting")
	c := s.hold(name, header...)
	s.awaitMetric(waiting+1, "waiting")
	return c
}

func (s *site) wantServed(calls ...call) {
	s.Helper()
	for _, c := range calls {
		select {
		case got := <-c.status:
			if got != http.StatusOK {
				s.Fatalf("got status %d", got)
			}
		case <-time.After(patience):
			s.Fatal("got no answer")
		}
	}
}

func (s *site) request(ctx context.Context, client, path string, body io.Reader) *http.Request {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	r, _ := http.NewRequestWithContext(ctx, method, s.proxy.URL+path, body)
	r.Host = s.id + ".test"
	r.Header.Set("X-Client", client)
	return r
}

// get sends a request that the backend does not hold.
func (s *site) get(client, path string, want int) proxytest.Response {
	s.Helper()
	return s.do(proxytest.Request{Path: path, Header: http.Header{"X-Client": {client}}}, want)
}

func (s *site) do(r proxytest.Request, want int) proxytest.Response {
	s.Helper()
	r.Host = s.id + ".test"
	got := s.proxy.Do(s.T, r)
	if got.Status != want {
		s.Fatalf("%s: got %d %s, want %d", r.Path, got.Status, got.Body, want)
	}
	return got
}

// dial sends the start of a request by client a on a connection of its own, and leaves it open.
func (s *site) dial(line, rest string) (net.Conn, *bufio.Reader) {
	s.Helper()
	conn, err := net.Dial("tcp", s.proxy.Addr)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s.test\r\nX-Client: a\r\n%s", line, s.id, rest)
	return conn, bufio.NewReader(conn)
}

// readUntil reads from a connection until text has come.
func (s *site) readUntil(from *bufio.Reader, text string) {
	s.Helper()
	var got strings.Builder
	for !strings.HasSuffix(got.String(), text) {
		b, err := from.ReadByte()
		if err != nil {
			s.Fatalf("%v before %q, after %q", err, text, got.String())
		}
		got.WriteByte(b)
	}
}

func (s *site) metric(name string, labels ...string) int {
	s.Helper()
	return int(s.proxy.Metric(s.T, "peakquota_"+name, append(labels, `zone="`+s.id+`"`)...))
}

func (s *site) awaitMetric(want int, name string, labels ...string) {
	s.Helper()
	testbed.Eventually(s.T, patience, fmt.Sprint("peakquota_", name, labels, " to be ", want), func() bool {
		return s.metric(name, labels...) == want
	})
}

// awaitLog waits for a line about the site's zone.
func (s *site) awaitLog(message string) {
	s.Helper()
	testbed.Eventually(s.T, patience, "the log line "+message, func() bool {
		return slices.ContainsFunc(strings.Split(s.proxy.Output(), "\n"), func(line string) bool {
			return strings.Contains(line, `"`+message+`"`) && (strings.Contains(line, `"`+s.id+`"`) || strings.Contains(line, "="+s.id+" "))
		})
	})
}
