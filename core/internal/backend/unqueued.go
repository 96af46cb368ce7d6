package backend

import (
	"math"
	"time"
)

const (
	// busyMemory is roughly over how many seconds the busy workers are averaged.
	busyMemory = 5

	// A backend that no request has found with room for this long has become slower.
	longestQueue = 15 * time.Second
)

// room tells which requests do not wait at the backend. One that is nearly full has a short queue
// most of the time, which the usual times include. But it has more workers than are busy on
// average, so a request that finds fewer than that in flight gets one at once.
type room struct {
	busy    float64       // the workers that this replica keeps busy
	work    float64       // the answers' times without a queue, since the last tick
	foundAt time.Duration // when a request last found fewer in flight

	unqueued float64 // the latest answers' times without a queue, on average
}

// Unqueued returns the response time without any queue, as a multiple of the usual one.
func (m *Monitor) Unqueued() float64 {
	if m.Usual == 0 {
		return 1
	}
	return math.Min(1, m.room.unqueued/m.Usual)
}

// learnUnqueued takes in an answer whose usual time has just been learned from.
func learnUnqueued(m *Monitor, v *Visit, seconds float64, now time.Duration) {
	r := v.Route
	if v.hadRoom {
		m.room.foundAt = now
	} else if r.unqueuedAnswers >= firstAnswers && !r.Apart && now-m.room.foundAt < longestQueue {
		return
	}
	r.unqueuedAnswers++
	r.unqueued += (seconds - r.unqueued) * math.Max(1/r.unqueuedAnswers, math.Min((now-r.unqueuedAt).Seconds()/usualMemory, 0.25/firstAnswers))
	r.unqueuedAt = now
}

func (r *room) tick(elapsed float64) {
	r.busy = r.busy*math.Exp(-elapsed/busyMemory) + r.work/busyMemory
	r.work = 0
}
