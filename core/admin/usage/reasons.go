package usage

import (
	"time"

	"github.com/peakquota/peakquota/core/internal/report"
)

// Reasons split a client's refused requests by what is known of them.
type Reasons struct {
	Shed    int64
	NotShed int64
	Unknown int64 // the lists that would tell are cut
}

// tagged is what the refusals of some minutes say. They have room for far more clients than a list of the shed.
type tagged struct {
	byTag map[string]Reasons
	shed  int64 // of all tags
}

func (r *Reader) tagged(zone string, minutes []time.Time) (tagged, error) {
	t := tagged{byTag: map[string]Reasons{}}
	err := r.read(r.minuteKeys(zone+report.Refusals, minutes), "all", func(_ int, text string) bool { return t.add(text) })
	return t, err
}

// add adds a minute, and reports whether its text could be read.
func (t *tagged) add(text string) bool {
	for _, line := range lines(text) {
		l, ok := parseRefusals(line)
		if !ok {
			return false
		}
		for tag, count := range l.counts {
			known := t.byTag[tag]
			own := max(count-(l.sum-l.requests), 0) // The rest may be requests that other clients sent from this address.
			if l.reason == report.Shed {
				known.Shed, t.shed = known.Shed+own, t.shed+own
			} else {
				known.NotShed += own
			}
			t.byTag[tag] = known
		}
	}
	return true
}

// ReasonsOf takes a client's name in the lists, and the one that [Reader.History] takes. They differ with show_keys.
func (r *Ranking) ReasonsOf(name, publicName string) Reasons {
	refused, listed := r.Requests.Clients[name].Refused, r.Shed.Clients[name].Refused
	known, isTagged := r.tagged.byTag[report.Tag(publicName)]

	mostShed := listed + r.Shed.Unlisted
	if isTagged {
		mostShed = min(mostShed, known.Shed+max(r.Shed.Total.Refused-r.tagged.shed, 0))
	}
	mostNotShed := max(r.Requests.Total.Refused-r.Shed.Total.Refused, 0)

	known.Shed = max(known.Shed, listed, refused-mostNotShed)
	known.NotShed = min(max(known.NotShed, refused-max(mostShed, known.Shed)), mostNotShed)
	known.Unknown = max(refused-known.Shed-known.NotShed, 0)
	return known
}
