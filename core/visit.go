package core

import (
	"net/http"
	"time"

	"github.com/peakquota/peakquota/core/internal/capacity"
	"github.com/peakquota/peakquota/core/internal/charge"
	"github.com/peakquota/peakquota/core/internal/queue"
	"github.com/peakquota/peakquota/core/internal/store"
)

// A visit is one request's stay in one zone. It owns all that the request holds there, and gives
// that back in responding, finish or refund. A feature that holds something adds it here.
type visit struct {
	engine  *engine
	request *Request
	started time.Time // when the zone began to decide, moved on by any wait

	origin string // see [identity.Names]
	spared uint32 // the limits that it does not meet, because it asks for the status page

	// These are kept for meterLate, because later handlers change the request in place.
	client, path string
	shownName    string // with show_keys

	answer          *store.Answer // nil if no store was asked
	storeFailed     bool          // Redis did not answer, so on_error decided
	refusalRepeated bool          // the answer is one that the store has given before
	refunded        bool          // the request was shed, so the answer's charge is undone
	waited          bool          // for a limit to have room, or for a place
	counted         bool          // an earlier visit has counted the request in the zone's metrics

	line   string          // set if it lacks room only because of requests in progress; it names their count
	seat   *queue.Seat     // among the delayed requests, while it is one of them
	charge *charge.Charge  // nil unless the way that the request ends can change its charge
	place  *capacity.Place // nil unless it has been through the queue of a capacity
}

// mayHold reports whether a visit can hold anything once its request has passed.
func (e *engine) mayHold() bool { return e.charges != nil || e.policy.Capacity != nil }

// needsResponse reports whether the visit has a use for responding.
func (v *visit) needsResponse() bool {
	return v.place != nil || v.charge != nil && charge.SeesResponse(v.charge)
}

// forward returns the request to pass on.
func (v *visit) forward(r *http.Request) *http.Request {
	if v.charge == nil {
		return r
	}
	return charge.Listen(v.charge, r)
}

// readsOn reports whether to hide an error in writing the response from the next handler.
func (v *visit) readsOn() bool { return v.charge != nil && charge.ReadsOn(v.charge) }

// responding is called when the response starts. Every proxy's responses are judged here.
func responding(d *Decision, status int, h http.Header) {
	v := d.visit
	if v.place != nil {
		capacity.Responding(v.place, status, h)
		if v.place.Late != nil {
			meterLate(d)
		}
	}
	if v.charge != nil {
		charge.Responding(v.charge, status, h)
	}
}

// finish is called when the request has ended. A second call does nothing.
func finish(d *Decision, status int, h http.Header) {
	v := d.visit
	if v.seat != nil {
		leaveSeat(v)
	}
	if p := v.place; p != nil && (p.Group != nil || p.Ticket != nil) {
		capacity.Finish(p, status, h)
		if p.Late != nil {
			meterLate(d)
		}
	}
	if v.charge != nil {
		charge.Finish(v.charge, status, h)
	}
}

// refund gives the request's whole cost back, unless a response has already settled it.
func (v *visit) refund() {
	if v.charge != nil {
		if charge.IsClosed(v.charge) {
			return
		}
		charge.Close(v.charge)
	}
	if v.answer == nil || v.refunded || store.ChargedLimits(v.answer) == 0 {
		return
	}
	v.refunded = true
	wait := chargedStore(v).Correct(store.Refund(v.answer, ^v.answer.Question.Selection.Leased, store.ForShedding))
	_ = wait() // If the store fails, the charge stays.
}

// chargedStore returns the store that the visit's answer came from.
func chargedStore(v *visit) *store.Store {
	if v.storeFailed {
		return v.engine.local
	}
	return v.engine.store
}

// withCharges keeps a request's charge open until the visit ends, if the response can change
// it or it holds a slot.
func withCharges(e *engine, next step) step {
	tracker := e.charges
	if tracker == nil {
		return next
	}
	return func(d *Decision) {
		next(d)
		if v := d.visit; v.answer != nil {
			v.charge = charge.Open(tracker, chargedStore(v), v.answer, v.request.HTTP)
		}
	}
}
