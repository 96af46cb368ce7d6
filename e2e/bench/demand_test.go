//go:build bench

package bench

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/rush"
)

// TestDemand compares peakquota_demand, summed over two replicas with capacity auto, with the
// workers that the users' first tries need.
func TestDemand(t *testing.T) {
	const settle, readings = 15 * sec, 10
	model := rush.Model{Workers: 8, Service: 2 * rush.Standard.Service}
	steps := []struct {
		load    float64
		retries int
	}{{0.5, 0}, {0.9, 0}, {1.5, 0}, {3, 0}, {3, 2}}
	scenario := rush.Scenario{Patience: 10 * sec, Host: "demand.test"}
	for _, step := range steps {
		users := rush.Group{Name: "users", Clients: 5000, PerSecond: step.load * model.PerSecond(), Retries: step.retries}
		scenario.Phases = append(scenario.Phases, rush.Phase{Length: settle + readings*sec, Backend: model, Groups: []rush.Group{users}})
	}

	for _, proxy := range []rival{inCaddy, inTraefik} {
		t.Run(proxy.id, func(t *testing.T) {
			backend := &rush.Backend{}
			zone := proxytest.Zone{Name: "api", Settings: proxytest.Settings{"key": "header:" + rush.KeyHeader, "capacity": "auto"}}
			d := &deployment{replicas: 2, sites: []site{{scenario.Host, zone, &url.URL{Scheme: "http", Host: proxytest.NewBackend(t, backend).Addr}}}}
			proxy.start(t, d)
			run, err := scenario.Start(t.Context(), backend, d.ports...)
			if err != nil {
				t.Fatal(err)
			}
			for i, step := range steps {
				from, _ := scenario.Span(i)
				demand := 0.0
				for at := from + settle; at < from+settle+readings*sec && run.SleepUntil(t.Context(), at); at += sec {
					for _, p := range d.proxies {
						demand += p.Metric(t, "peakquota_demand") / readings
					}
				}
				need := step.load * float64(model.Workers)
				fmt.Printf("%s at %g times the capacity, with %d retries: %.2f of the need\n", proxy.id, step.load, step.retries, demand/need)
				if demand < 0.75*need || demand > 1.25*need {
					t.Errorf("the demand is %.1f, want %.1f within 25%%", demand, need)
				}
			}
			run.Wait()
		})
	}
}
