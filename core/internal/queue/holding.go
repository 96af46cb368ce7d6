package queue

import (
	"math"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
)

// This file has the requests whose place is not simply freed by their answer.

const (
	// streamGrace is how long a response of unknown length keeps its place after it starts.
	streamGrace = 100 * time.Millisecond

	// stallCheck is how often an unfinished upload is looked at.
	stallCheck = 250 * time.Millisecond

	// An abandoned request is taken to need three usual response times, but at
	// least minHold. Until there are enough answers to go by, it is nearer to firstHold.
	minHold   = 50 * time.Millisecond
	firstHold = time.Second

	// A request is overtaken when one that started so many typical response times later has ended.
	overtakeFactor = 8

	testScouts = 5
)

func seconds(s float64) time.Duration { return time.Duration(s * 1e9) }

func longer(a, b time.Duration) time.Duration {
	if a > b {
		return a
	}
	return b
}

// unqueued returns the response time without a queue, in seconds. The usual time is too long
// if the replica has started in a rush.
func unqueued(q *Fair) float64 { return math.Min(q.monitor.Usual, q.monitor.Typical) }

func overtakenAfter(q *Fair) time.Duration {
	return time.Duration(overtakeFactor * 1e9 * math.Max(q.monitor.Typical, backend.MinDelay))
}

func overtake(q *Fair, before, now time.Duration) {
	if len(q.byAge) > 0 && q.byAge[0].since < before {
		dropOvertaken(q, before, now)
	}
	if len(q.groups) > 0 && q.groups[0].since < before {
		dropOvertakenGroups(q, before)
	}
}

// dropOvertaken stops counting the requests from before this time, when a much later one has been
// answered. They are long polls, or hang in a sick pod: the backend's queue is not what they wait for.
func dropOvertaken(q *Fair, overtaken, now time.Duration) {
	kept := make([]*Ticket, 0, 2*q.counted+64)
	for _, t := range q.byAge {
		if t.counts && t.since >= overtaken {
			kept = append(kept, t)
		} else if t.counts {
			t.counts = false
			q.counted--
			forgetSlow(q, t)
			q.monitor.Totals.Overtaken++
			q.stats.countedTime += now
		}
	}
	q.byAge = kept
}

// scout lets one more request go if all places have long been taken by requests that do not end.
// If the backend has room, that one overtakes them. While evidence is tested, a few go sooner.
func scout(q *Fair, now time.Duration) {
	last := len(q.byAge) - 1
	if q.waiting == 0 || last < 0 || q.held >= q.places.Max || q.monitor.Typical == 0 {
		return
	}
	idle := now - q.byAge[last].since
	if idle > overtakenAfter(q) {
		handOut(q, now)
	} else if q.places.Testing && q.scouts > 0 && idle > seconds(unqueued(q)/4) {
		q.scouts--
		handOut(q, now)
	}
}

// Stream says that the backend has started an answer that it may still be working
// on. The ticket loses its place shortly, unless [Finish] comes first.
func Stream(q *Fair, t *Ticket, o backend.Outcome) {
	q.mu.Lock()
	if !t.settled {
		settle(q, t, o, q.now())
		if t.holds {
			releaseAfter(q, t, streamGrace)
		}
	}
	q.mu.Unlock()
}

// abandon follows a request whose answer nobody waits for any more. The backend is probably
// still working, so the place is freed only when it should have finished.
func abandon(q *Fair, t *Ticket, now time.Duration) {
	incomplete := t.upload
	settle(q, t, backend.Abandoned, now)
	if !t.holds {
		return
	}
	if incomplete { // The backend cannot work on half a request.
		release(q, t, now)
		return
	}
	releaseAfter(q, t, abandonedFor(q, now-t.since))
}

// abandonedFor returns how much longer an abandoned request keeps its place. One that is already
// late gets as long again, within a bound.
func abandonedFor(q *Fair, took time.Duration) time.Duration {
	needs := longer(seconds(3*unqueued(q)), longer(minHold, firstHold/time.Duration(1+q.monitor.Totals.Answers/10)))
	if bound := longer(2*firstHold, 4*needs); took > bound {
		took = bound
	}
	again := took
	if q.places.Auto { // It would cut the size if that was too soon, but cannot tell that the backend is idle.
		again /= 4
	}
	return longer(needs-took, again)
}

// reject keeps the place of a request that a full backend has turned away, for as long as an
// answer takes. Otherwise one place too many would feed it everyone who waits, at once.
func reject(q *Fair, t *Ticket, now time.Duration) {
	settle(q, t, backend.Rejected, now)
	if t.holds {
		releaseAfter(q, t, seconds(unqueued(q))-(now-t.since))
	}
}

func releaseAfter(q *Fair, t *Ticket, d time.Duration) {
	t.stop = q.after(d, func() { Finish(q, t, backend.Failed) })
}

// Uploaded says that the backend has the whole of a request that entered as an
// upload. Its response time counts from now.
func (q *Fair) Uploaded(t *Ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.upload {
		now := q.now()
		t.account.used += now - t.since
		t.since = now
		backend.Start(q.monitor, t.visit, q.counted, now)
		q.endUpload(t)
	}
}

// mayUpload keeps one client's unfinished uploads to half of the places.
func mayUpload(q *Fair, a *account) bool {
	return a.uploads == 0 || a.uploads < q.places.Size/2
}

func (q *Fair) endUpload(t *Ticket) {
	t.upload = false
	t.account.uploads--
	if !t.holds {
		t.account.stalled--
	}
	if q.waiting > 0 {
		now := q.now()
		rerankClient(q, t.account, now)
		dispatch(q, now)
	}
}

func watchUpload(q *Fair, t *Ticket) {
	q.repeat(stallCheck, func() bool { return q.checkUpload(t) })
}

// checkUpload takes an upload's place if its client's uploads hold more than half.
// That happens when there is only one place, or the size has shrunk. It reports whether the
// upload goes on.
func (q *Fair) checkUpload(t *Ticket) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !t.upload {
		return false
	}
	a, now := t.account, q.now()
	q.accounts.current[a.client] = a // It must not be forgotten while it has uploads.
	if t.holds && a.uploads-a.stalled > q.places.Size/2 {
		a.stalled++
		release(q, t, now)
	}
	rerankClient(q, a, now) // The size may have grown.
	dispatch(q, now)
	return true
}
