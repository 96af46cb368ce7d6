package ui

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
)

// A figure is a chart with its caption.
type figure struct {
	Title, Period string
	Chart         *chart // nil if there is nothing to draw
	Summary       string // for screen readers, or in place of the chart
}

// A chart is what chart.js draws. Places on the x axis are in steps from the first point. Times are
// text, so that the browser's timezone plays no part.
type chart struct {
	Times   []string     `json:"times"`
	Series  []series     `json:"series"`
	Ticks   []mark       `json:"ticks"`
	Peaks   [][2]float64 `json:"peaks"` // the policy's peak hours
	Highest mark         `json:"highest"`
	Running int          `json:"running"` // the first step whose reports are not all in
}

type series struct {
	Name   string     `json:"name"` // also of its colour in page.css
	Bars   bool       `json:"bars"` // stacked on the series before it; otherwise a line
	Values []*float64 `json:"values"`

	// Expected is what is drawn on top of the running steps' values, so that they do not look like a drop.
	Expected map[int]float64 `json:"expected,omitempty"`
}

type mark struct {
	At   float64 `json:"at"`
	Text string  `json:"text"`
}

// A timeline is a zone's points by the minute or by the hour.
type timeline struct {
	zone   *live.Zone
	points []usage.Point
	now    time.Time // when they were read, in the zone's timezone
	step   time.Duration
	unit   string
	period string
	layout string // of a point's time
}

// fewestMinutes is the shortest time that a chart by the minute covers.
const fewestMinutes = 15

// byMinute leaves out the minutes before the first request, so that a young zone's bars are wide.
func byMinute(z *live.Zone, points []usage.Point, now time.Time) timeline {
	t := timeline{zone: z, points: points, now: now, step: time.Minute, unit: "minute", period: "last two hours", layout: "15:04"}
	if first := slices.IndexFunc(points, hasRequests); first > fewestMinutes {
		t.points = points[min(first-1, len(points)-fewestMinutes):]
		t.period += ", none before " + t.format(points[first].Start)
	}
	return t
}

func byHour(z *live.Zone, points []usage.Point, now time.Time) timeline {
	return timeline{zone: z, points: points, now: now, step: time.Hour, unit: "hour", period: "last week", layout: "Mon 2 Jan 15:04"}
}

func requests(p usage.Point) int64   { return p.Served + p.Refused + p.Shed }
func hasRequests(p usage.Point) bool { return requests(p) > 0 }

func (t timeline) requestsFigure() figure {
	f := figure{Title: "Requests by the " + t.unit, Period: t.period, Summary: "No data yet."}
	if !slices.ContainsFunc(t.points, hasRequests) {
		return f
	}
	f.Chart = t.chart(
		t.series("served", true, func(p usage.Point) float64 { return float64(p.Served) }),
		t.series("refused", true, func(p usage.Point) float64 { return float64(p.Refused) }),
		t.series("shed", true, func(p usage.Point) float64 { return float64(p.Shed) }))
	t.addExpected(f.Chart)
	f.Chart.Highest = t.highest(func(p usage.Point) float64 { return float64(requests(p)) }, func(n float64) string { return display.Number(int64(n)) })
	f.Summary = f.Title + ". The most were " + f.Chart.Highest.Text + "."
	return f
}

// demandFigure shows each hour's highest minute, since that is what the backend must be sized for.
// A fixed capacity is drawn in place of the workers that auto has found.
func (t timeline) demandFigure(fixedSize int) figure {
	f := figure{Title: "Demand by the " + t.unit, Period: "in workers", Summary: "No data yet."}
	if t.step == time.Hour {
		f.Period += ", at its highest minute"
	}
	demand := func(p usage.Point) float64 { return max(p.Demand, p.PeakDemand) }
	if !slices.ContainsFunc(t.points, func(p usage.Point) bool { return demand(p) > 0 }) {
		return f
	}
	workers := t.series("workers", false, func(p usage.Point) float64 { return p.Workers })
	if fixedSize > 0 {
		workers = t.series("capacity", false, func(usage.Point) float64 { return float64(fixedSize) })
	}
	f.Chart = t.chart(t.series("demand", true, demand), workers)
	f.Chart.Highest = t.highest(demand, workersText)
	f.Summary = f.Title + ". The highest was " + f.Chart.Highest.Text + "."
	return f
}

