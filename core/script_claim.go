package core

// claimLua decides a claim, whatever its limits and its outcome.
const claimLua = `
-- What can become of a claim, from best to worst, and the best that each mode allows.
local PLAIN, GRANTED, SHADOWED, REFUSED = 1, 2, 3, 4
local BEST = {[0] = PLAIN, GRANTED, SHADOWED, REFUSED}

-- charge answers for the limits on one record, as if the claim had the assumed
-- outcome. It returns the outcome that they call for, the record as it would be,
-- and its expiry if it has changed.
local function charge(record, checks, cost, assumed)
  local text, from, changed = record, FIRST, false
  local overrides = find(record, OVERRIDE, 1, true) -- a log may spell this too, to no harm
  local outcome = overrides and GRANTED or PLAIN
  begin()
  for i = 1, #checks, 2 do
    local limit = overrides and overridden(record, checks[i], cost) or checks[i]
    local state, left, more = IDLE, 0, 0
    if overrides and limit.shut then
      state, more = BLOCKED, limit.lapses
    elseif limit.kind then
      local tag, all = limit.tag, 0
      local others, start, expires, at, used, span, part, log = take(text, from, tag)
      left, more, all, at, used, span, part, log = try(limit, cost, at, used, span, part, log, expires)
      if left < cost then
        state, left, more = FULL, math.max(left, 0), math.min(more, limit.lapses or more)
      elseif assumed == REFUSED or (assumed == SHADOWED and limit.shadow) then
        state = FITS
      else
        state, left = CHARGED, left - cost
      end
      -- A full entry is written only to last longer, when its limit has been lengthened.
      if state == CHARGED or (state == FULL and all > expires) then
        put(tag, all > expires and all or expires, at, used, span, part, log)
        text, from, changed = others, start, true
      end
    end
    if state >= FULL then outcome = math.max(outcome, limit.shadow and SHADOWED or REFUSED) end
    local place = checks[i + 1]
    states[place], sizes[place], lefts[place], mores[place] = state, limit.size or 0, left, more
  end
  local draft, expires = finish(text, from)
  return outcome, draft, changed and expires
end

local drafts, draftExpiries = {}, {}

-- settle decides a claim on the assumption that all goes well, and if it does not,
-- once more knowing better. It returns the claim's line of the reply.
local function settle(selection, keysBefore, assumed)
  local worst = assumed
  for slot = 1, #selection do
    local key = KEYS[keysBefore + slot]
    local record = records[key]
    for earlier = 1, slot - 1 do -- Two of its keys may name one client.
      if KEYS[keysBefore + earlier] == key then record = drafts[earlier] end
    end
    local outcome, draft, expires = charge(record, selection[slot], selection.cost, assumed)
    drafts[slot], draftExpiries[slot] = draft, expires
    if outcome > worst then worst = outcome end
  end
  if worst > assumed then return settle(selection, keysBefore, worst) end

  for slot = 1, #selection do
    local key, expires = KEYS[keysBefore + slot], draftExpiries[slot]
    if expires and BEST[selection.mode] < REFUSED then records[key], expiries[key] = drafts[slot], expires end
  end
  return worst == PLAIN and selection.template and describe(selection) or spell(selection)
end

local limits, selections = limitsAt(now, 4, #ARGV), {}

local function decide(wire, keysBefore)
  local selection = selections[wire] or readSelection(wire, limits)
  selections[wire] = selection
  for slot = 1, #selection do
    local key = KEYS[keysBefore + slot]
    local record, fault = records[key], nil
    if record then record = loosen(record) else record, fault = open(key) end
    if fault then return fault .. NO_HEADERS end
    records[key] = record
  end
  -- One damaged record must not fail the other claims of its batch.
  local sound, line = pcall(settle, selection, keysBefore, BEST[selection.mode])
  return sound and line or UNREADABLE .. NO_HEADERS
end
`
