package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed"
)

// traefikValues are those that the examples give to Traefik's Helm chart. The tests
// cannot fetch the chart, so this file does with each value what the chart does.
type traefikValues struct {
	Experimental struct {
		LocalPlugins map[string]struct {
			Type       string
			ModuleName string `yaml:"moduleName"`
			VolumeName string `yaml:"volumeName"`
			MountPath  string `yaml:"mountPath"`
		} `yaml:"localPlugins"`
		AbortOnPluginFailure bool `yaml:"abortOnPluginFailure"`
	}
	Deployment struct {
		InitContainers []podContainer `yaml:"initContainers"`
		Volumes        []volume       `yaml:"additionalVolumes"`
	}
	StartupProbe probe `yaml:"startupProbe"`
	Providers    map[string]struct{ Enabled bool }
	Ports        map[string]struct {
		Port      int
		Expose    map[string]bool
		HTTP      struct{ Middlewares []string }
		Transport struct {
			LifeCycle struct {
				GraceTimeOut string `yaml:"graceTimeOut"`
			} `yaml:"lifeCycle"`
		}
	}
}

// readValues reads the values of the plugin, and then those of an example's folder.
func readValues(t *testing.T, folder string) traefikValues {
	t.Helper()
	values := writtenValues(t, "traefik")
	merge(values, writtenValues(t, folder))
	return decode[traefikValues](t, encode(t, values))
}

func writtenValues(t *testing.T, folder string) fields {
	t.Helper()
	return decode[fields](t, read(t, example("kubernetes/"+folder+"/values.yaml")))
}

// merge merges maps and replaces anything else, as Helm does.
func merge(values, later fields) {
	for name, value := range later {
		old, wasMap := values[name].(fields)
		if inner, isMap := value.(fields); wasMap && isMap {
			merge(old, inner)
		} else {
			values[name] = value
		}
	}
}

// args returns Traefik's arguments, with the entry points web and peakquota at r.
func (v traefikValues) args(t *testing.T, r replica) []string {
	t.Helper()
	args := []string{
		"--providers.kubernetescrd",
		"--entryPoints.web.address=" + r.public,
		"--entryPoints.websecure.address=" + freeAddr(t),
		"--entryPoints.peakquota.address=" + r.metrics,
	}
	if v.Experimental.AbortOnPluginFailure {
		args = append(args, "--experimental.abortOnPluginFailure=true")
	}
	for name, plugin := range v.Experimental.LocalPlugins {
		args = append(args, "--experimental.localPlugins."+name+".moduleName="+plugin.ModuleName)
	}
	for name, provider := range v.Providers {
		args = append(args, fmt.Sprintf("--providers.%s=%t", name, provider.Enabled))
	}
	for name, port := range v.Ports {
		if grace := port.Transport.LifeCycle.GraceTimeOut; grace != "" {
			args = append(args, "--entryPoints."+name+".transport.lifeCycle.graceTimeOut="+grace)
		}
		if port.HTTP.Middlewares != nil {
			args = append(args, "--entryPoints."+name+".http.middlewares="+strings.Join(port.HTTP.Middlewares, ","))
		}
	}
	return args
}

// storePlugin runs plugin.sh.
func (k cluster) storePlugin(t *testing.T) {
	t.Helper()
	script := exec.Command(example("kubernetes/traefik/plugin.sh"))
	script.Dir = t.TempDir() // for kubectl's cache too
	script.Env = slices.Concat(os.Environ(), k.Env(), []string{
		"KUBECACHEDIR=" + script.Dir, "PATH=" + filepath.Dir(testbed.Program(t, "kubectl")) + ":" + os.Getenv("PATH"),
	})
	output(t, script)
}

