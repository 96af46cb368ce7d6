package core

import (
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
)

// These read an entry. They are written out where they are used, to spare Lua a call.
const (
	// peekLua reads the head of the entry at place in text, and sets found to its tag. It
	// raises an error if the entry is cut short.
	peekLua = `
local n1, n2, n3, tagLength, e1, e2, e3, e4, e5, e6, a1, a2, a3, a4, a5, a6,
  u1, u2, u3, u4, s1, s2, s3, s4, s5, p1, p2, p3, p4, p5 = byte(text, place, place + 29)
local logFrom = place + 30 + tagLength
local found, next = sub(text, place + 30, logFrom - 1), logFrom + n1*2^16 + n2*2^8 + n3
if next > #text + 1 then error('the record is cut short') end
local expiry = e1*2^40 + e2*2^32 + e3*2^24 + e4*2^16 + e5*2^8 + e6
`

	// numbersLua is that entry's at, used, span and part.
	numbersLua = `
a1*2^40 + a2*2^32 + a3*2^24 + a4*2^16 + a5*2^8 + a6,
                    u1*2^24 + u2*2^16 + u3*2^8 + u4,
          s1*2^32 + s2*2^24 + s3*2^16 + s4*2^8 + s5,
          p1*2^32 + p2*2^24 + p3*2^16 + p4*2^8 + p5`

	// takeLua takes the entry with a tag out of those that start at from in text, and leaves
	// text and from at the others. It sets expires, at, used, span, part and log, which are
	// blank if the entry is absent or has expired. Entries are put in the order they are
	// taken, so it is usually the first.
	takeLua = `
local place, expires, at, used, span, part, log = from, 0, 0, 0, 0, 0, ''
while place <= #text do` + peekLua + `
  if found == tag then
    if expiry > now then
      expires, at, used, span, part = expiry, ` + numbersLua + `
      if next > logFrom then log = sub(text, logFrom, next - 1) end
    end
    if place > from then text, next = sub(text, from, place - 1) .. sub(text, next), 1 end
    from = next
    break
  end
  place = next
end
`
)

// A headField is a number in an entry's head.
type headField struct {
	name  string // of the Lua that gives it
	width int    // in bytes
}

func headFields() []headField {
	return []headField{{"logLength", 3}, {"#tag", 1}, {"expires", 6}, {"at", 6}, {"used", 4}, {"span", 5}, {"part", 5}}
}

// bounds are the most that some fields of a head can be, by their names.
type bounds map[string]int64

// headLua returns the Lua that spells a head, with no arithmetic for bytes that are sure to
// be 0. A field of three bytes is char(n/2^16, n/2^8%256, n%256): char drops the fractions,
// and raises an error if the number is too large.
func headLua(most bounds) string {
	var bytes []string
	for _, field := range headFields() {
		bound, cut := policy.Forever, ""
		if known, ok := most[field.name]; ok {
			bound = known
		}
		for shift := 8 * (field.width - 1); shift >= 0; shift -= 8 {
			if bound>>uint(shift) == 0 {
				bytes = append(bytes, "0")
				continue
			}
			scale := ""
			if shift > 0 {
				scale = "/2^" + strconv.Itoa(shift)
			}
			bytes = append(bytes, field.name+scale+cut)
			cut = "%256"
		}
	}
	return "char(" + strings.Join(bytes, ", ") + ")"
}
