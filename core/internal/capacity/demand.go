package capacity

import (
	"time"

	"github.com/peakquota/peakquota/core/internal/demand"
)

// sampleFor is how long the replicas go on looking for retries after one of them has shed a request.
const sampleFor = 10 * time.Second

// measureDemand follows the workers that this replica's traffic needs. A retry may go to another
// replica than the request that was shed, so the share of retries comes from the reports of all.
func (r *Replica) measureDemand(reports []*Report) {
	now, perSecond, excess := r.state.At, 0.0, 0.0
	var attempts [][]demand.Attempt
	for _, report := range reports {
		perSecond += report.Infrequent
		attempts = append(attempts, report.Attempts)
		if report.ID != r.id {
			excess += float64(report.InFlight) - report.Needed
		}
		if last := r.seen[report.ID]; last != nil && report.Shed > last.Shed {
			r.sampleTill = now + sampleFor
		}
	}
	r.crowded = excess > 0
	r.meter.Observe(now, &r.state.Asked, r.shareOfRetries(attempts, perSecond))
	r.Needed = r.meter.Workers() * r.unqueued()
}

func (r *Replica) shareOfRetries(attempts [][]demand.Attempt, perSecond float64) float64 {
	now := r.state.At
	if now >= r.sampleTill {
		r.retries = nil
		r.queue.StopSampling()
		return 0
	}
	if r.retries == nil {
		r.retries = demand.NewRetries(now)
	}
	r.queue.Sample(perSecond)
	r.retries.Observe(now, attempts, perSecond, r.meter.Memory())
	return r.retries.Share()
}

// unqueued returns the response time without a queue, as a multiple of the usual one. While auto holds
// requests back, its probes measure that. Slow clients spoil those, and count with their own times.
func (r *Replica) unqueued() float64 {
	if r.state.HasSlow {
		return 1
	}
	if v := r.Verdict; v != nil && (v.Phase == Holding || v.Phase == Probing) {
		return v.Baseline
	}
	return r.state.Unqueued
}
