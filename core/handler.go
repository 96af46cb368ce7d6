package core

import (
	"context"
	"net/http"
)

// earlierKey finds a request's last Decision in its context, or the claim that stands in for it.
var earlierKey = new(byte)

// Handler puts the zone in front of next. It hands next the ResponseWriter it
// was given, so streaming and upgrades work as they would without it.
func (z *Zone) Handler(next http.Handler) http.Handler {
	if isUsual(z.engine) {
		return usualHandler(z, next)
	}
	return anyHandler(z, next)
}

func anyHandler(z *Zone, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(z, next, w, r) })
}

func serve(z *Zone, next http.Handler, w http.ResponseWriter, r *http.Request) {
	request := &Request{HTTP: r}
	if earlier := r.Context().Value(earlierKey); earlier != nil {
		request.Earlier = asDecision(earlier)
	}
	enforce(decide(z, request), next, w, r)
}

func asDecision(earlier any) *Decision {
	if c, standsIn := earlier.(*claim); standsIn {
		return decisionOf(c)
	}
	return earlier.(*Decision)
}

func enforce(d *Decision, next http.Handler, w http.ResponseWriter, r *http.Request) {
	if d.Status != 0 {
		writeRefusal(d, w)
		return
	}
	setHeaders(d.values, w.Header())
	next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), earlierKey, d)))
}
