package traffic

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
)

// paceHalfLife is two of a replica's reports.
const paceHalfLife = 10 * time.Second

// A Query is what top is asked for.
type Query struct {
	When   Span
	Rank   Rank
	Routes bool // in place of clients
	Limit  int  // 0 for all

	// Live puts first what has grown most in the last seconds, from the second reading on.
	Live bool
}

// A Top lists a zone's heaviest clients or routes, once or again and again.
type Top struct {
	usage *usage.Reader
	admin *admin.Admin
	zone  *live.Zone
	query Query

	previous *usage.Ranking
	period   period             // of previous
	pace     map[string]float64 // by name: the growth of its weight, which fades
}

// NewTop returns a Top, unless the zone cannot answer the query.
func NewTop(r *live.Redis, z *live.Zone, q Query) (*Top, error) {
	if q.Routes && q.Rank != ByTime && q.Rank != ByRequests {
		return nil, errors.New("--routes lists the requests that have reached the backend, so --by takes time or requests")
	}
	if (q.Routes || q.Rank == ByTime) && !z.HasCapacity() {
		return nil, fmt.Errorf("zone %s has no capacity, which measures backend time and routes; add \"capacity auto\" to it, "+
			"with \"shadow\" in that block if it should only measure", z.Name)
	}
	return &Top{usage: r.Usage, admin: r.Admin(z), zone: z, query: q, pace: map[string]float64{}}, nil
}

// Read makes the list. From the second time on, it also shows the new requests of each row.
func (t *Top) Read() (display.Result, error) {
	q := t.query
	p, err := q.When.at(present(t.zone, t.zone.Location()))
	if err != nil {
		return nil, err
	}
	ranking, err := t.usage.Ranking(t.zone.Name, p.from, p.last())
	if err != nil {
		return nil, err
	}
	report := &topReport{query: q, ranking: ranking, period: p}
	if t.previous != nil {
		if report.fresh, err = t.follow(ranking, p); err != nil {
			return nil, err
		}
	}
	t.previous, t.period = ranking, p
	if q.Routes {
		report.routes = q.Rank.routes(routesOf(ranking), t.pace, q.Limit)
		return report, nil
	}
	report.all = clientsOf(ranking, t.admin)
	report.clients = q.Rank.clients(report.all, t.pace, q.Limit)
	report.noNotes = addNotes(t.admin, report.clients)
	return report, nil
}

// follow keeps the pace, and returns each row's requests since the last reading.
func (t *Top) follow(latest *usage.Ranking, p period) (map[string]float64, error) {
	if !latest.From.Equal(t.previous.From) { // A minute has left the period, and that is no fall.
		var err error
		if latest, err = t.usage.Ranking(t.zone.Name, t.period.from, p.last()); err != nil {
			return nil, err
		}
	}
	if !latest.From.Equal(t.previous.From) {
		return map[string]float64{}, nil
	}
	if t.query.Live {
		fade := math.Exp2(-p.now.Sub(t.period.now).Seconds() / paceHalfLife.Seconds())
		pace := t.growth(t.query.Rank, latest)
		for name := range pace {
			pace[name] += fade * t.pace[name]
		}
		t.pace = pace
	}
	return t.growth(ByRequests, latest), nil
}

func (t *Top) growth(rank Rank, latest *usage.Ranking) map[string]float64 {
	if t.query.Routes {
		return growth(routesOf(t.previous), routesOf(latest), rank.ofRoute)
	}
	return growth(clientsOf(t.previous, t.admin), clientsOf(latest, t.admin), rank.ofClient)
}

func growth[Row any](before, after map[string]Row, weight func(Row) float64) map[string]float64 {
	grown := map[string]float64{}
	for name, row := range after {
		grown[name] = max(0, weight(row)-weight(before[name]))
	}
	return grown
}
