//go:build !race

package capacity_test

import (
	"fmt"
	"math"
	"testing"
	"time"
)

// demand returns the sum over the replicas, as an autoscaler gets it.
func (w *world) demand() float64 {
	sum := 0.0
	for _, p := range w.proxies {
		sum += p.replica.Needed
	}
	return sum
}

// expectDemand reads the demand every five seconds, after it has had so long to settle. Their
// mean must be within a quarter of the workers that the traffic needs.
func (s scene) expectDemand(workers float64, settle, length time.Duration) {
	s.run(settle)
	sum, readings := 0.0, float64(length/(5*sec))
	for range int(readings) {
		s.run(5 * sec)
		sum += s.demand()
		if s.trace {
			fmt.Printf("demand %.2f of the need\n", s.demand()/workers)
		}
	}
	s.atLeast("demand over need", sum/readings/workers, 0.75)
	s.atMost("demand over need, at most", sum/readings/workers, 1.25)
}

// anyBackend starts replicas in front of a pool, and lets them see it at ease.
func (s scene) anyBackend() {
	s.newPool(int(s.between(4, 8, 24)), s.lasting(30*ms, 40*ms, 200*ms))
	s.replicas()
}

// ease plays a crowd at 0.3 of the pool's capacity, and then raises it to this load.
func (s scene) ease(c *crowd, load float64) float64 {
	c.rate = 0.3 * s.pool.perSecond() / float64(c.calls)
	s.run(10 * sec)
	c.rate = load * s.pool.perSecond() / float64(c.calls)
	return load * float64(s.pool.workers)
}

func TestDemand(t *testing.T) {
	for _, load := range []float64{0.5, 0.9, 1.2, 3} {
		simulate(t, fmt.Sprint("at ", load), func(s scene) {
			s.anyBackend()
			s.expectDemand(s.ease(s.crowd(int(s.between(20, 2000, 50000)), 0), load), 15*sec, 20*sec)
		})
	}
	simulate(t, "work of uneven length, nearly full", func(s scene) {
		s.anyBackend()
		s.pool.work = func(r *request) time.Duration { return times(s.pool.mean, -math.Log(1-r.luck)) }
		s.expectDemand(s.ease(s.crowd(2000, 0), 0.9), 45*sec, 30*sec)
	})
	simulate(t, "a backend that rejects", func(s scene) {
		s.anyBackend()
		s.pool.rejects = true
		s.expectDemand(s.ease(s.crowd(2000, 0), 3), 15*sec, 20*sec)
	})
	simulate(t, "a fixed size far above the workers", func(s scene) {
		s.size.Fixed = 68
		s.newPool(16, 80*ms)
		s.replicas()
		s.expectDemand(s.ease(s.crowd(2000, 0), 2), 45*sec, 20*sec)
	})
	simulate(t, "shadow mode", func(s scene) {
		s.size.Shadow = true
		s.anyBackend()
		s.expectDemand(s.ease(s.crowd(2000, 0), 1.5), 15*sec, 20*sec)
	})
	simulate(t, "replicas that join in the rush", func(s scene) {
		s.anyBackend()
		workers := s.ease(s.crowd(2000, 0), 2)
		s.run(10 * sec)
		s.startProxies(2)
		s.expectDemand(workers, 20*sec, 20*sec)
	})
	simulate(t, "all replicas start in the rush", func(s scene) {
		s.anyBackend()
		load := s.between(1.3, 3, 3)
		s.crowd(2000, load*s.pool.perSecond())
		s.expectDemand(load*float64(s.pool.workers), 15*sec, 15*sec)
	})
	simulate(t, "a slow database", func(s scene) {
		s.anyBackend()
		workers := s.ease(s.crowd(2000, 0), 0.5)
		s.pool.mean *= 4
		s.expectDemand(4*workers, 20*sec, 20*sec)
	})
}

func TestDemandLeavesOutRetries(t *testing.T) {
	cases := []struct {
		name           string
		varied         bool
		tries          int
		pause, settles time.Duration
	}{
		{"users who all ask for the same, at once", false, 3, ms, 20 * sec},
		{"users who all ask for the same, after a pause", false, 3, 2 * sec, 20 * sec},
		{"users who all ask for the same, after Retry-After", false, 3, 0, 60 * sec},
		{"a few busy clients, after Retry-After", true, 3, 0, 20 * sec},
		{"a few busy clients, ten times", true, 10, sec, 40 * sec},
	}
	for _, retry := range cases {
		simulate(t, retry.name, func(s scene) {
			s.anyBackend()
			clients := s.between(20, 25, 250) * s.pool.perSecond()
			if retry.varied {
				clients = s.between(1, 40, 500)
			}
			c := s.crowd(int(clients), 0)
			c.varied, c.tries, c.pause = retry.varied, retry.tries, retry.pause
			s.expectDemand(s.ease(c, s.between(1.3, 3, 3)), retry.settles, 15*sec)
		})
	}
	simulate(t, "that begin in the middle of the rush", func(s scene) {
		s.newPool(8, 80*ms)
		s.replicas()
		users := s.crowd(5000, 0)
		workers := s.ease(users, 3)
		s.run(20 * sec)
		users.tries, users.pause = 3, 2*sec
		s.expectDemand(workers, 10*sec, 15*sec)
	})
	simulate(t, "beside a flood", func(s scene) {
		s.anyBackend()
		users := s.crowd(0, 0)
		users.tries, users.pause = 3, sec
		workers := s.ease(users, 1.5)
		s.crowd(int(s.between(1, 3, 20)), 1.5*s.pool.perSecond())
		s.expectDemand(2*workers, 20*sec, 15*sec)
	})
}

func TestDemandDoesNotTakePollingForRetries(t *testing.T) {
	simulate(t, "beside light users", func(s scene) {
		s.anyBackend()
		workers := s.ease(s.crowd(0, 0), 0.6)
		polls := 2.4 * s.pool.perSecond()
		s.crowd(int(polls/s.between(0.3, 1, 5)), polls)
		s.expectDemand(5*workers, 15*sec, 15*sec)
	})
}

func TestWorkersAreForgottenOnceTheBackendHasMore(t *testing.T) {
	simulate(t, "scaled out", func(s scene) {
		s.anyBackend()
		s.ease(s.crowd(2000, 0), 2)
		s.run(20 * sec)
		s.atLeast("workers in the rush", s.proxies[0].replica.Verdict.Workers, 1)
		s.pool.workers *= 3
		s.run(time.Minute)
		s.atMost("workers afterwards", s.proxies[0].replica.Verdict.Workers, 0)
	})
}
