package deploy

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/dockertest"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
)

const dockerSocket = "/var/run/docker.sock"

// A service is as docker-compose config prints it.
type service struct {
	Build               struct{ Context, Dockerfile string }
	Command             []string
	Healthcheck         struct{ Test []string }
	Labels, Environment map[string]string
	Networks            map[string]*struct{}
	Volumes             []struct{ Type, Source, Target string }
	Ports               []struct {
		HostIP string `yaml:"host_ip"`
		Target int
	}
}

// container has the service's files. The Docker socket is never among them.
func (s service) container(t *testing.T, edits ...string) *container {
	t.Helper()
	c := newContainer(t, edits...)
	for _, v := range s.Volumes {
		if v.Type == "bind" && v.Source != dockerSocket {
			c.mount(t, v.Target, v.Source)
		}
	}
	return c
}

// A stack is a Compose project whose Redis and API are running.
type stack struct {
	services       map[string]service
	redis, backend string
	proxy          replica
}

func up(t *testing.T, proxy string) *stack {
	t.Helper()
	config := output(t, exec.Command(testbed.Program(t, "docker-compose"), "--file", example("compose/"+proxy+"/compose.yaml"), "config"))
	s := &stack{services: decode[struct{ Services map[string]service }](t, config).Services, proxy: newReplica(t)}
	s.redis = s.services["redis"].container(t).startRedis(t, s.services["redis"].Command)
	s.backend = proxytest.NewBackend(t, nil).Addr
	return s
}

func TestComposeWithCaddy(t *testing.T) {
	t.Parallel()
	s := up(t, "caddy")
	proxy := s.services["proxy"]
	if got := filepath.Join(proxy.Build.Context, proxy.Build.Dockerfile); got != filepath.Join(testbed.Root(), "xcaddy", "Dockerfile") {
		t.Fatalf("the image is built from %s", got)
	}
	if proxy.Environment["METRICS_HOST"] != "0.0.0.0" {
		t.Error("Prometheus cannot reach the metrics from its own container")
	}
	edits := slices.Concat(caddySite("8000", s.proxy.public),
		[]string{":9180 {", ":" + portOf(s.proxy.metrics) + " {", "redis:6379", s.redis, "app:8080", s.backend})
	proxy.container(t, edits...).startCaddy(t, s.proxy.public)
	s.check(t)
}

func TestComposeWithTraefik(t *testing.T) {
	t.Parallel()
	s := up(t, "traefik")
	docker := dockertest.Start(t)
	proxy := s.services["proxy"]
	c := proxy.container(t, ":8000", s.proxy.public, ":9180", s.proxy.metrics, "redis:6379", s.redis, "8080", portOf(s.backend),
		"--providers.docker.endpoint=unix://"+dockerSocket, docker.TraefikArgs()[0])

	labels := map[string]string{}
	for name, value := range s.services["app"].Labels {
		labels[name] = c.edits.Replace(value)
	}
	docker.Run(dockertest.Container{Name: "app", Labels: labels, Port: 80})
	if !slices.Contains(proxy.Command, "--providers.docker.endpoint=unix://"+dockerSocket) {
		t.Fatal("the example names no Docker endpoint to replace, so Traefik would use this machine's")
	}
	c.startTraefik(t, "traefik", s.proxy.public, proxy.Command...)
	s.check(t)

	command := proxy.Healthcheck.Test
	path, onMetricsPort := strings.CutPrefix(command[len(command)-1], "http://127.0.0.1:9180")
	testbed.Eventually(t, patience, "the health check to pass", func() bool {
		return onMetricsPort && client{addr: s.proxy.metrics}.do(t, "GET "+path).body == "ready\n"
	})
}

func (s *stack) check(t *testing.T) {
	s.proxy.await(t)
	checkLimits(t, s.proxy)
	checkMetric(t, s.proxy, "peakquota_capacity")
	checkRedis(t, s.redis, "")
	t.Run("what can be reached", s.checkExposure)
	t.Run("Grafana's files", s.checkGrafana)
	t.Run("Prometheus", s.checkPrometheus)
}

func (s *stack) checkExposure(t *testing.T) {
	published := map[string][]int{"proxy": {8000}, "prometheus": {9090}, "grafana": {3000}}
	for name, service := range s.services {
		var ports []int
		for _, p := range service.Ports {
			ports = append(ports, p.Target)
			if p.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes %d beyond loopback", name, p.Target)
			}
		}
		if !slices.Equal(ports, published[name]) {
			t.Errorf("%s publishes %v, want %v", name, ports, published[name])
		}

		reachesRedis := false
		for network := range s.services["redis"].Networks {
			_, joined := service.Networks[network]
			reachesRedis = reachesRedis || joined
		}
		if reachesRedis != (name == "proxy" || name == "redis") {
			t.Errorf("%s shares a network with Redis: %v", name, reachesRedis)
		}
	}
}

// checkGrafana follows the paths that Grafana would, since it cannot be run here.
func (s *stack) checkGrafana(t *testing.T) {
	grafana := s.services["grafana"]
	c := grafana.container(t)
	file := func(path string) string { return read(t, c.path(t, path)) }

	sources := decode[struct{ Datasources []struct{ Type, URL string } }](t, file("/etc/grafana/provisioning/datasources/peakquota.yml")).Datasources
	if len(sources) != 1 || sources[0].Type != "prometheus" || sources[0].URL != "http://prometheus:9090" {
		t.Errorf("data sources: %+v", sources)
	}
	providers := decode[struct {
		Providers []struct{ Options struct{ Path string } }
	}](t, file("/etc/grafana/provisioning/dashboards/peakquota.yml")).Providers
	home := grafana.Environment["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
	if len(providers) != 1 || providers[0].Options.Path != filepath.Dir(home) {
		t.Errorf("the dashboard %s is not provided by %+v", home, providers)
	}
	if file(home) != c.edits.Replace(read(t, example("monitoring/dashboard.json"))) {
		t.Error("the home dashboard is not that of examples/monitoring")
	}
}

func (s *stack) checkPrometheus(t *testing.T) {
	prometheus := client{addr: freeAddr(t)}
	service := s.services["prometheus"]
	service.container(t, "proxy:9180", s.proxy.metrics).start(t, prometheus.addr, testbed.Program(t, "prometheus"),
		append(service.Command, "--web.listen-address="+prometheus.addr)...)

	for path, want := range map[string]string{
		"/api/v1/query?query=peakquota_refusals_total%3E0": `"zone":"api"`,
		"/api/v1/rules": "PeakquotaStoreDown",
	} {
		testbed.Eventually(t, patience, want+" in "+path, func() bool {
			return strings.Contains(prometheus.do(t, "GET "+path).body, want)
		})
	}
}
