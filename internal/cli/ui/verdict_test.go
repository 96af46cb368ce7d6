package ui_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/cli/traffic"
	"github.com/peakquota/peakquota/internal/cli/zones"
)

// withCapacity gives a zone a capacity, and a client and a route that take most of its backend.
func withCapacity(c zones.Capacity) *zone {
	z := newZone("api", `"capacity": "auto"`)
	z.Capacity = &c
	z.load.BackendSeconds = 100
	z.load.Clients = []traffic.Client{{Client: "key:acme", Allowed: 10, BackendSeconds: 75}, {Client: "key:busy", Allowed: 900, BackendSeconds: 25}}
	z.load.Routes = []traffic.Route{{Route: "GET /search", Requests: 20, BackendSeconds: 80}}
	return z
}

func (z *zone) with(change func(*zone)) *zone {
	change(z)
	return z
}

func (z *zone) lastSeen(ago time.Duration) *zone {
	z.Clocks, z.LastSeen = nil, now.Add(-ago)
	return z
}

func TestVerdicts(t *testing.T) {
	const culprit = "; key:acme takes 75.0% of the backend time, and the heaviest route is GET /search with 80.0%."
	const blind = "; the zone has no capacity setting, so it cannot tell how the backend is doing."
	open := func(demand float64) zones.Capacity {
		return zones.Capacity{Auto: true, State: "open", Workers: 8, Demand: demand}
	}
	holding := func(evidence string) zones.Capacity {
		return zones.Capacity{Auto: true, State: "holding", Evidence: evidence, Size: 10, Workers: 8, Demand: 20}
	}
	for name, c := range map[string]struct {
		zone        *zone
		label, want string
	}{
		"a trickle of refusals": {newZone("api").count(1, 910, 90, 0),
			"Limits are fine", "91.0% of the requests since 12:40 were let through" + blind},
		"a few refusals of a few requests": {newZone("api").count(0, 3, 9, 0),
			"Limits are fine", "25.0% of the requests since 12:40 were let through" + blind},
		"trouble that is over": {withCapacity(open(6.3)).count(2, 100, 900, 900).count(1, 100, 0, 0),
			"Fine", "100% of the requests since 12:40 were let through, and the traffic needs 6.3 of the backend's 8 workers."},
		"workers that are not known": {withCapacity(zones.Capacity{Auto: true, State: "open", Demand: 500}).count(0, 1, 0, 0),
			"Fine", "100% of the requests since 12:40 were let through."},
		"quiet": {newZone("api").count(30, 5, 0, 0),
			"Limits are fine", "All is quiet, with no request since 12:40."},
		"near": {withCapacity(open(6.5)).count(0, 100, 0, 0),
			"Near its workers", "The traffic needs 6.5 of the backend's 8 workers" + culprit},
		"beyond": {withCapacity(open(12.4)).count(0, 100, 0, 0),
			"Near its workers", "The traffic needs 12 workers, which is more than the backend's 8 workers" + culprit},
		"near a fixed capacity": {withCapacity(zones.Capacity{Size: 20, Demand: 17}).count(0, 100, 0, 0),
			"Near its workers", "The traffic needs 17 of the capacity's 20 places" + culprit},
		"holding before the first report": {withCapacity(holding("rejections")).with(func(z *zone) { z.load.Clients = nil }),
			"Holding requests back", "Requests are being held back because the backend rejects requests when it is busy."},
		"holding, with a rare shed request": {withCapacity(holding("timeouts")).count(0, 1000, 0, 2),
			"Holding requests back", "Requests are being held back because requests time out at the backend" + culprit},
		"holding in shadow mode": {withCapacity(holding("queue")).count(0, 10, 0, 0).with(func(z *zone) { z.Variants[0].Policy.Capacity.Shadow = true }),
			"Would hold requests back", "Without shadow mode, requests would be held back because requests queue up at the backend" + culprit},
		"waiting for a fixed capacity": {withCapacity(zones.Capacity{Size: 4, Waiting: 6}).count(0, 10, 0, 0),
			"Holding requests back", "Requests are being held back because the capacity of 4 is full" + culprit},
		"shedding": {withCapacity(holding("queue")).count(1, 400, 100, 300).count(0, 100, 0, 100),
			"Shedding", "40.0% of the requests since 12:40 were shed because requests queue up at the backend" + culprit},
		"shedding that has just ended": {withCapacity(open(2)).count(1, 50, 0, 50),
			"Was shedding", "50.0% of the requests since 12:40 were shed, but now there is room" + culprit},
		"shedding that ends before auto opens": {withCapacity(holding("queue")).count(0, 50, 0, 50).with(func(z *zone) { z.Capacity.Demand = 3 }),
			"Was shedding", "50.0% of the requests since 12:40 were shed, but now there is room" + culprit},
		"shedding at the max of auto": {withCapacity(open(5)).count(0, 50, 0, 50).with(func(z *zone) { z.Capacity.Size = 4 }),
			"Shedding", "50.0% of the requests since 12:40 were shed because the capacity of 4 is full" + culprit},
		"shedding without a queue": {withCapacity(zones.Capacity{Size: 4, InFlight: 4}).count(0, 50, 0, 50),
			"Shedding", "50.0% of the requests since 12:40 were shed because the capacity of 4 is full" + culprit},
		"a crowd": {withCapacity(holding("surge")).count(0, 50, 0, 50).with(func(z *zone) { z.load.Clients[0].BackendSeconds = 19 }),
			"Shedding", "50.0% of the requests since 12:40 were shed because traffic has jumped and answers are overdue; " +
				"no single client stands out, and the heaviest route is GET /search with 80.0%."},
		"one client is refused": {newZone("api").count(0, 600, 400, 0).with(func(z *zone) {
			z.load.Refusals, z.load.MostRefused = 400, traffic.Client{Client: "ip:192.0.2.1", Note: strings.Repeat("é", 50), Refused: 300}
		}), "Many refusals", "40.0% of the requests since 12:40 were refused; ip:192.0.2.1 (" + strings.Repeat("é", 40) + "…) got 75.0% of the refusals."},
		"everybody is refused": {newZone("api").count(0, 600, 400, 0).with(func(z *zone) {
			z.load.Refusals, z.load.MostRefused = 400, traffic.Client{Client: "ip:192.0.2.1", Refused: 9}
		}),
			"Many refusals", "40.0% of the requests since 12:40 were refused; no single client stands out."},
		"no replica": {newZone("api").count(5, 10, 0, 0).lastSeen(4 * time.Minute),
			"No live replica", "No proxy runs this zone, or none can reach Redis; the last was seen 4m ago."},
		"no requests": {newZone("api"),
			"No data yet", "There is no data yet for the last two hours; proxies report their requests within 10 seconds."},
		"usage off": {newZone("api", `"usage": false`),
			"No data yet", "The zone has usage turned off, so its requests are not recorded."},
		"an older release": {newZone("api").with(func(z *zone) { z.Minutes.HourlyOnly = 7 }),
			"No data yet", "Its replicas run an older release, which reports requests only by the hour."},
		"a damaged key": {newZone("api").with(func(z *zone) { z.err = errors.New("the key is damaged") }),
			"Cannot be read", "Its figures cannot be shown: the key is damaged."},
	} {
		t.Run(name, func(t *testing.T) {
			page := get(t, serve(t, newSource(c.zone)))
			label, sentence := textOf(all(`class="state">(.*)`, page)[0]), textOf(all(`class="verdict[^>]*>(.*)`, page)[0])
			if label != c.label || sentence != c.want {
				t.Errorf("got  %s: %s\nwant %s: %s", label, sentence, c.label, c.want)
			}
		})
	}
}

func TestZonesInTroubleComeFirst(t *testing.T) {
	page := get(t, serve(t, newSource(
		newZone("a-removed").lastSeen(48*time.Hour),
		newZone("b-empty"),
		newZone("c-fine").count(0, 10, 0, 0),
		newZone("d-refusing").count(0, 0, 100, 0),
		newZone("e-down").lastSeen(time.Minute),
		newZone("f-shedding").count(0, 0, 0, 100),
	)))
	want := []string{"f-shedding", "e-down", "d-refusing", "c-fine", "b-empty", "a-removed"}
	if got := all(`<h2>(.*)</h2>`, page); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	expectText(t, page, "<title>f-shedding: Shedding")
}
