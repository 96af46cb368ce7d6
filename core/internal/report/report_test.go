package report_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// A site is one Redis, seen by Reporters whose reports the test triggers.
type site struct {
	*usage.Reader
	config   *redisconn.Config
	conn     redisconn.Conn
	t        testing.TB
	now      time.Time
	warnings []error
}

func newSite(t testing.TB, url string) *site {
	t.Helper()
	config, err := redisconn.ParseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	config.Timeout = time.Minute
	conn := goredis.Dial(config)
	t.Cleanup(conn.Close)
	return &site{Reader: usage.NewReader(config, conn), config: config, conn: conn, t: t, now: time.Now()}
}

func (s *site) policy(rate string) *policy.Policy {
	s.t.Helper()
	p, err := policy.Decode(`{"zone":"api","limits":{"minute":{"window":"` + rate + `"}}}`)
	if err != nil {
		s.t.Fatal(err)
	}
	p.Redis = s.config
	return p
}

func (s *site) reporter() *report.Reporter {
	return report.New(s.policy("30/1m"), s.conn, func(err error) { s.warnings = append(s.warnings, err) })
}

// requests returns n requests of a client at a moment. The reason is "" for those that were allowed.
func requests(at time.Time, client string, n int, reason string) []*report.Request {
	r := &report.Request{Client: client, Started: at}
	if reason != "" {
		r.Explanation = &report.Explanation{Reason: reason, Client: client}
	}
	return slices.Repeat([]*report.Request{r}, n)
}

func (s *site) add(r *report.Reporter, client string, allowed, refused int) {
	r.Add(append(requests(s.now, client, allowed, ""), requests(s.now, client, refused, "minute")...))
}

func (s *site) report(r *report.Reporter) {
	s.t.Helper()
	if err := r.Report(s.now); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) clients() map[string]usage.Count {
	s.t.Helper()
	clients, err := s.Clients("api", s.now.Add(-report.Retention), s.now)
	if err != nil {
		s.t.Fatal(err)
	}
	return clients
}

type quarter struct {
	Start time.Time
	Count usage.Count
}

// quarters returns those that had requests.
func (s *site) quarters() (busy []quarter) {
	s.t.Helper()
	quarters, err := s.Quarters("api", s.now.Add(-report.Retention), s.now)
	if err != nil {
		s.t.Fatal(err)
	}
	for _, q := range quarters {
		if q.Requests() > 0 {
			busy = append(busy, quarter{q.Start, usage.Count{Allowed: q.Served, Refused: q.Refused + q.Shed}})
		}
	}
	return busy
}

func (s *site) expectClients(want map[string]usage.Count) {
	s.t.Helper()
	if got := s.clients(); !maps.Equal(got, want) {
		s.t.Errorf("clients are %v, want %v", got, want)
	}
}

// everyRedis runs tests on each server that the scripts must work on, each under its own prefix.
func everyRedis(t *testing.T, tests ...func(*testing.T, *site)) {
	urls := map[string]func(*testing.T) string{
		"miniredis": func(t *testing.T) string { return miniredis.RunT(t).Addr() },
		"Lua 5.4":   func(t *testing.T) string { return redistest.StartLua54(t, redistest.Start(t).Addr).URL() },
		"twemproxy": func(t *testing.T) string { return redistest.StartTwemproxy(t, 3).URL() },
		"cluster":   func(t *testing.T) string { return redistest.StartCluster(t, 3).URL() },
		"no TIME": func(t *testing.T) string {
			acl := redistest.Config("user u on >p ~peakquota:* +@connection +@scripting +get +set +pttl")
			return "redis://u:p@" + redistest.Start(t, acl).Addr
		},
	}
	for _, program := range redistest.Programs {
		urls[program] = func(t *testing.T) string { return redistest.Start(t, redistest.Program(program)).URL() }
	}
	for name, url := range urls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := url(t)
			for i, test := range tests {
				s := newSite(t, server)
				s.config.Prefix += strings.Repeat(":next", i)
				test(t, s)
			}
		})
	}
}

