package core

// These are the algorithms of entry.go, where their contracts are. Each is the body of a
// function, so that try in limitsLua and a shortcut can both hold it. It is given
//
//	size, length, count, start, finish   the limit, and a quota's period
//	cost
//	expires, at, used, span, part, log   the entry
//
// It brings the entry up to now and charges it, if there is room. It sets free to the units
// that were, more to when there will be more, and all to when all will be free. A window
// sets added to what is to follow its log, which spares Lua a copy of that.
const (
	windowLua = `
local next, units, gap = 1, 0, 0
if at + length <= now then
  used, span, part, log = 0, 0, 0, ''
elseif at - span + length <= now then
  repeat
    units, next = readVarint(log, next)
    gap, next = readVarint(log, next)
    used, span = used - units, span - gap
  until at - span + length > now
  log, next = sub(log, next), 1
end

free = size - used
if free < cost then
  local logged, lacking = at - span, cost - free
  while lacking > 1 and next <= #log do
    units, next = readVarint(log, next)
    if units >= lacking then break end
    gap, next = readVarint(log, next)
    logged, lacking = logged + gap, lacking - units
  end
  more = logged + length
else
  local stamp = now
  if size > EXACT_WINDOW and length >= 2 * EXACT_WINDOW then
    local grain = math.floor(length / EXACT_WINDOW)
    stamp = ceil(now / grain) * grain
  end
  if stamp > at then
    if used > 0 then added, span, part = spellCharge(part, stamp - at), span + stamp - at, 0 end
    at = stamp
  end
  used, part, more = used + cost, part + cost, at - span + length
end
all = at + length
`

	bucketLua = `
local debt = used * length + part
if span ~= length and span > 0 then
  debt = math.min(used + ceil(part / span), math.max(size, math.floor(MAX_DEBT / length))) * length
end
if now > at then
  debt, at = debt - (now - at) * count, now
  if debt < 0 then debt = 0 end
end

free = size - ceil(debt / length)
local wanted = cost
if free >= cost then debt, wanted = debt + cost * length, free - cost + 1 end
more, all = at + ceil((debt - (size - wanted) * length) / count), at + ceil(debt / count)
if free < 0 then more, all = math.min(more, expires), expires end
if more > FOREVER then more = FOREVER end
if all > FOREVER then all = FOREVER end
span, part = length, debt % length
used = (debt - part) / length
`

	quotaLua = `
if at < start then used = 0 end
free, more = size - used, at < finish and finish or expires
all = more
if free >= cost then used, at = used + cost, at > now and at or now end
`
)

// kindsLua is what the algorithms need.
const kindsLua = `
local ceil = math.ceil

-- spellCharge writes the two varints of a charge in a log, the usual ones at a stroke.
local function spellCharge(units, gap)
  if units < 128 then
    if gap < 2^7 then return char(units, gap) end
    if gap < 2^14 then return char(units, gap % 128 + 128, gap / 2^7) end
    if gap < 2^21 then return char(units, gap % 128 + 128, gap / 2^7 % 128 + 128, gap / 2^14) end
  end
  local function varint(n)
    if n < 128 then return char(n) end
    return char(n % 128 + 128) .. varint((n - n % 128) / 128)
  end
  return varint(units) .. varint(gap)
end

local function readVarint(log, from)
  local n, scale, b = 0, 1, byte(log, from)
  while b >= 128 do
    n, scale, from = n + (b - 128) * scale, scale * 128, from + 1
    b = byte(log, from)
  end
  return n + b * scale, from + 1
end
`
