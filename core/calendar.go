package core

import (
	"encoding/binary"
	"strconv"
	"sync/atomic"

	"github.com/peakquota/peakquota/core/policy"
)

const (
	second int64 = 1000
	day          = 24 * 60 * 60 * second

	// outlookMargin is how far the store's clock may be from our guess of it
	// before a decision takes a second call.
	outlookMargin = 60 * second

	// horizon is where the search for a gap in a schedule ends. Schedules repeat
	// weekly, and summer time can swallow one week's gap.
	horizon = 15 * day
)

// A calendar cuts time into phases, so that neither store knows of time zones.
type calendar struct {
	limits  []*policy.Limit
	current atomic.Value // *outlook
}

// An outlook is the phases around some moment. The store's clock picks one.
type outlook struct {
	phases      []*phase
	wire        []string // the phases as the script reads them
	from, until int64    // the moments that it serves
}

// A phase is a stretch of time in which no limit starts, stops or starts afresh.
type phase struct {
	from, until int64
	terms       []*term // by limit index
	wire        string
}

// A term is all that a store needs to know of one limit during one phase.
type term struct {
	tag               string // names its entry in a record: the kind's initial and its name
	kind              policy.Kind
	active, shadow    bool
	count, span, size int64
	grain             int64  // what a window rounds its times up to
	start, end        int64  // a quota's period
	stops             int64  // when it next ceases to apply
	window            string // ends its member of the RateLimit-Policy field
}

// around returns an outlook that holds now, and a margin on either side.
func around(c *calendar, now int64) *outlook {
	if current := c.current.Load(); current != nil {
		o := current.(*outlook)
		if o.from <= now && now < o.until {
			return o
		}
	}
	return c.lookOut(now)
}

func (c *calendar) lookOut(now int64) *outlook {
	o := &outlook{}
	at := greater(now-outlookMargin, 0)
	for at <= now+outlookMargin {
		p := c.phaseAt(at)
		o.phases = append(o.phases, p)
		o.wire = append(o.wire, p.wire)
		at = p.until
	}
	o.from = lesser(o.phases[0].from+outlookMargin, now)
	o.until = lesser(o.phases[0].until+outlookMargin, at-outlookMargin)
	c.current.Store(o)
	return o
}

// phaseOf returns the phase that holds now, or nil.
func phaseOf(o *outlook, now int64) *phase {
	for _, p := range o.phases {
		if p.from <= now && now < p.until {
			return p
		}
	}
	return nil
}

func (c *calendar) phaseAt(now int64) *phase {
	p := &phase{until: policy.Forever}
	terms := ""
	for _, l := range c.limits {
		place := l.At(now)
		p.from = greater(p.from, place.From)
		p.until = lesser(p.until, place.Until)

		t := newTerm(l, place)
		t.stops = stopsAt(l, now)
		p.terms = append(p.terms, t)
		rest := binary.BigEndian.AppendUint64(nil, uint64(t.stops))
		rest[0] = asByte(t.active) // A time leaves these two bytes free.
		rest[1] = asByte(t.shadow)
		terms += spellEntry(t.tag, rest, t.end, t.start, t.size, t.span, t.count)
	}
	p.wire = spellEntry("", nil, p.until, p.from, 0, 0, 0) + terms
	return p
}

func newTerm(l *policy.Limit, place policy.Term) *term {
	t := &term{
		tag:    string(l.Kind)[:1] + l.Name,
		kind:   l.Kind,
		active: place.Active,
		shadow: l.Shadow,
		count:  l.Count,
		span:   l.Span.Milliseconds(),
		size:   l.Size,
		grain:  1,
		start:  greater(place.Start, 0),
		end:    place.End,
	}
	if t.size > exactWindow {
		t.grain = greater(t.span/exactWindow, 1)
	}
	// The time in which a client gets the whole size again.
	renewal := t.end - t.start
	if t.kind == policy.Window {
		renewal = t.span
	} else if t.kind == policy.Bucket {
		renewal = ceilDiv(t.size*t.span, t.count)
	}
	if renewal > 0 {
		t.window = ";w=" + strconv.FormatInt(ceilDiv(renewal, second), 10)
	}
	return t
}

// stopsAt returns the first moment from now on at which l does not apply.
func stopsAt(l *policy.Limit, now int64) int64 {
	if l.During == "" && l.Outside == "" {
		return policy.Forever
	}
	for at := now; at < now+horizon; {
		place := l.At(at)
		if !place.Active {
			return at
		}
		at = place.Until
	}
	return policy.Forever
}

// spellEntry writes what the script's read function reads.
func spellEntry(tag string, log []byte, numbers ...int64) string {
	head, widths := "", []int{3, 1, 6, 6, 4, 5, 5}
	for i, n := range append([]int64{int64(len(log)), int64(len(tag))}, numbers...) {
		head += spellNumber(n, widths[i])
	}
	return head + tag + string(log)
}

// spellNumber writes n in width bytes, big-endian.
func spellNumber(n int64, width int) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(n))[8-width:])
}

func asByte(set bool) byte {
	if set {
		return 1
	}
	return 0
}
