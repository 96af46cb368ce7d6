package usage

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/internal/report"
)

// Exempt is the name under which exempt requests have their backend time.
const Exempt = report.Exempt

// grace lets a period of MinuteRetention be read by the minute a little later, or by a clock that is a little
// ahead. Minutes outlive it by a minute.
const grace = 45 * time.Second

// A Ranking is who sent the requests of a period, and what those cost the backend.
type Ranking struct {
	// From and Until are the period, widened to the minutes or the hours that had to be read.
	From, Until time.Time

	// HourlyOnly is how many of the requests came through replicas of 11a4921. Those report neither minutes
	// nor backend time.
	HourlyOnly int64

	Requests List // all of them
	Shed     List // those of the refused ones that were shed
	Shadowed List // those of the allowed ones that a shadow limit would have refused

	Time   TimeList // by client; its requests are those that were timed, which may be a sample
	Routes TimeList

	tagged tagged // only read if Shed is cut
}

// A List is requests by client.
type List struct {
	Clients map[string]Count // the heaviest
	Total   Count            // of all clients

	// Unlisted is how many requests of the total are in no client's count, because there were more
	// clients than are kept. If it is not 0, counts can be too low. They are never too high.
	Unlisted int64
}

// A TimeList is like a List, for backend time.
type TimeList struct {
	Names    map[string]Work
	Total    Work
	Unlisted time.Duration
}

// Work is some requests, and the backend time that they took.
type Work struct {
	Time     time.Duration
	Requests int64
}

// Ranking returns the heaviest clients and routes from the minute that holds from to the one that holds to.
// A period that starts over MinuteRetention ago is widened to whole hours of UTC.
func (r *Reader) Ranking(zone string, from, to time.Time) (*Ranking, error) {
	quarters, err := r.quarters(zone, from, to)
	if err != nil {
		return nil, err
	}
	ranking := &Ranking{From: from.Truncate(time.Minute), Until: to.Truncate(time.Minute).Add(time.Minute)}
	recent := isRecent(ranking.From)
	var hours, minutes []time.Time
	var expected, expectedShed pair
	for hour := range slices.Chunk(quarters, 4) {
		inside, whole, unknown := minutesWithin(hour, from, to)
		if recent && !whole && !unknown {
			for _, minute := range inside {
				minutes, expected = append(minutes, minute.Start), expected.plus(pair{minute.Requests(), minute.Refused + minute.Shed})
				expectedShed = expectedShed.plus(pair{minute.Shed, minute.Shed})
			}
			continue
		}
		for _, q := range hour {
			expected = expected.plus(pair{q.total.Requests(), q.total.Refused + q.total.Shed})
			expectedShed = expectedShed.plus(pair{q.total.Shed, q.total.Shed})
		}
		hours = append(hours, hour[0].total.Start)
		ranking.takeHour(hour, unknown || !recent)
	}

	// The main list is read after those of its parts, so that it includes their requests.
	lists := map[string]*tally{}
	for _, name := range []string{report.ShedList, report.ShadowList, report.TimeList, report.RouteList, report.RequestList} {
		if lists[name], err = r.tally(append(r.hourKeys(zone+name, hours), r.minuteKeys(zone+name, minutes)...)); err != nil {
			return nil, err
		}
	}
	if all := lists[report.RequestList]; all.total.first < expected.first { // After an outage, the totals come before the lists.
		all.total = expected
	}
	if shed := lists[report.ShedList]; shed.total.first < expectedShed.first {
		shed.total = expectedShed
	}
	ranking.Requests, ranking.Shed, ranking.Shadowed = lists[report.RequestList].list(), lists[report.ShedList].list(), lists[report.ShadowList].list()
	ranking.Time, ranking.Routes = lists[report.TimeList].timeList(), lists[report.RouteList].timeList()
	if ranking.Shed.Unlisted > 0 {
		if ranking.tagged, err = r.tagged(zone, refusingMinutes(quarters, ranking.From, ranking.Until)); err != nil {
			return nil, err
		}
	}
	return ranking, nil
}

