package deploy

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/peakquota/peakquota/internal/testbed"
)

const patience = time.Minute

// example returns the path of a file in examples/.
func example(path string) string { return filepath.Join(testbed.Root(), "examples", path) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// decode reads YAML or JSON.
func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func encode(t *testing.T, value fields) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// output runs a command to its end, and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

func freeAddr(t *testing.T) string { return fmt.Sprint("127.0.0.1:", testbed.Port(t)) }

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

func listens(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

// A container is a folder that stands for the root of a file system, and the
// edits that bring its files and arguments to this machine.
type container struct {
	root  string
	env   []string
	edits *strings.Replacer
}

// newContainer takes edits as pairs of old and new text.
func newContainer(t *testing.T, edits ...string) *container {
	return &container{root: t.TempDir(), edits: strings.NewReplacer(append(edits, "250ms", "5s")...)}
}

// caddySite is the edit that moves a Caddyfile's site from port to addr.
func caddySite(port, addr string) []string {
	return []string{":" + port + " {", ":" + portOf(addr) + " {\n\tbind 127.0.0.1"}
}

// path returns where a path of the container is, and makes its folder.
func (c *container) path(t *testing.T, path string) string {
	t.Helper()
	path = filepath.Join(c.root, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		t.Fatal(err)
	}
	return path
}

// store writes a file as it is.
func (c *container) store(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(c.path(t, path), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// write writes a file with the edits made.
func (c *container) write(t *testing.T, path, text string) {
	t.Helper()
	c.store(t, path, c.edits.Replace(text))
}

// mount links a folder, and writes a file.
func (c *container) mount(t *testing.T, path, source string) {
	t.Helper()
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		c.write(t, path, read(t, source))
	} else if err := os.Symlink(source, c.path(t, path)); err != nil {
		t.Fatal(err)
	}
}

var absolutePath = regexp.MustCompile(`(^|=)/`)

func (c *container) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, absolutePath.ReplaceAllString(c.edits.Replace(arg), "${1}"+c.root+"/"))
	}
	cmd.Dir = c.root
	cmd.Env = append(append(os.Environ(), "XDG_CONFIG_HOME="+c.root, "XDG_DATA_HOME="+c.root), c.env...)
	return cmd
}

// start runs a server, and returns once it listens on addr.
func (c *container) start(t *testing.T, addr, program string, args ...string) *testbed.Process {
	t.Helper()
	p := testbed.Start(t, c.command(program, args...))
	testbed.Eventually(t, patience, filepath.Base(program)+" to listen", func() bool {
		if !p.Running() {
			t.Fatalf("%s ended: %v", program, p.Wait())
		}
		return listens(addr)
	})
	return p
}

// startCaddy runs the image of xcaddy/Dockerfile, by default with its own command.
func (c *container) startCaddy(t *testing.T, addr string, command ...string) *testbed.Process {
	t.Helper()
	if len(command) == 0 {
		_, cmd, _ := strings.Cut(read(t, filepath.Join(testbed.Root(), "xcaddy", "Dockerfile")), "\nCMD ")
		command = decode[[]string](t, cmd)
	}
	return c.start(t, addr, testbed.Build(t, "./xcaddy"), command[1:]...)
}

// startTraefik keeps Traefik from calling home.
func (c *container) startTraefik(t *testing.T, program, addr string, args ...string) {
	t.Helper()
	c.start(t, addr, testbed.Program(t, program),
		append([]string{"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false"}, args...)...)
}
