package capacity

import (
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/queue"
)

// A Place is a request's place at the backend. It is in a Group or has a Ticket, until it is freed.
type Place struct {
	Queue     *queue.Fair
	Request   *http.Request
	HoldToEnd bool

	Group  *queue.Group
	Ticket *queue.Ticket

	// Late is set when the request has left this Group, and may have been slow. [MeterLate] must follow.
	Late    *queue.Group
	outcome backend.Outcome
}

// Take gets a Ticket for a request, and waits if it must. The Ticket says whether the request is to
// be shed. It may replace the request's body with an equal one.
func Take(p *Place, claim *queue.Request) *queue.Ticket {
	t := queue.Enter(p.Queue, claim)
	if !t.Admitted {
		queue.Wait(p.Request.Context(), p.Queue, t)
	}
	if t.Admitted && claim.Upload {
		var body io.ReadCloser = &upload{body: p.Request.Body, queue: p.Queue, ticket: t} // Yaegi needs the variable.
		p.Request.Body = body
	}
	return t
}

// An upload is a request's body, which tells the queue when it has been read to its end.
type upload struct {
	body   io.ReadCloser
	queue  *queue.Fair
	ticket *queue.Ticket
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	if err == io.EOF {
		u.queue.Uploaded(u.ticket)
	}
	return n, err
}

func (u *upload) Close() error { return u.body.Close() }

// Responding frees the place of a request whose response starts, unless the backend is still at work.
func Responding(p *Place, status int, h http.Header) {
	if p.Group != nil && status < statusClientLeft && !p.HoldToEnd {
		if queue.Leave(p.Queue, p.Group) {
			noteLate(p, outcomeOf(p.Request, status, h))
		}
		p.Group = nil
	} else {
		respondingWith(p, outcomeOf(p.Request, status, h), h)
	}
}

func respondingWith(p *Place, outcome backend.Outcome, h http.Header) {
	if outcome != backend.Served {
		free(p, outcome)
	} else if p.HoldToEnd || p.Ticket == nil {
		return
	} else if h["Content-Length"] != nil || strings.HasPrefix(h.Get("Content-Type"), "text/event-stream") {
		free(p, outcome) // The work is done, however slowly the client reads.
	} else {
		queue.Stream(p.Queue, p.Ticket, outcome)
	}
}

// Finish frees the place of a request that has ended, with status 0 if it had no response.
func Finish(p *Place, status int, h http.Header) {
	outcome := outcomeOf(p.Request, status, h)
	if outcome == backend.Abandoned && status > 0 && status < http.StatusBadRequest {
		outcome = backend.Unmeasured // A backend that streams notices that the client has gone.
	}
	free(p, outcome)
}

func free(p *Place, outcome backend.Outcome) {
	if p.Ticket != nil {
		queue.Finish(p.Queue, p.Ticket, outcome)
	} else if p.Group != nil && outcome == backend.Abandoned {
		if queue.LeaveLater(p.Queue, p.Group) {
			noteLate(p, outcome)
		}
	} else if p.Group != nil && queue.Leave(p.Queue, p.Group) {
		noteLate(p, outcome)
	}
	p.Ticket = nil
	p.Group = nil
}

func noteLate(p *Place, outcome backend.Outcome) {
	p.Late = p.Group
	p.outcome = outcome
}

// MeterLate counts the backend time of a request whose place is Late.
func MeterLate(p *Place, claim *queue.Request, took time.Duration) {
	queue.MeterLate(p.Queue, p.Late, claim, p.outcome, took)
	p.Late = nil
}

// statusClientLeft is what proxies give a request whose client has hung up.
const statusClientLeft = 499

// grpcAsHTTP has the gRPC errors that say more than that the call has failed.
var grpcAsHTTP = map[string]int{
	"4": http.StatusGatewayTimeout, "8": http.StatusTooManyRequests, "14": http.StatusServiceUnavailable, "16": http.StatusUnauthorized,
}

// outcomeOf classifies a response, for every proxy.
func outcomeOf(r *http.Request, status int, h http.Header) backend.Outcome {
	if grpc := h.Get("Grpc-Status"); grpc != "" && grpc != "0" {
		status = grpcAsHTTP[grpc]
	}
	switch {
	case status == http.StatusSwitchingProtocols:
		return backend.Unmeasured
	case status == http.StatusGatewayTimeout || status == statusClientLeft || r.Context().Err() != nil:
		return backend.Abandoned
	case status == http.StatusTooManyRequests || status == http.StatusBadGateway || status == http.StatusServiceUnavailable:
		return backend.Rejected
	case status == 0 || status >= http.StatusInternalServerError:
		return backend.Failed
	case status == http.StatusUnauthorized:
		return backend.Unauthorized
	case status >= http.StatusBadRequest:
		return backend.Declined
	}
	return backend.Served
}
