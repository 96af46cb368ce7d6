package traffic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/display"
)

func (r *usageReport) Text() string {
	timezone := r.Timezone
	if r.period.now.Location() == time.Local {
		timezone = r.period.now.Format("this machine's time, MST")
	}
	text := fmt.Sprintf("Zone %s %s (%s)\n\n%s\n", r.Zone, r.period, timezone, r.chart())
	total := r.Total.sum.Requests()
	if total == 0 {
		return text + "No requests in this period. Proxies report within 10 seconds.\n"
	}
	busiest := r.highest(func(q *usage.Quarter) float64 { return float64(q.Requests()) })
	text += r.turnedAway() + fmt.Sprintf("The busiest hour starts at %02d:00, with %s of %s.\n",
		busiest.Hour, display.Percent(busiest.sum.Requests(), total), display.Plural(int(total), "request"))
	if len(r.Peak) > 0 {
		text += fmt.Sprintf("The peak (%s) is %s of a week and had %s of the requests.\n",
			strings.Join(r.Peak, "; "), display.Percent(r.peakPerWeek, minutesPerWeek), display.Percent(r.peakRequests, total))
	}
	return text + r.demand()
}

func (r *usageReport) highest(value func(*usage.Quarter) float64) usageHour {
	return slices.MaxFunc(r.Hours[:], func(a, b usageHour) int { return cmp.Compare(value(&a.sum), value(&b.sum)) })
}

// A usageColumn is shown only if the period has something for it.
type usageColumn struct {
	title string
	shown bool
	cell  func(t *traffic) string
}

func (r *usageReport) chart() string {
	all := &r.Total.sum
	columns := slices.DeleteFunc([]usageColumn{
		{"CLIENTS", all.Refused > 0, func(t *traffic) string { return t.crowd(t.sum.Refused, t.sum.RefusedClients) }},
		{"SHED", all.Shed > 0, func(t *traffic) string { return display.Number(t.Shed) }},
		{"CLIENTS", all.Shed > 0, func(t *traffic) string { return t.crowd(t.Shed, t.sum.ShedClients) }},
		{"DEMAND", all.HasDemand, func(t *traffic) string { return workersIf(t.sum.HasDemand, t.sum.PeakDemand) }},
		{"WORKERS", all.Workers > 0, func(t *traffic) string { return workersIf(t.Workers > 0, t.Workers) }},
	}, func(c usageColumn) bool { return !c.shown })

	var bars []display.Bar
	for _, hour := range r.Hours {
		bar := display.Bar{Label: fmt.Sprintf("%02d:00", hour.Hour), Allowed: hour.Allowed, Refused: hour.sum.Refused, Shed: hour.Shed}
		for _, c := range columns {
			bar.More = append(bar.More, c.cell(&hour.traffic))
		}
		if hour.Peak {
			bar.Note = "peak"
			if slices.Contains(r.peakMinutes[hour.Hour][:], false) {
				bar.Note = "peak in part"
			}
		}
		bars = append(bars, bar)
	}
	var more []display.Column
	for _, c := range columns {
		more = append(more, display.Right(c.title))
	}
	return display.Chart("HOUR", bars, more...)
}

// crowd writes how many clients some requests came from: "~" marks an estimate, and "+" a count that may be too low.
func (t *traffic) crowd(requests int64, c usage.Crowd) string {
	text := display.Number(min(requests, c.Size()))
	if !c.Exact() {
		text = "~" + text
	}
	if t.Incomplete && requests > 0 {
		text += "+"
	}
	return text
}

func workersIf(known bool, workers float64) string {
	if !known {
		return "-"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", workers), ".0")
}

// turnedAway sums up the refused and the shed requests.
func (r *usageReport) turnedAway() string {
	t, text := &r.Total, ""
	sentence := func(outcome string, requests int64, c usage.Crowd) {
		clients := t.crowd(requests, c) + " clients"
		if clients == "1 clients" {
			clients = "1 client"
		}
		if requests > 0 {
			text += fmt.Sprintf("%s: %s from %s.\n", outcome, display.Plural(int(requests), "request"), clients)
		}
	}
	sentence("Refused", t.sum.Refused, t.sum.RefusedClients)
	sentence("Shed", t.Shed, t.sum.ShedClients)
	if t.Incomplete {
		text += "A + means that replicas of an earlier release have not counted their clients.\n"
	}
	return text
}

func (r *usageReport) demand() string {
	if !r.Total.sum.HasDemand {
		return ""
	}
	hour := r.highest(func(q *usage.Quarter) float64 { return q.PeakDemand })
	text := fmt.Sprintf("DEMAND is the workers that the busiest minute needed. It was highest from %02d:00, at %s", hour.Hour, workersIf(true, hour.sum.PeakDemand))
	if hour.Workers > 0 {
		text += ", when the backend had " + workersIf(true, hour.Workers)
	}
	return text + ".\n"
}