// reportDelay is how old a replica's last report is, on average.
const reportDelay = 5 * time.Second

// addExpected fills up the running steps at the pace of the last whole one. What is added has the
// outcomes of the step's own requests, so that no shed request is drawn where there was none.
func (t timeline) addExpected(c *chart) {
	reported := t.place(t.now.Add(-reportDelay))
	if reported < 1 || int(reported) >= len(t.points) || len(t.zone.Clocks) == 0 {
		return
	}
	c.Running = int(reported)
	pace := float64(requests(t.points[c.Running-1]))
	for i := c.Running; i < len(t.points); i++ {
		expected, soFar := pace*min(1, float64(i+1)-reported), float64(requests(t.points[i]))
		if soFar == 0 {
			c.Series[0].Expected[i] = math.Round(expected)
			continue
		}
		for _, s := range c.Series {
			s.Expected[i] = math.Round(expected * *s.Values[i] / soFar)
		}
	}
}

// series gives a line a gap where its value is zero.
func (t timeline) series(name string, bars bool, of func(usage.Point) float64) series {
	s := series{Name: name, Bars: bars, Values: make([]*float64, len(t.points)), Expected: map[int]float64{}}
	for i, p := range t.points {
		if value := math.Round(10*of(p)) / 10; bars || value > 0 {
			s.Values[i] = &value
		}
	}
	return s
}

func (t timeline) chart(all ...series) *chart {
	c := &chart{Series: all, Ticks: t.ticks(), Peaks: t.peaks(), Running: len(t.points)}
	for _, p := range t.points {
		text := t.format(p.Start)
		if p.Start.Add(t.step).After(t.now) {
			text += ", so far"
		}
		c.Times = append(c.Times, text)
	}
	return c
}

func (t timeline) highest(of func(usage.Point) float64, format func(float64) string) mark {
	at := 0
	for i, p := range t.points {
		if of(p) > of(t.points[at]) {
			at = i
		}
	}
	p := t.points[at]
	return mark{At: float64(at), Text: fmt.Sprintf("%s at %s", format(of(p)), t.format(p.Start))}
}

// ticks are at round minutes, or at the zone's midnights.
func (t timeline) ticks() []mark {
	every, layout := 15, "15:04"
	if t.step == time.Hour {
		every, layout = 24*60, "Mon 2"
	} else if len(t.points) <= 45 {
		every = 5
	}
	ticks := []mark{}
	// Every timezone's offset is a multiple of five minutes.
	for at := t.points[0].Start.Truncate(5 * time.Minute).In(t.now.Location()); at.Before(t.end()); at = at.Add(5 * time.Minute) {
		if (60*at.Hour()+at.Minute())%every == 0 && t.place(at) >= 0 {
			ticks = append(ticks, mark{At: t.place(at), Text: at.Format(layout)})
		}
	}
	return ticks
}

func (t timeline) peaks() [][2]float64 {
	inPeak, end := live.PeakSchedule(live.PeakLimits(t.zone.Limits())), t.end().UnixMilli()
	spans := [][2]float64{}
	for from := t.points[0].Start.UnixMilli(); from < end; {
		inside, until := inPeak(from)
		if until = min(until, end); inside {
			spans = append(spans, [2]float64{t.place(time.UnixMilli(from)), t.place(time.UnixMilli(until))})
		}
		from = until
	}
	return spans
}

func (t timeline) end() time.Time { return t.points[len(t.points)-1].Start.Add(t.step) }

func (t timeline) place(at time.Time) float64 {
	return at.Sub(t.points[0].Start).Seconds() / t.step.Seconds()
}

func (t timeline) format(at time.Time) string { return at.In(t.now.Location()).Format(t.layout) }
