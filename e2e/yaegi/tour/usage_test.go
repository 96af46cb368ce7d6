package tour

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// visitMinutes has a slow request among quick ones, refusals and a shed request, and reads their reports.
func visitMinutes(s *site) {
	s.store = redistest.Start(s.t).URL()
	s.load(`{"key": "query:k", "showKeys": true, "capacity": {"size": 8, "wait": "1ms"},
		"limits": {"login": {"window": "1/1h", "paths": "/login", "key": "ip", "ban": "1h"}}}`)
	s.expect("GET /login?k=a => 200", "2 x GET /login?k=a => 429")
	var finishes []func()
	for range 8 {
		finishes = append(finishes, s.hold("/search?k=slow"))
	}
	s.expect("GET /?k=late => 503")
	for _, finish := range finishes {
		finish()
	}

	// At this rate only a sample is timed, unless the machine is busy. The rare slow request must show either way.
	for began := time.Now(); time.Since(began) < 500*time.Millisecond; {
		s.limiter.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/items?k=quick", nil))
	}
	rare := httptest.NewRequest(http.MethodGet, "/export?k=rare", nil)
	s.limiter.ServeHTTP(httptest.NewRecorder(), rare.WithContext(context.WithValue(s.t.Context(), holdKey{}, func() {
		rare.URL.RawQuery = "" // as a later middleware may
		time.Sleep(time.Second)
	})))

	reader, from := usageReader(s.t, s.store), time.Now().Add(-time.Hour)
	testbed.Eventually(s.t, patience, "the reports", func() bool {
		ranking, rankingErr := reader.Ranking(s.zone, from, time.Now())
		history, historyErr := reader.History(s.zone, "ip:192.0.2.1", from, time.Now())
		quarters, quartersErr := reader.Quarters(s.zone, from, time.Now())
		if rankingErr != nil || historyErr != nil || quartersErr != nil {
			s.t.Fatal(rankingErr, historyErr, quartersErr)
		}
		var sum usage.Quarter
		for _, q := range quarters {
			sum.Add(q.Point)
			sum.ShedClients = sum.ShedClients.With(q.ShedClients)
		}
		return ranking.Time.Names["query:k=rare"].Time > 900*time.Millisecond && ranking.Routes.Names["GET /search"].Requests == 8 &&
			len(history.Refusals) > 0 && history.Refusals[0].Reason == usage.ByBan &&
			fmt.Sprint(sum.Refused, sum.Shed, sum.ShedClients.Size(), sum.HasDemand) == "2 1 1 true"
	})
}

func usageReader(t *testing.T, url string) *usage.Reader {
	config, err := redisconn.ParseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	config.Timeout = patience
	conn := goredis.Dial(config)
	t.Cleanup(conn.Close)
	return usage.NewReader(config, conn)
}
