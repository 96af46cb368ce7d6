package ui_test

import (
	"flag"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/cli/traffic"
	"github.com/peakquota/peakquota/internal/cli/zones"
)

var screenshot = flag.String("screenshot", "", "save the page with the sample figures in this PNG `file`")

// The sample figures are made up. They show a shop that is busiest at noon, and whose backend one
// customer's searches have overloaded since 12:27.
const (
	sampleWorkers   = 48
	requestsAWorker = 600 // in a minute
)

func sampleShop() *zone {
	z := sampleZone(newZone("shop", `"capacity": "auto"`), 21_000, now.Add(-15*time.Minute))
	z.Capacity = &zones.Capacity{Auto: true, State: "holding", Evidence: "queue", Size: 58, Workers: sampleWorkers, InFlight: 58, Waiting: 112, Demand: 79}
	z.load.BackendSeconds = 4320
	z.load.Clients = []traffic.Client{
		{Client: "key:7c1e52a9d03b64f8b0236b7e69953859", Note: "Acme Ltd", Allowed: 2650, Refused: 4757, Shed: 4610, BackendSeconds: 2230},
		{Client: "key:b94f0d27c6e1a835b14d63de13aa087e", Allowed: 1910, Refused: 38, BackendSeconds: 152},
		{Client: "key:30aa81e5f97c2d4619dfcd12418a3e04", Note: "Mobile app", Allowed: 1742, BackendSeconds: 121},
		{Client: "ip:198.51.100.23", Allowed: 704, Refused: 96, BackendSeconds: 56},
		{Client: "key:e6d2749b18c05fa38495105a3653755b", Allowed: 611, BackendSeconds: 43},
	}
	z.load.Routes = []traffic.Route{
		{Route: "GET /search", Requests: 3120, BackendSeconds: 2590},
		{Route: "GET /products/*", Requests: 18_410, BackendSeconds: 920},
		{Route: "POST /orders", Requests: 2130, BackendSeconds: 447},
		{Route: "GET /cart", Requests: 6240, BackendSeconds: 250},
		{Route: "POST /login", Requests: 890, BackendSeconds: 113},
	}
	z.overrides.Rows = []support.OverrideRow{
		{Client: "range:203.0.113.0/24", Block: true, Expires: now.Add(5 * time.Hour), Note: "Scraper"},
		{Client: "key:7c1e52a9d03b64f8b0236b7e69953859", Limit: "peak", Size: 6000, Expires: now.Add(50 * time.Hour), Note: "Acme Ltd"},
	}
	return z
}

func sampleLogin() *zone {
	z := sampleZone(newZone("login"), 600, now.Add(time.Hour))
	z.load.Requests = 900
	z.load.Clients = []traffic.Client{{Client: "ip:198.51.100.23", Allowed: 41, Refused: 6}, {Client: "ip:2001:db8:4f2a:91c0::/64", Allowed: 17}}
	return z
}

// sampleZone fills a week with days that have so many requests a minute at their peak.
func sampleZone(z *zone, peak float64, overloaded time.Time) *zone {
	random := rand.New(rand.NewPCG(1, 1))
	bell := func(x, width float64) float64 { return math.Exp(-x * x / width / width) }
	for at := z.week.Points[0].Start.In(now.Location()); at.Before(now); at = at.Add(time.Minute) {
		hour := float64(at.Hour()) + float64(at.Minute())/60
		usual := peak * (0.04 + 0.3*bell(hour-15, 6) + 0.7*bell(hour-12.9, 1.1)) * (0.95 + 0.1*random.Float64())
		if at.Weekday()%6 == 0 {
			usual *= 0.6
		}
		searches := min(1, max(0, at.Sub(overloaded).Minutes()/4)) * (4800 + 600*random.Float64())
		reported := min(1, now.Add(-5*time.Second).Sub(at).Minutes())
		minute := usage.Point{
			Start: at, Served: int64(reported * (usual + 0.35*searches)), Refused: int64(reported * usual * 0.012), Shed: int64(reported * 0.65 * searches),
			HasDemand: true, Demand: (usual + 5.2*searches) / requestsAWorker, Workers: sampleWorkers,
		}
		if i := int(at.Sub(z.Minutes.Points[0].Start) / time.Minute); i >= 0 {
			z.Minutes.Points[i] = minute
		}
		sum := &z.week.Points[at.Sub(z.week.Points[0].Start)/time.Hour]
		sum.Served, sum.Refused, sum.Shed = sum.Served+minute.Served, sum.Refused+minute.Refused, sum.Shed+minute.Shed
		sum.PeakDemand, sum.Workers = max(sum.PeakDemand, minute.Demand), sampleWorkers
	}
	return z
}

func TestTheSampleInChromium(t *testing.T) {
	t.Parallel()
	tab := openTab(t, serve(t, newSource(sampleShop(), sampleLogin())))
	tab.Await(`document.querySelectorAll("canvas").length === 6`)
	if *screenshot != "" {
		tab.Emulate(1280, int(tab.Eval(`Math.ceil(document.querySelector(".zone").getBoundingClientRect().bottom) + 11`).Int()), "light")
		tab.Screenshot(*screenshot)
	}

	plot := tab.Eval(`document.querySelector(".u-over").getBoundingClientRect().toJSON()`)
	tab.Point(plot.Get("right").Num-2, plot.Get("top").Num+20)
	tab.AwaitText("12:41, so far")

	for _, scheme := range []string{"dark", "light"} {
		tab.Emulate(375, 700, scheme)
		for _, colour := range []string{"served", "shed", "peak"} {
			tab.Await(`(` + paints + `)("` + colour + `")`)
		}
		if width := tab.Eval(`document.documentElement.scrollWidth`).Int(); width > 375 {
			t.Errorf("on a phone the page is %d pixels wide", width)
		}
	}
	for _, url := range tab.Eval(`performance.getEntriesByType("resource").map(r => r.name).filter(url => !url.startsWith(location.origin))`).Array() {
		t.Errorf("the page loads %s", url)
	}
}

// paints reports whether the first chart has a pixel in a colour of page.css.
const paints = `name => {
	const pixels = canvas => new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer)
	const swatch = new OffscreenCanvas(1, 1), pen = swatch.getContext("2d")
	pen.fillStyle = getComputedStyle(document.body).getPropertyValue("--" + name)
	pen.fillRect(0, 0, 1, 1)
	return pixels(document.querySelector("canvas")).includes(pixels(swatch)[0])
}`
