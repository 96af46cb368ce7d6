package core_test

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core"
	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// In heavy traffic, a slow request is described only when it ends. By then, later handlers have changed it.
func TestASlowRequestIsReportedAsItArrived(t *testing.T) {
	t.Parallel()
	p := parse(t, `{"zone": "`+freshZone()+`", "key": "header:Authorization", "show_keys": true, "capacity": 1000}`)
	p.Redis = redisConfig(t, redistest.Start(t).URL())
	z := must(core.Open(p, core.Options{Dial: goredis.Dial, Log: slog.New(slog.DiscardHandler)}))
	defer z.Close()
	send := func(user, path string, takes time.Duration) {
		r := httptest.NewRequest(http.MethodGet, path, nil)
		r.SetBasicAuth(user, "password")
		z.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.URL.Path = strings.TrimPrefix(r.URL.Path, "/team") // as Traefik's stripPrefix does
			r.Header.Del("Authorization")
			time.Sleep(takes)
			w.WriteHeader(http.StatusOK)
		})).ServeHTTP(httptest.NewRecorder(), r)
	}
	for range 3 { // Two users are too few for the route to show their team.
		send("ann", "/team/acme", 0)
		send("bob", "/team/acme", 0)
	}
	for began := time.Now(); time.Since(began) < 500*time.Millisecond; {
		send("quick", "/items", 0)
	}
	send("ann", "/team/acme", time.Second)

	conn := goredis.Dial(p.Redis)
	defer conn.Close()
	var ranking *usage.Ranking
	testbed.Eventually(t, time.Minute, "the slow request's report", func() bool {
		var err error
		ranking, err = usage.NewReader(p.Redis, conn).Ranking(p.Zone, time.Now().Add(-time.Hour), time.Now())
		return err == nil && ranking.Time.Total.Time >= time.Second/2 && ranking.Routes.Total.Time == ranking.Time.Total.Time
	})
	expect(t, "clients", fmt.Sprint(slices.Sorted(maps.Keys(ranking.Time.Names))), "[user:ann user:bob user:quick]")
	expect(t, "routes", fmt.Sprint(slices.Sorted(maps.Keys(ranking.Routes.Names))), "[GET /items GET /team/*]")
}
