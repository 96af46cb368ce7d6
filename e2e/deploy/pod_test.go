package deploy

import (
	"encoding/base64"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed/kubetest"
)

// fields is YAML that a test passes on or compares, and does not read.
type fields = map[string]any

// A pod is as much of a PodSpec as it takes to run one as processes.
type pod struct {
	Containers []podContainer
	Volumes    []volume
}

type volume struct {
	Name      string
	ConfigMap struct{ Name string } `yaml:"configMap"`
}

type volumeMount struct {
	Name      string
	MountPath string `yaml:"mountPath"`
}

type podContainer struct {
	Command      []string
	VolumeMounts []volumeMount `yaml:"volumeMounts"`
	Env          []struct {
		Name string
		From struct {
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	ReadinessProbe probe `yaml:"readinessProbe"`
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
	Timeout int                         `yaml:"timeoutSeconds"`
}

func (c podContainer) port(t *testing.T, name string) string {
	t.Helper()
	for _, p := range c.Ports {
		if p.Name == name {
			return p.Number
		}
	}
	t.Fatalf("no port is named %q in %+v", name, c.Ports)
	return ""
}

// A cluster is the examples' namespace on a real API server.
type cluster struct {
	*kubetest.Cluster
}

func (k cluster) kubectl(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	out, err := k.Kubectl(stdin, append([]string{"--namespace=peakquota"}, args...)...)
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return out
}

func (k cluster) get(t *testing.T, object, field string) string {
	t.Helper()
	return k.kubectl(t, "", "get", object, "--output=jsonpath={"+field+"}")
}

func (k cluster) secret(t *testing.T, name, key string) string {
	t.Helper()
	return unbase64(t, k.get(t, "secret/"+name, ".data."+key))
}

func (k cluster) pod(t *testing.T, workload string) pod {
	t.Helper()
	return decode[pod](t, k.get(t, workload, ".spec.template.spec"))
}

// create does a kubelet's work for one container: it fills the volumes and the
// environment from the cluster, and returns the command with its variables expanded.
func (k cluster) create(t *testing.T, p pod, spec podContainer, edits ...string) (*container, []string) {
	t.Helper()
	c, command := newContainer(t, edits...), slices.Clone(spec.Command)
	for _, variable := range spec.Env {
		value := k.secret(t, variable.From.Secret.Name, variable.From.Secret.Key)
		c.env = append(c.env, variable.Name+"="+value)
		for i := range command {
			command[i] = strings.ReplaceAll(command[i], "$("+variable.Name+")", value)
		}
	}
	for _, mount := range spec.VolumeMounts {
		c.store(t, path.Join(mount.MountPath, ".mounted"), "")
		for _, v := range p.Volumes {
			if v.Name == mount.Name && v.ConfigMap.Name != "" {
				k.project(t, v.ConfigMap.Name, c, mount.MountPath)
			}
		}
	}
	return c, command
}

func (k cluster) project(t *testing.T, configMap string, c *container, folder string) {
	t.Helper()
	files := decode[struct {
		Data   map[string]string
		Binary map[string]string `yaml:"binaryData"`
	}](t, k.kubectl(t, "", "get", "configmap/"+configMap, "--output=yaml"))
	for name, text := range files.Data {
		c.write(t, path.Join(folder, name), text)
	}
	for name, encoded := range files.Binary {
		c.store(t, path.Join(folder, name), unbase64(t, encoded))
	}
}

// checkPod has the server judge the parts of a PodSpec that Helm values hold.
func (k cluster) checkPod(t *testing.T, spec fields) {
	t.Helper()
	manifest := encode(t, fields{
		"apiVersion": "v1", "kind": "PodTemplate", "metadata": fields{"name": "values"}, "template": fields{"spec": spec},
	})
	k.kubectl(t, manifest, "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
}

func unbase64(t *testing.T, text string) string {
	t.Helper()
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
