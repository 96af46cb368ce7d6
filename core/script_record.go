package core

// recordLua reads and writes records. Every script starts with it, and takes the
// time in ARGV[1]: Unix milliseconds, or "" for Redis's own.
//
// It is plain Lua 5.1, without struct or bit, and its numbers stay below 2^53.
// Tables cost more than arithmetic there, so a record is never unpacked into one:
// a script takes the entries it wants, puts new ones, and keeps the rest as it came.
const recordLua = `
local byte, char, sub, format, concat = string.byte, string.char, string.sub, string.format, table.concat

local FORMAT, UNREADABLE, NEWER = 1, 'unreadable', 'newer'

-- A lagging proxy's clock has not reached an expiry yet, so keys outlast it a little.
local now, slack = tonumber(ARGV[1]), 10000
if not now then
  local time = redis.call('TIME')
  now, slack = time[1] * 1000 + math.floor(time[2] / 1000), 0
end

-- A record is FORMAT and its entries. An entry is a head of 30 bytes, a tag and a log.
-- The tag is a letter for the kind and then the limit's name, or starts with
-- OVERRIDE. The head is big-endian numbers:
--
--   log length 3 | tag length 1 | expires 6 | at 6 | used 4 | span 5 | part 5
local EMPTY, FIRST, OVERRIDE = char(FORMAT), 2, '!override'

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

-- read returns an entry's tag, where its log and the next entry start, and its
-- numbers. It raises an error if the entry is cut short.
local function read(text, start)` + readLua + `
  return tag, logFrom, next, expires, at, used, span, part
end

-- take looks for a tag among the entries that start at from. It returns the other
-- entries, as a text and a start, and then this one: blank if absent or expired.
-- Entries are put in the order they are taken, so it is usually the first.
local function take(text, from, wanted)
  local start = from
  while start <= #text do` + readLua + `
    if tag == wanted then
      local log = next > logFrom and sub(text, logFrom, next - 1) or ''
      if start > from then text, next = sub(text, from, start - 1) .. sub(text, next), 1 end
      if expires <= now then return text, next, 0, 0, 0, 0, 0, '' end
      return text, next, expires, at, used, span, part, log
    end
    start = next
  end
  return text, from, 0, 0, 0, 0, 0, ''
end

-- The record that is being written, its last piece, and when its last entry expires.
local pieces, last, latest = {EMPTY, '', '', '', '', '', '', '', '', '', '', '', ''}, 1, 0

local function begin() last, latest = 1, 0 end

local function put(tag, expires, at, used, span, part, log)
  local logLength = #log
  pieces[last + 1], pieces[last + 2], pieces[last + 3], last = ` + headLua + `, tag, log, last + 3
  if expires > latest then latest = expires end
end

-- finish adds the entries that were not taken and have not expired, known or not.
-- It returns the record and its expiry.
local function finish(text, from)
  while from <= #text do
    local _, _, next, expires = read(text, from)
    if expires > now then
      pieces[last + 1], last = sub(text, from, next - 1), last + 1
      if expires > latest then latest = expires end
    end
    from = next
  end
  return concat(pieces, '', 1, last), latest
end

-- save writes value and expiry in one command, since a script cannot roll back.
local lastExpiry, life -- most records of a batch have the same
local function save(key, text, expires)
  if expires <= now then return redis.call('DEL', key) end
  if expires ~= lastExpiry then lastExpiry, life = expires, format('%d', expires - now + slack) end
  redis.call('SET', key, text, 'PX', life)
end
`

// readLua reads the head and the tag of the entry at start in text. It and headLua are
// written out where they are used, to spare Lua a call.
const readLua = `
local n1, n2, n3, tagLength, e1, e2, e3, e4, e5, e6, a1, a2, a3, a4, a5, a6,
  u1, u2, u3, u4, s1, s2, s3, s4, s5, p1, p2, p3, p4, p5 = byte(text, start, start + 29)
local logFrom = start + 30 + tagLength
local tag, next = sub(text, start + 30, logFrom - 1), logFrom + n1*2^16 + n2*2^8 + n3
if next > #text + 1 then error('the record is cut short') end
local expires = e1*2^40 + e2*2^32 + e3*2^24 + e4*2^16 + e5*2^8 + e6
local at      = a1*2^40 + a2*2^32 + a3*2^24 + a4*2^16 + a5*2^8 + a6
local used    =                     u1*2^24 + u2*2^16 + u3*2^8 + u4
local span    =           s1*2^32 + s2*2^24 + s3*2^16 + s4*2^8 + s5
local part    =           p1*2^32 + p2*2^24 + p3*2^16 + p4*2^8 + p5
`

// headLua is the head of an entry, from variables of its fields' names. char drops the fractions.
const headLua = `char(logLength/2^16, logLength/2^8%256, logLength%256, #tag,
  expires/2^40, expires/2^32%256, expires/2^24%256, expires/2^16%256, expires/2^8%256, expires%256,
       at/2^40,      at/2^32%256,      at/2^24%256,      at/2^16%256,      at/2^8%256,      at%256,
                                         used/2^24,    used/2^16%256,    used/2^8%256,    used%256,
                       span/2^32,    span/2^24%256,    span/2^16%256,    span/2^8%256,    span%256,
                       part/2^32,    part/2^24%256,    part/2^16%256,    part/2^8%256,    part%256)`
