package core

// These read and write an entry's head. They are written out where they are used, to spare
// Lua a call.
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

	// headLua spells a head. char drops the fractions.
	headLua = `char(logLength/2^16, logLength/2^8%256, logLength%256, #tag,
  expires/2^40, expires/2^32%256, expires/2^24%256, expires/2^16%256, expires/2^8%256, expires%256,
  at/2^40, at/2^32%256, at/2^24%256, at/2^16%256, at/2^8%256, at%256,
  used/2^24, used/2^16%256, used/2^8%256, used%256,
  span/2^32, span/2^24%256, span/2^16%256, span/2^8%256, span%256,
  part/2^32, part/2^24%256, part/2^16%256, part/2^8%256, part%256)`
)

// entriesLua finds entries in a record.
const entriesLua = `
-- take takes the entry with a tag out of those that start at from in text. It returns the
-- others likewise, and the entry, which is blank if it is absent or has expired. Entries
-- are put in the order they are taken, so it is usually the first.
local function take(text, from, tag)
  local place = from
  while place <= #text do` + peekLua + `
    if found == tag then
      local others, start = text, next
      if place > from then others, start = sub(text, from, place - 1) .. sub(text, next), 1 end
      if expiry <= now then return others, start, 0, 0, 0, 0, 0, '' end
      return others, start, expiry, ` + numbersLua + `, next > logFrom and sub(text, logFrom, next - 1) or ''
    end
    place = next
  end
  return text, from, 0, 0, 0, 0, 0, ''
end

-- unexpired returns the entries from place on that have not expired, known or not, and
-- when the last of them does.
local function unexpired(text, place)
  local kept, latest = {}, 0
  while place <= #text do` + peekLua + `
    if expiry > now then
      kept[#kept + 1] = sub(text, place, next - 1)
      if expiry > latest then latest = expiry end
    end
    place = next
  end
  return table.concat(kept), latest
end
`
