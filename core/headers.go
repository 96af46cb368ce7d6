package core

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
)

// The rate-limit headers, spelt as net/http does, to spare it the work.
const (
	policyHeader    = "Ratelimit-Policy"
	limitsHeader    = "Ratelimit"
	sizeHeader      = "X-Ratelimit-Limit"
	remainingHeader = "X-Ratelimit-Remaining"
	resetHeader     = "X-Ratelimit-Reset"
)

// Their places in a decision's values. The value of one that is not sent is empty.
const (
	policyField = iota
	limitsField
	remainingField
	resetField
	sizeField
	tagField // only in the script's reply: the tag of the limit that the last three describe
	fieldCount
)

// SetHeaders describes the limits that the request has met, in this zone and in
// earlier ones, replacing what h says of them. For a request that may not pass it
// adds Retry-After and Cache-Control.
func (d *Decision) SetHeaders(h http.Header) {
	values := d.values
	if d.Status != 0 {
		setRefusalHeaders(d, h)
		values = append([]string(nil), values...) // Requests share a refusal's, and a handler may edit h.
	}
	setHeaders(values, h)
}

func setHeaders(values []string, h http.Header) {
	if values == nil {
		return
	}
	if values[policyField] != "" {
		h[policyHeader] = values[0:1:1]
	}
	if values[limitsField] != "" {
		h[limitsHeader] = values[1:2:2]
	}
	if values[sizeField] != "" {
		h[remainingHeader] = values[2:3:3]
		h[resetHeader] = values[3:4:4]
		h[sizeHeader] = values[4:5:5]
	}
}

func setRefusalHeaders(d *Decision, h http.Header) {
	h["Cache-Control"] = []string{"no-store"}
	if d.RetryAfter > 0 {
		h["Retry-After"] = []string{strconv.FormatInt(d.RetryAfter, 10)}
	}
	dropEarlierHeaders(d, h)
}

// dropEarlierHeaders removes what an earlier zone said of room, which misleads on a refusal.
func dropEarlierHeaders(d *Decision, h http.Header) {
	if d.earlier != nil {
		for _, name := range []string{limitsHeader, sizeHeader, remainingHeader, resetHeader} {
			h.Del(name)
		}
	}
}

// A layout is what a claim's headers say, but for the numbers that change.
type layout struct {
	phase    *phase
	policies string // the RateLimit-Policy field
	limits   string // the format of the RateLimit field
	shown    []*shownLimit
}

// A shownLimit is a member of the RateLimit field.
type shownLimit struct {
	place      int // of its answer
	name, size string
	stops      int64 // no room is promised for later than this
}

// plainLayout returns the layout that all plain claims of c's selection and phase have.
func plainLayout(c *claim) *layout {
	if known := c.selection.plain.Load(); known != nil {
		if l := known.(*layout); l.phase == c.phase {
			return l
		}
	}
	return newPlainLayout(c.selection, c.phase)
}

func newPlainLayout(s *selection, p *phase) *layout {
	answers := make([]answer, len(s.limits))
	for i, l := range s.limits {
		if t := p.terms[l.index]; t.active {
			answers[i] = answer{state: charged, size: t.size}
		}
	}
	made := newLayout(&claim{selection: s, phase: p, answers: answers})
	s.plain.Store(made)
	return made
}

func newLayout(c *claim) *layout {
	made := &layout{phase: c.phase}
	var policies, limits []string
	for i, l := range c.selection.limits {
		a, t := &c.answers[i], c.phase.terms[l.index]
		if a.state == idle || l.shadow {
			continue
		}
		policies = append(policies, `"`+l.name+`";q=`+decimal(a.size)+t.window)
		if a.state == fits {
			continue
		}
		limits = append(limits, `"`+l.name+`";r=%d;t=%d`)
		shown := &shownLimit{place: i, name: l.name, size: decimal(a.size), stops: t.stops}
		if a.state == blocked {
			shown.stops = policy.Forever
		}
		made.shown = append(made.shown, shown)
	}
	made.policies = strings.Join(policies, ", ")
	made.limits = strings.Join(limits, ", ")
	return made
}

// describe finds the limit that d is to name, and fills in the layout. It cuts the
// answers' times short at their schedules' ends, so it is the last to read them.
func describe(d *Decision, l *layout) {
	answers, before := d.claim.answers, d.claim.now-(second-1) // so that waits round up
	gaps := make([]any, 0, 16)
	var named *shownLimit
	var tightest *answer
	for _, shown := range l.shown {
		a := &answers[shown.place]
		if a.at > shown.stops {
			a.at = shown.stops
		}
		gaps = append(gaps, a.remaining, (a.at-before)/second)
		if named == nil || tighter(a, tightest) {
			named = shown
			tightest = a
		}
	}
	if named == nil {
		return
	}
	d.Limit = named.name
	d.Remaining = tightest.remaining
	if d.headers == policy.NoHeaders {
		return
	}
	d.values = []string{
		l.policies, fmt.Sprintf(l.limits, gaps...),
		strconv.FormatInt(d.Remaining, 10), strconv.FormatInt((tightest.at+second-1)/second, 10), named.size,
	}
	if d.headers != policy.BothHeaders {
		dropHeaders(d)
	}
}

// tighter orders charged limits by what they have left, and otherwise by their waits.
func tighter(a, b *answer) bool {
	if a.state == charged && a.remaining != b.remaining {
		return a.remaining < b.remaining
	}
	return a.at > b.at
}

// adopt gives d the values that Redis has filled in.
func adopt(d *Decision, values []string) {
	remaining, _ := strconv.ParseInt(values[remainingField], 10, 64)
	d.values = values
	d.Remaining = remaining
	d.Limit = values[tagField][1:]
	if d.headers != policy.BothHeaders {
		dropHeaders(d)
	}
}

func dropHeaders(d *Decision) {
	if d.headers != policy.IETFHeaders {
		d.values[policyField] = ""
		d.values[limitsField] = ""
	}
	if d.headers != policy.XHeaders {
		d.values[sizeField] = ""
	}
}
