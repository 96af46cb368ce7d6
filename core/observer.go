package core

import (
	"bufio"
	"net"
	"net/http"
	"strconv"
	"sync"

	"github.com/peakquota/peakquota/core/internal/charge"
	"github.com/peakquota/peakquota/core/internal/respond"
)

// An observer is a ResponseWriter that tells a visit when its response starts and ends. It sets
// the rate-limit headers only then, so that neither the backend's own nor a 1xx can disturb them.
//
// Yaegi hides a wrapper's Flush from the next handler. So the observer does the flushing
// itself, wherever a stream could need it: after the header of a response of unknown
// length, and after each write that does not complete the body.
type observer struct {
	// writer is the observer itself. Yaegi is slow to put it in an interface, so that is
	// done once, and observers are reused.
	writer http.ResponseWriter

	inner    http.ResponseWriter
	decision *Decision
	status   int // the final one; 0 until the response starts
	unsent   int // of the body; negative if its length is unknown
}

var observers = &sync.Pool{New: func() any { return newObserver() }}

func newObserver() *observer {
	o := &observer{}
	var writer http.ResponseWriter = o // Yaegi needs the variable.
	o.writer = writer
	return o
}

// serveObserved is serveAndFinish for a visit that needs to see the response.
func serveObserved(d *Decision, next http.Handler, w http.ResponseWriter, r *http.Request) {
	o := observers.Get().(*observer)
	o.inner = w
	o.decision = d
	o.status = 0
	defer end(o) // A proxy panics to abort a response.
	next.ServeHTTP(o.writer, d.visit.forward(r))
	if o.status == 0 {
		begin(o, http.StatusOK)
	}
}

func end(o *observer) {
	finish(o.decision, o.status, o.inner.Header())
	// After a failed round trip, older proxies may still pass a 1xx to the writer.
	if o.status > 0 && o.status < charge.StatusClientLeft {
		observers.Put(o)
	}
}

func (o *observer) Header() http.Header { return o.inner.Header() }

func (o *observer) WriteHeader(status int) {
	// A proxy passes on a 1xx from another goroutine, so that must change nothing here.
	if status < http.StatusOK && status != http.StatusSwitchingProtocols || o.status != 0 {
		o.inner.WriteHeader(status)
		return
	}
	h := begin(o, status)
	length, err := strconv.Atoi(h.Get("Content-Length"))
	o.inner.WriteHeader(status)
	if err == nil {
		o.unsent = length
	} else if status != http.StatusNoContent && status != http.StatusNotModified && h["Grpc-Status"] == nil {
		flush(o) // Those three have no body, and gRPC needs such a response in one frame.
	}
}

// begin notes that the response starts, and returns its header.
func begin(o *observer, status int) http.Header {
	h := o.inner.Header()
	o.status = status
	o.unsent = -1
	responding(o.decision, status, h)
	d := o.decision
	for d.later != nil {
		d = d.later
	}
	if d.Status == 0 { // A later zone's refusal has its own.
		respond.SetFinalHeaders(h, d.headers, d.origin)
	}
	return h
}

func (o *observer) Write(p []byte) (int, error) {
	if o.status == 0 {
		begin(o, http.StatusOK)
	}
	n, err := o.inner.Write(p)
	if err != nil && o.decision.visit.readsOn() {
		return len(p), nil
	}
	o.unsent -= n
	if o.unsent != 0 {
		flush(o)
	}
	return n, err
}

func (o *observer) Flush() {
	if o.status == 0 {
		begin(o, http.StatusOK)
	}
	flush(o)
}

// flush leaves a 5xx alone. Traefik's retry middleware may be about to discard it, and
// would pass on the flush all the same.
func flush(o *observer) {
	if o.status < http.StatusInternalServerError {
		_ = http.NewResponseController(o.inner).Flush() // The next Write reports a client that has gone.
	}
}

func (o *observer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(o.inner).Hijack()
	if err == nil && o.status == 0 {
		begin(o, http.StatusSwitchingProtocols)
	}
	return conn, buffered, err
}

// Unwrap lets http.ResponseController reach the writer below.
func (o *observer) Unwrap() http.ResponseWriter { return o.inner }
