// Package traffic reports a zone's requests: the clients and routes that have the most, and the hours
// of the day in which they come.
package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
)

// A Span is a period as the user wrote it, with --since and --until.
type Span struct {
	Since, Until string
	Length       string // of a period without Since
}

// A period is the time that top or usage looks at.
type period struct {
	from, now time.Time
	until     time.Time     // zero if the period goes on to now
	lead      time.Duration // how far the latest of the replicas' clocks is ahead of now
}

// Now returns the time by a zone's replicas, in its timezone.
func Now(z *live.Zone) time.Time { return present(z, z.Location()).now }

// present returns a period that has no start yet. Replicas count by their own clocks, so now is the earliest of those.
func present(z *live.Zone, location *time.Location) period {
	behind, ahead := z.Skew()
	return period{now: time.Now().Add(behind).In(location), lead: ahead - behind}
}

// last returns the last moment of the period.
func (p period) last() time.Time {
	if p.until.IsZero() {
		return p.now.Add(p.lead)
	}
	return p.until.Add(-time.Millisecond)
}

// widened returns the period with the ends that were read.
func (p period) widened(from, until time.Time) period {
	p.from = from
	if !p.until.IsZero() {
		p.until = until
	}
	return p
}

// String writes "since Sat 12:00" or "from Sat 12:00 to Sat 14:00".
func (p period) String() string {
	if p.until.IsZero() {
		return "since " + display.Moment(p.from, p.now)
	}
	return "from " + display.Moment(p.from, p.now) + " to " + display.Moment(p.until, p.now)
}

// at reads the span. Times of day and dates are in now's timezone.
func (f *Span) at(p period) (period, error) {
	now, oldest := p.now, p.now.Add(-usage.Retention)
	end, err := readMoment("until", cmp.Or(f.Until, "now"), now)
	if err != nil {
		return p, err
	}
	if end.Before(now) {
		p.until = end
	} else {
		end = now
	}
	if f.Since == "" {
		length, _ := policy.ParseDuration(f.Length) // a constant of ours
		if p.from = end.Add(-length); p.from.Before(oldest) {
			p.from = oldest
		}
	} else if p.from, err = readMoment("since", f.Since, now); err != nil {
		return p, err
	}
	switch {
	case p.from.Before(oldest) || !end.After(oldest):
		return p, errors.New("--since and --until can go back up to 8d, which is how long usage is kept")
	case p.from.After(now):
		return p, errors.New(`--since is in the future; for the day before, write "yesterday 12:00"`)
	case !p.from.Before(end):
		return p, fmt.Errorf("--since (%s) must be before --until (%s)", display.Moment(p.from, now), display.Moment(end, now))
	}
	return p, nil
}

var momentLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

func readMoment(flag, text string, now time.Time) (time.Time, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), " "))
	if text == "now" {
		return now, nil
	}
	if ago, err := policy.ParseDuration(strings.TrimSuffix(text, " ago")); err == nil {
		return now.Add(-ago), nil
	}
	today, yesterday := now.Format(time.DateOnly), now.AddDate(0, 0, -1).Format(time.DateOnly)
	text = strings.ToUpper(strings.NewReplacer("today", today, "yesterday", yesterday, " ", "T").Replace(text))
	for _, layout := range momentLayouts {
		for _, day := range []string{"", today + "T"} {
			if moment, err := time.ParseInLocation(layout, day+text, now.Location()); err == nil {
				return moment, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf(`--%s takes a time such as 2h, 12:00, "yesterday 12:00" or "2027-01-05 12:00"`, flag)
}
