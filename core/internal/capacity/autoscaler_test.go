//go:build !race

package capacity_test

import (
	"math"
	"slices"
	"time"
)

// These are the defaults of Kubernetes' HorizontalPodAutoscaler, which KEDA uses too.
const (
	syncPeriod    = 15 * sec
	tolerance     = 0.1
	scaleDownWait = 5 * time.Minute
	leastStepUp   = 4 // pods; a step may also double them
)

const (
	podWorkers = 4
	podStart   = time.Minute
)

// A deployment is the pods of a world's pool, which share its queue.
type deployment struct {
	world    *world
	readyAt  []time.Duration // of each pod, oldest first
	podHours float64
}

func (w *world) deploy(pods int, service time.Duration) *deployment {
	d := &deployment{world: w, readyAt: make([]time.Duration, pods)}
	w.newPool(pods*podWorkers, service)
	w.every(sec, func() {
		d.podHours += float64(d.pods()) * sec.Hours()
		w.pool.workers = d.ready() * podWorkers
		w.pool.startWork()
	})
	return d
}

func (d *deployment) pods() int { return len(d.readyAt) }

func (d *deployment) ready() int {
	ready, _ := slices.BinarySearch(d.readyAt, d.world.now)
	return ready
}

// A trigger returns how many pods one metric asks for.
type trigger func() int

// autoscale follows the trigger that asks for the most.
func (d *deployment) autoscale(least, most int, triggers ...trigger) {
	recent := []int{d.pods()}
	d.world.every(syncPeriod, func() {
		wanted := least
		for _, ask := range triggers {
			wanted = max(wanted, ask())
		}
		recent = append(recent[max(0, len(recent)-int(scaleDownWait/syncPeriod)):], wanted)
		pods := min(most, max(wanted, min(d.pods(), slices.Max(recent))), d.pods()+max(d.pods(), leastStepUp))
		for d.pods() < pods {
			d.readyAt = append(d.readyAt, d.world.now+podStart)
		}
		d.readyAt = d.readyAt[:pods]
	})
}

// podsFor returns so many pods, unless that is within the tolerance of those that there are.
func (d *deployment) podsFor(pods float64) int {
	if math.Abs(pods/float64(d.pods())-1) <= tolerance {
		return d.pods()
	}
	return int(math.Ceil(pods))
}

// onCPU aims for this use of the pods' CPU. A busy worker uses all of its part, which is the best
// case for this trigger. A pod that is starting counts as idle.
func (d *deployment) onCPU(target float64) trigger {
	const resolution, samples = 15 * sec, 60 // of the metrics server
	var sum, busy float64
	d.world.every(resolution/samples, func() { sum += float64(d.world.pool.busy) })
	d.world.after(syncPeriod/2, func() { d.world.every(resolution, func() { busy, sum = sum/samples, 0 }) })
	return func() int {
		pods := busy / podWorkers / target
		if pods > float64(d.ready()) && pods < float64(d.pods()) { // It waits for those that are starting.
			return d.pods()
		}
		return d.podsFor(pods)
	}
}

// onDemand aims for so much demand for each pod.
func (d *deployment) onDemand(threshold float64) trigger {
	const scrapeInterval = 30 * sec // the Prometheus Operator's default
	var scraped float64
	d.world.after(syncPeriod/2, func() { d.world.every(scrapeInterval, func() { scraped = d.world.demand() }) })
	return func() int { return d.podsFor(scraped / threshold) }
}

// onSchedule asks for so many pods between two times since the world began.
func (d *deployment) onSchedule(from, to time.Duration, pods int) trigger {
	return func() int {
		if at := d.world.now - d.world.began; at >= from && at < to {
			return d.podsFor(float64(pods))
		}
		return 0
	}
}
