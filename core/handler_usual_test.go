package core

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/peakquota/peakquota/internal/goredis"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

var backendOK = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })

// sendTo has h answer a request with these X-Keys.
func sendTo(h http.Handler, address string, keys ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	r.RemoteAddr, r.Header["X-Key"] = address+":1", keys
	h.ServeHTTP(w, r)
	return w
}

func TestTheUsualHandlerAnswersAsAnyOther(t *testing.T) {
	eachBackend(t, []backend{redis8}, func(t *testing.T, to *link) {
		rapid.Check(t, func(t *rapid.T) {
			limits := map[string]map[string]string{}
			for i, d := range rapid.SliceOfN(rapid.Custom(drawLimit), 1, 4).Draw(t, "limits") {
				d.path, d.plan, d.method = "", "", ""
				if i == 0 {
					d.key = ""
				}
				limits[fmt.Sprint("l", i)] = d.fields()
			}
			settings := `"key": "header:X-Key", "timezone": "Europe/Amsterdam", "limits": ` + string(must(json.Marshal(limits)))
			usual, other := newRig(t, to, settings), newRig(t, to, settings)
			expect(t, "usual", isUsual(usual.engine), true)
			quick, careful := usual.Handler(backendOK), anyHandler(other.Zone, backendOK)
			if rapid.Bool().Draw(t, "met twice") {
				quick, careful = usual.Handler(quick), anyHandler(other.Zone, careful)
			}
			for range 40 {
				pause, address := drawPause(t, 0), drawVisit(t).address
				keys := oneOf(t, "keys", []string{"a"}, []string{"a"}, []string{" a "}, []string{"a", "a"}, []string{"a", "b"}, []string{""}, nil)
				usual.pass(pause)
				other.pass(pause)
				got, want := sendTo(quick, address, keys...), sendTo(careful, address, keys...)
				expect(t, "response", fmt.Sprint(got.Code, got.Header(), got.Body), fmt.Sprint(want.Code, want.Header(), want.Body))
			}
		})
	})
}

func TestTheUsualHandlerCountsEveryRequestOnce(t *testing.T) {
	name := freshZone()
	p := parse(t, `{"zone": "`+name+`", "key": "header:X-Key", "limits": {"m": {"window": "70/1h"}}}`)
	p.Redis = redisConfig(t, redistest.Start(t).URL())
	z := must(Open(p, Options{Dial: goredis.Dial, Log: new(logbook).logger()}))
	expect(t, "usual", isUsual(z.engine), true)
	h := z.Handler(backendOK)
	for range 200 {
		sendTo(h, "192.0.2.1", "a")
	}
	expect(t, "an ambiguous key", sendTo(h, "192.0.2.1", "a", "b").Code, http.StatusBadRequest)
	z.Close()
	expect(t, "a request that reaches the closed zone", sendTo(h, "192.0.2.1", "b").Code, http.StatusOK)

	hasMetric(t, `peakquota_requests_total{result="allowed",zone="`+name+`"} 71`)
	hasMetric(t, `peakquota_requests_total{result="refused",zone="`+name+`"} 131`)
	hasMetric(t, `peakquota_refusals_total{limit="m",shadow="false",zone="`+name+`"} 130`)
}

func TestEachRequestOfABatchGetsItsOwnAnswer(t *testing.T) {
	const clients = 3 * fullBatch
	r := newRedisRig(t, `"key": "header:X-Key", "limits": {"m": {"window": "100/1h"}}`)
	for i := range clients {
		for range i {
			r.ask(fmt.Sprint("k", i))
		}
	}
	// The second handler charges nothing, if it can tell what the first has decided.
	usual, other := r.Handler(r.Handler(backendOK)), anyHandler(r.Zone, backendOK)
	var group sync.WaitGroup
	for i := range clients {
		group.Go(func() {
			h := []http.Handler{usual, usual, other}[i%3]
			if got := sendTo(h, "192.0.2.1", fmt.Sprint("k", i)).Header().Get("X-RateLimit-Remaining"); got != fmt.Sprint(99-i) {
				t.Errorf("client %d has %s left", i, got)
			}
		})
	}
	group.Wait()
}

func TestACachedRefusalKeepsNoRequest(t *testing.T) {
	r := newRedisRig(t, `"key": "header:X-Key", "limits": {"m": {"window": "1/1h"}}`)
	h := r.Handler(backendOK)
	sendTo(h, "192.0.2.1", "secret")
	expect(t, "status", sendTo(h, "192.0.2.1", "secret").Code, http.StatusTooManyRequests)
	expect(t, "cached refusals", len(r.engine.refusals.refusals), 1)
	for _, kept := range r.engine.refusals.refusals {
		expect(t, "its request", kept.decision.claim.request, nil)
		expect(t, "its writer", kept.decision.claim.writer, nil)
	}
}
