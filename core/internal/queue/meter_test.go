package queue_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/queue"
)

// A shop is replicas in front of pods. Each pod has some workers, and serves in order of arrival.
type shop struct {
	*desk
	chance   *rand.Rand
	replicas []*queue.Fair
	pods     []*pod

	// These are seconds, by client and by route.
	truth, reported map[string]float64
}

type pod struct {
	idle    int
	waiting []func()
}

func newShop(t *testing.T, replicas, pods, workers int) *shop {
	s := &shop{desk: newDesk(t, 1), chance: rand.New(rand.NewPCG(1, 2)), truth: map[string]float64{}, reported: map[string]float64{}}
	for range replicas {
		q := queue.NewFair(places(queue.Unlimited), s.clock(), func() {})
		q.TakeWork(time.Unix(0, 0))
		s.repeat(100*ms, func() bool { q.Tick(); return true })
		s.replicas = append(s.replicas, q)
	}
	for range pods {
		s.pods = append(s.pods, &pod{idle: workers})
	}
	s.repeat(5*time.Second, func() bool { s.collect(); return true })
	return s
}

func (s *shop) collect() {
	for _, q := range s.replicas {
		work, _ := q.TakeWork(time.Unix(0, int64(s.now)))
		for _, w := range work {
			s.reported[w.Client] += w.Seconds
			s.reported[w.Route] += w.Seconds
			s.reported["all"] += w.Seconds
		}
	}
}

func (s *shop) after(wait time.Duration, f func()) { s.timers.Push(int64(s.now+wait), &f) }

// request sends one request as package core does, and calls done at its answer.
func (s *shop) request(client, route string, service time.Duration, done func()) {
	q, p, started := s.replicas[s.chance.IntN(len(s.replicas))], s.pods[s.chance.IntN(len(s.pods))], s.now
	claim := &queue.Request{Client: client, Name: client, Shape: route, Weight: 1}
	var ticket *queue.Ticket
	group := queue.Pass(q)
	if group == nil {
		ticket = queue.Enter(q, claim)
	}
	p.waiting = append(p.waiting, func() {
		s.after(service, func() {
			if ticket != nil {
				queue.Finish(q, ticket, backend.Served)
			} else if queue.Leave(q, group) {
				queue.MeterLate(q, group, claim, backend.Served, s.now-started)
			}
			for _, name := range []string{client, route, "all"} {
				s.truth[name] += service.Seconds()
			}
			p.idle++
			p.work()
			done()
		})
	})
	p.work()
}

func (p *pod) work() {
	for ; p.idle > 0 && len(p.waiting) > 0; p.waiting = p.waiting[1:] {
		p.idle--
		p.waiting[0]()
	}
}

// around varies a time by a fifth.
func (s *shop) around(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.8 + 0.4*s.chance.Float64()))
}

// loop has a client keep so many requests in flight.
func (s *shop) loop(connections int, client, route string, service time.Duration) {
	var next func()
	next = func() { s.request(client, route, s.around(service), next) }
	for range connections {
		next()
	}
}

// crowd has so many clients send so many requests a second between them, whatever the answers.
func (s *shop) crowd(clients int, rate float64, service time.Duration) {
	s.after(time.Duration(s.chance.ExpFloat64()/rate*1e9), func() {
		s.request(fmt.Sprint("client ", s.chance.IntN(clients)), items, s.around(service), func() {})
		s.crowd(clients, rate, service)
	})
}

// bursts has acme send so many searches at once, again and again.
func (s *shop) bursts(size int, every time.Duration, route string, service time.Duration) {
	s.repeat(every, func() bool {
		for range size {
			s.request("acme", route, s.around(service), func() {})
		}
		return true
	})
}

const (
	items  = "GET /items"
	search = "GET /search"
)

