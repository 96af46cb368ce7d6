package traffic

import (
	"math"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
)

const quarterHour = usage.QuarterHour

// ByHour adds up a zone's requests by hour of the day in a timezone.
func ByHour(r *live.Redis, z *live.Zone, when Span, location *time.Location) (display.Result, error) {
	p, err := when.at(present(z, location))
	if err != nil {
		return nil, err
	}
	quarters, err := r.Usage.Quarters(z.Name, p.from, p.last())
	if err != nil {
		return nil, err
	}
	return newUsageReport(z.Name, z.Limits(), quarters, p), nil
}

type usageReport struct {
	Zone     string        `json:"zone"`
	Timezone string        `json:"timezone"`
	Since    time.Time     `json:"since"`
	Until    time.Time     `json:"until,omitzero"`
	Peak     []string      `json:"peak"`
	Hours    [24]usageHour `json:"hours"`

	Total traffic `json:"total"`

	period       period
	peakRequests int64
	peakMinutes  [24][60]bool // the minutes of the day that are in the peak on any day
	peakPerWeek  int64        // minutes
}

type usageHour struct {
	Hour int `json:"hour"`
	traffic
	Peak bool `json:"peak"`
}

// traffic is the sum of some quarters.
type traffic struct {
	Allowed int64 `json:"allowed"`
	Refused int64 `json:"refused"`
	Shed    int64 `json:"shed"` // of the refused

	RefusedClients int64 `json:"refused_clients"` // other than by shedding
	ShedClients    int64 `json:"shed_clients"`
	Incomplete     bool  `json:"incomplete,omitempty"` // those two may be too low

	Demand     *float64 `json:"demand,omitempty"`
	PeakDemand *float64 `json:"peak_demand,omitempty"`
	Workers    float64  `json:"workers,omitempty"`

	sum usage.Quarter
}

func (t *traffic) add(q usage.Quarter) {
	s := &t.sum
	s.Add(q.Point)
	s.RefusedClients, s.ShedClients = s.RefusedClients.With(q.RefusedClients), s.ShedClients.With(q.ShedClients)
	t.Allowed, t.Refused, t.Shed = s.Served, s.Refused+s.Shed, s.Shed
	t.RefusedClients, t.ShedClients, t.Incomplete = s.RefusedClients.Size(), s.ShedClients.Size(), t.Incomplete || q.Uncounted
	if s.HasDemand {
		mean, peak := math.Round(100*s.Demand)/100, math.Round(100*s.PeakDemand)/100
		t.Demand, t.PeakDemand, t.Workers = &mean, &peak, s.Workers
	}
}

const minutesPerWeek = 7 * 24 * 60

// newUsageReport sums quarters of an hour into the hours of now's timezone. Those may not
// line up with the hours of UTC.
func newUsageReport(zone string, limits []*policy.Limit, quarters []usage.Quarter, p period) *usageReport {
	p, now := p.widened(p.from.Truncate(quarterHour), p.last().Truncate(quarterHour).Add(quarterHour)), p.now
	limits = live.PeakLimits(limits)
	peak := live.PeakSchedule(limits)
	r := &usageReport{
		Zone:     zone,
		Timezone: now.Location().String(),
		Since:    p.from.In(now.Location()),
		Until:    p.until.In(now.Location()),
		Peak:     live.ScheduleTexts(limits),
		period:   p,
	}
	for hour := range r.Hours {
		r.Hours[hour].Hour = hour
	}
	for minute := range minutesPerWeek {
		moment := now.Add(-time.Duration(minute) * time.Minute)
		if inside, _ := peak(moment.UnixMilli()); inside {
			r.Hours[moment.Hour()].Peak = true
			r.peakMinutes[moment.Hour()][moment.Minute()] = true
			r.peakPerWeek++
		}
	}
	for _, quarter := range quarters {
		if quarter.Start.Before(r.Since) || !r.Until.IsZero() && !quarter.Start.Before(r.Until) {
			continue
		}
		r.Hours[quarter.Start.In(now.Location()).Hour()].add(quarter)
		r.Total.add(quarter)
		if inside, _ := peak(quarter.Start.Add(quarterHour / 2).UnixMilli()); inside {
			r.peakRequests += quarter.Requests()
		}
	}
	return r
}
