package deploy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed"
)

// teamRoute is another team's route. It matches every request, on every entry point. Its
// Redis is away, and it then refuses all requests, so a probe that met it would fail.
const teamRoute = `
apiVersion: traefik.io/v1alpha1
kind: Middleware
metadata: {name: %[1]s, namespace: peakquota, labels: {test: readiness}}
spec:
  plugin:
    peakquota: {zone: %[1]s, redis: "redis://%[2]s", onError: deny, limits: {hour: {%[3]s: 1/1h}}}
---
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {name: %[1]s, namespace: peakquota, labels: {test: readiness}}
spec:
  routes:
    - kind: Rule
      match: PathPrefix("/") && !Path("/a-long-rule-has-a-high-priority")
      middlewares: [{name: %[1]s}]
      services: [{kind: TraefikService, name: noop@internal}]
`

// checkReadiness plays a typo, a scale-out and the fix, in both versions of Traefik.
func (k cluster) checkReadiness(t *testing.T) {
	values, noRedis := readValues(t, "traefik"), freeAddr(t)
	probe := values.StartupProbe.HTTPGet
	if probe.Port != "peakquota" {
		t.Fatalf("the startup probe asks the port %q", probe.Port)
	}
	await := func(pods []replica, path string, status int, text string) {
		t.Helper()
		for _, r := range pods {
			testbed.Eventually(t, patience, fmt.Sprintf("%d %q at %s", status, text, path), func() bool {
				got := client{addr: r.metrics}.do(t, "GET "+path)
				return got.status == status && strings.Contains(got.body, text)
			})
		}
	}
	expect := func(pods []replica, status int) {
		t.Helper()
		for _, r := range pods {
			if got := (client{addr: r.metrics}).do(t, "GET "+probe.Path); got.status != status {
				t.Errorf("the probe gets %v, want %d", got, status)
			}
		}
	}
	deploy := func(name, kind string) { k.Apply(t, fmt.Sprintf(teamRoute, name, noRedis, kind)) }
	defer k.kubectl(t, "", "delete", "middlewares.traefik.io,ingressroutes.traefik.io", "--selector=test=readiness")

	deploy("team", "windw")
	values.Experimental.AbortOnPluginFailure = false // 2.11 lacks it
	pods := []replica{k.startTraefikPod(t, "traefik", values), k.startTraefikPod(t, "traefik-2.11", values)}
	values.Experimental.LocalPlugins = nil
	withoutPlugin := []replica{k.startTraefikPod(t, "traefik", values)}
	await(pods, probe.Path, http.StatusServiceUnavailable, "invalid middleware: peakquota-team@kubernetescrd")

	deploy("team", "window")
	await(pods, probe.Path, http.StatusOK, "ready")
	expect(withoutPlugin, http.StatusNotFound)

	// One middleware now keeps its last valid config, and another never had one.
	deploy("team", "windw")
	deploy("newcomer", "windw")
	await(pods, "/metrics", http.StatusOK, `"peakquota-team@kubernetescrd"} 1`)
	await(pods, "/metrics", http.StatusOK, `"peakquota-newcomer@kubernetescrd"} 1`)
	expect(pods, http.StatusOK)

	for _, r := range pods {
		for line := range strings.Lines(client{addr: r.metrics}.do(t, "GET /metrics").body) {
			if strings.HasPrefix(line, "peakquota_requests_total{") && !strings.HasSuffix(line, " 0\n") {
				t.Errorf("a probe was counted: %s", line)
			}
		}
		if got := (client{addr: r.public}).do(t, "GET "+probe.Path); got.body == "ready\n" {
			t.Error("the public port answers the probe")
		}
	}
}
