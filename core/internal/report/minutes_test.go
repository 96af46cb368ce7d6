package report_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// lastHour sets the site's clock to the seventh minute of the hour before this one, and returns that minute.
func (s *site) lastHour() time.Time {
	s.now = s.now.Truncate(time.Hour).Add(-53 * time.Minute)
	return s.now
}

func (s *site) work(r *report.Reporter, client, route string, seconds float64) {
	r.AddWork([]*backend.Work{{Client: client, Route: route, Minute: s.now.Unix() / 60, Seconds: seconds, Requests: 1, Timed: 1}})
}

func (s *site) ranking(from, to time.Time) *usage.Ranking {
	s.t.Helper()
	ranking, err := s.Ranking("api", from, to)
	if err != nil {
		s.t.Fatal(err)
	}
	return ranking
}

func (s *site) history(client string) *usage.History {
	s.t.Helper()
	h, err := s.History("api", client, s.now.Add(-time.Hour), s.now)
	if err != nil {
		s.t.Fatal(err)
	}
	return h
}

func expect[T any](t testing.TB, what string, got T, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func testMinutes(t *testing.T, s *site) {
	minute := s.lastHour()
	next := minute.Add(time.Minute)
	a, b := s.reporter(), s.reporter()
	a.Add(slices.Concat(requests(minute.Add(-time.Millisecond), "before", 1, ""), requests(minute, "x", 2, "hour"), requests(next, "after", 1, "")))
	b.Add(slices.Concat(requests(minute, "x", 1, "hour"), requests(minute, "x", 4, report.Shed), requests(minute, "y", 3, "login"+report.BanSuffix)))
	s.work(a, "x", "GET /search", 1.5)
	s.work(b, "x", "GET /search", 2)
	a.AddDemand(minute, next.Add(15*time.Second), 3, 0)
	b.AddDemand(minute, minute.Add(30*time.Second), 4, 8)
	s.now = next.Add(15 * time.Second)
	s.report(a)
	s.report(b)

	one := s.ranking(minute, minute)
	expect(t, "a minute", one.Requests, "{map[x:{0 7} y:{0 3}] {0 10} 0}")
	expect(t, "its time", []usage.TimeList{one.Time, one.Routes}, "[{map[x:{3.5s 2}] {3.5s 2} 0s} {map[GET /search:{3.5s 2}] {3.5s 2} 0s}]")
	expect(t, "its length", one.Until.Sub(one.From), "1m0s")
	old := s.ranking(minute.Add(-3*time.Hour), minute)
	expect(t, "a period that needs hours", fmt.Sprint(old.Requests.Total, old.Time.Total, old.Until.Sub(old.From)), "{2 10} {3.5s 2} 4h0m0s")

	h := s.history("x")
	if want := []usage.Refusal{{Minute: minute, Reason: usage.ByShedding, Requests: 4}, {Minute: minute, Reason: usage.ByLimit, Limit: "hour", Requests: 3}}; !slices.Equal(h.Refusals, want) || h.Cut != nil {
		t.Errorf("the history is %+v", h)
	}
	expect(t, "a ban", s.history("y").Refusals, fmt.Sprintf("[{%v ban login 3}]", minute))

	minutes, err := s.Minutes("api", minute, next)
	if err != nil || len(minutes.Points) != 2 {
		t.Fatal(minutes, err)
	}
	p := minutes.Points
	expect(t, "the minutes", fmt.Sprint(p[0].Served, p[0].Refused, p[0].Shed, p[0].Demand, p[0].Workers, p[1].Served, p[1].Demand), "0 6 4 5 8 1 3")
	quarters, err := s.Quarters("api", minute, minute)
	if err != nil {
		t.Fatal(err)
	}
	q := quarters[0]
	expect(t, "the quarter", fmt.Sprintf("%.1f %v %d %d", q.Demand, q.PeakDemand, q.RefusedClients.Size(), q.ShedClients.Size()), "4.6 5 2 1")

	// Past the bounds, a client that is heavy only by time stays, and so does one that another limit has refused.
	s.work(a, "slow", "GET /search", 5)
	a.Add(requests(s.now, "light", 1, "hour"))
	for round := range 2 {
		for i := range 1500 {
			client := fmt.Sprintf("key:%d%031d", round, i)
			a.Add(requests(s.now, client, 2, report.Shed))
			s.work(a, client, "GET /items", 0.01)
		}
		s.report(a)
	}
	if cut := s.ranking(next, next); cut.Time.Names["slow"].Time != 5*time.Second || cut.Time.Unlisted == 0 || cut.Time.Total.Time != 35*time.Second {
		t.Errorf("the slow client has %v of %v", cut.Time.Names["slow"], cut.Time.Total)
	}
	h = s.history("light")
	expect(t, "a light client", fmt.Sprint(h.Refusals, h.Cut), fmt.Sprintf("[{%v limit hour 1}] [%v]", next, next))
}

func TestTwoThousandRefusedClientsAreAllKept(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t).URL())
	s.lastHour()
	replicas := []*report.Reporter{s.reporter(), s.reporter()}
	for _, r := range replicas {
		for i := range 2000 {
			client := fmt.Sprint("key:", i)
			r.Add([]*report.Request{{Client: client, Started: s.now, Explanation: &report.Explanation{Reason: "address", Client: client, Others: []string{"ip:192.0.2.1"}}}})
		}
		s.report(r)
	}
	for client, want := range map[string]int64{"key:0": 2, "key:1999": 2, "ip:192.0.2.1": 4000} {
		if h := s.history(client); len(h.Refusals) != 1 || h.Refusals[0].Requests != want || h.Cut != nil {
			t.Errorf("%s has %+v", client, h)
		}
	}
	if h := s.history("key:2000"); h.Refusals != nil || h.Cut != nil {
		t.Errorf("a client that was not refused has %+v", h)
	}
	quarters, err := s.Quarters("api", s.now, s.now)
	if err != nil {
		t.Fatal(err)
	}
	if c := quarters[0].RefusedClients; c.Exact() || math.Abs(float64(c.Size())/2000-1) > 0.15 {
		t.Errorf("2,000 clients are counted as %d", c.Size())
	}
}

