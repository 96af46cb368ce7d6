package redisstore

import (
	"github.com/peakquota/peakquota/core/internal/rules"
)

// decideScript does a batch of jobs in order, as package memstore does one. It stops early once
// it has done maxWork. protocol.go says what it is sent and what it replies.
//
// Yaegi: a package variable must be made from constants and functions only.
var decideScript = RecordScript(protocolLua() + kindsLua() + limitsLua + rules.SelectionLua() + overridesLua + decideLua + correctLua + jobsLua)

// maxWork is about 5 ms of Redis's time. A full batch of ordinary jobs takes less.
const maxWork = 100000

// decideLua decides a request.
const decideLua = `
local currentLimits = limitsAt(now)
if not currentLimits then return string.format('%d', now) end

local records, expiries = {}, {} -- by key; a record with an expiry has changed
local summaries, standings = {}, {}
local keysBefore, standingsBefore = 0, 0 -- those of the jobs before the one in hand

local IDLE_STANDING = string.rep('\0', STANDING_WIDTH)
local function encodeStanding(state, size, remaining, retryAt)
  return u40[state * 2^32 + size] .. u32[remaining] .. '\0\0' .. u48[retryAt]
end

-- banOf returns when a client's ban under a limit ends, or 0. If there is none and the limit is
-- refusing, it starts one, and then returns the ban's new entry too.
local function banOf(record, limit, refusing)
  local _, _, expires, began = findEntry(record, FIRST, limit.banTag)
  if expires > 0 and began + limit.ban > now then return min(expires, began + limit.ban) end
  if not refusing then return 0 end
  return now + limit.ban, encodeEntry(limit.banTag, '', now + limit.ban, now, 0, 0, 0)
end

-- unitsIn returns the units that one of a record's entries has in use under a limit, and its at.
local function unitsIn(record, limit, tag)
  local _, _, expires, at, used, span, part, log = findEntry(record, FIRST, tag)
  return limit.size - limit.take(limit, limit.size + 1, at, used, span, part, log, expires), at
end

-- addPending returns what without does for a limit's pending entry. It also returns that entry
-- with one more charge, and its expiry.
local function addPending(text, from, limit, cost)
  local found, next, expires, at, used, span, part, log = findEntry(text, from, limit.pendingTag)
  local _, expiresAt
  _, _, expiresAt, at, used, span, part, log = limit.take(limit, cost, at, used, span, part, log, expires)
  expires = max(expires, expiresAt)
  text, from = without(text, from, found, next)
  return text, from, encodeEntry(limit.pendingTag, log, expires, at, used, span, part), expires
end

-- charge answers for the limits on one record, and charges them as the assumed summary
-- would. It returns the summary that they really call for, and if it has changed the record,
-- the new one and its expiry.
local function charge(record, items, assumed, peek)
  local text, from, draft, draftExpires = record, FIRST, EMPTY, 0
  local hasOverrides = find(record, OVERRIDE, 1, true) -- a log may contain this too, which does no harm
  local summary = hasOverrides and HAS_ROOM or ALL_CHARGED
  work = work + #record * (#items + 1) / BYTES_PER_WORK
  for i = 1, #items do
    local item = items[i]
    local limit, cost = item.limit, item.cost
    if hasOverrides then limit = withOverrides(record, limit, cost) end
    local take, state, standing = limit.take, IDLE, IDLE_STANDING
    if limit.blocked then
      state, standing = BLOCKED, encodeStanding(BLOCKED, limit.size, 0, limit.overrideEnds)
    elseif take then
      local tag, available, retryAt, expiresAt, excused = limit.tag, 0, 0, 0, false
      local found, next, expires, at, used, span, part, log = findEntry(text, from, tag)
      available, retryAt, expiresAt, at, used, span, part, log = take(limit, cost, at, used, span, part, log, expires)
      if available < cost then
        local missing = cost - available
        state, available, retryAt = FULL, max(available, 0), min(retryAt, limit.overrideEnds or retryAt)
        if limit.pendingTag then -- Only responses that were counted start a ban.
          local pending, latest = unitsIn(record, limit, limit.pendingTag)
          if missing <= pending and now < latest + PENDING_FOR then state, retryAt = PENDING, min(retryAt, now + PENDING_RETRY) end
          excused = missing <= pending + unitsIn(record, limit, limit.cancelledTag)
        end
        if missing > cost and not limit.charges then excused = true end -- The client kept to a size that has since fallen.
      elseif assumed == REFUSED or (assumed == SHADOWED and limit.shadow) then
        state = FITS
      else
        state, available = CHARGED, available - cost
      end
      if limit.ban then
        local ends, entry = banOf(record, limit, state == FULL and not excused and not limit.lowered and not peek)
        if entry then draft, draftExpires = draft .. entry, max(draftExpires, ends) end
        if ends > 0 then retryAt, available, state = state == FULL and max(retryAt, ends) or ends, 0, BANNED end
      end
      -- A full entry is written only to last longer, after its limit was lengthened.
      if state == CHARGED or (state == FULL and expiresAt > expires) then
        if expiresAt > expires then expires = expiresAt end
        if expires > draftExpires then draftExpires = expires end
        text, from = without(text, from, found, next)
        draft = draft .. encodeEntry(tag, log, expires, at, used, span, part)
      end
      if state == CHARGED and limit.pendingTag then
        local entry
        text, from, entry, expires = addPending(text, from, limit, cost)
        draft, draftExpires = draft .. entry, max(draftExpires, expires)
      end
      standing = encodeStanding(state, limit.size, available, retryAt)
    end
    if state >= FULL then summary = max(summary, limit.shadow and SHADOWED or REFUSED) end
    standings[standingsBefore + item.number] = standing
  end
  local whole, expires = keepRest(draft, draftExpires, text, from) -- This also finds a damaged record.
  return summary, whole, draft ~= EMPTY and expires
end

local drafts, draftExpiries = {}, {}

-- decide charges the job's keys on the assumption that all goes well. If it does not, it
-- starts again with the right assumption. It returns the summary.
local function decide(selection, assumed, peek)
  local worst = assumed > ALL_CHARGED and HAS_ROOM or ALL_CHARGED
  for i = 1, #selection do
    local key = KEYS[keysBefore + i]
    local record = records[key]
    for earlier = 1, i - 1 do -- Two of the job's keys may name the same client.
      if KEYS[keysBefore + earlier] == key then record = drafts[earlier] end
    end
    local summary, draft, expires = charge(record, selection[i], assumed, peek)
    drafts[i], draftExpiries[i] = draft, expires
    if summary > worst then worst = summary end
  end
  if worst >= SHADOWED and worst > assumed then return decide(selection, worst, peek) end

  for i = 1, #selection do
    local key, expires = KEYS[keysBefore + i], draftExpiries[i]
    if expires and not peek then records[key], expiries[key] = drafts[i], expires end
  end
  return worst
end
`

