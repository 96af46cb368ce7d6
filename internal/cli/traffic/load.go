package traffic

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/live"
)

// A Client is one client's traffic in a period.
type Client struct {
	Client         string  `json:"client"`
	Allowed        int64   `json:"allowed"`
	Refused        int64   `json:"refused"`
	Shed           int64   `json:"shed,omitempty"`         // of the refused
	WouldRefuse    int64   `json:"would_refuse,omitempty"` // of the allowed
	BackendSeconds float64 `json:"backend_seconds,omitempty"`
	Note           string  `json:"note,omitempty"`
	Incomplete     bool    `json:"incomplete,omitempty"` // the counts may be too low

	// Unexplained are those of the refused that may or may not have been shed.
	Unexplained int64 `json:"-"`
}

// NotShed returns the refused requests that are known not to have been shed.
func (c Client) NotShed() int64 { return c.Refused - c.Shed - c.Unexplained }

// HasUnexplained reports whether any of the clients has such requests.
func HasUnexplained(clients []Client) bool {
	return slices.ContainsFunc(clients, func(c Client) bool { return c.Unexplained > 0 })
}

func (c Client) requests() int64 { return c.Allowed + c.Refused }

// A Route is the requests of a period that have reached one route of the backend.
type Route struct {
	Route          string  `json:"route"`
	Requests       int64   `json:"requests"`
	BackendSeconds float64 `json:"backend_seconds"`
	Incomplete     bool    `json:"incomplete,omitempty"`
}

// A Load is the heaviest clients and routes of a zone.
type Load struct {
	Since   time.Time
	ByTime  bool // otherwise the zone has no capacity, and the clients are ranked by their requests
	Clients []Client
	Routes  []Route

	Refusals    int64  // of all clients, without the shed requests
	MostRefused Client // it need not be among the heaviest

	Requests       int64 // of all clients
	BackendSeconds float64

	ClientsCut, RoutesCut bool
}

// Heaviest returns up to limit clients and routes, for the period of this length that ends now.
func Heaviest(r *live.Redis, z *live.Zone, last time.Duration, limit int) (*Load, error) {
	p := present(z, z.Location())
	ranking, err := r.Usage.Ranking(z.Name, p.now.Add(-last), p.last())
	if err != nil {
		return nil, err
	}
	load := &Load{
		Since: ranking.From.In(z.Location()), ByTime: z.HasCapacity(), Requests: requestsOf(ranking), BackendSeconds: ranking.Time.Total.Time.Seconds(),
		ClientsCut: clientsCut(ranking), RoutesCut: ranking.Routes.Unlisted > 0,
	}
	rank := ByRequests
	if load.ByTime {
		rank = ByTime
	}
	a := r.Admin(z)
	clients := clientsOf(ranking, a)
	load.Clients = rank.clients(clients, nil, limit)
	load.Routes = ByTime.routes(routesOf(ranking), nil, limit)
	_ = addNotes(a, load.Clients) // The list is useful without them.

	refusals := func(c Client) float64 { return float64(c.NotShed()) }
	if first := heaviest(clients, nil, refusals, ByRequests.ofClient, 1); len(first) > 0 {
		_ = addNotes(a, first)
		load.MostRefused, load.Refusals = first[0], ranking.Requests.Total.Refused-ranking.Shed.Total.Refused
	}
	return load, nil
}

func requestsOf(r *usage.Ranking) int64 { return r.Requests.Total.Allowed + r.Requests.Total.Refused }

// clientsOf joins the lists of a ranking. A client may be missing from any of them, so its
// shadowed and timed requests are also the least that it was allowed.
func clientsOf(r *usage.Ranking, a *admin.Admin) map[string]Client {
	names := slices.Collect(maps.Keys(r.Time.Names))
	for _, list := range []usage.List{r.Requests, r.Shed, r.Shadowed} {
		names = slices.AppendSeq(names, maps.Keys(list.Clients))
	}
	clients := map[string]Client{}
	for _, name := range names {
		count, work := r.Requests.Clients[name], r.Time.Names[name]
		why, shadowed := r.ReasonsOf(name, publicName(a, name)), r.Shadowed.Clients[name].Allowed
		if r.Requests.Unlisted > 0 && name != usage.Exempt {
			count.Allowed = max(count.Allowed, work.Requests)
		}
		clients[name] = Client{
			Client: name, Allowed: max(count.Allowed, shadowed), Refused: why.Shed + why.NotShed + why.Unknown,
			Shed: why.Shed, Unexplained: why.Unknown, WouldRefuse: shadowed, BackendSeconds: work.Time.Seconds(), Incomplete: clientsCut(r),
		}
	}
	return clients
}

