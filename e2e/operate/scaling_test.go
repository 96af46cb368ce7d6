package operate

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
	"github.com/peakquota/peakquota/internal/testbed/rush"
)

func kedaQuery(t *testing.T) string {
	t.Helper()
	var scaledObject struct {
		Spec struct {
			Triggers [2]struct{ Metadata struct{ Query string } }
		}
	}
	text, err := os.ReadFile(filepath.Join(examples, "../kubernetes/keda/scaledobject.yaml"))
	if err == nil {
		err = yaml.Unmarshal(text, &scaledObject)
	}
	if err != nil {
		t.Fatal(err)
	}
	return scaledObject.Spec.Triggers[0].Metadata.Query
}

// How close the demand is depends on response times, so the benchmarks and the simulations measure that.
func TestKEDAsQuerySeesTheRushThatSheddingHides(t *testing.T) {
	t.Parallel()
	const workers = 2
	model, backend := rush.Model{Workers: workers, Service: 300 * time.Millisecond}, &rush.Backend{}
	redis := redistest.Start(t)
	r := route("api", redis.URL(), func(z *proxytest.Zone) { z.Limits, z.Settings["capacity"] = nil, "2" })
	r.Prefix, r.Backend = "", proxytest.NewBackend(t, backend).URL
	proxies, prom := startMonitored(t, r)
	c := cliFor(redis.URL())
	c.awaitReplicas(t, "api", len(proxies))

	users := rush.Group{Name: "users", Clients: rush.Countless, PerSecond: 4 * model.PerSecond()}
	scenario := rush.Scenario{Patience: 10 * time.Second, Phases: []rush.Phase{{Length: 2 * patience, Backend: model, Groups: []rush.Group{users}}}}
	run, err := scenario.Start(t.Context(), backend, proxies[0].Port, proxies[1].Port)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(run.Wait)

	query := kedaQuery(t)
	poll(t, "the query to give one number, far above the places", func() bool {
		samples, _ := prom.query(query)
		return len(samples) == 1 && samples[0].value > 3*workers
	})
	poll(t, "zones to show the same", func() bool {
		return ask[[]struct{ Capacity struct{ Demand float64 } }](t, c, "zones", "api")[0].Capacity.Demand > 3*workers
	})
}
