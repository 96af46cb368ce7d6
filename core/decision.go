package core

import (
	"net/http"
	"time"

	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/core/internal/respond"
)

// A Result is how a decision went, as metrics and logs name it.
type Result string

// The results.
const (
	Allowed   Result = "allowed"
	Refused   Result = "refused"   // by a limit, or for an ambiguous key
	Exempt    Result = "exempt"    // by its address, or by a path in skip or status_path
	Unchecked Result = "unchecked" // Redis failed, and on_error is allow or deny
	Shed      Result = "shed"      // turned away because of overload, at no cost to the client
)

// A Decision is what a zone says about one request. It must not be changed, or used from
// two goroutines at once.
type Decision struct {
	Zone   string
	Result Result

	// Status is 0 if the request may pass. Otherwise it is the refusal's status, 400
	// for an ambiguous key, 503 for a shed request and under on_error deny, or 200 for
	// the status page. [Decision.Refuse] writes each of these responses.
	Status int

	// Client is who the zone's key says sent the request: an address or a
	// fingerprint, never a secret.
	Client string

	// Limit is the enforced limit with the least left, or on a refusal the one
	// with the longest wait. It is empty if none applied.
	Limit     string
	Remaining int64

	// RetryAfter is the whole seconds until the limits that refused would let the
	// request pass.
	RetryAfter int64

	// Violated names the limits that refused, and Shadowed the shadow limits that
	// would have. A shadow zone fills in both as if it were enforced.
	Violated, Shadowed []string

	// Wait is 0 unless the zone has a set clock, and holds the request for room. The caller
	// then moves the clock on by this much, and passes this decision to [Zone.DecideAfter].
	Wait time.Duration

	lackedRoom  bool                // Violated or Shadowed names a limit
	explanation *report.Explanation // of a refusal by a limit or a block

	headers respond.Headers
	body    *respond.Body // nil if the request may pass
	origin  string        // the Access-Control-Allow-Origin that cors gives the request, if any

	visit          *visit
	earlier, later *Decision // on the same request, by any zone
}

// SetHeaders describes the limits that the request has met, in this zone and in
// earlier ones, replacing what h says about them. For a request that may not pass it
// adds Retry-After and Cache-Control. It also sets the headers that cors asks for.
func (d *Decision) SetHeaders(h http.Header) {
	if d.Status != 0 {
		setRefusalHeaders(d, h)
	} else {
		respond.SetFinalHeaders(h, d.headers, d.origin)
	}
}

func setRefusalHeaders(d *Decision, h http.Header) {
	if d.earlier != nil {
		respond.DropRoom(h)
	}
	respond.SetRefusalHeaders(h, d.headers, d.origin, d.RetryAfter)
	if d.Result == Shed {
		setShedHeaders(d, h)
	}
}

// RefusesWithError reports whether the response to a request that may not pass is left to the
// server's error handler, as "refusal error" asks. A gRPC client could not read that response,
// and a shed block has the last word on shed requests.
func (d *Decision) RefusesWithError() bool {
	p := d.visit.engine.policy
	ownAnswer := d.Status == http.StatusOK || d.Result == Shed && p.Shed != nil
	return p.Refusal.Error && !ownAnswer && !respond.IsGRPC(d.visit.request.HTTP)
}

// Refuse writes the whole response to a request that may not pass. A gRPC call gets a gRPC
// status instead of Status.
func (d *Decision) Refuse(w http.ResponseWriter) { refuse(d, w) }

func refuse(d *Decision, w http.ResponseWriter) {
	h := w.Header()
	setRefusalHeaders(d, h)
	if respond.IsGRPC(d.visit.request.HTTP) {
		refuseGRPC(d, w)
		return
	}
	body := d.body
	if d.Result == Shed {
		body = adaptShed(d)
	}
	h["Content-Type"] = []string{body.ContentType}
	w.WriteHeader(d.Status)
	_, _ = w.Write(body.Bytes) // A client that has gone needs no answer.
}

// An Outcome is how a request ended.
type Outcome struct {
	// Status is the final status that the client was sent. It is 0 if there was no
	// response, or if the caller did not see it.
	Status int

	// Header is the response's header, with any trailers. It may be nil.
	Header http.Header
}

// Forward returns the request to pass to the next handler. If a trailer may report its cost, the
// context of that request outlasts the client's for a while, so that hanging up does not avoid the cost.
func (d *Decision) Forward(r *http.Request) *http.Request { return d.visit.forward(r) }

// ReadsOn is called when a write of the response has failed. It reports whether to hide that from the
// next handler, so that it reads on to such a trailer.
func (d *Decision) ReadsOn() bool { return d.visit.readsOn() }

// Responding tells the zone that the response starts, with this final status and header. A
// stream or a slow download then gives up its place in a capacity, and a charge is corrected
// without waiting for the body. It must not be called after [Decision.Finish], or at the same time.
func (d *Decision) Responding(status int, h http.Header) { responding(d, status, h) }

// Finish tells the zone that the request has ended, in whatever way: with a response, an
// error, a panic or a client that hung up. Only the first call counts, and it does nothing
// unless the policy needs to know.
func (d *Decision) Finish(o Outcome) { finish(d, o.Status, o.Header) }
