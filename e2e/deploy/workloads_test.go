package deploy

import (
	"regexp"
	"slices"
	"testing"
	"time"
)

type labelSelector struct {
	MatchLabels map[string]string `yaml:"matchLabels"`
}

// A workload is a Deployment or a StatefulSet as the server has stored it, with its defaults.
type workload struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Replicas int
		Strategy struct {
			RollingUpdate struct {
				MaxUnavailable string `yaml:"maxUnavailable"`
			} `yaml:"rollingUpdate"`
		}
		Template struct {
			Metadata struct{ Labels map[string]string }
			Spec     struct {
				Containers     []sizedContainer
				InitContainers []sizedContainer `yaml:"initContainers"`
				GracePeriod    int              `yaml:"terminationGracePeriodSeconds"`
				Spread         []struct {
					Key      string         `yaml:"topologyKey"`
					When     string         `yaml:"whenUnsatisfiable"`
					Selector *labelSelector `yaml:"labelSelector"`
					Labels   []string       `yaml:"matchLabelKeys"`
				} `yaml:"topologySpreadConstraints"`
			}
		}
	}
}

type sizedContainer struct {
	Name           string
	Resources      struct{ Requests, Limits struct{ CPU, Memory string } }
	ReadinessProbe *probe `yaml:"readinessProbe"`
	Lifecycle      struct {
		PreStop struct{ Sleep struct{ Seconds int } } `yaml:"preStop"`
	}
}

type budget struct {
	Spec struct {
		MaxUnavailable string `yaml:"maxUnavailable"`
		Selector       labelSelector
	}
}

const nameLabel = "app.kubernetes.io/name"

func (k cluster) checkWorkloads(t *testing.T) {
	workloads := decode[[]workload](t, k.get(t, "deployments,statefulsets", ".items"))
	budgets := decode[[]budget](t, k.get(t, "poddisruptionbudgets", ".items"))
	if len(workloads) != 4 {
		t.Fatalf("got %d workloads, want the API, Redis, Caddy and Traefik", len(workloads))
	}
	for _, w := range workloads {
		name, pod := w.Metadata.Name, w.Spec.Template.Spec
		var allowed []string // A pod with two budgets cannot be evicted.
		for _, b := range budgets {
			if b.Spec.Selector.MatchLabels[nameLabel] == w.Spec.Template.Metadata.Labels[nameLabel] {
				allowed = append(allowed, b.Spec.MaxUnavailable)
			}
		}
		if len(allowed) != 1 || slices.Contains([]string{"", "0", "0%"}, allowed[0]) {
			t.Errorf("%s: its budgets allow %q pods to be evicted", name, allowed)
		}
		for _, c := range slices.Concat(pod.Containers, pod.InitContainers) {
			if r := c.Resources; r.Requests.CPU == "" || r.Requests.Memory == "" || r.Limits.Memory == "" {
				t.Errorf("%s: container %s has the resources %+v", name, c.Name, r)
			}
		}
		if w.Kind == "Deployment" {
			w.checkSpread(t)
			w.checkRollout(t)
		}
	}
}

func (w workload) checkSpread(t *testing.T) {
	var keys []string
	for _, s := range w.Spec.Template.Spec.Spread {
		// Without a selector, a constraint counts no pod.
		if s.When == "ScheduleAnyway" && s.Selector != nil && slices.Contains(s.Labels, nameLabel) {
			keys = append(keys, s.Key)
		}
	}
	if w.Spec.Replicas < 2 || !slices.Equal(keys, []string{"topology.kubernetes.io/zone", "kubernetes.io/hostname"}) {
		t.Errorf("%s: %d replicas prefer to spread over %v", w.Metadata.Name, w.Spec.Replicas, keys)
	}
}

func (w workload) checkRollout(t *testing.T) {
	name, pod := w.Metadata.Name, w.Spec.Template.Spec
	if got := w.Spec.Strategy.RollingUpdate.MaxUnavailable; got != "0" {
		t.Errorf("%s: a rollout stops %s pods before their replacements are ready", name, got)
	}
	if p := pod.Containers[0].ReadinessProbe; p == nil || p.Timeout < 5 {
		t.Errorf("%s: the readiness probe %+v is missing, or too strict for a rush", name, p)
	}

	finishing := map[string]string{
		"app":     "0s",
		"caddy":   regexp.MustCompile(`grace_period (\w+)`).FindStringSubmatch(read(t, example("kubernetes/caddy/Caddyfile")))[1],
		"traefik": readValues(t, "traefik").Ports["web"].Transport.LifeCycle.GraceTimeOut,
	}
	finish, err := time.ParseDuration(finishing[name])
	sleep := pod.Containers[0].Lifecycle.PreStop.Sleep.Seconds
	if err != nil || sleep == 0 || sleep+int(finish.Seconds()) >= pod.GracePeriod {
		t.Errorf("%s: it serves on for %d s, finishes requests for %q, and is killed after %d s", name, sleep, finishing[name], pod.GracePeriod)
	}
}