// refusingMinutes returns the minutes of a period that have refused or shed requests, and whose lists are still kept.
func refusingMinutes(quarters []quarter, from, until time.Time) (starts []time.Time) {
	for _, q := range quarters {
		for _, minute := range q.minutes {
			if minute.Refused+minute.Shed > 0 && !minute.Start.Before(from) && minute.Start.Before(until) && isRecent(minute.Start) {
				starts = append(starts, minute.Start)
			}
		}
	}
	return starts
}

func isRecent(minute time.Time) bool {
	return !minute.Before(time.Now().Add(-MinuteRetention - grace).Truncate(time.Minute))
}

// minutesWithin returns the busy minutes of an hour that are in a period. It also reports whether those have all of the
// hour's traffic, so that its longer lists can stand for them, and whether the period may have requests that no minute has.
func minutesWithin(hour []quarter, from, to time.Time) (inside []Point, whole, unknown bool) {
	whole = true
	for _, q := range hour {
		if q.hourlyOnly.requests() > 0 {
			whole = false
			unknown = unknown || overlaps(q.total.Start, QuarterHour, from, to)
		}
		for _, minute := range q.minutes {
			if minute.busy && overlaps(minute.Start, time.Minute, from, to) {
				inside = append(inside, minute)
			} else if minute.busy {
				whole = false
			}
		}
	}
	return inside, whole, unknown
}

// takeHour notes that an hour's lists are read.
func (r *Ranking) takeHour(hour []quarter, widen bool) {
	for _, q := range hour {
		r.HourlyOnly += q.hourlyOnly.requests()
	}
	start := hour[0].total.Start
	if widen && start.Before(r.From) {
		r.From = start
	}
	if end := start.Add(time.Hour); widen && end.After(r.Until) {
		r.Until = end
	}
}

// Clients returns the heaviest clients of every hour from the one that holds from to the one that holds to.
func (r *Reader) Clients(zone string, from, to time.Time) (map[string]Count, error) {
	t, err := r.tally(r.hourKeys(zone, steps(from, to, time.Hour)))
	if err != nil {
		return nil, err
	}
	return t.list().Clients, nil
}

// A pair is the two numbers that a list has for a name.
type pair struct{ first, second int64 }

func (p pair) plus(other pair) pair { return pair{p.first + other.first, p.second + other.second} }

func (p pair) count() Count { return Count{Allowed: p.first - p.second, Refused: p.second} }

func (p pair) work() Work {
	return Work{Time: time.Duration(p.first) * time.Millisecond, Requests: p.second}
}

// A tally is the sum of some lists.
type tally struct {
	names         map[string]pair
	total, listed pair
}

func (r *Reader) tally(keys []string) (*tally, error) {
	t := &tally{names: map[string]pair{}}
	return t, r.read(keys, "all", func(_ int, text string) bool { return t.add(text) })
}

// add adds a list, and reports whether its text could be read.
func (t *tally) add(text string) bool {
	first, rest, _ := strings.Cut(text, "\n")
	head, ok := parseHead(first)
	for _, total := range head {
		t.total = t.total.plus(total)
	}
	for _, line := range lines(rest) {
		counts, quoted, _ := strings.Cut(line, `"`)
		n, _ := numbers(counts)
		name, err := strconv.Unquote(`"` + quoted)
		if len(n) != 3 || err != nil {
			return false
		}
		t.names[name] = t.names[name].plus(pair{n[0], n[1]})
		t.listed = t.listed.plus(pair{n[0], n[1]})
	}
	return ok
}

// parseHead reads the totals of the quarters from a list's first line.
func parseHead(line string) ([4]pair, bool) {
	n, _ := numbers(line)
	if len(n) != 9 {
		return [4]pair{}, line == ""
	}
	return [4]pair{{n[0], n[1]}, {n[2], n[3]}, {n[4], n[5]}, {n[6], n[7]}}, true
}

func (t *tally) list() List {
	l := List{Clients: map[string]Count{}, Total: t.total.count(), Unlisted: t.total.first - t.listed.first}
	for name, p := range t.names {
		l.Clients[name] = p.count()
	}
	return l
}

func (t *tally) timeList() TimeList {
	l := TimeList{Names: map[string]Work{}, Total: t.total.work(), Unlisted: t.total.work().Time - t.listed.work().Time}
	for name, p := range t.names {
		l.Names[name] = p.work()
	}
	return l
}
