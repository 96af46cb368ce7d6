package ui

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/traffic"
)

// recentPeriod is what a verdict looks at. As in top --since 1m, it is widened to whole minutes.
const recentPeriod = time.Minute

// What counts as trouble.
const (
	sheddingShare = 0.01 // of the recent requests
	refusalShare  = 0.1
	manyRefusals  = 30  // fewer are a trickle, whatever their share
	nearShare     = 0.8 // of the workers
	culpritShare  = 0.2 // of the backend time, or of the refusals

	// A zone that has had no replica for this long was probably removed or renamed.
	retiredAfter = 2 * time.Hour
)

// A state is how a zone is doing. The worst comes first.
type state int

const (
	shedding state = iota
	down
	unreadable
	wasShedding
	holding
	wouldHold
	nearWorkers
	refusing
	fine
	limitsFine // and the zone has no capacity
	noData
	retired
)

// A level is a class in page.css.
type level string

const (
	levelTrouble level = "trouble"
	levelWarning level = "warning"
	levelFine    level = "fine"
	levelIdle    level = "idle"
)

var states = [...]struct {
	label string
	level level
}{
	shedding:    {"Shedding", levelTrouble},
	down:        {"No live replica", levelTrouble},
	unreadable:  {"Cannot be read", levelTrouble},
	wasShedding: {"Was shedding", levelWarning},
	holding:     {"Holding requests back", levelWarning},
	wouldHold:   {"Would hold requests back", levelWarning},
	nearWorkers: {"Near its workers", levelWarning},
	refusing:    {"Many refusals", levelWarning},
	fine:        {"Fine", levelFine},
	limitsFine:  {"Limits are fine", levelFine},
	noData:      {"No data yet", levelIdle},
	retired:     {"No live replica", levelIdle},
}

func (s state) hasCulprit() bool { return s == shedding || s >= wasShedding && s <= refusing }

func stateOf(z *Zone) state {
	recent, c := z.recent(), z.Capacity
	all, full := float64(requests(recent)), c != nil && (c.State == "holding" || c.Waiting > 0)
	shed := recent.Shed > 0 && float64(recent.Shed) >= sheddingShare*all
	switch {
	case len(z.Clocks) == 0 && z.Now.Sub(z.LastSeen) > retiredAfter:
		return retired
	case len(z.Clocks) == 0:
		return down
	case shed && z.hasRoom():
		return wasShedding
	case shed:
		return shedding
	case full && z.shadowsCapacity():
		return wouldHold
	case full:
		return holding
	case z.workers() > 0 && c.Demand >= nearShare*float64(z.workers()):
		return nearWorkers
	case recent.Refused >= manyRefusals && float64(recent.Refused) >= refusalShare*all:
		return refusing
	case !slices.ContainsFunc(z.Minutes.Points, hasRequests):
		return noData
	case !z.HasCapacity():
		return limitsFine
	}
	return fine
}

// hasRoom reports whether the capacity has no reason to shed now. Replicas report that at once, and their counts
// only by the minute. The demand includes the requests that are shed.
func (z *Zone) hasRoom() bool {
	c := z.Capacity
	if c == nil || c.Waiting > 0 {
		return false
	}
	below := func(bound int) bool { return bound == 0 || c.Demand < nearShare*float64(bound) }
	return c.Size == 0 || c.InFlight < c.Size && below(c.Size) && below(z.workers())
}

// recent returns the requests of recentPeriod as one point.
func (z *Zone) recent() usage.Point {
	sum := usage.Point{Start: z.Now.Add(-recentPeriod).Truncate(time.Minute)}
	for _, p := range z.Minutes.Points {
		if !p.Start.Before(sum.Start) {
			sum.Served, sum.Refused, sum.Shed = sum.Served+p.Served, sum.Refused+p.Refused, sum.Shed+p.Shed
		}
	}
	return sum
}

// workers returns what the demand is measured against, or 0 if that is not known.
func (z *Zone) workers() int {
	if z.Capacity != nil && z.Capacity.Auto {
		return z.Capacity.Workers
	}
	return z.fixedSize()
}

// shadowsCapacity reports whether no replica enforces the zone's capacity.
func (z *Zone) shadowsCapacity() bool {
	return !slices.ContainsFunc(z.Variants, func(v *live.Variant) bool {
		return v.Policy.Capacity != nil && !v.Policy.Capacity.Shadow && !v.Policy.Shadow
	})
}

func (z *Zone) fixedSize() int {
	if z.Capacity == nil || z.Capacity.Auto {
		return 0
	}
	return z.Capacity.Size
}

// A verdict says in one sentence how a zone is doing, and who causes it.
type verdict struct {
	state    state
	Sentence sentence
}

func (v verdict) Label() string { return states[v.state].label }
func (v verdict) Level() level  { return states[v.state].level }

// A sentence keeps names apart from its words, so that the page can set them as code.
type sentence []phrase

type phrase struct {
	Text   string
	IsName bool
}

func words(format string, args ...any) sentence {
	return sentence{{Text: fmt.Sprintf(format, args...)}}
}
func name(text string) sentence { return sentence{{Text: display.Safe(text), IsName: true}} }

func unreadableVerdict(err error) verdict {
	return verdict{unreadable, words("Its figures cannot be shown: %s.", display.Safe(err.Error()))}
}