func TestACutListOfTheShedMakesNoRefusals(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t).URL())
	r := s.reporter()
	s.lastHour()
	for _, c := range []struct {
		shed, limited int
		mayBeUnknown  bool
	}{{300, 0, false}, {300, 50, false}, {6000, 0, false}, {6000, 50, true}} {
		s.now = s.now.Add(time.Minute)
		s.add(r, "limited", 0, c.limited)
		for i := range c.shed {
			r.Add(requests(s.now, fmt.Sprintf("key:%032d", i), 2, report.Shed))
		}
		s.report(r)
		s.add(r, "earlier", 1, 0) // The hour has more than this minute.
		r.Add(requests(s.now.Add(-time.Minute), "earlier", 1, ""))
		s.report(r)

		ranking := s.ranking(s.now, s.now)
		if ranking.Shed.Unlisted == 0 || len(ranking.Requests.Clients) <= len(ranking.Shed.Clients)+2 {
			t.Fatalf("%+v: the list of the shed has every client", c)
		}
		for name := range ranking.Requests.Clients {
			want := map[string]usage.Reasons{"limited": {NotShed: int64(c.limited)}, "earlier": {}}
			got := ranking.ReasonsOf(name, name)
			if _, special := want[name]; !special {
				want[name] = usage.Reasons{Shed: 2}
			}
			if got != want[name] && (!c.mayBeUnknown || name == "limited" || got != usage.Reasons{Unknown: 2}) {
				t.Fatalf("%+v: %s has %+v", c, name, got)
			}
		}
	}
}