// publicName returns the name under which a listed client's refusals are recorded.
func publicName(a *admin.Admin, name string) string {
	if client, err := a.NamedClient(name); err == nil {
		return client.PublicName()
	}
	return name
}

func routesOf(r *usage.Ranking) map[string]Route {
	routes := map[string]Route{}
	for name, work := range r.Routes.Names {
		routes[name] = Route{Route: name, Requests: work.Requests, BackendSeconds: work.Time.Seconds(), Incomplete: r.Routes.Unlisted > 0}
	}
	return routes
}

// unlisted is the number of requests that some count of a client lacks.
func unlisted(r *usage.Ranking) int64 {
	return max(r.Requests.Unlisted, r.Shed.Unlisted, r.Shadowed.Unlisted)
}

func clientsCut(r *usage.Ranking) bool { return unlisted(r) > 0 || r.Time.Unlisted > 0 }

// A Rank is what clients or routes are ranked by, as --by names it.
type Rank string

// The ranks. Routes have only the first two.
const (
	ByRequests    Rank = "requests"
	ByTime        Rank = "time"
	ByRefused     Rank = "refused"
	ByShed        Rank = "shed"
	ByWouldRefuse Rank = "would-refuse"
)

// RankBy returns the Rank that --by names, or "".
func RankBy(name string) Rank {
	rank := Rank(strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(name))))
	if !slices.Contains([]Rank{ByRequests, ByTime, ByRefused, ByShed, ByWouldRefuse}, rank) {
		return ""
	}
	return rank
}

func (rank Rank) ofClient(c Client) float64 {
	switch rank {
	case ByTime:
		return c.BackendSeconds
	case ByRefused:
		return float64(c.Refused)
	case ByShed:
		return float64(c.Shed)
	case ByWouldRefuse:
		return float64(c.WouldRefuse)
	}
	return float64(c.requests())
}

func (rank Rank) ofRoute(r Route) float64 {
	if rank == ByTime {
		return r.BackendSeconds
	}
	return float64(r.Requests)
}

func (rank Rank) clients(all map[string]Client, pace map[string]float64, limit int) []Client {
	return heaviest(all, pace, rank.ofClient, ByRequests.ofClient, limit)
}

func (rank Rank) routes(all map[string]Route, pace map[string]float64, limit int) []Route {
	return heaviest(all, pace, rank.ofRoute, ByRequests.ofRoute, limit)
}

// heaviest returns the first rows by their pace, if there is one, and then by weight. It leaves out those whose weight is zero.
func heaviest[Row any](all map[string]Row, pace map[string]float64, weight, requests func(Row) float64, limit int) []Row {
	names := slices.SortedFunc(maps.Keys(all), func(a, b string) int {
		return cmp.Or(cmp.Compare(pace[b], pace[a]), cmp.Compare(weight(all[b]), weight(all[a])), cmp.Compare(requests(all[b]), requests(all[a])), cmp.Compare(a, b))
	})
	rows := []Row{}
	for _, name := range names {
		if weight(all[name]) > 0 && (limit == 0 || len(rows) < limit) {
			rows = append(rows, all[name])
		}
	}
	return rows
}

// addNotes gives each client the notes of its overrides, the oldest first.
func addNotes(a *admin.Admin, clients []Client) error {
	var ids []string
	byID := map[string]*Client{}
	for i, c := range clients {
		if client, err := a.NamedClient(c.Client); err == nil { // Its key source may have been removed since.
			ids, byID[client.ID] = append(ids, client.ID), &clients[i]
		}
	}
	overrides, err := a.OverridesOf(ids)
	notes := map[string][]string{}
	for _, o := range slices.Backward(overrides) {
		if o.Note != "" && !slices.Contains(notes[o.Client], o.Note) {
			notes[o.Client] = append(notes[o.Client], o.Note)
			byID[o.Client].Note = strings.Join(notes[o.Client], "; ")
		}
	}
	return err
}