func TestReplicasAddUp(t *testing.T) {
	t.Parallel()
	everyRedis(t, func(t *testing.T, s *site) {
		const odd = "header:X-User=Zoë \"%d\"\n9 9 9 \"forged\"\x00\xff"
		a, b := s.reporter(), s.reporter()
		s.add(a, "ip:192.0.2.1", 3, 1)
		s.add(b, "ip:192.0.2.1", 2, 4)
		s.add(b, odd, 0, 1)
		for range 2 {
			s.report(a)
			s.report(b)
		}
		s.expectClients(map[string]usage.Count{"ip:192.0.2.1": {Allowed: 5, Refused: 5}, odd: {Allowed: 0, Refused: 1}})

		// Past the bound, the heaviest stay and the totals miss nothing.
		for i := range 4 * report.ClientsPerReport {
			s.add(a, strconv.Itoa(i), 1, 0)
		}
		for range 4 {
			s.report(a)
		}
		if got := s.clients(); len(got) != 500 || got["ip:192.0.2.1"] != (usage.Count{Allowed: 5, Refused: 5}) {
			t.Errorf("kept %d clients, the heaviest with %v", len(got), got["ip:192.0.2.1"])
		}
		if got := s.quarters(); len(got) != 1 || got[0].Count != (usage.Count{Allowed: 1005, Refused: 6}) {
			t.Errorf("totals are %v", got)
		}
		if zones, err := s.Zones(); err != nil || !slices.Equal(zones, []string{"api"}) {
			t.Errorf("zones are %v, %v", zones, err)
		}
		a.Close()
		if live := s.presence().Live; len(live) != 1 {
			t.Errorf("live after one of two closed: %v", live)
		}
	}, testMinutes)
}

func TestTheRankingKeepsLightClientsThatWereShedOrShadowed(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t).URL())
	r := s.reporter()
	ranking := func() *usage.Ranking {
		t.Helper()
		for range 4 {
			s.report(r)
		}
		got, err := s.Ranking("api", s.now, s.now)
		if err != nil {
			t.Fatal(err)
		}
		return got
	}
	r.Add(append(requests(s.now, "light", 1, report.Shed), &report.Request{Client: "light", Started: s.now, Explanation: &report.Explanation{}}))
	for i := range 499 {
		s.add(r, strconv.Itoa(i), 5, 0)
	}
	if got := ranking().Requests; len(got.Clients) != 500 || got.Unlisted != 0 {
		t.Errorf("500 clients gave %d, and %d unlisted requests", len(got.Clients), got.Unlisted)
	}

	s.add(r, "one too many", 5, 0)
	got := ranking()
	if _, kept := got.Requests.Clients["light"]; kept || got.Requests.Unlisted != 2 || got.Requests.Total != (usage.Count{Allowed: 2501, Refused: 1}) {
		t.Errorf("501 clients gave the total %v, and %d unlisted requests", got.Requests.Total, got.Requests.Unlisted)
	}
	if want := "{map[light:{0 1}] {0 1} 0} {map[light:{1 0}] {1 0} 0}"; fmt.Sprint(got.Shed, got.Shadowed) != want {
		t.Errorf("shed and shadowed are %v and %v, want %s", got.Shed, got.Shadowed, want)
	}
}

func TestRequestsCountInTheirOwnQuarterAndExpireWithTheirHour(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newSite(t, server.URL())
	r := s.reporter()
	start := s.now.Truncate(time.Hour).Add(-48 * time.Hour)
	r.Add(requests(start.Add(-report.Retention), "too old", 1, ""))
	var want []quarter
	for i := range 24 {
		at := start.Add(time.Duration(i) * usage.QuarterHour)
		r.Add(append(requests(at, "a", 1, ""), requests(at.Add(usage.QuarterHour-time.Millisecond), "a", 1, "minute")...))
		want = append(want, quarter{Start: at, Count: usage.Count{Allowed: 1, Refused: 1}})
	}
	s.report(r)
	s.report(r)

	if got := s.quarters(); !slices.Equal(got, want) {
		t.Errorf("quarters are %v, want %v", got, want)
	}
	s.expectClients(map[string]usage.Count{"a": {Allowed: 24, Refused: 24}})
	keys := server.Client().Keys(t.Context(), "*").Val()
	if len(keys) != 6*(2+4)+2 {
		t.Errorf("keys are %v, want two rosters, and for each of six hours its list, its totals and four sketches", keys)
	}
	for _, key := range keys {
		if ttl := server.Client().PTTL(t.Context(), key).Val(); ttl <= 0 || ttl > report.Retention {
			t.Errorf("%s lives for %v", key, ttl)
		}
	}
	ttl := server.Client().PTTL(t.Context(), report.HourKey("peakquota", "api", start.UnixMilli()/time.Hour.Milliseconds())).Val()
	if off := ttl - time.Until(start.Add(report.Retention)); off.Abs() > time.Minute {
		t.Errorf("the first hour expires %v off its time", off)
	}
}

func TestRequestsAtOnceAreAllCounted(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t).URL())
	r := s.reporter()
	var requests sync.WaitGroup
	for worker := range 4 {
		requests.Go(func() {
			for i := range report.ClientsPerBuffer {
				s.add(r, "heavy", 0, 1)
				s.add(r, fmt.Sprint(worker, i), 1, 0)
			}
		})
	}
	for range 5 {
		s.report(r)
	}
	requests.Wait()
	r.Close()
	if got := s.quarters(); len(got) != 1 || got[0].Count != (usage.Count{Allowed: 4 * report.ClientsPerBuffer, Refused: 4 * report.ClientsPerBuffer}) {
		t.Errorf("totals are %v", got)
	}
	if got := s.clients()["heavy"]; got != (usage.Count{Allowed: 0, Refused: 4 * report.ClientsPerBuffer}) {
		t.Errorf("the heavy client has %v", got)
	}
}