func TestAMinuteWhoseListsAreMissingIsCut(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newSite(t, server.URL())
	minute, r := s.lastHour(), s.reporter()
	s.add(r, "x", 0, 1)
	r.Add(requests(minute.Add(time.Minute), "x", 1, ""))
	s.report(r)
	server.Do("del", report.MinuteKey("peakquota", "api", minute.Unix()/60))
	expect(t, "the list", s.ranking(minute, minute).Requests, "{map[] {0 1} 1}")
	server.Do("del", report.MinuteKey("peakquota", "api"+report.Refusals, minute.Unix()/60))
	expect(t, "cut", s.history("x").Cut, fmt.Sprint([]time.Time{minute}))
}

func TestAReplicaThatReportsOnlyHoursWidensThePeriod(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newSite(t, server.URL())
	minute, r := s.lastHour(), s.reporter()
	server.Do("set", report.HourKey("peakquota", "api", minute.Unix()/3600), "5 2 0 0 0 0 0 0 0\n5 2 0 \"old\"")
	later := minute.Add(30 * time.Minute)
	r.Add(append(requests(minute, "new", 1, ""), requests(later, "later", 1, "")...))
	s.now = later
	s.report(r)

	mixed := s.ranking(minute, minute)
	expect(t, "beside the old replica", fmt.Sprint(mixed.Requests.Clients, mixed.Until.Sub(mixed.From), mixed.HourlyOnly), "map[later:{1 0} new:{1 0} old:{3 2}] 1h0m0s 5")
	after := s.ranking(later, later)
	expect(t, "after it has gone", fmt.Sprint(after.Requests.Clients, after.Until.Sub(after.From), after.HourlyOnly), "map[later:{1 0}] 1m0s 0")
	expect(t, "its refusals", s.history("old").HourlyOnly, "2")
	hours, err := s.Hours("api", minute, minute)
	if err != nil || hours.Points[0].Served != 5 || hours.Points[0].Refused != 2 {
		t.Errorf("the hour is %+v, %v", hours, err)
	}
}

// fill has a replica see so many new clients in each list, and 100 routes and 32 limits with long names.
func (s *site) fill(r *report.Reporter, clients int, name func(i int) string) {
	for i := range clients {
		client := name(i)
		r.Add(slices.Concat(requests(s.now, client, 1, report.Shed), requests(s.now, client, 1, fmt.Sprintf("%064d", i%32)),
			[]*report.Request{{Client: client, Started: s.now, Explanation: &report.Explanation{}}}))
		s.work(r, client, fmt.Sprint("OPTIONS ", strings.Repeat("/abcdefghijklmn-abcdefghijklmn", 5), "/v", i%100), 1000)
	}
}

func TestTwoHoursOfMinutesTakeUnder5MB(t *testing.T) {
	t.Parallel()
	zone := strings.Repeat("z", 64)
	for kind, name := range map[string]string{"short": "ip:%x", "usual": "key:%032x", "longest": "query:u=" + strings.Repeat("\x01", 147) + "%05x"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			s := newSite(t, server.URL())
			s.now = s.now.Truncate(time.Minute)
			p := s.policy("30/1m")
			p.Zone = zone
			for replica := range 8 {
				r := report.New(p, s.conn, nil)
				s.fill(r, 260, func(i int) string { return fmt.Sprintf(name, replica*1000+i) })
				r.AddDemand(s.now, s.now.Add(time.Minute), 1e5, 1e5)
				s.report(r)
			}
			sizes := map[string]int64{}
			var total int64
			for _, key := range server.Client().Keys(t.Context(), "*:minute:*").Val() {
				ttl := server.Client().PTTL(t.Context(), key).Val()
				if ttl <= usage.MinuteRetention {
					t.Errorf("%s lives for %v", key, ttl)
				}
				sizes[key] = server.Client().MemoryUsage(t.Context(), key).Val()
				total += sizes[key] * int64(math.Ceil(ttl.Minutes())) // So many such keys are there at once.
			}
			const totalsOfThreeHours = 3 * 60 * 100
			t.Logf("%d bytes", total+totalsOfThreeHours)
			if len(sizes) != 6 || total+totalsOfThreeHours > 5e6 {
				t.Errorf("the minutes take %d bytes: %v", total, slices.Collect(maps.Values(sizes)))
			}
		})
	}
}
