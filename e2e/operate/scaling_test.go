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

// The backend is slow, so that a busy machine changes its response times little.
func TestKEDAsQueryFindsTheDemandOfARushWithRetries(t *testing.T) {
	t.Parallel()
	const workers = 8
	model, backend := rush.Model{Workers: workers, Service: 300 * time.Millisecond}, &rush.Backend{}
	redis := redistest.Start(t)
	r := route("api", redis.URL(), func(z *proxytest.Zone) { z.Limits, z.Settings["capacity"] = nil, "8" })
	r.Prefix, r.Backend = "", proxytest.NewBackend(t, backend).URL
	proxies, prom := startMonitored(t, r)
	c := cliFor(redis.URL())
	c.awaitReplicas(t, "api", len(proxies))

	users := rush.Group{Name: "users", Clients: rush.Countless, PerSecond: 3 * model.PerSecond(), Retries: 2}
	scenario := rush.Scenario{Patience: 10 * time.Second, Phases: []rush.Phase{{Length: 3 * patience, Backend: model, Groups: []rush.Group{users}}}}
	run, err := scenario.Start(t.Context(), backend, proxies[0].Port, proxies[1].Port)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(run.Wait)

	// With their retries, the users ask for seven times what the backend can do.
	const need = 3 * workers
	isNeed := func(demand float64) bool { return demand > 0.75*need && demand < 1.25*need }
	query := kedaQuery(t)
	poll(t, "the retries to be well under way", func() bool { return run.Score(0, scenario.Length()).All.Rejected > 1500 })
	poll(t, "the query to give the need", func() bool {
		samples, _ := prom.query(query)
		return len(samples) == 1 && isNeed(samples[0].value)
	})
	poll(t, "zones to show the same", func() bool {
		return isNeed(ask[[]struct{ Capacity struct{ Demand float64 } }](t, c, "zones", "api")[0].Capacity.Demand)
	})
}
