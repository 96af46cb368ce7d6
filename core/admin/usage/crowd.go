package usage

import (
	"math"
	"slices"
	"time"

	"github.com/peakquota/peakquota/core/internal/report"
)

// A Crowd is a set of clients, of which only the size can be told.
type Crowd struct {
	sketch []int
}

// With returns the clients that are in either crowd.
func (c Crowd) With(other Crowd) Crowd {
	return Crowd{sketch: report.Sketch(slices.Concat(c.sketch, other.sketch))}
}

// Exact reports whether Size is a count. Otherwise it is an estimate, with a standard error of 6%.
func (c Crowd) Exact() bool { return len(c.sketch) < report.SketchSize }

// Size returns the number of clients.
func (c Crowd) Size() int64 {
	if c.Exact() {
		return int64(len(c.sketch))
	}
	estimate := (report.SketchSize - 1) * float64(report.SketchRange) / float64(c.sketch[report.SketchSize-1])
	return max(report.SketchSize, int64(math.Round(estimate)))
}

// A Quarter is a quarter of an hour, with the clients that were refused and those that were shed.
type Quarter struct {
	Point
	RefusedClients, ShedClients Crowd

	// Uncounted is set if replicas of 11a4921 have refused or shed requests. Their clients are not in the crowds.
	Uncounted bool
}

// Quarters returns the quarters from the one that holds from to the one that holds to.
func (r *Reader) Quarters(zone string, from, to time.Time) ([]Quarter, error) {
	all, err := r.quarters(zone, from, to)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(q quarter) bool { return !overlaps(q.total.Start, QuarterHour, from, to) })
	quarters := make([]Quarter, len(all))
	var keys []string
	var crowds []*Crowd
	want := func(requests int64, list string, start time.Time, c *Crowd) {
		if requests > 0 {
			keys, crowds = append(keys, r.keys(report.SketchKey, zone+list, []time.Time{start}, QuarterHour)...), append(crowds, c)
		}
	}
	for i := range all {
		q := &quarters[i]
		q.Point, q.Uncounted = all[i].total, all[i].hourlyOnly.Refused > 0
		want(q.Refused, report.RefusedClients, q.Start, &q.RefusedClients)
		want(q.Shed, report.ShedList, q.Start, &q.ShedClients)
	}
	return quarters, r.read(keys, "all", func(i int, text string) bool {
		hashes, ok := numbers(text)
		for _, hash := range hashes {
			crowds[i].sketch = append(crowds[i].sketch, int(hash))
		}
		return ok
	})
}
