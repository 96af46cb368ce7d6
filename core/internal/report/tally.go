package report

import (
	"math"
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/panics"
	"github.com/peakquota/peakquota/core/redisconn"
)

const (
	minuteMillis   int64 = 60 * 1000
	quarterMinutes int64 = 15
	hourMinutes    int64 = 60
)

// A Request is a request's last decision.
type Request struct {
	Client  string // as top shows it; "" leaves the request out of usage
	Started time.Time

	// Explanation is nil if the request has passed, and every limit had room.
	Explanation *Explanation

	// These are for the metrics.
	Result string
	Took   time.Duration
}

// An Explanation says why a request was refused. Without a Reason, only a shadow limit would have refused it.
type Explanation struct {
	Reason string // a limit's name, with BanSuffix for its ban, or one of the reasons in refusals.go

	// Client is the request's, and Others are those of its other clients that the refusal was meant for,
	// such as its address. They are addresses and fingerprints, even with show_keys.
	Client string
	Others []string
}

// A counter is one list of a buffer.
type counter struct {
	total  uint64
	counts map[string]uint64
}

// A buffer is where requests are counted. It holds a few seconds of counts, all from one minute.
type buffer struct {
	minute  int64
	lists   map[string]*counter
	reasons map[string]*counter
	full    bool
}

func newBuffer(minute int64) *buffer {
	return &buffer{minute: minute, lists: map[string]*counter{}, reasons: map[string]*counter{}}
}

func newBuffers() []*buffer { return []*buffer{newBuffer(0), newBuffer(1)} }

func counterOf(counters map[string]*counter, name string) *counter {
	if counters[name] == nil {
		counters[name] = &counter{counts: map[string]uint64{}}
	}
	return counters[name]
}

func count(c *counter, name string, n uint64) {
	c.counts[name] += n
	c.total += n
}

// A tally counts a zone's traffic until it is reported.
type tally struct {
	mu      sync.Mutex // the only lock that a request takes
	buffers []*buffer  // for even and odd minutes, because requests overtake each other when a minute ends

	ledgerMu sync.Mutex // taken after mu, and never held while Redis is asked
	ledger   *ledger
}

func newTally(prefix, zone string) *tally {
	return &tally{buffers: newBuffers(), ledger: newLedger(prefix, zone)}
}

func minuteOf(t time.Time) int64 { return t.UnixMilli() / minuteMillis }

// addRequests reads the time of each request only if they are not all from one minute.
func (t *tally) addRequests(requests []*Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if minute := minuteOf(requests[0].Started); minute == minuteOf(requests[len(requests)-1].Started) {
		countRequests(t.bufferOf(minute), requests)
		return
	}
	for i := range requests {
		countRequests(t.bufferOf(minuteOf(requests[i].Started)), requests[i:i+1])
	}
}

func countRequests(b *buffer, requests []*Request) {
	all := counterOf(b.lists, RequestList)
	counts, left := all.counts, len(requests)
	all.total += uint64(left) * oneAllowed
	var r *Request // Yaegi allocates a loop's own variables anew in each round.
	for left > 0 {
		left--
		r = requests[left]
		counts[r.Client] += oneAllowed
		if r.Explanation != nil {
			countExplained(b, all, r.Client, r.Explanation)
		}
	}
	b.full = b.full || len(counts) >= bufferClients
}

func countExplained(b *buffer, all *counter, client string, why *Explanation) {
	if why.Reason == "" {
		count(counterOf(b.lists, ShadowList), client, oneAllowed)
		return
	}
	count(all, client, 1)
	if why.Reason == Shed {
		count(counterOf(b.lists, ShedList), client, oneRefused)
	}
	refused := counterOf(b.reasons, why.Reason)
	count(refused, why.Client, oneRefused)
	for _, other := range why.Others {
		count(refused, other, oneAllowed)
		b.full = b.full || len(refused.counts) >= bufferClients
	}
}

// addWork has buffers of its own, so that no request waits for it.
func (t *tally) addWork(work []*backend.Work) {
	t.ledgerMu.Lock()
	defer t.ledgerMu.Unlock()
	b := newBuffer(0)
	for _, w := range work {
		if w.Minute != b.minute {
			t.ledger.enter(b)
			b = newBuffer(w.Minute)
		}
		spent := uint64(math.Round(w.Seconds*1000)) * oneAllowed
		count(counterOf(b.lists, TimeList), w.Client, spent+uint64(w.Timed))
		count(counterOf(b.lists, RouteList), w.Route, spent+uint64(math.Round(w.Requests)))
	}
	t.ledger.enter(b)
}

func (t *tally) addDemand(from, to int64, demand, workers float64) {
	t.ledgerMu.Lock()
	defer t.ledgerMu.Unlock()
	t.ledger.totals.addDemand(from, to, demand, workers)
}

// bufferOf returns the buffer for a minute. If that takes a new one, the old one goes to the ledger in the
// background. Taking the ledger's lock first keeps the buffers in order and limits their number.
func (t *tally) bufferOf(minute int64) *buffer {
	b := t.buffers[minute%2]
	if b.minute == minute && !b.full {
		return b
	}
	if len(b.lists) > 0 {
		t.ledgerMu.Lock()
		t.enterLater(b)
	}
	fresh := newBuffer(minute)
	t.buffers[minute%2] = fresh
	return fresh
}

func (t *tally) enterLater(b *buffer) {
	go func() {
		defer panics.Survive()
		defer t.ledgerMu.Unlock()
		t.ledger.enter(b)
	}()
}

// drain takes one report's worth of counts out of memory, and returns the calls that store them.
func (t *tally) drain(now time.Time) []redisconn.Call {
	t.mu.Lock()
	buffers := t.buffers
	t.buffers = newBuffers()
	t.ledgerMu.Lock()
	defer t.ledgerMu.Unlock()
	t.mu.Unlock()
	older := 0
	if buffers[1].minute < buffers[0].minute {
		older = 1
	}
	t.ledger.enter(buffers[older])
	t.ledger.enter(buffers[1-older])
	return t.ledger.take(now.UnixMilli())
}
