package core

import (
	"context"
	"net/http"

	"github.com/peakquota/peakquota/core/internal/respond"
)

// earlierKey finds a request's last Decision in its context.
var earlierKey = new(byte)

// Handler puts the zone in front of next. Streaming and upgrades work as they would
// without it. It wraps the ResponseWriter only in a zone with a capacity, or for a request
// whose charge depends on the response.
func (z *Zone) Handler(next http.Handler) http.Handler {
	mayHold := z.engine.mayHold()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		var earlier *Decision
		if found := ctx.Value(earlierKey); found != nil {
			earlier = found.(*Decision)
		}
		d := decide(z, &Request{HTTP: r, URL: r.URL}, earlier)
		if d.Status != 0 {
			refuse(d, w)
			return
		}
		r = r.WithContext(context.WithValue(ctx, earlierKey, d))
		if mayHold {
			serveAndFinish(d, next, w, r)
		} else {
			respond.SetHeaders(w.Header(), d.headers, d.origin)
			next.ServeHTTP(w, r)
		}
	})
}

// serveAndFinish passes on a request, and finishes its visit however the request ends.
func serveAndFinish(d *Decision, next http.Handler, w http.ResponseWriter, r *http.Request) {
	if d.visit.needsResponse() {
		serveObserved(d, next, w, r)
	} else {
		serveUnobserved(d, next, w, r)
	}
}

func serveUnobserved(d *Decision, next http.Handler, w http.ResponseWriter, r *http.Request) {
	respond.SetHeaders(w.Header(), d.headers, d.origin)
	defer finishUnobserved(d) // A proxy panics to abort a response.
	next.ServeHTTP(w, r)
}

func finishUnobserved(d *Decision) { finish(d, 0, nil) }
