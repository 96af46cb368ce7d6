// Package browsertest runs Chromium. A test can call fetch from a [Page] on each of some origins, or
// drive a [Tab]. Every host name under .test or .localhost is 127.0.0.1, and no other resolves.
package browsertest

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
)

const timeout = 2 * time.Minute // It includes the start of Chromium on a busy machine.

// script asks the test for a call to make, and sends the result with its next question.
const script = `<script type="module">
for (let result = null; ; ) {
	const call = await (await fetch("/next", {method: "POST", body: JSON.stringify(result)})).json()
	try {
		const response = await fetch(call.url, call)
		result = {status: response.status, headers: Object.fromEntries(response.headers), body: await response.text()}
	} catch (error) {
		result = {error: String(error)}
	}
}
</script>`

// A Call holds the arguments of fetch.
type Call struct {
	URL         string            `json:"url"`
	Method      string            `json:"method,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`
	Credentials string            `json:"credentials,omitempty"`
}

// A Result is what a page can see of a response.
type Result struct {
	Status  int
	Headers map[string]string // by lower-case name
	Body    string
	Error   string // what fetch threw
}

// A Page is a document that makes calls, one at a time.
type Page struct {
	Origin string

	mu      sync.Mutex
	calls   chan Call
	results chan Result
}

// NewPage serves a page on a host under .test, until the test ends.
func NewPage(t testing.TB, host string) *Page {
	p := &Page{calls: make(chan Call, 1), results: make(chan Result, 1)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, script) })
	mux.HandleFunc("POST /next", p.serveNext)
	p.Origin = serve(t, host, mux)
	return p
}

func serve(t testing.TB, host string, handler http.Handler) (origin string) {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return fmt.Sprintf("http://%s:%d", host, server.Listener.Addr().(*net.TCPAddr).Port)
}

func (p *Page) serveNext(w http.ResponseWriter, r *http.Request) {
	var result *Result
	if err := json.NewDecoder(r.Body).Decode(&result); err != nil {
		result = &Result{Error: err.Error()}
	}
	if result != nil {
		p.results <- *result
	}
	select {
	case call := <-p.calls:
		_ = json.NewEncoder(w).Encode(call) // If the page has gone, Fetch times out.
	case <-r.Context().Done():
	}
}

// Open shows the pages in one Chromium, until the test ends.
func Open(t testing.TB, pages ...*Page) {
	t.Helper()
	var frames strings.Builder
	for _, p := range pages {
		fmt.Fprintf(&frames, `<iframe src="%s"></iframe>`, p.Origin)
	}
	top := serve(t, "frames.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, frames.String()) }))
	Visit(t, top)
}

// Visit shows a URL in a Chromium of its own, until the test ends.
func Visit(t testing.TB, url string) {
	t.Helper()
	testbed.Start(t, chromium(t, url))
}

func chromium(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	// Chromium's children may still write here as they are killed, which t.TempDir would report.
	home, err := os.MkdirTemp("", "chromium")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	cmd := exec.Command(testbed.Program(t, "chromium"), "--headless", "--user-data-dir="+home,
		"--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", // as needed in a container
		"--disable-background-networking", "--disable-component-update", "--no-proxy-server",
		"--host-resolver-rules=MAP *.test 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND")
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+home)
	return cmd
}

// Fetch makes a call from the page. It skips the test if Chromium is not installed.
func (p *Page) Fetch(t testing.TB, call Call) Result {
	t.Helper()
	testbed.Program(t, "chromium")
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.calls <- call:
	default:
		t.Fatalf("the page on %s has stopped", p.Origin)
	}
	select {
	case result := <-p.results:
		return result
	case <-time.After(timeout):
		t.Fatalf("the page on %s did not finish %+v", p.Origin, call)
		return Result{}
	}
}
