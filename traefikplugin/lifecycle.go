package traefikplugin

import (
	"context"
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
)

const (
	// reuseWindow is how long a middleware stays open after its last router has
	// gone. Traefik 3 cancels the old routers before it builds the new ones.
	reuseWindow = 2 * time.Second

	// reloadGap is how long New must go uncalled before a reload of Traefik 2
	// counts as finished. Within a reload the calls are milliseconds apart. A gap
	// that is too long only closes zones later; one too short closes zones in use.
	reloadGap = 10 * time.Second

	// rememberFor is how long the last valid config outlives its middleware. One that is
	// defined by labels is gone while its container is replaced, and may come back invalid.
	rememberFor = 10 * time.Minute
)

var middlewares = newRegistry()

// A registry holds the loaded middlewares, and closes those that Traefik no longer
// uses. Requests do not go through it.
//
// Traefik 3 cancels a router's context when it replaces the router. Traefik 2
// never does, but each of its reloads builds every middleware that is in use. So
// there, a middleware that a whole reload left out has been removed.
type registry struct {
	mu     sync.Mutex
	byName map[string]*middleware
	gone   map[string]*middleware // those removed within rememberFor

	started time.Time // when the first middleware was loaded
	ready   bool      // a probe has been told so

	// For the reports of invalid middlewares.
	reporting   bool // reportTimer is set, or its round is under way
	reportTimer *time.Timer
	told        map[string]*redisconn.Config // in the last round

	// For Traefik 2.
	reload   int // counts the reloads
	lastCall time.Time
	timer    *time.Timer // fires when the reload is over
}

func newRegistry() *registry {
	return &registry{byName: map[string]*middleware{}, gone: map[string]*middleware{}}
}

// acquire returns the middleware for one router, which lasts as long as ctx.
func (r *registry) acquire(ctx context.Context, name string, config Config) *middleware {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Yaegi: a closure keeps the variables of every call that led to it, and a zone is made of closures.
	// If this function knew the old middleware, each one would keep the one before it in memory.
	if !r.isLoaded(name, config) {
		loaded := loadMiddleware(config)
		if loaded.err != nil {
			loaded.fallBackTo(r.lastValid(name))
		}
		r.replace(name, loaded)
	}
	m := r.byName[name]
	m.uses++
	if r.started.IsZero() {
		r.started = time.Now()
	}
	if m.err != nil {
		r.startReporting()
	}
	if ctx.Done() == nil {
		r.noteReload()
		m.reload = r.reload
	} else {
		m.routers++
		context.AfterFunc(ctx, func() { r.release(name, m) })
	}
	return m
}

func (r *registry) isLoaded(name string, config Config) bool {
	m := r.byName[name]
	return m != nil && m.matches(config)
}

// replace puts m in place of the middleware with that name. If routers still
// use the old one, release closes it later.
func (r *registry) replace(name string, m *middleware) {
	old := r.byName[name]
	r.byName[name] = m
	if old != nil && old.routers == 0 {
		old.close()
	}
}

// lastValid returns the config that the middleware with this name last ran, or nil.
func (r *registry) lastValid(name string) *validConfig {
	if m := r.byName[name]; m != nil {
		return m.valid
	}
	if m := r.gone[name]; m != nil {
		return m.valid
	}
	return nil
}

// validity reports for each middleware in use whether its own config is valid.
func (r *registry) validity() map[string]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	valid := map[string]bool{}
	for name, m := range r.byName {
		valid[name] = m.err == nil
	}
	return valid
}

// release is called when Traefik 3 has replaced a router.
func (r *registry) release(name string, m *middleware) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.routers--
	if m.routers > 0 {
		return
	}
	if r.byName[name] != m {
		m.close()
		return
	}
	uses := m.uses
	time.AfterFunc(reuseWindow, func() { r.removeIfUnused(name, m, uses) })
}

func (r *registry) removeIfUnused(name string, m *middleware, uses int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName[name] == m && m.uses == uses {
		r.remove(name)
	}
}

// noteReload records that Traefik 2 is in the middle of a reload.
func (r *registry) noteReload() {
	if time.Since(r.lastCall) >= reloadGap {
		r.reload++
	}
	r.lastCall = time.Now()
	if r.timer == nil {
		r.timer = time.AfterFunc(reloadGap, func() { r.removeLeftOut() })
	} else {
		r.timer.Reset(reloadGap)
	}
}

// removeLeftOut removes the middlewares that the last reload did not build.
func (r *registry) removeLeftOut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.lastCall) < reloadGap {
		return // another reload began just as the timer fired
	}
	for name, m := range r.byName {
		if m.reload != r.reload && m.routers == 0 {
			r.remove(name)
		}
	}
}

func (r *registry) remove(name string) {
	m := r.byName[name]
	m.close()
	delete(r.byName, name)
	r.gone[name] = m
	time.AfterFunc(rememberFor, func() { r.forget(name, m) })
}

func (r *registry) forget(name string, m *middleware) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.gone[name] == m {
		delete(r.gone, name)
	}
}
