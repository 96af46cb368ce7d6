package core

import (
	"strconv"
	"strings"
	"text/template"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
)

const (
	// maxShortcuts is how many of a policy's selections get one, as Redis keeps every script.
	maxShortcuts = 16

	// maxShortcutLimits keeps a shortcut within the 200 registers of a Lua function.
	maxShortcutLimits = 8

	lastReset = 9999999999 // the last Unix second of ten digits
)

// A shortcut is a grant script that decides any claim, and the plain claims of one
// selection in one phase for less. A call uses that of its first claim.
type shortcut struct {
	phase  *phase
	script *redisconn.Script
	expand *strings.Replacer // the shorthand in its replies

	// times are those that the script needs of the phase, in 6 bytes each. They are kept
	// out of it, so that all phases in which the same limits apply have one script.
	times string
}

var noShortcut = &shortcut{script: newGrantScript(noShortcutSetupLua, ""), expand: strings.NewReplacer()}

// shortcutFor returns the shortcut for c's selection, should p be the phase.
func shortcutFor(c *claim, p *phase) *shortcut {
	if c.mode != takeAll || !c.selection.earnsShortcut {
		return noShortcut
	}
	if known := c.selection.shortcut.Load(); known != nil {
		if s := known.(*shortcut); s.phase == p {
			return s
		}
	}
	return newShortcut(c.selection, p)
}

func newShortcut(s *selection, p *phase) *shortcut {
	made := &shortcut{phase: p, script: noShortcut.script, expand: noShortcut.expand}
	if o := outline(s, p); o != nil {
		made.script = newGrantScript(fillIn(shortcutSetupLua, o), fillIn(shortcutLua, o))
		made.times = o.Times
		made.expand = expander(o.shorthand)
	}
	s.shortcut.Store(made)
	return made
}

func fillIn(t *template.Template, o *shortcutOutline) string {
	lua := &strings.Builder{}
	_ = t.Execute(lua, o) // The templates fit every outline.
	return lua.String()
}

// A shortcutOutline is what shortcutLua is filled in with.
type shortcutOutline struct {
	Wire    string // the selection's, escaped for Lua
	Cost    int64
	Times   string
	Offsets []int // of each time; the first two are the phase's bounds
	Records []*recordOutline
	Shown   []*limitOutline // the limits that headers show

	shorthand    *shorthand
	Then         string // what stands between a member's two numbers
	Least, Reset *numeral
}

type recordOutline struct {
	N       int   // the place of its key among the claim's, from 1
	Earlier []int // the places before it
	Limits  []*limitOutline

	// A held record is written when the script ends. That pays for a key that claims share,
	// and leaves a shortcut one write at most, so that a failed one has changed nothing.
	Held bool

	Heading, Bytes, Numbers string // of its pack, in Lua
	NumbersFrom, LogsFrom   int
	Clock                   *packedNumber
}

type limitOutline struct {
	N                 int
	Tag               string
	Size, Span, Count int64
	Logs, Shown       bool
	Packed            *packedEntry
	term              *term

	Algorithm, Period, Stops string // Lua

	Member, Named string // what starts its member of RateLimit, and ends a line that names it
	Left, More    *numeral
}

var algorithms = map[policy.Kind]string{policy.Window: windowLua, policy.Bucket: bucketLua, policy.Quota: quotaLua}

// outline returns nil if the selection can have no shortcut in that phase.
func outline(s *selection, p *phase) *shortcutOutline {
	o := &shortcutOutline{Wire: escapeLua(s.wire[takeAll]), Cost: s.cost}
	addTime(o, p.from)
	addTime(o, p.until)
	var places []int
	for slot, k := range s.keys {
		o.Records = append(o.Records, &recordOutline{N: slot + 1, Earlier: places, Held: slot > 0 || k.breadth == everyone})
		places = append(places, slot+1)
	}

	for i, l := range s.limits {
		t := p.terms[l.index]
		if !t.active {
			continue
		}
		one := &limitOutline{
			N: i, Tag: t.tag, Size: t.size, Span: t.span, Count: t.count,
			Logs: t.kind == policy.Window, Shown: !l.shadow, term: t, Algorithm: algorithms[t.kind],
		}
		if t.kind == policy.Quota {
			one.Period = addTime(o, t.start) + ", " + addTime(o, t.end)
		}
		if t.stops != policy.Forever {
			one.Stops = addTime(o, t.stops)
		}
		record := o.Records[s.slots[i]]
		record.Limits = append(record.Limits, one)
		if !l.shadow {
			o.Shown = append(o.Shown, one)
		}
	}
	if o.Shown == nil {
		return nil
	}
	for _, record := range o.Records {
		if !layOut(record) {
			return nil
		}
	}
	abbreviate(o)
	return o
}

// abbreviate gives the line of a plain claim its shorthand.
func abbreviate(o *shortcutOutline) {
	o.shorthand = newShorthand()
	least, before := policy.Forever, "\t"
	for _, l := range o.Shown {
		l.Member = addPhrase(o.shorthand, before+`"`+l.Tag[1:]+`";r=`)
		l.Named = addPhrase(o.shorthand, "\t"+decimal(l.Size)+"\t"+l.Tag)
		l.Left = newNumeral("left"+strconv.Itoa(l.N), l.Size-1)
		l.More = newNumeral("more"+strconv.Itoa(l.N), ceilDiv(longestLife(l.term), second))
		least = lesser(least, l.Size-1)
		before = ", "
	}
	o.Then = addPhrase(o.shorthand, ";t=")
	o.Least = newNumeral("least", least)
	o.Reset = newNumeral("reset", lastReset)
}

// layOut gives a record's limits their pack, and reports whether a shortcut has room for it.
func layOut(r *recordOutline) bool {
	p := &pack{}
	r.Clock = addNumber(p, "clock", timeWidth)
	for _, l := range r.Limits {
		l.Packed = addEntry(p, l.term)
	}
	r.Heading = escapeLua(heading(p))
	r.Bytes = strings.Join(p.bytes, ", ")
	r.Numbers = spellBytesLua(p)
	r.NumbersFrom = len(heading(p)) + 1
	r.LogsFrom = r.NumbersFrom + len(p.bytes)
	return len(p.bytes) <= maxPackBytes
}

func escapeLua(text string) string {
	escaped := ""
	for _, b := range []byte(text) {
		escaped += `\` + strconv.Itoa(int(b))
	}
	return escaped
}

// addTime returns the Lua that reads the time.
func addTime(o *shortcutOutline, at int64) string {
	o.Offsets = append(o.Offsets, len(o.Times)+1)
	o.Times += spellNumber(at, timeWidth)
	return "times[" + strconv.Itoa(len(o.Offsets)) + "]"
}
