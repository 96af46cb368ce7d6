package usage

import (
	"errors"
	"time"

	"github.com/peakquota/peakquota/core/internal/report"
)

// QuarterHour is the step in which every replica reports its totals.
const QuarterHour = 15 * time.Minute

// A Count is a number of requests, by outcome.
type Count struct {
	Allowed, Refused int64
}

func (c Count) requests() int64 { return c.Allowed + c.Refused }

// A Point is the traffic of a minute, or of a longer step.
type Point struct {
	Start                 time.Time
	Served, Refused, Shed int64 // Refused leaves out Shed

	// Demand is the workers that the traffic of all replicas needed on average, and PeakDemand those of the busiest
	// minute. They are known while a replica with a capacity runs.
	HasDemand          bool
	Demand, PeakDemand float64
	Workers            float64 // that auto had found, or 0

	measured time.Duration // for how long the demand is known
	busy     bool          // it has requests, or backend time
}

// Requests returns the requests of all outcomes.
func (p *Point) Requests() int64 { return p.Served + p.Refused + p.Shed }

// Add adds the traffic of another time.
func (p *Point) Add(other Point) {
	p.Served += other.Served
	p.Refused += other.Refused
	p.Shed += other.Shed
	p.busy = p.busy || other.busy
	p.Workers = max(p.Workers, other.Workers)
	if other.measured > 0 {
		p.measured += other.measured
		p.Demand += (other.Demand - p.Demand) * float64(other.measured) / float64(p.measured)
		p.HasDemand, p.PeakDemand = true, max(p.PeakDemand, other.PeakDemand)
	}
}

// A Series has a point for each step of a period, oldest first.
type Series struct {
	Points []Point

	// HourlyOnly is how many requests the points may lack, because replicas of 11a4921 do not report minutes.
	HourlyOnly int64
}

// A quarter is a quarter of an hour, with its minutes.
type quarter struct {
	total   Point
	minutes [15]Point

	// hourlyOnly is the part of the total that is in no minute. Its Refused includes shed requests.
	hourlyOnly Count
}

// Minutes returns the minutes from the one that holds from to the one that holds to.
func (r *Reader) Minutes(zone string, from, to time.Time) (*Series, error) {
	quarters, err := r.quarters(zone, from, to)
	if err != nil {
		return nil, err
	}
	series := &Series{}
	for _, q := range quarters {
		if overlaps(q.total.Start, QuarterHour, from, to) {
			series.HourlyOnly += q.hourlyOnly.requests()
		}
		for _, minute := range q.minutes {
			if overlaps(minute.Start, time.Minute, from, to) {
				series.Points = append(series.Points, minute)
			}
		}
	}
	return series, nil
}

// Hours is Minutes for the hours of UTC.
func (r *Reader) Hours(zone string, from, to time.Time) (*Series, error) {
	quarters, err := r.quarters(zone, from, to)
	if err != nil {
		return nil, err
	}
	series := &Series{Points: make([]Point, len(quarters)/4)}
	for i, q := range quarters {
		series.Points[i/4].Start = q.total.Start.Truncate(time.Hour)
		series.Points[i/4].Add(q.total)
	}
	return series, nil
}

// overlaps reports whether a step has any of the moments from from to to.
func overlaps(start time.Time, step time.Duration, from, to time.Time) bool {
	return start.Add(step).After(from) && !start.After(to)
}

// quarters returns the quarters of every hour from the one that holds from to the one that holds to.
func (r *Reader) quarters(zone string, from, to time.Time) ([]quarter, error) {
	if to.Sub(from) > Retention+24*time.Hour { // The replicas' clocks may differ.
		return nil, errors.New("usage is kept for 8 days")
	}
	hours := steps(from, to, time.Hour)
	quarters := make([]quarter, 4*len(hours))
	for i := range quarters {
		q := &quarters[i]
		q.total.Start = hours[0].Add(time.Duration(i) * QuarterHour)
		for m := range q.minutes {
			q.minutes[m].Start = q.total.Start.Add(time.Duration(m) * time.Minute)
		}
	}
	// Replicas write these keys in the opposite order, so each includes the reports that the one before has.
	shed, err := r.listTotals(r.hourKeys(zone+report.ShedList, hours))
	if err != nil {
		return nil, err
	}
	all, err := r.listTotals(r.hourKeys(zone, hours))
	if err != nil {
		return nil, err
	}
	err = r.read(r.hourKeys(zone+report.Totals, hours), "all", func(i int, text string) bool { return addMinutes(quarters[4*i:], text) })
	if err != nil {
		return nil, err
	}
	for i := range quarters {
		quarters[i].sum(all[i], shed[i].Refused)
	}
	return quarters, nil
}

// sum adds up the minutes, and adds what only the hour's lists have.
func (q *quarter) sum(listed Count, shed int64) {
	t := &q.total
	for _, minute := range q.minutes {
		t.Add(minute)
	}
	q.hourlyOnly = Count{Allowed: max(0, listed.Allowed-t.Served), Refused: max(0, listed.Refused-t.Refused-t.Shed)}
	shed = min(max(0, shed-t.Shed), q.hourlyOnly.Refused)
	t.Add(Point{Served: q.hourlyOnly.Allowed, Refused: q.hourlyOnly.Refused - shed, Shed: shed})
}

// listTotals returns the four totals of each list.
func (r *Reader) listTotals(keys []string) ([]Count, error) {
	var totals []Count
	err := r.read(keys, "totals", func(_ int, text string) bool {
		head, ok := parseHead(text)
		for _, total := range head {
			totals = append(totals, total.count())
		}
		return ok
	})
	return totals, err
}

// addMinutes fills in the minutes of an hour, and reports whether its text could be read.
func addMinutes(quarters []quarter, text string) bool {
	for _, line := range lines(text) {
		fields, ok := numbers(line)
		if !ok || len(fields) != 1+report.Columns || fields[0] >= 60 {
			return false
		}
		p, c := &quarters[fields[0]/15].minutes[fields[0]%15], fields[1:]
		p.Served = c[report.RequestsColumn] - c[report.RefusedColumn]
		p.Refused = c[report.RefusedColumn] - c[report.ShedColumn]
		p.Shed = c[report.ShedColumn]
		p.busy = c[report.RequestsColumn]+c[report.TimeColumn] > 0
		p.Workers = float64(c[report.WorkersColumn])
		if known := c[report.SinceColumn] + c[report.UntilColumn] - time.Minute.Milliseconds(); known > 0 {
			p.HasDemand, p.measured = true, time.Duration(known)*time.Millisecond
			p.Demand = float64(c[report.DemandColumn]) / float64(known)
			p.PeakDemand = p.Demand
		}
	}
	return true
}
