package ui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/cli/traffic"
)

// The details of a zone are all that stands below its verdict.
type details struct {
	Tiles   []tile
	Figures []figure
	Legend  []legendEntry
	Lists   []list
}

type legendEntry struct{ Swatch, Text string }

type tile struct{ Name, Swatch, Value, Unit, Note string }

type list struct {
	Kind, Title, Period string
	Columns             []string
	Rows                []row
	Remark              string
}

type row struct {
	Name, Note string
	Share      *share
	Cells      []string
}

type share struct {
	Value float64
	Text  string
}

func shareOf[N int64 | float64](part, whole N) *share {
	return &share{Value: float64(part) / float64(max(part, whole)), Text: percent(part, whole)}
}

// facts is the line beside a zone's name.
func facts(z *Zone) string {
	all := []string{display.Plural(len(z.Clocks), "replica")}
	if z.Disagrees() {
		all[0] += ", which disagree"
	}
	if slices.ContainsFunc(z.Variants, func(v *live.Variant) bool { return v.Policy.Shadow }) {
		all = append(all, "in shadow mode")
	}
	peak := live.PeakSchedule(live.PeakLimits(z.Limits()))
	inPeak, _ := peak(z.Now.UnixMilli())
	if change := peak.Next(z.Now, !inPeak); !change.IsZero() && inPeak {
		all = append(all, "in its peak until "+display.Moment(change, z.Now))
	} else if !change.IsZero() {
		all = append(all, "next peak "+display.Moment(change, z.Now))
	}
	timezone := z.Location().String()
	if z.Location() == time.Local {
		timezone = z.Now.Format("MST")
	}
	return strings.Join(append(all, "times in "+timezone), " · ")
}

func newDetails(z *Zone, r zoneReadings) *details {
	d := &details{Tiles: tiles(z)}
	if z.RecordsUsage() {
		d.Figures = figures(z, r.week)
		d.Legend = legend(d.Figures)
		d.Lists = loadLists(z, r.load)
	}
	d.Lists = append(d.Lists, overrideList(z, r.overrides))
	return d
}

func tiles(z *Zone) []tile {
	var all []tile
	recent := z.recent()
	count := func(name string, n int64) tile {
		note := percent(n, requests(recent)) + " since " + recent.Start.Format("15:04")
		return tile{Name: name, Swatch: strings.ToLower(name), Value: display.Number(n), Note: note}
	}
	if z.RecordsUsage() {
		all = append(all, count("Served", recent.Served), count("Refused", recent.Refused), count("Shed", recent.Shed))
	}
	if z.Capacity != nil {
		all = append(all, demandTile(z), capacityTile(z))
	}
	return all
}

func demandTile(z *Zone) tile {
	t := tile{Name: "Demand now", Value: workersText(z.Capacity.Demand), Unit: "workers", Note: "The backend has not been full yet"}
	if workers := z.workers(); workers > 0 {
		t.Unit, t.Note = "of "+display.Plural(workers, "worker"), fmt.Sprintf("%.0f%% of the backend", 100*z.Capacity.Demand/float64(workers))
		if z.fixedSize() > 0 {
			t.Unit, t.Note = "workers", fmt.Sprintf("%.0f%% of the capacity", 100*z.Capacity.Demand/float64(workers))
		}
	}
	return t
}

func capacityTile(z *Zone) tile {
	c := z.Capacity
	size := display.Number(int64(c.Size))
	t := tile{Name: "Capacity auto", Note: fmt.Sprintf("%s in flight, %s waiting", display.Number(int64(c.InFlight)), display.Number(int64(c.Waiting)))}
	switch {
	case !c.Auto:
		t.Name, t.Value, t.Unit = "Capacity", size, "places"
	case c.State == "holding":
		t.Value, t.Unit = "Holding", "at "+size
	case c.Size > 0:
		t.Value, t.Unit = "Open", "up to "+size
	default:
		t.Value = "Open"
	}
	if z.shadowsCapacity() {
		t.Name += ", in shadow"
	}
	return t
}

func figures(z *Zone, week reading[timeline]) []figure {
	minutes, hours := byMinute(z.Zone, z.Minutes.Points, z.Now), byHour(z.Zone, nil, z.Now)
	if !week.at.IsZero() {
		hours = week.value
	}
	recent, past := []figure{minutes.requestsFigure()}, []figure{hours.requestsFigure()}
	if z.HasCapacity() {
		recent, past = append(recent, minutes.demandFigure(z.fixedSize())), append(past, hours.demandFigure(z.fixedSize()))
	}
	if n := z.Minutes.HourlyOnly; n > 0 {
		recent[0].Period += ", without " + display.Number(n) + " that an older release counted by the hour"
	}
	if week.err != nil || week.at.IsZero() {
		for i := range past {
			past[i].Chart, past[i].Summary = nil, whyMissing(week.err)
		}
	}
	return append(recent, past...)
}

