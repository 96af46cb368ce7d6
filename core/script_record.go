package core

import (
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
)

// luaConstants are written into the scripts, where each variable would cost every call an allocation.
var luaConstants = strings.NewReplacer(
	"FORMAT", "1", "EMPTY", `'\1'`, "FIRST", "2", "OVERRIDE", "('!override')",
	"UNREADABLE", "'unreadable'", "NEWER", "'newer'",
	"EXACT_WINDOW", "1000", "MAX_DEBT", "2^52", "FOREVER", "2^47",
)

// newScript returns a script that can read and write records.
func newScript(lua string) *redisconn.Script {
	return redisconn.NewScript(luaConstants.Replace(recordLua + lua))
}

// recordLua starts every script. It takes the time in ARGV[1]: Unix milliseconds, or ""
// for Redis's own.
//
// The scripts are plain Lua 5.1, without struct or bit, and their numbers stay below 2^53.
// Tables cost more than arithmetic there, so a record is never unpacked into one:
// a script takes the entries it wants, puts new ones, and keeps the rest as it came.
//
// An EMPTY record is the byte FORMAT, and its entries follow from FIRST. An entry is a
// head of 30 bytes, a tag and a log. The tag is a letter for the kind and then the limit's
// name, or starts with OVERRIDE. The head is big-endian numbers:
//
//	log length 3 | tag length 1 | expires 6 | at 6 | used 4 | span 5 | part 5
const recordLua = `
local byte, char, sub, format, concat = string.byte, string.char, string.sub, string.format, table.concat

-- A lagging proxy's clock has not reached an expiry yet, so keys outlast it a little.
local now, slack = tonumber(ARGV[1]), 10000
if not now then
  local time = redis.call('TIME')
  now, slack = time[1] * 1000 + math.floor(time[2] / 1000), 0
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
  return concat(kept), latest
end

-- save writes value and expiry in one command, since a script cannot roll back.
local lastExpiry, life -- most records of a batch have the same
local function save(key, text, expires)
  if expires <= now then return redis.call('DEL', key) end
  if expires ~= lastExpiry then lastExpiry, life = expires, format('%d', expires - now + slack) end
  redis.call('SET', key, text, 'PX', life)
end
`

// draftLua is what it takes to rewrite any record in any way.
var draftLua = `
-- open returns the record at a key. For one that cannot be read, and must not be
-- written, it returns nil and the fault.
local function open(key)
  local text = redis.pcall('GET', key) or EMPTY
  if text.err then
    if not string.find(text.err, 'WRONGTYPE') then redis.call('GET', key) end -- to raise it
    return nil, UNREADABLE
  end
  local version = byte(text, 1)
  if version == FORMAT then return text end
  return nil, version and version > FORMAT and version < 32 and NEWER or UNREADABLE
end

-- read returns an entry's tag, where its log and the next entry start, and its numbers.
local function read(text, place)` + peekLua + `
  return found, logFrom, next, expiry, ` + numbersLua + `
end

local function take(text, from, tag)` + takeLua + `
  return text, from, expires, at, used, span, part, log
end

-- The record that is being written, its last piece, and when its last entry expires.
local pieces, last, latest = {EMPTY, '', '', '', '', '', '', '', '', '', '', '', ''}, 1, 0

local function begin() last, latest = 1, 0 end

local function put(tag, expires, at, used, span, part, log)
  local logLength = #log
  pieces[last + 1], pieces[last + 2], pieces[last + 3], last = ` + headLua(anyEntry) + `, tag, log, last + 3
  if expires > latest then latest = expires end
end

-- finish adds the entries that were not taken. It returns the record and its expiry.
local function finish(text, from)
  local rest, expires = '', 0
  if from <= #text then rest, expires = unexpired(text, from) end
  pieces[last + 1] = rest
  return concat(pieces, '', 1, last + 1), expires > latest and expires or latest
end
`

// These are written out where they are used, to spare Lua a call.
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

	// takeLua takes the entry with a tag out of those that start at from in text. It is
	// blank if absent or expired. Entries are put in the order they are taken, so it is
	// usually the first.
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

var headFields = []headField{{"logLength", 3}, {"#tag", 1}, {"expires", 6}, {"at", 6}, {"used", 4}, {"span", 5}, {"part", 5}}

// bounds are the most that some fields of a head can be, by their names.
type bounds map[string]int64

var anyEntry = bounds{}

// headLua returns the Lua that spells a head, with no arithmetic for bytes that are sure to
// be 0. A field of three bytes is char(n/2^16, n/2^8%256, n%256): char drops the fractions,
// and raises an error if the number is too large.
func headLua(most bounds) string {
	var bytes []string
	for _, field := range headFields {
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
