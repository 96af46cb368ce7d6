package capacity

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed/proxytest"
)

func TestCapacity(t *testing.T) {
	t.Parallel()
	run(t, slices.Concat(places, shedding(false), shedding(true), shedAnswers, streams, jitter))
}

var perHour = limits{"hour": {"window": "3/1h"}}

var places = []scenario{
	{
		name:      "the size bounds the backend, and the lightest client goes first",
		byAddress: true,
		zone:      zone{Capacity: patient(2)},
		play: func(s *site) {
			a1 := s.hold("a1")
			s.wantArrivals("a1")
			x1 := s.hold("x1")
			s.wantArrivals("a1", "x1")
			calls := []call{a1, x1, s.queue("a2"), s.queue("a3"), s.queue("b1")}
			s.awaitMetric(2, "capacity")
			s.awaitMetric(2, "in_flight")
			s.wantArrivals("a1", "x1")
			s.release("a1")
			s.wantArrivals("a1", "x1", "b1")
			s.release("b1")
			s.wantArrivals("a1", "x1", "b1", "a2")
			s.release("x1", "a2", "a3")
			s.wantServed(calls...)
			s.awaitMetric(0, "in_flight")
			s.awaitMetric(5, "wait_seconds_count")
			s.awaitMetric(5, "requests_total", `result="allowed"`)
		},
	},
	{
		name:      "a weight divides what a client has used",
		byAddress: true,
		zone: zone{
			Settings: settings{"plans": "free,pro", "plan": "header:X-Plan"},
			Capacity: settings{"size": "3", "wait": "10m", "weights": "free=1,pro=4"},
		},
		play: func(s *site) {
			var seen []string
			for _, name := range []string{"f1", "p1", "x1"} {
				s.hold(name)
				seen = append(seen, name)
				s.wantArrivals(seen...)
			}
			s.queue("f2")
			s.queue("p2", "X-Plan", "Pro")
			s.release("x1")
			s.wantArrivals("f1", "p1", "x1", "p2")
		},
	},
	{
		name: "those behind a waiter that hangs up go on",
		zone: zone{Capacity: patient(1), Limits: perHour},
		play: func(s *site) {
			s.hold("x1")
			s.wantArrivals("x1")
			poster, _ := s.dial("POST /hold?a1", "Content-Length: 2\r\n\r\nhi")
			s.awaitMetric(1, "waiting")
			getter := s.queue("a2")
			s.queue("b1")
			poster.Close()
			getter.hangUp()
			s.awaitMetric(2, "requests_total", `result="shed"`)
			s.release("x1", "b1")
			s.wantArrivals("x1", "b1")
			wantRemaining(s, "a", 2)
		},
	},
	{
		name: "hanging up does not free a place at once",
		zone: zone{Capacity: patient(1)},
		play: func(s *site) {
			start := time.Now()
			leaver := s.hold("a1")
			s.wantArrivals("a1")
			leaver.hangUp()
			s.get("b", "/", 200)
			// A busy machine can only make this later.
			if took := time.Since(start); took < time.Second {
				s.Errorf("the place was free after %v, although the backend has never been that quick", took)
			}
		},
	},
	{
		name:   "a place is freed however the request ends",
		routes: []route{{Prefix: "/unlimited"}, {Zones: []zone{{Capacity: patient(1)}}}},
		serve: func(w http.ResponseWriter, r *http.Request) {
			if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
				w.WriteHeader(status)
				return
			}
			if strings.HasSuffix(r.URL.Path, "/midway") {
				fmt.Fprint(w, "half")
				w.(http.Flusher).Flush()
			}
			panic(http.ErrAbortHandler)
		},
		play: func(s *site) {
			for _, status := range []int{200, 204, 304, 404, 429, 500, 504} {
				s.get("a", fmt.Sprint("/", status), status)
			}
			s.get("a", "/dropped", 502)
			_, usual := s.proxy.Send(proxytest.Request{Host: s.id + ".test", Path: "/unlimited/midway"})
			if _, err := s.proxy.Send(proxytest.Request{Host: s.id + ".test", Path: "/midway"}); (err == nil) != (usual == nil) {
				s.Errorf("an aborted response ends with %v, and without a zone with %v", err, usual)
			}
			s.do(proxytest.Request{Method: "HEAD", Path: "/200"}, 200)
			s.do(proxytest.Request{Method: "POST", Path: "/200", Body: strings.Repeat("x", 100_000)}, 200)
			s.awaitMetric(0, "in_flight")
		},
	},
	{
		name: "routes share the places, and meeting the zone twice takes one",
		routes: []route{
			{Prefix: "/hold", Zones: []zone{{Capacity: impatient}, {Capacity: impatient, Limits: perHour}}},
			{Zones: []zone{{Capacity: impatient}}},
		},
		play: func(s *site) {
			held := s.hold("a1")
			s.wantArrivals("a1")
			s.get("b", "/", 503)
			s.release("a1")
			s.wantServed(held)
			s.awaitMetric(0, "in_flight")
		},
	},
	{
		name: "an exempt client is never shed",
		zone: zone{Capacity: impatient, Settings: settings{"exempt": "127.0.0.3"}},
		play: func(s *site) {
			s.hold("a1")
			s.wantArrivals("a1")
			s.get("b", "/", 503)
			s.do(proxytest.Request{From: "127.0.0.3"}, 200)
		},
	},
	{
		name: "a shadow zone only counts",
		zone: zone{Capacity: patient(1), Settings: settings{"shadow": "true"}},
		play: func(s *site) {
			calls := []call{s.hold("a1"), s.hold("a2"), s.hold("a3")}
			s.awaitMetric(3, "in_flight")
			s.release("a1", "a2", "a3")
			s.wantServed(calls...)
			s.awaitMetric(0, "in_flight")
		},
	},
	{
		name: "a shadow capacity counts what it would shed, and the limits are enforced",
		zone: zone{Capacity: settings{"size": "1", "wait": "0", "shadow": "true"}, Limits: perHour},
		play: func(s *site) {
			calls := []call{s.hold("a1"), s.hold("a2"), s.hold("a3")}
			s.awaitMetric(3, "in_flight")
			s.awaitMetric(2, "would_shed_total")
			s.get("a", "/", 429)
			s.release("a1", "a2", "a3")
			s.wantServed(calls...)
			s.awaitMetric(0, "requests_total", `result="shed"`)
		},
	},
	{
		name: "with hold end, a stream keeps its place",
		zone: zone{Capacity: settings{"size": "2", "wait": "10m", "hold": "end"}},
		serve: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: first\n\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		},
		play: func(s *site) {
			first, stream := s.dial("GET /events", "\r\n")
			s.readUntil(stream, "first")
			_, stream = s.dial("GET /events", "\r\n")
			s.readUntil(stream, "first")
			_, third := s.dial("GET /events", "\r\n")
			s.awaitMetric(1, "waiting")
			s.awaitMetric(2, "in_flight")
			first.Close()
			s.readUntil(third, "first")
		},
	},
	{
		name:  "auto holds nothing back from a backend that is only slow",
		zone:  zone{Settings: settings{"capacity": "auto"}},
		redis: true,
		play: func(s *site) {
			var names []string
			var calls []call
			for i := range 100 {
				names = append(names, fmt.Sprint("a", i))
				calls = append(calls, s.hold(names[i]))
			}
			s.awaitMetric(100, "in_flight")
			s.release(names...)
			s.wantServed(calls...)
			s.awaitMetric(0, "holding", `evidence="queue"`)
		},
	},
}

