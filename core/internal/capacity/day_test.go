//go:build !race

package capacity_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/peakquota/peakquota/internal/testbed"
)

// A scaledObject is the KEDA example.
type scaledObject struct {
	least, most, floor int
	threshold          float64
	floorFrom, floorTo time.Duration // since midnight
}

func readScaledObject(t *testing.T) scaledObject {
	t.Helper()
	var file struct {
		Spec struct {
			Min      int `yaml:"minReplicaCount"`
			Max      int `yaml:"maxReplicaCount"`
			Triggers [2]struct{ Metadata map[string]string }
		}
	}
	text, err := os.ReadFile(filepath.Join(testbed.Root(), "examples/kubernetes/keda/scaledobject.yaml"))
	if err == nil {
		err = yaml.Unmarshal(text, &file)
	}
	if err != nil {
		t.Fatal(err)
	}
	o := scaledObject{least: file.Spec.Min, most: file.Spec.Max}
	prometheus, cron := file.Spec.Triggers[0].Metadata, file.Spec.Triggers[1].Metadata
	var fromMinute, fromHour, toMinute, toHour int
	values := fmt.Sprintln(prometheus["threshold"], cron["desiredReplicas"], cron["start"], cron["end"])
	if _, err := fmt.Sscanf(values, "%g %d %d %d * * * %d %d * * *", &o.threshold, &o.floor, &fromMinute, &fromHour, &toMinute, &toHour); err != nil {
		t.Fatal(err)
	}
	o.floorFrom, o.floorTo = time.Duration(60*fromHour+fromMinute)*time.Minute, time.Duration(60*toHour+toMinute)*time.Minute
	return o
}

// The day has 10 tasks a second, of five calls that take 200 ms. From noon to two, it has five times as many.
const (
	usualTasks   = 10
	callsInTask  = 5
	callTime     = 200 * ms
	rushFactor   = 5
	noon         = 12 * time.Hour
	rushEnds     = 14 * time.Hour
	firstMinutes = 10 * time.Minute
)

// A day is how one setup has done. Its shares are of the tasks.
type day struct{ podHours, finished, finishedAtFirst float64 }

// playDay plays the time between from and to. scale sets up the autoscaler, if there is one.
func playDay(from, to time.Duration, pods int, scale func(*deployment)) day {
	w := newWorld(*first)
	w.began -= from
	d := w.deploy(pods, callTime)
	w.pool.work = func(r *request) time.Duration { return times(callTime, 0.5+r.luck) }
	w.startProxies(2)
	users := w.crowd(50_000, usualTasks)
	users.calls, users.think, users.varied = callsInTask, 2*sec, true
	users.tries, users.pause = 3, 2*sec
	scale(d)

	w.run(noon - from)
	before := users.tally
	users.rate = rushFactor * usualTasks
	w.run(firstMinutes)
	atFirst := float64(users.finished-before.finished) / float64(users.tasks-before.tasks)
	w.run(min(to, rushEnds) - noon - firstMinutes)
	users.rate = usualTasks
	w.run(max(0, to-rushEnds))
	return day{d.podHours, float64(users.finished) / float64(users.tasks), atFirst}
}

// Without -full, it plays only the start of the rush.
func TestADayOfScaling(t *testing.T) {
	t.Parallel()
	example := readScaledObject(t)
	from, to := example.floorFrom-time.Minute, noon+firstMinutes
	if *full {
		from, to = 0, 24*time.Hour
	}
	usualPods := usualTasks * callsInTask * callTime.Seconds() / example.threshold
	play := func(name string, load float64, scale func(*deployment)) day {
		d := playDay(from, to, int(math.Ceil(load*usualPods)), scale)
		t.Logf("%-25s %5.1f pod-hours, %6.2f%% of the tasks, %5.1f%% in the first ten minutes of the rush",
			name, d.podHours, 100*d.finished, 100*d.finishedAtFirst)
		return d
	}

	onCPU := play("scaled on CPU", 1, func(d *deployment) {
		d.autoscale(example.least, example.most, d.onCPU(example.threshold/podWorkers))
	})
	onDemand := play("scaled on demand", 1, func(d *deployment) {
		d.autoscale(example.least, example.most, d.onDemand(example.threshold))
	})
	withFloor := play("on demand, with the floor", 1, func(d *deployment) {
		d.autoscale(example.least, example.most, d.onDemand(example.threshold), d.onSchedule(example.floorFrom, example.floorTo, example.floor))
	})
	if onDemand.finishedAtFirst <= onCPU.finishedAtFirst {
		t.Error("scaling on demand meets the rush no better than scaling on CPU")
	}
	if withFloor.finished < 0.99 {
		t.Error("the example finishes under 99% of the tasks")
	}
	if *full {
		if forPeak := play("sized for the peak", rushFactor, func(*deployment) {}); withFloor.podHours > forPeak.podHours/2 {
			t.Error("the example takes over half of the pod-hours")
		}
	}
}
