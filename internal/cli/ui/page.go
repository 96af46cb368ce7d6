package ui

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/peakquota/peakquota/internal/cli/display"
)

// detailedZones is how many zones have their figures on one page. The others have their verdict, and a link.
const detailedZones = 6

// oldAfter is how long a read may be overdue before the figures are marked as old.
const oldAfter = 10 * time.Second

// A page is what page.html shows.
type page struct {
	Title, Source string
	ReadAt        string
	Old           bool
	Notice, Empty *notice
	Index         []zoneLink
	Zones         []zoneView
}

type notice struct{ Headline, Text, Cause string }

type zoneLink struct {
	Name, Link string
	Verdict    verdict
}

type zoneView struct {
	Name, Facts string
	Verdict     verdict
	Details     *details
	More        string // links to the details, if they are not on this page
}

// newPage shows one zone, or with "" all of them.
func newPage(ctx context.Context, b *board, only string) *page {
	zones := b.zones(ctx)
	p := &page{Source: display.Safe(b.source.String()), Title: title(zones.value)}
	if !zones.at.IsZero() {
		p.ReadAt = readAt(zones).Format("Mon 15:04:05 MST")
	}
	if p.Notice = p.outage(zones); p.Notice != nil {
		p.Old, p.Title = true, "No figures from Redis · peakquota"
	}

	shown := slices.DeleteFunc(slices.Clone(zones.value), func(s status) bool { return only != "" && s.name != only })
	switch {
	case len(shown) > 0 || p.Notice != nil:
	case len(zones.value) == 0:
		p.Empty = &notice{Headline: "No data yet", Text: "No proxy has published a zone to this Redis under this prefix. " +
			"A zone appears here a few seconds after a proxy starts with the same Redis in its redis setting."}
	default:
		p.Empty = &notice{Headline: "No such zone", Text: "This Redis does not know the zone in the page's address."}
	}

	for _, s := range zones.value {
		link := zoneLink{Name: s.name, Verdict: s.verdict, Link: "#zone-" + s.name}
		if only != "" || len(p.Index) >= detailedZones {
			link.Link = linkTo(s.name)
		}
		p.Index = append(p.Index, link)
	}
	p.Zones = make([]zoneView, len(shown))
	var views sync.WaitGroup
	for i, s := range shown {
		view := &p.Zones[i]
		if *view = (zoneView{Name: s.name, Verdict: s.verdict}); s.zone == nil {
			continue
		}
		switch view.Facts = facts(s.zone); {
		case i >= detailedZones || s.verdict.state == retired && only == "":
			view.More = linkTo(s.name)
		case p.Old:
			view.Details = newDetails(s.zone, s.kept())
		default:
			views.Go(func() { view.Details = newDetails(s.zone, b.read(ctx, s)) })
		}
	}
	views.Wait()
	return p
}

func linkTo(zone string) string { return "?zone=" + url.QueryEscape(zone) }

// title shows the worst zone in the browser's tab.
func title(zones []status) string {
	if len(zones) == 0 || zones[0].verdict.state >= fine {
		return "peakquota"
	}
	return fmt.Sprintf("%s: %s · peakquota", zones[0].name, zones[0].verdict.Label())
}

// readAt is by the clock and the timezone of the zone that comes first on the page.
func readAt(zones reading[[]status]) time.Time {
	for _, s := range zones.value {
		if s.zone != nil {
			return s.zone.Now
		}
	}
	return zones.at
}

// outage returns nil while the figures are live.
func (p *page) outage(zones reading[[]status]) *notice {
	n := &notice{Text: "The page recovers by itself when Redis answers."}
	switch {
	case isOutage(zones.err):
		n.Headline, n.Cause = "Redis is away.", display.Safe(zones.err.Error())
	case zones.err != nil:
		n.Headline, n.Cause = "Redis cannot be read.", display.Safe(zones.err.Error())
	case zones.overdue > oldAfter:
		n.Headline = "Waiting for Redis."
	default:
		return nil
	}
	if len(zones.value) > 0 {
		n.Text = "The figures below are old: they are from " + p.ReadAt + ". " + n.Text
	}
	return n
}