// legend names what the figures draw, each thing once.
func legend(figures []figure) []legendEntry {
	var entries, shades []legendEntry
	add := func(list *[]legendEntry, entry legendEntry) {
		if !slices.Contains(*list, entry) {
			*list = append(*list, entry)
		}
	}
	for _, f := range figures {
		if f.Chart == nil {
			continue
		}
		for _, s := range f.Chart.Series {
			add(&entries, legendEntry{s.Name, s.Name})
		}
		if f.Chart.Running < len(f.Chart.Times) {
			add(&shades, legendEntry{"running", "not over yet, so estimated"})
		}
		if len(f.Chart.Peaks) > 0 {
			add(&shades, legendEntry{"peak", "peak hours"})
		}
	}
	return append(entries, shades...)
}

func whyMissing(err error) string {
	if err == nil {
		return "Not read yet."
	}
	return "This cannot be read: " + display.Safe(err.Error())
}

func loadLists(z *Zone, r reading[*traffic.Load]) []list {
	load := r.value
	if load == nil || r.err != nil {
		return []list{{Kind: "clients", Title: "Heaviest clients", Remark: whyMissing(r.err)}}
	}
	period := "since " + load.Since.In(z.Location()).Format("15:04")
	routes := list{Kind: "routes", Title: "Heaviest routes", Remark: "Routes and backend time are measured in zones that have a capacity."}
	if load.ByTime {
		routes = routeList(load, period)
	}
	return []list{clientList(load, period), routes}
}

func clientList(load *traffic.Load, period string) list {
	l := list{Kind: "clients", Title: "Heaviest clients", Period: "by requests, " + period, Columns: []string{"Client", "Share", "Served", "Refused", "Shed"}}
	if load.ByTime {
		l.Period, l.Columns[1] = "by backend time, "+period, "Backend time"
	}
	unexplained := traffic.HasUnexplained(load.Clients[:min(len(load.Clients), heaviestRows)])
	if unexplained {
		l.Columns = append(l.Columns, "Refused or shed")
	}
	for _, c := range load.Clients {
		r := row{Name: display.Safe(c.Client), Note: display.Safe(c.Note), Share: shareOf(c.Allowed+c.Refused, load.Requests),
			Cells: []string{display.Number(c.Allowed), display.Number(c.NotShed()), display.Number(c.Shed)}}
		if unexplained {
			r.Cells = append(r.Cells, display.Number(c.Unexplained))
		}
		if load.ByTime {
			r.Share = shareOf(c.BackendSeconds, load.BackendSeconds)
		}
		l.Rows = append(l.Rows, r)
	}
	return l.cut(load.ClientsCut, "clients", "peakquota top")
}

func routeList(load *traffic.Load, period string) list {
	l := list{Kind: "routes", Title: "Heaviest routes", Period: "by backend time, " + period, Columns: []string{"Route", "Backend time", "Requests", "Each"}}
	for _, r := range load.Routes {
		each := display.Number(int64(1000*r.BackendSeconds)/max(1, r.Requests)) + " ms"
		l.Rows = append(l.Rows, row{Name: display.Safe(r.Route), Share: shareOf(r.BackendSeconds, load.BackendSeconds), Cells: []string{display.Number(r.Requests), each}})
	}
	return l.cut(load.RoutesCut, "routes", "peakquota top --routes")
}

// cut says what a list lacks. The list has a row more than it shows, if there are more.
func (l list) cut(inRedis bool, things, command string) list {
	if len(l.Rows) == 0 {
		l.Remark = "None in this period."
	}
	if len(l.Rows) > heaviestRows {
		l.Rows, l.Remark = l.Rows[:heaviestRows], fmt.Sprintf("These are the first %d; %s shows more. ", heaviestRows, command)
	}
	if inRedis {
		l.Remark += fmt.Sprintf("The list is cut: there were more %s than Redis keeps, so counts may be too low.", things)
	}
	return l
}

func overrideList(z *Zone, r reading[support.InForce]) list {
	l := list{Kind: "overrides", Title: "Overrides in force", Columns: []string{"For", "Override", "Until", "Note"}}
	if r.err != nil || r.at.IsZero() {
		l.Remark = whyMissing(r.err)
		return l
	}
	for _, o := range r.value.Rows {
		if o.Expires.After(z.Now) {
			until := fmt.Sprintf("%s (%s)", display.Moment(o.Expires, z.Now), display.Duration(o.Expires.Sub(z.Now)))
			l.Rows = append(l.Rows, row{Name: display.Safe(o.Client), Cells: []string{o.What(), until, display.Safe(o.Note)}})
		}
	}
	if r.value.More {
		l.Remark = fmt.Sprintf("The list is cut at %d; peakquota override %s --list shows them all.", overrideRows, z.Name)
	} else if len(l.Rows) == 0 {
		l.Remark = "None."
	}
	return l
}