func wantRemaining(s *site, client string, want int) {
	s.Helper()
	if got := s.get(client, "/", 200).Header.Get("X-RateLimit-Remaining"); got != strconv.Itoa(want) {
		s.Errorf("%s has %s left, want %d", client, got, want)
	}
}

func shedding(redis bool) []scenario {
	store := map[bool]string{false: " in process", true: " in Redis"}[redis]
	shedThrice := func(s *site, want int) {
		held := s.hold("a1")
		s.wantArrivals("a1")
		for range 3 {
			s.get("b", "/", want)
		}
		s.release("a1")
		s.wantServed(held)
		wantRemaining(s, "b", 2)
	}
	return []scenario{
		{
			name: "a shed request costs nothing" + store,
			zone: zone{Capacity: settings{"size": "1", "wait": "5ms"}, Limits: limits{
				"hour": {"window": "3/1h"}, "burst": {"bucket": "3/24h"}, "address": {"window": "9/1h", "key": "ip"},
			}},
			redis: redis,
			play: func(s *site) {
				held := s.hold("a1")
				s.wantArrivals("a1")
				waits := map[string]bool{}
				for range 20 {
					got := s.get("b", "/", 503)
					wait := got.Header.Get("Retry-After")
					waits[wait] = true
					if len(wait) != 1 || wait < "1" || wait > "5" || got.Header.Get("RateLimit") != "" ||
						!strings.Contains(got.Body, "#temporary-reduced-capacity") {
						s.Fatalf("shed with %v", got)
					}
				}
				if len(waits) < 2 {
					s.Errorf("Retry-After is always %v", waits)
				}
				s.release("a1")
				s.wantServed(held)
				wantRemaining(s, "b", 2)
				s.awaitMetric(20, "requests_total", `result="shed"`)
				s.awaitLog("shedding requests")
				s.awaitLog("stopped shedding requests")
			},
		},
		{
			name:   "a shed request costs nothing in an earlier zone" + store,
			routes: []route{{Zones: []zone{{Name: "outer", Limits: perHour}, {Capacity: impatient}}}},
			redis:  redis,
			play:   func(s *site) { shedThrice(s, 503) },
		},
		{
			name:  "a refused request takes no place" + store,
			zone:  zone{Capacity: patient(1), Limits: limits{"hour": {"window": "1/1h"}}},
			redis: redis,
			play: func(s *site) {
				s.hold("a1")
				s.wantArrivals("a1")
				s.get("a", "/", 429)
				s.awaitMetric(1, "wait_seconds_count")
			},
		},
	}
}

var jitter = []scenario{{
	name: "jitter spreads clients, and gives each the same every time",
	zone: zone{Settings: settings{"jitter": "10h"}, Limits: limits{"hour": {"window": "1/1h"}}},
	play: func(s *site) {
		start, tenths := time.Now(), map[int]bool{}
		for i := range 20 {
			client := fmt.Sprint("c", i)
			s.get(client, "/", 200)
			first, second := s.get(client, "/", 429), s.get(client, "/", 429)
			wait, _ := strconv.Atoi(first.Header.Get("Retry-After"))
			again, _ := strconv.Atoi(second.Header.Get("Retry-After"))
			reset, _ := strconv.ParseInt(first.Header.Get("X-RateLimit-Reset"), 10, 64)
			passed := int(time.Since(start).Seconds()) + 1
			if wait < 3600-passed || wait > 11*3600 || again > wait || again < wait-passed {
				s.Errorf("Retry-After is %d and then %d", wait, again)
			}
			if !strings.Contains(first.Body, fmt.Sprintf("Retry in %d s", wait)) || reset > time.Now().Unix()+3602 {
				s.Errorf("refused with %v", first)
			}
			tenths[wait/3600] = true
		}
		if len(tenths) < 6 {
			s.Errorf("20 clients come back in the hours %v", tenths)
		}
	},
}}
