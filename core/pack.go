package core

import (
	"math/bits"
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
)

// Most of a script's work is turning bytes into numbers and back. So a shortcut keeps its
// entries in a pack, where one call reads them all, and no number is wider than its limit
// needs. A pack starts a record, and the record's other entries follow it:
//
//	PACKED | length of the shape 2 | length of the numbers 1 | shape | numbers | logs
//
// The shape gives, for each entry, the length of its tag, the widths of its six numbers,
// and the tag. The numbers are a clock of 6 bytes, and then each entry's
//
//	log length | expires, less the clock | at, less the clock | used | span | part
//
// Only the shortcut that writes a shape reads it as it is. All else loosens it first.
const (
	packedFormat = 2
	timeWidth    = 6

	// maxPackBytes bounds a pack's numbers, and bytesPerCall the arguments of a call of
	// char. Each takes one of the 200 registers of a Lua function.
	maxPackBytes = 80
	bytesPerCall = 36
)

const loosenLua = `
-- loosen returns a record with its pack, if it has one, spelt as entries. It raises an
-- error if the pack is damaged.
local function loosen(text)
  local version, s1, s2, count = byte(text, 1, 4)
  if version ~= PACKED then return text end
  local place, numbersFrom = 5, 5 + s1*2^8 + s2
  local logFrom = numbersFrom + count
  local bytes, done = {byte(text, numbersFrom, logFrom - 1)}, 0
  local function number(width)
    local n = 0
    for i = done + 1, done + width do n = n * 256 + bytes[i] end
    done = done + width
    return n
  end

  local clock, loose = number(6), EMPTY
  while place < numbersFrom do
    local tagLength, w1, w2, w3, w4, w5, w6 = byte(text, place, place + 6)
    local tag, logLength = sub(text, place + 7, place + 6 + tagLength), number(w1)
    local expires, at, used, span, part = clock + number(w2), clock + number(w3), number(w4), number(w5), number(w6)
    loose = loose .. ` + headLua + ` .. tag .. sub(text, logFrom, logFrom + logLength - 1)
    place, logFrom = place + 7 + tagLength, logFrom + logLength
  end
  if place > numbersFrom or done < count or logFrom > #text + 1 then error('the pack is damaged') end
  return loose .. sub(text, logFrom)
end
`

// A pack lays out the entries of some limits, and gives the Lua that reads and writes them.
// That keeps the bytes of the numbers in variables: b1, b2 and so on.
type pack struct {
	shape string
	bytes []string
}

// A packedNumber is the Lua for one number of a pack.
type packedNumber struct {
	Value     string // from its bytes
	Overflows string // whether the variable of its name is too large for them
	Store     string // sets them from that variable
}

// A packedEntry has an entry's life and lead: its expires and at, less the pack's clock.
type packedEntry struct {
	LogLength, Life, Lead, Used, Span, Part *packedNumber
}

// addEntry makes room for a limit's entry as it is after a charge. That has fitted, so no
// more is used than the size, and a window's newest charge is among that.
func addEntry(p *pack, t *term) *packedEntry {
	var logLength, lead, span, part int64
	life := longestLife(t)
	if t.kind == policy.Window {
		logLength, lead, span, part = 1<<16-1, t.grain-1, life, t.size
	} else if t.kind == policy.Bucket {
		span, part = t.span, t.span-1
	}

	p.shape += spellNumber(int64(len(t.tag)), 1)
	var all []*packedNumber
	names := []string{"logLength", "life", "lead", "used", "span", "part"}
	for i, most := range []int64{logLength, life, lead, t.size, span, part} {
		width := (bits.Len64(uint64(most)) + 7) / 8
		p.shape += spellNumber(int64(width), 1)
		all = append(all, addNumber(p, names[i], width))
	}
	p.shape += t.tag
	return &packedEntry{LogLength: all[0], Life: all[1], Lead: all[2], Used: all[3], Span: all[4], Part: all[5]}
}

// longestLife is the most milliseconds that a charge to the limit can last.
func longestLife(t *term) int64 {
	switch t.kind {
	case policy.Window:
		return t.span + t.grain - 1
	case policy.Bucket:
		return lesser(ceilDiv(t.size*t.span, t.count), policy.Forever)
	default:
		return 32 * day // for any period, so that all have one script
	}
}

// addNumber makes room for a number. One of two bytes has the value b1*2^8 + b2, and is
// stored by b1 = n/2^8; b2 = n%256, as char drops the fractions.
func addNumber(p *pack, name string, width int) *packedNumber {
	n := &packedNumber{Value: "0", Overflows: name + " >= 2^" + strconv.Itoa(8*width)}
	var terms []string
	cut := ""
	for shift := 8 * (width - 1); shift >= 0; shift -= 8 {
		b, times, over := "b"+strconv.Itoa(len(p.bytes)+1), "", ""
		if shift > 0 {
			times, over = "*2^"+strconv.Itoa(shift), "/2^"+strconv.Itoa(shift)
		}
		p.bytes = append(p.bytes, b)
		terms = append(terms, b+times)
		n.Value = "(" + strings.Join(terms, " + ") + ")"
		n.Store += b + " = " + name + over + cut + "; "
		cut = "%256"
	}
	return n
}

// heading returns all that precedes the pack's numbers.
func heading(p *pack) string {
	return spellNumber(packedFormat, 1) + spellNumber(int64(len(p.shape)), 2) + spellNumber(int64(len(p.bytes)), 1) + p.shape
}

// spellBytesLua returns the Lua that makes a string of the pack's bytes.
func spellBytesLua(p *pack) string {
	var calls []string
	for from := 0; from < len(p.bytes); from += bytesPerCall {
		until := lesser(int64(from+bytesPerCall), int64(len(p.bytes)))
		calls = append(calls, "char("+strings.Join(p.bytes[from:until], ", ")+")")
	}
	return strings.Join(calls, " .. ")
}