// applyChart stores the Deployment and the PodDisruptionBudget that the chart makes of the values.
func (k cluster) applyChart(t *testing.T) {
	t.Helper()
	values := writtenValues(t, "traefik")
	deployment, budget := values["deployment"].(fields), values["podDisruptionBudget"].(fields)
	labels := fields{"app.kubernetes.io/name": "traefik"}
	store := func(version, kind string, spec fields) {
		spec["selector"] = fields{"matchLabels": labels}
		manifest := encode(t, fields{"apiVersion": version, "kind": kind, "metadata": fields{"name": "traefik"}, "spec": spec})
		k.kubectl(t, manifest, "apply", "--validate=strict", "--warnings-as-errors", "--filename=-")
	}
	traefik := fields{
		"name": "traefik", "image": "traefik", "resources": values["resources"], "lifecycle": deployment["lifecycle"],
		"startupProbe":    values["startupProbe"],
		"securityContext": fields{"allowPrivilegeEscalation": false, "capabilities": fields{"drop": []string{"ALL"}}},
	}
	for _, name := range []string{"readinessProbe", "livenessProbe"} {
		traefik[name] = fields{"httpGet": fields{"path": "/ping", "port": 8080}}
		merge(traefik, fields{name: values[name]})
	}
	store("apps/v1", "Deployment", fields{
		"replicas": deployment["replicas"], "minReadySeconds": deployment["minReadySeconds"], "strategy": values["updateStrategy"],
		"template": fields{"metadata": fields{"labels": labels}, "spec": fields{
			"containers": []fields{traefik}, "initContainers": deployment["initContainers"], "volumes": deployment["additionalVolumes"],
			"terminationGracePeriodSeconds": deployment["terminationGracePeriodSeconds"],
			"topologySpreadConstraints":     values["topologySpreadConstraints"],
			"securityContext":               fields{"runAsNonRoot": true, "seccompProfile": fields{"type": "RuntimeDefault"}},
		}},
	})
	if budget["enabled"] == true {
		store("policy/v1", "PodDisruptionBudget", fields{"maxUnavailable": budget["maxUnavailable"]})
	}
}

// startTraefik applies a folder of examples/kubernetes, and runs Traefik with its values.
func (k cluster) startTraefik(t *testing.T, redis, folder string) replica {
	t.Helper()
	objects := newContainer(t, "redis.peakquota.svc:6379", redis).edits.Replace(k.kubectl(t, "", "kustomize", example("kubernetes/"+folder)))
	k.kubectl(t, objects, "apply", "--validate=strict", "--filename=-")
	return k.startTraefikPod(t, "traefik", readValues(t, folder))
}

// startTraefikPod runs the init container, and then one version of Traefik.
func (k cluster) startTraefikPod(t *testing.T, program string, values traefikValues) replica {
	t.Helper()
	unpack := values.Deployment.InitContainers[0]
	first, command := k.create(t, pod{Volumes: values.Deployment.Volumes}, unpack)
	output(t, first.command(command[0], command[1:]...))

	c := newContainer(t)
	c.env = k.Env()
	for _, plugin := range values.Experimental.LocalPlugins {
		for _, filled := range unpack.VolumeMounts {
			if plugin.Type == "localPath" && plugin.VolumeName == filled.Name {
				c.mount(t, plugin.MountPath, first.path(t, filled.MountPath))
			}
		}
	}

	r := newReplica(t)
	c.startTraefik(t, program, r.metrics, values.args(t, r)...)
	return r
}

// Helm replaces a list, so each one here would drop the entries of an existing release.
func TestTheValuesHaveNoListButThoseToMergeByHand(t *testing.T) {
	t.Parallel()
	for folder, want := range map[string][]string{
		"traefik":            {"deployment.additionalVolumes", "deployment.initContainers", "topologySpreadConstraints"},
		"gateway":            nil,
		"from-ingress-nginx": {"ports.web.http.middlewares", "ports.websecure.http.middlewares"},
	} {
		got := lists("", writtenValues(t, folder))
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s/values.yaml has the lists %v, and the manual says to merge %v", folder, got, want)
		}
	}
}

// lists returns the path of each list in values.
func lists(prefix string, values fields) []string {
	var paths []string
	for name, value := range values {
		switch value := value.(type) {
		case []any:
			paths = append(paths, prefix+name)
		case fields:
			paths = append(paths, lists(prefix+name+".", value)...)
		}
	}
	return paths
}
