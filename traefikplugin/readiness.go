package traefikplugin

import (
	"io"
	"net/http"
	"sort"
	"strings"
	"time"
)

// settleFor is how long after its first middleware a Traefik is still starting. Its providers
// deliver their routers one by one, and the plugin sees a middleware only once a router uses it.
const settleFor = 3 * time.Second

// serveStatus is "serve: metrics". It answers a probe at /ready, and a scrape at any other path.
func serveStatus(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/ready" {
		serveMetrics(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	if reason := middlewares.whyNotReady(); reason != "" {
		http.Error(w, reason, http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
}

// whyNotReady returns "" if every middleware has a config to run.
//
// A Traefik that has been ready stays so. A later mistake reaches all replicas at
// once, and to take them all out would end every other route too.
func (r *registry) whyNotReady() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ready {
		return ""
	}
	var down []string
	for name, m := range r.byName {
		if m.valid == nil {
			down = append(down, name)
		}
	}
	if len(down) > 0 {
		sort.Strings(down)
		return "invalid middleware: " + strings.Join(down, ", ")
	}
	if time.Since(r.started) < settleFor {
		return "starting"
	}
	r.ready = true
	return ""
}
