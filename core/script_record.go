package core

import (
	"strings"

	"github.com/peakquota/peakquota/core/redisconn"
)

// newScript returns a script that can read and write records. Its constants are written
// in, since in Lua each would cost every call an allocation.
//
// Yaegi: scripts are package variables, so what makes them must not read another.
func newScript(lua string) *redisconn.Script {
	constants := strings.NewReplacer(
		"LOOSE", "1", "PACKED", "2", "EMPTY", `'\1'`, "FIRST", "2", "OVERRIDE", "('!override')",
		"UNREADABLE", "'unreadable'", "NEWER", "'newer'",
		"EXACT_WINDOW", "1000", "MAX_DEBT", "2^52", "FOREVER", "2^47",
	)
	return redisconn.NewScript(constants.Replace(recordLua + lua))
}

// recordLua starts every script. It takes the time in ARGV[1]: Unix milliseconds, or ""
// for Redis's own.
//
// The scripts are plain Lua 5.1, without struct or bit, and their numbers stay below 2^53.
// Tables cost more than arithmetic there, so a record is never unpacked into one:
// a script takes the entries it wants, puts new ones, and keeps the rest as it came.
//
// An EMPTY record is the byte LOOSE, and its entries follow from FIRST. An entry is a
// head of 30 bytes, a tag and a log. The tag is a letter for the kind and then the limit's
// name, or starts with OVERRIDE. The head is big-endian numbers:
//
//	log length 3 | tag length 1 | expires 6 | at 6 | used 4 | span 5 | part 5
//
// A shortcut writes its own entries more tightly: see pack.go.
const recordLua = `
-- A lagging proxy's clock has not reached an expiry yet, so keys outlast it a little.
local now, slack = tonumber(ARGV[1]), 10000
if not now then
  local time = redis.call('TIME')
  now, slack = time[1] * 1000 + math.floor(time[2] / 1000), 0
end

-- save writes value and expiry in one command, since a script cannot roll back.
local lastExpiry, life -- most records of a batch have the same
local function save(key, text, expires)
  if expires <= now then return redis.call('DEL', key) end
  if expires ~= lastExpiry then lastExpiry, life = expires, string.format('%d', expires - now + slack) end
  redis.call('SET', key, text, 'PX', life)
end
`

// libraryLua is the part of Lua's library that is worth a variable.
const libraryLua = `
local byte, char, sub, find = string.byte, string.char, string.sub, string.find
`

// draftLua is what it takes to rewrite any record in any way. It follows libraryLua.
const draftLua = entriesLua + loosenLua + `
-- open returns the record at a key, loosened. For one that cannot be read, and must
-- not be written, it returns nil and the fault.
local function open(key)
  local text = redis.pcall('GET', key) or EMPTY
  if text.err then
    if not find(text.err, 'WRONGTYPE') then redis.call('GET', key) end -- to raise it
    return nil, UNREADABLE
  end
  local version = byte(text, 1)
  if version == LOOSE then return text end
  if version == PACKED then
    local sound, loose = pcall(loosen, text)
    if sound then return loose end
  end
  return nil, version and version > PACKED and version < 32 and NEWER or UNREADABLE
end

-- read returns an entry's tag, where its log and the next entry start, and its numbers.
local function read(text, place)` + peekLua + `
  return found, logFrom, next, expiry, ` + numbersLua + `
end

-- The record that is being written, its last piece, and when its last entry expires.
local pieces, last, latest = {EMPTY, '', '', '', '', '', '', '', '', '', '', '', '', ''}, 1, 0

local function begin() last, latest = 1, 0 end

local function put(tag, expires, at, used, span, part, log)
  local logLength = #log
  pieces[last + 1], pieces[last + 2], pieces[last + 3], last = ` + headLua + `, tag, log, last + 3
  if expires > latest then latest = expires end
end

-- finish adds the entries that were not taken. It returns the record and its expiry.
local function finish(text, from)
  local rest, expires = '', 0
  if from <= #text then rest, expires = unexpired(text, from) end
  pieces[last + 1] = rest
  return table.concat(pieces, '', 1, last + 1), expires > latest and expires or latest
end
`
