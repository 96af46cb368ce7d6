package core

import (
	"net/http"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/respond"
	"github.com/peakquota/peakquota/core/internal/rules"
)

// withSkip lets the requests for some paths pass untouched. They take no place at the backend
// either, since fast health checks would spoil the response times that a capacity goes by.
func withSkip(e *engine, next step) step {
	if len(e.policy.Skip) == 0 {
		return next
	}
	skipped := rules.NewSkipped(e.policy.Skip)
	return func(d *Decision) {
		if rules.IsSkipped(skipped, d.visit.request) {
			exempt(d)
		} else {
			next(d)
		}
	}
}

// withExemption spares some addresses the limits.
func withExemption(e *engine, next step) step {
	if len(e.policy.Exempt) == 0 {
		return next
	}
	network := e.rules.Network
	return func(d *Decision) {
		if identity.IsExempt(network, d.visit.request) {
			exemptUnlessBlocked(d)
		} else {
			next(d)
		}
	}
}

func exemptUnlessBlocked(d *Decision) {
	if !stopBlockedAddress(d) {
		exempt(d)
	}
}

func exempt(d *Decision) {
	d.Result = Exempt
	d.visit.counted = lastInSameZone(d) != nil
}

// withCORS notes the origin that may read the answer. It goes around every step that can answer.
func withCORS(e *engine, next step) step {
	if len(e.policy.CORS) == 0 {
		return next
	}
	origins := respond.NewOrigins(e.policy.CORS)
	return func(d *Decision) {
		next(d)
		d.origin = respond.AllowedOrigin(origins, d.visit.request.HTTP.Header)
	}
}

func refuseGRPC(d *Decision, w http.ResponseWriter) {
	code := respond.Unavailable
	if d.Result == Refused && d.RetryAfter == 0 {
		code = respond.InvalidArgument
	} else if d.Result == Refused {
		code = respond.ResourceExhausted
	}
	respond.WriteGRPC(w, d.visit.request.HTTP, code, d.body.Detail, d.RetryAfter)
}
