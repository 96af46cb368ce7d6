package core

import "github.com/peakquota/peakquota/core/redisconn"

// newGrantScript returns a script that decides a batch of claims in order, as settle in
// memory.go does one.
//
//	KEYS  each claim's keys in turn
//	ARGV  the time, the claims in runs, the shortcut's times, the phases
//
// A run is a byte that counts claims, and the selection that they share.
//
// It replies with the time and a line for each claim: see replyLua. If no
// phase holds the time it does nothing, and the time is all it says.
//
// Redis runs all of a script at every call, and Lua allocates for each function that it makes
// and each variable that one captures. So the shortcut is written out in the loop, and what
// it seldom needs is made only then.
func newGrantScript(shortcutSetup, shortcut string) *redisconn.Script {
	return newScript(`
-- grant decides the claims that have no line in the reply yet. The records that it holds
-- are written last, once for all the claims that share them. A shortcut may write one that
-- is not held at once.
local function grant(hurry, now, reply, records, expiries)` + libraryLua + kindsLua + shortcutSetup + `
  local KEYS, runs, from, keysBefore, lines, decide = KEYS, ARGV[2], 1, 0, 1
  while from <= #runs do
    local claims, length = byte(runs, from, from + 1)
    local wire, keys = sub(runs, from + 1, from + 1 + length), byte(runs, from + 7)
    for place = lines + 1, lines + claims do
      if hurry and wire == shortcutWire then repeat` + shortcut + `
      until true end
      if not reply[place] then
        if not decide then
          local function prepare()` + draftLua + limitsLua + replyLua + claimLua + `
            return limits and decide
          end
          decide = prepare()
          if not decide then return end
        end
        reply[place] = decide(wire, keysBefore)
      end
      keysBefore = keysBefore + keys
    end
    from, lines = from + 2 + length, lines + claims
  end
end

-- A damaged record makes the shortcut raise an error, which the general way contains.
local reply, records, expiries = {string.format('%d', now), false}, {}, {}
if not pcall(grant, true, now, reply, records, expiries) then grant(false, now, reply, records, expiries) end
if not reply[2] then return reply[1] end

for key, expires in pairs(expiries) do save(key, records[key], expires) end
return table.concat(reply, '\t')
`)
}

// giveBackScript undoes a claim on one key, for Cluster. Where others have
// charged since, it gives back no more than it is sure of.
//
//	KEYS  the key
//	ARGV  the time, the claim's selection, the time it was granted, its phase
var giveBackScript = newScript(libraryLua + draftLua + kindsLua + limitsLua + `
local granted = tonumber(ARGV[3])
local selection = readSelection(ARGV[2], limitsAt(granted, 4, 4))
local record, cost = open(KEYS[1]), selection.cost
if not record then return '' end

-- unlog takes the cost from a window's first charge since the claim, and returns the
-- entry with its charges logged again.
local function unlog(at, span, part, log)
  local charges, logged, next = {}, at - span, 1
  while next <= #log do
    local charge = {at = logged}
    charge.units, next = readVarint(log, next)
    charge.gap, next = readVarint(log, next)
    charges[#charges + 1], logged = charge, logged + charge.gap
  end
  charges[#charges + 1] = {at = at, units = part}

  local kept, owed, used = {}, cost, 0
  span, part = 0, 0
  for _, charge in ipairs(charges) do
    if charge.at >= granted then charge.units, owed = math.max(charge.units - owed, 0), 0 end
    if charge.units > 0 then
      if used > 0 then kept[#kept + 1], span = spellCharge(part, charge.at - at), span + charge.at - at end
      at, part, used = charge.at, charge.units, used + charge.units
    end
  end
  return at, used, span, part, table.concat(kept)
end

local text, from, checks = record, FIRST, selection[1]
for i = 1, #checks, 2 do
  local limit = overridden(record, checks[i], cost)
  local others, start, expires, at, used, span, part, log = take(text, from, limit.tag)
  if limit.kind and expires > 0 then
    if limit.kind == WINDOW and now < granted + limit.span then
      at, used, span, part, log = unlog(at, span, part, log)
    elseif limit.kind == BUCKET and span == limit.span then
      -- What has refilled since may have been this claim's tokens.
      local owed = math.max(cost * span - math.max(at - granted, 0) * limit.count, 0)
      local debt = math.max(used * span + part - owed, 0)
      used, part = math.floor(debt / span), debt % span
    elseif limit.kind == QUOTA and at < limit.finish then
      used = math.max(used - cost, 0)
    end
    if used > 0 or part > 0 then put(limit.tag, expires, at, used, span, part, log) end
    text, from = others, start
  end
end
save(KEYS[1], finish(text, from))
return ''
`)

// probeScript does all that a decision may have to, and leaves nothing behind.
// Only a write shows whether Redis is a replica, or out of memory.
//
//	KEYS  any key of the shard in question
//	ARGV  the time
var probeScript = newScript(libraryLua + draftLua + `
open(KEYS[1])
if redis.call('SET', KEYS[1], EMPTY, 'PX', 1, 'NX') then redis.call('DEL', KEYS[1]) end
return ''
`)