// jobsLua reads the jobs, does them, and writes the records and the reply.
const jobsLua = `
-- The next job's fields are read from this offset in jobs.
local offset = 1
local function readNumber()
  offset = offset + TIME_WIDTH
  return readTime(jobs, offset - TIME_WIDTH)
end

local function selectionIn(limits, id)
  local selection = limits.selections[id] or readSelection(id, limits)
  limits.selections[id] = selection
  return selection
end

local function run(action, selection, argument, peek)
  for i = 1, #selection do
    local key = KEYS[keysBefore + i]
    if not records[key] then
      local record, fault = loadRecord(key)
      if fault then return fault end
      records[key] = record
      if find(record, OVERRIDE, 1, true) then pcall(reportOverrides, key, record) end
    end
  end
  -- One damaged record must not fail the other jobs of its batch.
  local ok, summary = pcall(action, selection, argument, peek)
  return ok and summary or UNREADABLE
end

while offset <= #jobs and (work < MAX_WORK or offset == 1) do
  local mode, limits, chargedAt = byte(jobs, offset), currentLimits, nil
  offset = offset + 1
  if mode == CORRECT then
    chargedAt = readNumber()
    limits = limitsAt(chargedAt)
  end

  local idEnd = offset + byte(jobs, offset)
  local id = sub(jobs, offset + 1, idEnd)
  local selection = selectionIn(limits, id)
  offset, lease = idEnd + 1, ''
  if selection.leased and mode ~= PEEK then
    lease, offset = sub(jobs, offset, offset + LEASE_WIDTH - 1), offset + LEASE_WIDTH
  end

  local summary
  if mode == CORRECT then
    local corrections = {currentItems = selectionIn(currentLimits, id)[1]}
    for i = 1, selection.limitCount do
      local units = readNumber() - UNITS_OFFSET
      local inUse = readNumber()
      corrections[i] = {chargedAt = chargedAt, units = units, inUse = inUse, ending = readNumber()}
    end
    summary = run(correct, selection, corrections)
  else
    local assumed = readOnly and REFUSED or mode == TAKE_ALL and ALL_CHARGED or mode == TAKE_ENFORCED and SHADOWED or REFUSED
    summary = run(decide, selection, assumed, readOnly or mode == PEEK)
  end
  if mode == CORRECT or summary >= UNREADABLE then
    for i = 1, selection.limitCount do standings[standingsBefore + i] = IDLE_STANDING end
  end
  summaries[#summaries + 1] = char(summary)
  keysBefore, standingsBefore = keysBefore + #selection, standingsBefore + selection.limitCount
end

-- Each record is written once, however many jobs have changed it.
for key, expires in pairs(expiries) do saveRecord(key, records[key], expires) end
local overrides = concat(reported)
local head = offset > #jobs and overrides == '' and '%d ' or '%d/%d/%d '
return string.format(head, now, #summaries, #overrides) .. overrides .. concat(summaries) .. concat(standings)
`