func TestBackendTimeLeavesOutTheWaitAtTheBackend(t *testing.T) {
	t.Parallel()
	for name, play := range map[string]func(s *shop, route string){
		"no queue": func(s *shop, route string) {
			s.crowd(5, 20, 20*ms)
			s.loop(2, "acme", route, time.Second)
		},
		"no queue, and times that vary widely": func(s *shop, route string) {
			s.repeat(20*ms, func() bool {
				s.request(fmt.Sprint("client ", s.chance.IntN(5)), items, time.Duration(s.chance.ExpFloat64()*20e6), func() {})
				return true
			})
			s.loop(1, "acme", route, time.Second)
		},
		"a short queue": func(s *shop, route string) {
			s.loop(6, "acme", route, time.Second)
			s.after(time.Second, func() { s.loop(4, "busy", items, 20*ms) })
		},
		"a standing queue from the start": func(s *shop, route string) {
			s.loop(6, "acme", route, 2*time.Second)
			s.loop(40, "busy", items, 20*ms)
		},
		"a queue that comes later": func(s *shop, route string) {
			s.crowd(50, 10, 20*ms)
			s.after(10*time.Second, func() { s.loop(40, "busy", items, 20*ms) })
			s.after(15*time.Second, func() { s.loop(7, "acme", route, 2*time.Second) })
		},
		"bursts that stall one busy client": func(s *shop, route string) {
			s.loop(12, "busy", items, 20*ms)
			s.bursts(8, 3*time.Second, route, 2*time.Second)
		},
		"bursts that stall a crowd of strangers": func(s *shop, route string) {
			s.crowd(1e6, 80, 20*ms)
			s.bursts(8, 3*time.Second, route, 2*time.Second)
		},
		"bursts that stall regular clients": func(s *shop, route string) {
			s.crowd(30, 80, 20*ms)
			s.bursts(8, 3*time.Second, route, 2*time.Second)
		},
		"a rare search among sampled requests": func(s *shop, route string) {
			s.crowd(1000, 2000, ms/2)
			s.bursts(1, 4*time.Second, route, 3*time.Second)
		},
	} {
		for _, route := range []string{search, items} {
			for _, c := range []struct{ replicas, pods, workers int }{{1, 1, 8}, {2, 1, 8}, {4, 2, 4}} {
				s := newShop(t, c.replicas, c.pods, c.workers)
				play(s, route)
				s.pass(time.Minute)
				s.collect()
				for _, who := range []string{"acme", route} {
					got, want := s.reported[who]/s.reported["all"], s.truth[who]/s.truth["all"]
					if math.Abs(got-want) > 0.2 || s.reported["busy"] > s.reported["acme"] {
						t.Errorf("%s, on %s, with %+v: %s has %.0f%% of the time, want %.0f%%", name, route, c, who, 100*got, 100*want)
					}
				}
			}
		}
	}
}

func TestSlowRequestsOfAClientThatIsAloneCountInFull(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 1, 8)
	for range 20 {
		s.request("quick", search, 10*ms, func() {})
		s.pass(250 * ms)
	}
	s.pass(time.Second)
	for range 6 {
		s.request("acme", search, time.Second, func() {})
	}
	s.pass(5 * time.Second)
	if got := s.reported["acme"]; math.Abs(got-6) > 0.01 {
		t.Errorf("six searches of a second took %.2f s", got)
	}
}

func TestAnAbandonedRequestCountsAsLongAsItsRouteTakes(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 1, 8)
	for range 3 {
		s.request("patient", search, time.Second, func() {})
		s.pass(2 * time.Second)
	}
	ticket := queue.Enter(s.replicas[0], &queue.Request{Client: "hasty", Name: "hasty", Shape: search, Weight: 1})
	s.pass(10 * ms)
	queue.Finish(s.replicas[0], ticket, backend.Abandoned)
	s.pass(5 * time.Second)
	if got := s.reported["hasty"]; math.Abs(got-1) > 0.05 || math.Abs(s.reported[search]-4) > 0.05 {
		t.Errorf("the abandoned search took %.2f s, and all four %.2f s", got, s.reported[search])
	}
}

func TestNothingIsMeteredUnlessSomebodyTakesIt(t *testing.T) {
	t.Parallel()
	d := newDesk(t, 1)
	d.use("a", time.Second)
	if work, elapsed := d.TakeWork(time.Now()); len(work) != 0 || elapsed != 0 {
		t.Errorf("the first call gave %v, for %v", work, elapsed)
	}
	d.use("a", time.Second)
	if work, elapsed := d.TakeWork(time.Now()); len(work) != 1 || elapsed != time.Second {
		t.Errorf("the second call gave %v, for %v", work, elapsed)
	}
}
