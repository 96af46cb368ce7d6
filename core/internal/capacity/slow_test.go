//go:build !race

package capacity_test

import (
	"testing"
	"time"
)

// One customer's searches ask for twice what the backend can do, and each takes as long as a request may wait.
func TestOneClientsSlowRequests(t *testing.T) {
	for name, path := range map[string]string{"on a route of their own": "/search", "on the route of the others": "/items"} {
		simulate(t, name, func(s scene) {
			s.newPool(int(s.between(4, 4, 16)), s.lasting(20*ms, 40*ms, 60*ms))
			s.startProxies(int(s.between(1, 2, 4)))
			light := s.crowd(int(1.5*s.pool.perSecond()), 0.4*s.pool.perSecond())
			searches := s.crowd(1, 0).on(path)
			quick, slower := s.pool.work, s.between(5, 12.5, 15)
			s.pool.work = func(r *request) time.Duration {
				if r.crowd == searches {
					return times(quick(r), slower)
				}
				return quick(r)
			}
			s.run(10 * sec)
			searches.rate = 2 * s.pool.perSecond() / slower
			s.atLeast("goodput", s.score(20*sec, time.Minute), 0.75)
			s.atLeast("light served", light.served(), 0.98)
			s.expectDemand(2.4*float64(s.pool.workers), 0, 30*sec)
		})
	}
}
