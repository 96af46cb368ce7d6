// Package stats keeps what operators see of a zone: its counters and their metrics, the
// usage that is reported for the CLI, and a sample of its refusals in the log.
package stats

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/peakquota/peakquota/core/internal/ignored"
	"github.com/peakquota/peakquota/core/internal/report"
)

// results are the values of the label "result", in the order in which they are listed.
var results = []string{"allowed", "refused", "exempt", "unchecked", "shed"}

// decisionBounds are the buckets of peakquota_decision_seconds.
var decisionBounds = []time.Duration{25_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 5_000_000, 10_000_000,
	25_000_000, 50_000_000, 100_000_000, 250_000_000, 500_000_000, 1_000_000_000}

// Counters are the totals of one zone. They outlive any change of its policy.
type Counters struct {
	Ignored     *ignored.Counter
	ValidTokens atomic.Int64
	storeErrors atomic.Int64

	mu        sync.Mutex
	decisions map[string][]int64 // by result, and then by bucket; the last bucket has no bound
	deciding  time.Duration      // the time spent on all of them
	refusals  map[string]int64   // by refusalKey
}

// NewCounters returns counters that are all zero.
func NewCounters() *Counters {
	c := &Counters{Ignored: ignored.NewCounter(), decisions: map[string][]int64{}, refusals: map[string]int64{}}
	for _, result := range results {
		c.decisions[result] = make([]int64, len(decisionBounds)+1)
	}
	return c
}

// CountStoreError counts a request that on_error decided.
func (c *Counters) CountStoreError() { c.storeErrors.Add(1) }

// CountRefusal counts a request that a limit refused, or in shadow would have.
func CountRefusal(c *Counters, limit string, shadow bool) {
	c.mu.Lock()
	c.refusals[refusalKey(limit, shadow)]++
	c.mu.Unlock()
}

func refusalKey(limit string, shadow bool) string {
	if shadow {
		return limit + " in shadow"
	}
	return limit
}

// flushAfter is how many decisions wait in a Recorder before they are counted. One loop over
// all of them costs Yaegi a fraction of a call for each, and takes the locks once.
const flushAfter = 64

// A Recorder counts the decisions of one policy. Whoever reads its counters or its usage
// calls Flush first.
type Recorder struct {
	counters *Counters
	usage    *report.Reporter // nil without Redis
	pending  chan *report.Request
}

// NewRecorder returns a Recorder that adds to counters, and to reporter unless that is nil.
func NewRecorder(counters *Counters, reporter *report.Reporter) *Recorder {
	return &Recorder{counters: counters, usage: reporter, pending: make(chan *report.Request, 2*flushAfter)}
}

// Record counts a decision that has just been made.
func Record(r *Recorder, d *report.Request) {
	d.Took = time.Since(d.Started)
	r.pending <- d
	if len(r.pending) >= flushAfter {
		r.Flush()
	}
}

// Flush counts the decisions that are waiting.
func (r *Recorder) Flush() {
	c, pending := r.counters, r.pending
	c.mu.Lock()
	defer c.mu.Unlock()
	decisions := c.decisions
	var d *report.Request
	var deciding time.Duration
	counted := make([]*report.Request, 0, len(pending))
	var bucket int
	left := len(pending) // Yaegi allocates for a loop's own variables, and for each call of package sort.
	for left > 0 {
		left--
		d = <-pending
		bucket = 0
		for bucket < len(decisionBounds) && decisionBounds[bucket] < d.Took {
			bucket++
		}
		decisions[d.Result][bucket]++
		deciding += d.Took
		if d.Client != "" {
			counted = append(counted, d)
		}
	}
	c.deciding += deciding
	if r.usage != nil {
		r.usage.Add(counted)
	}
}
