package backend

import "math"

const (
	// busyMemory is roughly over how many seconds the busy workers are averaged.
	busyMemory = 5

	// unqueuedAnswers is about how many answers say how long one takes without a queue.
	unqueuedAnswers = 300
)

// unqueued compares the answers that have not waited at the backend with their usual times. A
// backend that is nearly full has a short queue most of the time, which the usual times include.
// But it has more workers than are busy on average, so a request that finds fewer in flight has one.
type unqueued struct {
	busy  float64 // the workers that this replica keeps busy, at the usual times
	below float64 // the same, at the times without a queue
	work  float64 // Totals.Usual at the last tick

	took, usual float64 // faded sums over those answers
}

// Unqueued returns the response time without any queue, as a multiple of the usual one.
func (m *Monitor) Unqueued() float64 {
	u, doubt := m.unqueued, firstAnswers*m.Usual+1e-9 // A few answers say little.
	return (u.took + doubt) / (u.usual + doubt)
}

func noteUnqueued(u *unqueued, seconds, usual float64) {
	u.took += seconds - u.took/unqueuedAnswers
	u.usual += usual - u.usual/unqueuedAnswers
}

func tickUnqueued(m *Monitor, elapsed float64) {
	u := m.unqueued
	u.busy = u.busy*math.Exp(-elapsed/busyMemory) + (m.Totals.Usual-u.work)/busyMemory
	u.work = m.Totals.Usual
	u.below = u.busy * m.Unqueued()
}
