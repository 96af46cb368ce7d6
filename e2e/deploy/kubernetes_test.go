package deploy

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed/kubetest"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
)

func TestKubernetes(t *testing.T) {
	t.Parallel()
	k := cluster{kubetest.Start(t)}
	k.Define(t, append(kubetest.GatewayKinds(),
		kubetest.Kind{Group: "monitoring.coreos.com", Version: "v1", Name: "PodMonitor"},
		kubetest.Kind{Group: "keda.sh", Version: "v1alpha1", Name: "ScaledObject"},
		kubetest.Kind{Group: "monitoring.coreos.com", Version: "v1", Name: "PrometheusRule"})...)
	// The namespace warns of a pod that breaks the restricted security standard.
	for _, folder := range []string{"base", "caddy", "traefik", "monitoring"} {
		k.kubectl(t, "", "apply", "--validate=strict", "--warnings-as-errors", "--kustomize", example("kubernetes/"+folder))
	}
	k.kubectl(t, "", "create", "secret", "generic", "redis", "--from-literal=password="+rand.Text())

	redis := k.pod(t, "statefulset/redis")
	c, command := k.create(t, redis, redis.Containers[0])
	redisAddr, backend := c.startRedis(t, command), proxytest.NewBackend(t, nil).Addr
	k.pointServiceAt(t, backend)
	k.storePlugin(t)
	k.applyChart(t)

	t.Run("every workload survives a drain and a rollout", k.checkWorkloads)

	t.Run("Caddy and Traefik share their counts", func(t *testing.T) {
		replicas := []replica{k.startCaddy(t, redisAddr, backend), k.startCaddy(t, redisAddr, backend), k.startTraefik(t, redisAddr, "traefik")}
		for _, r := range replicas {
			r.await(t)
		}
		checkLimits(t, replicas...)
		checkMetric(t, replicas[0], "peakquota_capacity")
		checkRedis(t, redisAddr, k.secret(t, "redis", "password"))
	})
	t.Run("a new Traefik is ready only with valid middlewares", k.checkReadiness)
	k.kubectl(t, "", "delete", "ingressroute.traefik.io/api") // Each example below has a route of its own.
	t.Run("an HTTPRoute limits the rule that has the filter", func(t *testing.T) { k.checkGateway(t, redisAddr) })
	t.Run("the entry point limits an Ingress of class nginx", func(t *testing.T) { k.checkIngressOfClassNginx(t, redisAddr) })
	t.Run("metrics are scraped and not exposed", k.checkMetricsPorts)
	t.Run("KEDA is left to set the number of the API's pods", func(t *testing.T) {
		k.kubectl(t, "", "apply", "--validate=strict", "--warnings-as-errors", "--kustomize", example("kubernetes/keda"))
		target := decode[string](t, k.get(t, "scaledobject/app", ".spec.scaleTargetRef.name"))
		k.kubectl(t, "", "scale", "deployment/"+target, "--replicas=9")
		k.kubectl(t, "", "apply", "--kustomize", example("kubernetes/keda"))
		if pods := decode[int](t, k.get(t, "deployment/"+target, ".spec.replicas")); pods != 9 {
			t.Errorf("got %d pods after an apply, want the 9 that it was scaled to", pods)
		}
	})
	t.Run("the API server accepts the ingress-nginx example", func(t *testing.T) {
		k.kubectl(t, "", "apply", "--validate=strict", "--filename", example("nginx/ingress-nginx/ingress.yaml"))
		controller := decode[struct{ Controller fields }](t, read(t, example("nginx/ingress-nginx/values.yaml"))).Controller
		k.checkPod(t, fields{"containers": controller["extraContainers"], "volumes": controller["extraVolumes"]})
	})
}

// pointServiceAt does for the Service app what Kubernetes does when a pod is ready. An
// endpoint cannot have a loopback address, but it can have a name that is spelled like one.
func (k cluster) pointServiceAt(t *testing.T, backend string) {
	t.Helper()
	k.Apply(t, `
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: app, namespace: peakquota, labels: {kubernetes.io/service-name: app}}
addressType: FQDN
endpoints: [{addresses: [127.0.0.1], conditions: {ready: true, serving: true}}]
ports: [{name: "", port: `+portOf(backend)+`}]
`)
}

func (k cluster) startCaddy(t *testing.T, redis, backend string) replica {
	t.Helper()
	r, pod := newReplica(t), k.pod(t, "deployment/caddy")
	caddy := pod.Containers[0]
	probe := caddy.ReadinessProbe.HTTPGet
	c, command := k.create(t, pod, caddy, slices.Concat(
		caddySite(caddy.port(t, "http"), r.public), caddySite(caddy.port(t, probe.Port), r.metrics),
		[]string{"redis.peakquota.svc:6379", redis, "app.peakquota.svc:8080", backend})...)
	c.startCaddy(t, r.metrics, command...)
	if got := (client{addr: r.metrics}).do(t, "GET "+probe.Path); got.status != http.StatusOK {
		t.Errorf("the readiness probe gets %v", got)
	}
	return r
}

func (k cluster) checkMetricsPorts(t *testing.T) {
	endpoints := decode[[]struct{ Port, Path string }](t, k.get(t, "podmonitor/peakquota", ".spec.podMetricsEndpoints"))
	if len(endpoints) != 1 || endpoints[0].Path != "/metrics" {
		t.Fatalf("the PodMonitor scrapes %+v", endpoints)
	}
	name := endpoints[0].Port

	traefik := readValues(t, "traefik").Ports[name]
	for proxy, port := range map[string]string{
		"Caddy":         k.pod(t, "deployment/caddy").Containers[0].port(t, name),
		"Traefik":       fmt.Sprint(traefik.Port),
		"ingress-nginx": readIngressValues(t).Containers[0].port(t, name),
	} {
		if port != "9180" {
			t.Errorf("%s has the port %q at %s, and its metrics at 9180", proxy, name, port)
		}
	}
	if got := k.get(t, "service/caddy", ".spec.ports[*].targetPort"); got != "http" {
		t.Errorf("Caddy's Service leads to %q", got)
	}
	if traefik.Expose["default"] {
		t.Error("Traefik's Service leads to the metrics")
	}
}

func TestThePrometheusRuleHasTheAlerts(t *testing.T) {
	t.Parallel()
	got := decode[struct{ Spec fields }](t, read(t, example("kubernetes/monitoring/prometheusrule.yaml"))).Spec
	if want := decode[fields](t, read(t, example("monitoring/alerts.yml"))); !reflect.DeepEqual(got, want) {
		t.Error("copy the groups of examples/monitoring/alerts.yml to the spec of examples/kubernetes/monitoring/prometheusrule.yaml")
	}
}
