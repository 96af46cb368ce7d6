package core

import (
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
)

// Options is what a zone needs from the program around it.
type Options struct {
	// Dial makes the connection for a policy that names a Redis.
	Dial func(*redisconn.Config) redisconn.Conn

	// Log hears of store failures and a sample of refusals. Nil means slog's default.
	Log *slog.Logger

	// Now sets the clock, for replays and tests. Such a zone shares nothing with
	// the rest of the process, reports no metrics or usage, and never waits: it
	// tells of a delay in [Decision.Wait]. Closing it closes its connection at once.
	Now func() time.Time
}

// A Request is an HTTP request, with what only the proxy knows about it.
type Request struct {
	HTTP *http.Request

	// URL is the one the client sent, if HTTP's has been rewritten since.
	URL *url.URL

	// Address is the client's, if the proxy has worked it out. Otherwise it
	// follows from HTTP.RemoteAddr and the policy's trusted proxies.
	Address string

	// IsProxy reports whether Address is that of a proxy the server trusts.
	IsProxy func(netip.Addr) bool

	// Placeholder returns the value of a Caddy placeholder, or "".
	Placeholder func(name string) string

	// Earlier is the last decision that any zone made on this same request.
	Earlier *Decision
}

// A Zone enforces one policy. It is safe for concurrent use.
//
// Zones of one name share their counts and metrics, and zones on one Redis
// their connection, so a reload may open and close zones in any order.
type Zone struct {
	id      string // of its engine in the registry
	engine  *engine
	options Options
	closed  int32 // atomic
}

// Open starts to enforce p. It does not wait for Redis.
func Open(p *policy.Policy, o Options) (*Zone, error) {
	if p.Redis != nil && o.Dial == nil {
		return nil, errors.New("the policy names a Redis, but Options.Dial is nil")
	}
	if o.Log == nil {
		o.Log = slog.Default()
	}
	z := &Zone{options: o}
	if o.Now != nil {
		z.engine = privateEngine(p, o)
	} else {
		z.id = engineID(p)
		process.join(z, p)
	}
	return z, nil
}

// Close lets go of what the zone holds. Requests that still arrive, as they do
// during a reload, are decided as before.
func (z *Zone) Close() {
	if z.engine.replay {
		if z.engine.redis != nil {
			z.engine.link.close()
		}
	} else if atomic.CompareAndSwapInt32(&z.closed, 0, 1) {
		process.leave(z)
	}
}

// Decide charges the request to every limit that applies, or to none. With a
// delay in the policy it may wait for room first.
func (z *Zone) Decide(r *Request) *Decision { return decide(z, r) }