func TestHeavyClientsSurviveAFloodOfOneRequestClients(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t).URL())
	r := s.reporter()
	s.add(r, "early", 5, 0)
	for round := range 30 {
		s.add(r, "steady", 2, 1)
		for i := range 4000 {
			s.add(r, fmt.Sprint(round, i), 1, 0)
		}
		s.report(r)
	}
	got := s.clients()
	if len(got) > 500 || got["early"] != (usage.Count{Allowed: 5, Refused: 0}) || got["steady"] != (usage.Count{Allowed: 60, Refused: 30}) {
		t.Errorf("of %d clients, early has %v and steady %v", len(got), got["early"], got["steady"])
	}
}

func TestALateClientOvertakesAFullList(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t).URL())
	r := s.reporter()
	for i := range 500 {
		s.add(r, strconv.Itoa(i), 20, 0)
	}
	s.report(r)
	s.report(r)
	for range 20 {
		s.add(r, "late", 5, 0)
		s.report(r)
	}
	if got := s.clients()["late"]; got.Allowed < 100-20 || got.Allowed > 100 {
		t.Errorf("the late client has %v of its 100 requests", got)
	}
}

func TestASlowSteadyClientGetsItsTurnAmongBriefBusyOnes(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t).URL())
	r := s.reporter()
	for round := range 30 {
		s.add(r, "steady", 2, 0)
		for i := range 2 * report.ClientsPerReport {
			s.add(r, fmt.Sprint(round, i), 5, 0)
		}
		s.report(r)
	}
	if got := s.clients()["steady"]; got.Allowed < 54 {
		t.Errorf("the steady client has %v of its 60 requests", got)
	}
}

func TestRankingOfAMillionClients(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t).URL())
	replicas := []*report.Reporter{s.reporter(), s.reporter(), s.reporter()}
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.05, 1, 1e6)
	truth := map[string]int64{}
	for range 60 {
		for range 10_000 {
			client := strconv.FormatUint(zipf.Uint64(), 10)
			truth[client]++
			s.add(replicas[random.IntN(len(replicas))], client, 1, 0)
		}
		for _, r := range replicas {
			s.report(r)
		}
	}

	got := s.clients()
	for client, count := range got {
		if count.Allowed > truth[client] {
			t.Errorf("client %s has %d requests, but made %d", client, count.Allowed, truth[client])
		}
	}
	ranked := slices.SortedFunc(maps.Keys(truth), func(a, b string) int { return cmp.Compare(truth[b], truth[a]) })
	for rank, client := range ranked[:100] {
		least := truth[client] * 95 / 100
		if rank < 20 {
			least = truth[client]
		}
		if got[client].Allowed < least {
			t.Errorf("number %d has %d of its %d requests", rank+1, got[client].Allowed, truth[client])
		}
	}
}

func TestAReportThatMayHaveRunIsNotSentAgain(t *testing.T) {
	t.Parallel()
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	s := newSite(t, relay.URL())
	r := s.reporter()
	s.add(r, "ip:192.0.2.1", 7, 0)
	relay.DropReply("ip:192.0.2.1")
	if err := r.Report(s.now); err == nil || relay.Dropped() != 1 {
		t.Fatalf("dropped %d replies, and the report gave %v", relay.Dropped(), err)
	}
	s.report(r)
	r.Close()
	s.expectClients(map[string]usage.Count{"ip:192.0.2.1": {Allowed: 7, Refused: 0}})
}

func TestAStrangersKeyIsNamed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newSite(t, server.URL())
	key := report.HourKey("peakquota", "api", s.now.UnixMilli()/time.Hour.Milliseconds())
	server.Do("set", key, "not\nours")
	_, totalsErr := s.Quarters("api", s.now, s.now)
	_, clientsErr := s.Clients("api", s.now, s.now)
	for _, err := range []error{totalsErr, clientsErr} {
		if err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("got %v, want an error that names %s", err, key)
		}
	}
}

func BenchmarkAdd(b *testing.B) {
	r := newSite(b, "redis://127.0.0.1").reporter() // It never connects.
	clients := make([]string, 10_000)
	for i := range clients {
		clients[i] = fmt.Sprintf("key:%032x", i)
	}
	for i := 0; b.Loop(); i++ {
		r.Add(requests(time.Time{}, clients[i%len(clients)], 1, ""))
	}
}