// judge needs the load of recentPeriod if the zone's state has a culprit.
func judge(z *Zone, load *traffic.Load) verdict {
	v := verdict{state: stateOf(z)}
	v.Sentence = words("%s", describe(v.state, z))
	switch {
	case v.state == refusing:
		v.Sentence = append(v.Sentence, mostRefused(load)...)
	case v.state.hasCulprit():
		v.Sentence = append(v.Sentence, heaviest(load)...)
	}
	v.Sentence = append(v.Sentence, words(".")...)
	return v
}

func describe(s state, z *Zone) string {
	recent := z.recent()
	since := recent.Start.Format("15:04")
	switch s {
	case shedding:
		return fmt.Sprintf("%s of the requests since %s were shed%s", percent(recent.Shed, requests(recent)), since, because(z))
	case wasShedding:
		return fmt.Sprintf("%s of the requests since %s were shed, but now there is room", percent(recent.Shed, requests(recent)), since)
	case holding:
		return "Requests are being held back" + because(z)
	case wouldHold:
		return "Without shadow mode, requests would be held back" + because(z)
	case nearWorkers:
		return "The traffic needs " + demandText(z)
	case refusing:
		return fmt.Sprintf("%s of the requests since %s were refused", percent(recent.Refused, requests(recent)), since)
	case down, retired:
		return fmt.Sprintf("No proxy runs this zone, or none can reach Redis; the last was seen %s ago", display.Duration(z.Now.Sub(z.LastSeen)))
	case noData:
		return whyNoData(z)
	}
	if requests(recent) == 0 {
		return "All is quiet, with no request since " + since
	}
	text := fmt.Sprintf("%s of the requests since %s were let through", percent(recent.Served, requests(recent)), since)
	if z.workers() > 0 {
		text += ", and the traffic needs " + demandText(z)
	} else if !z.HasCapacity() {
		text += "; the zone has no capacity setting, so it cannot tell how the backend is doing"
	}
	return text
}

func whyNoData(z *Zone) string {
	switch {
	case !z.RecordsUsage():
		return "The zone has usage turned off, so its requests are not recorded"
	case z.Minutes.HourlyOnly > 0:
		return "Its replicas run an older release, which reports requests only by the hour"
	}
	return "There is no data yet for the last two hours; proxies report their requests within 10 seconds"
}

// evidenceTexts has the kinds of evidence on which auto holds requests back.
var evidenceTexts = map[string]string{
	"queue":      "requests queue up at the backend",
	"surge":      "traffic has jumped and answers are overdue",
	"rejections": "the backend rejects requests when it is busy",
	"timeouts":   "requests time out at the backend",
}

// because gives the reason why requests are held back.
func because(z *Zone) string {
	switch c := z.Capacity; {
	case c == nil:
	case c.State == "holding" && evidenceTexts[c.Evidence] != "":
		return " because " + evidenceTexts[c.Evidence]
	case c.Size > 0:
		return fmt.Sprintf(" because the capacity of %s is full", display.Number(int64(c.Size)))
	}
	return ""
}

// demandText writes "6.5 of the backend's 8 workers".
func demandText(z *Zone) string {
	demand, bound := workersText(z.Capacity.Demand), "the backend's "+display.Plural(z.workers(), "worker")
	if z.fixedSize() > 0 {
		bound = "the capacity's " + display.Plural(z.workers(), "place")
	}
	if z.Capacity.Demand > float64(z.workers()) {
		return demand + " workers, which is more than " + bound
	}
	return demand + " of " + bound
}

// heaviest names the client and the route with the most backend time.
func heaviest(load *traffic.Load) sentence {
	if !load.ByTime || len(load.Clients) == 0 {
		return nil
	}
	s := words("; no single client stands out")
	if c := load.Clients[0]; c.BackendSeconds >= culpritShare*load.BackendSeconds {
		s = slices.Concat(words("; "), client(c), words(" takes %s of the backend time", percent(c.BackendSeconds, load.BackendSeconds)))
	}
	if len(load.Routes) > 0 {
		r := load.Routes[0]
		s = slices.Concat(s, words(", and the heaviest route is "), name(r.Route), words(" with %s", percent(r.BackendSeconds, load.BackendSeconds)))
	}
	return s
}

func mostRefused(load *traffic.Load) sentence {
	c := load.MostRefused
	if own := c.NotShed(); own > 0 && float64(own) >= culpritShare*float64(load.Refusals) {
		return slices.Concat(words("; "), client(c), words(" got %s of the refusals", percent(own, load.Refusals)))
	}
	return words("; no single client stands out")
}

// longestNote is the most of a note that a verdict quotes, in characters.
const longestNote = 40

func client(c traffic.Client) sentence {
	note := []rune(c.Note)
	switch {
	case len(note) == 0:
		return name(c.Client)
	case len(note) > longestNote:
		note = append(note[:longestNote], '…')
	}
	return append(name(c.Client), words(" (%s)", display.Safe(string(note)))...)
}

// percent is display.Percent, also for seconds. A part may be read a moment later than its whole, so it is capped.
func percent[N int64 | float64](part, whole N) string {
	return display.Percent(int64(1000*min(part, whole)), int64(1000*whole))
}

// workersText writes a demand, with a decimal while that matters.
func workersText(demand float64) string {
	if demand >= 10 {
		return display.Number(int64(math.Round(demand)))
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", demand), ".0")
}
