package usage

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/internal/report"
)

// A Reason is why requests were refused.
type Reason string

// The reasons.
const (
	ByLimit     Reason = "limit"
	ByBan       Reason = "ban"
	ByShedding  Reason = "shed"
	ByBlock     Reason = "block"
	ByClosure   Reason = "closed"    // an override has closed the path
	ByAmbiguity Reason = "ambiguous" // the key or the path could be read in two ways
	ByOutage    Reason = "outage"    // on_error deny
)

var reasons = map[string]Reason{
	report.Shed: ByShedding, report.Blocked: ByBlock, report.Closed: ByClosure, report.Ambiguous: ByAmbiguity, report.Outage: ByOutage,
}

// A Refusal is the requests of one client that were refused in one minute, for one reason.
type Refusal struct {
	Minute   time.Time
	Reason   Reason
	Limit    string // with ByLimit and ByBan
	Requests int64
}

// A History is the refusals of one client.
type History struct {
	From     time.Time
	Refusals []Refusal // oldest first

	// Cut has the minutes in which more clients were refused than are kept, and HourlyOnly is how many requests replicas
	// of 11a4921 refused without saying whose. Either means that the client may have had more refusals.
	Cut        []time.Time
	HourlyOnly int64
}

// History returns a client's refusals and sheds from the minute that holds from to the one that holds to. Those
// of an address include the requests that it sent with a key, if a limit or a block for the address refused them.
func (r *Reader) History(zone, client string, from, to time.Time) (*History, error) {
	quarters, err := r.quarters(zone, from, to)
	if err != nil {
		return nil, err
	}
	h := &History{From: from.Truncate(time.Minute)}
	var starts []time.Time
	var refused []int64
	for _, q := range quarters {
		if overlaps(q.total.Start, QuarterHour, from, to) {
			h.HourlyOnly += q.hourlyOnly.Refused
		}
		for _, minute := range q.minutes {
			if n := minute.Refused + minute.Shed; n > 0 && overlaps(minute.Start, time.Minute, from, to) {
				starts, refused = append(starts, minute.Start), append(refused, n)
			}
		}
	}
	tag := report.Tag(client)
	return h, r.read(r.minuteKeys(zone+report.Refusals, starts), "all", func(i int, text string) bool {
		return h.addMinute(starts[i], refused[i], text, tag)
	})
}

// addMinute reads a minute in which so many requests were refused, and reports whether it could.
func (h *History) addMinute(minute time.Time, refused int64, text, tag string) bool {
	cut := false
	for _, line := range slices.Sorted(slices.Values(lines(text))) {
		l, ok := parseRefusals(line)
		if !ok {
			return false
		}
		if own := l.counts[tag]; own > 0 {
			h.Refusals = append(h.Refusals, refusalFor(l.reason, minute, own))
		}
		cut = cut || l.listed < l.sum
		refused -= l.requests
	}
	if cut || refused > 0 {
		h.Cut = append(h.Cut, minute)
	}
	return true
}

// A refusalLine is a minute's refusals for one reason, as [report.Refusals] describes them.
type refusalLine struct {
	reason                string
	sum, listed, requests int64
	counts                map[string]int64 // by tag
}

func parseRefusals(line string) (refusalLine, bool) {
	entries := strings.Split(line, ",")
	reason, head, _ := strings.Cut(entries[0], " ")
	sums, _ := numbers(head)
	if len(sums) != 2 {
		return refusalLine{}, false
	}
	l := refusalLine{reason: reason, sum: sums[0], requests: sums[1], counts: make(map[string]int64, len(entries))}
	for _, entry := range entries[1:] {
		count, err := strconv.ParseInt(entry[min(len(entry), report.TagLength):], 10, 64)
		if err != nil {
			return refusalLine{}, false
		}
		l.counts[entry[:report.TagLength]] += count
		l.listed += count
	}
	return l, true
}

func refusalFor(stored string, minute time.Time, requests int64) Refusal {
	r := Refusal{Minute: minute, Reason: reasons[stored], Requests: requests}
	if limit, banned := strings.CutSuffix(stored, report.BanSuffix); banned {
		r.Reason, r.Limit = ByBan, limit
	} else if r.Reason == "" {
		r.Reason, r.Limit = ByLimit, stored
	}
	return r
}
