package traffic

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/display"
)

type topReport struct {
	query   Query
	all     map[string]Client
	clients []Client // those that are listed
	routes  []Route
	ranking *usage.Ranking
	period  period
	fresh   map[string]float64 // under --watch, the requests since the last refresh
	noNotes error              // why notes are missing; the list is useful without them
}

// MarshalJSON writes the list alone.
func (r *topReport) MarshalJSON() ([]byte, error) {
	if r.query.Routes {
		return json.Marshal(r.routes)
	}
	return json.Marshal(r.clients)
}

func (r *topReport) Text() string {
	when := r.period.widened(r.ranking.From, r.ranking.Until).String() + r.period.now.Format(" MST")
	total := r.ranking.Requests.Total
	if total == (usage.Count{}) && len(r.ranking.Time.Names) == 0 {
		return "No requests " + when + ". Proxies report within 10 seconds.\n"
	}
	text := "No client has such requests.\n"
	switch {
	case len(r.routes) > 0:
		text = r.routeTable()
	case len(r.clients) > 0:
		text = r.clientTable()
	case r.query.Routes || r.query.Rank == ByTime:
		text = "No backend time was measured.\n"
	}
	shed := r.ranking.Shed.Total.Refused
	text += fmt.Sprintf("\nAll clients %s: %s allowed, %s refused", when, display.Number(total.Allowed), display.Number(max(total.Refused-shed, 0)))
	if shed > 0 {
		text += ", " + display.Number(shed) + " shed"
	}
	if spent := r.ranking.Time.Total.Time; spent > 0 {
		text += ", " + seconds(spent.Seconds()) + " of backend time"
	}
	text += ".\n"
	if shadowed := r.ranking.Shadowed.Total.Allowed; shadowed > 0 {
		text += fmt.Sprintf("Of the allowed, a shadow limit would have refused %s (see --by would-refuse).\n", display.Number(shadowed))
	}
	return text + r.heaviestByTime() + r.cuts() + r.Remark()
}

func (r *topReport) clientTable() string {
	table := display.NewTable(
		display.Left("CLIENT"), display.Right("ALLOWED"), display.Right("REFUSED"), display.Right("SHARE"),
		display.Right("SHED").Optional(), display.Right("REFUSED OR SHED").Optional(), display.Right("WOULD REFUSE").Optional(), display.Right("NEW").Optional(),
		display.Right("BACKEND TIME").Optional(), display.Left("NOTE").Optional(),
	)
	unexplained := HasUnexplained(r.clients)
	for _, c := range r.clients {
		share, spent := display.Percent(c.requests(), requestsOf(r.ranking)), ""
		if r.query.Rank == ByTime {
			share = r.shareOfTime(c.BackendSeconds)
		}
		if c.BackendSeconds > 0 {
			spent = seconds(c.BackendSeconds)
		}
		table.Add(c.Client, display.Number(c.Allowed), display.Number(c.NotShed()), share,
			numberIf(r.ranking.Shed.Total.Refused > 0, c.Shed), numberIf(unexplained, c.Unexplained),
			numberIf(len(r.ranking.Shadowed.Clients) > 0, c.WouldRefuse),
			numberIf(r.fresh != nil, int64(r.fresh[c.Client])), spent, c.Note)
	}
	return table.String()
}

func (r *topReport) routeTable() string {
	table := display.NewTable(display.Left("ROUTE"), display.Right("REQUESTS"), display.Right("SHARE"), display.Right("NEW").Optional(),
		display.Right("BACKEND TIME"), display.Right("EACH"))
	for _, route := range r.routes {
		share := display.Percent(route.Requests, r.ranking.Routes.Total.Requests)
		if r.query.Rank == ByTime {
			share = r.shareOfTime(route.BackendSeconds)
		}
		table.Add(route.Route, display.Number(route.Requests), share, numberIf(r.fresh != nil, int64(r.fresh[route.Route])),
			seconds(route.BackendSeconds), seconds(route.BackendSeconds/float64(max(1, route.Requests))))
	}
	return table.String()
}

func (r *topReport) shareOfTime(seconds float64) string {
	return display.Percent(int64(math.Round(1000*seconds)), r.ranking.Time.Total.Time.Milliseconds())
}

// heaviestByTime names the client that has used the backend most, if a list by requests would blame another.
func (r *topReport) heaviestByTime() string {
	if r.query.Rank != ByRequests || len(r.clients) == 0 {
		return ""
	}
	first := ByTime.clients(r.all, nil, 1)
	if len(first) == 0 || first[0].BackendSeconds <= r.clients[0].BackendSeconds {
		return ""
	}
	return fmt.Sprintf("%s took the most backend time, %s (see --by time).\n", display.Safe(first[0].Client), r.shareOfTime(first[0].BackendSeconds))
}

// cuts says what the list lacks.
func (r *topReport) cuts() string {
	const cut = "The list is cut: there were more %s than are kept, so their counts may be too low.\nThe totals are complete, and include %s (%s) that no %s count has.\n"
	ofTime := func(d time.Duration) string { return seconds(d.Seconds()) + " of backend time" }
	text := ""
	switch routes, spent, n := r.ranking.Routes.Unlisted, r.ranking.Time.Unlisted, unlisted(r.ranking); {
	case r.query.Routes && routes > 0:
		text = fmt.Sprintf(cut, "routes", ofTime(routes), r.shareOfTime(routes.Seconds()), "route's")
	case r.query.Routes:
	case spent > 0 && (n == 0 || r.query.Rank == ByTime):
		text = fmt.Sprintf(cut, "clients", ofTime(spent), r.shareOfTime(spent.Seconds()), "client's")
	case n > 0:
		text = fmt.Sprintf(cut, "clients", display.Plural(int(n), "request"), display.Percent(n, requestsOf(r.ranking)), "client's")
	}
	if r.noNotes != nil {
		text += "The notes could not be read: " + display.Safe(r.noNotes.Error()) + "\n"
	}
	return text
}

// Remark says how replicas of the last release have changed the list. JSON has no place for that.
func (r *topReport) Remark() string {
	n := display.Plural(int(r.ranking.HourlyOnly), "request")
	switch {
	case r.ranking.HourlyOnly == 0:
		return ""
	case r.query.Routes || r.query.Rank == ByTime:
		return "Replicas of an earlier release had " + n + ". They report whole hours, and no backend time or routes.\n"
	case r.ranking.From.Before(r.period.from.Truncate(time.Minute)) && r.period.now.Sub(r.period.from) <= usage.MinuteRetention:
		return "Replicas of an earlier release had " + n + ". They report whole hours, so the period is widened.\n"
	}
	return ""
}

func numberIf(shown bool, n int64) string {
	if !shown {
		return ""
	}
	return display.Number(n)
}

// seconds writes a backend time. Larger units would make a column harder to compare.
func seconds(s float64) string {
	switch {
	case s < 0.9995:
		return fmt.Sprintf("%.0fms", 1000*s)
	case s < 99.95:
		return fmt.Sprintf("%.1fs", s)
	}
	return display.Number(int64(math.Round(s))) + "s"
}
