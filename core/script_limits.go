package core

// limitsLua reads the limits of any policy from a script's arguments, and applies
// overrides to them. It follows draftLua and kindsLua.
const limitsLua = `
local WINDOW, BUCKET, QUOTA = 'w', 'b', 'q'

-- try runs a limit's algorithm on an entry. It returns free, more and all, and the
-- entry as it is now. miniredis miscompiles "x = f(x)" for a last parameter, so log
-- must not be that.
local function try(limit, cost, at, used, span, part, log, expires)
  local kind, size, length, added, free, more, all = limit.kind, limit.size, limit.span, ''
  if kind == WINDOW then` + windowLua + `
  elseif kind == BUCKET then
    local count = limit.count` + bucketLua + `
  else
    local start, finish = limit.start, limit.finish` + quotaLua + `
  end
  return free, more, all, at, used, span, part, log .. added
end

-- limitsAt returns the limits as they are at a moment, from the phase among
-- ARGV[first..final] that holds it. A limit that does not apply has no kind.
-- A phase is spelt as entries, so that read serves for both.
local function limitsAt(moment, first, final)
  for i = first, final do
    local phase = ARGV[i]
    local _, _, from, ends, starts = read(phase, 1)
    if starts <= moment and moment < ends then
      local limits = {}
      while from <= #phase do
        local tag, rest, next, finish, start, size, span, count = read(phase, from)
        local active, shadow, s1, s2, s3, s4, s5, s6 = byte(phase, rest, rest + 7)
        limits[#limits + 1], from = {kind = active == 1 and sub(tag, 1, 1), tag = tag, shadow = shadow == 1,
          count = count, span = span, size = size, start = start, finish = finish,
          stops = s1*2^40 + s2*2^32 + s3*2^24 + s4*2^16 + s5*2^8 + s6}, next
      end
      return limits
    end
  end
end

-- overridden returns the limit as it holds for a record's client. One that is shut
-- lets nothing of this cost pass until it lapses. A bucket's refill grows with its size.
local function overridden(record, limit, cost)
  local function override(what)
    local _, _, expires, _, size = take(record, FIRST, OVERRIDE .. what)
    return expires > 0 and expires, size
  end
  if override(':unlimited') then return {} end
  local blocked = override(':block')
  if blocked then return {shut = true, shadow = limit.shadow, size = 0, lapses = blocked} end
  local expires, size = override('=' .. sub(limit.tag, 2))
  if not expires or not limit.kind then return limit end

  local own = {}
  for field, value in pairs(limit) do own[field] = value end
  own.size, own.count = size, ceil(limit.count * size / limit.size)
  own.shut, own.lapses = size < cost, size < limit.size and expires
  return own
end

-- readSelection returns, for each of a claim's keys, the limits that count by it.
-- After each limit comes its place among the claim's answers. Those that headers
-- show are listed likewise, and have a template for describe.
local function readSelection(wire, limits)
  local mode, c1, c2, c3, c4, keys = byte(wire, 2, 7)
  local shown, members = {}, nil
  local selection = {mode = mode, cost = c1*2^24 + c2*2^16 + c3*2^8 + c4, answers = (#wire - 7) / 2, shown = shown}
  for slot = 1, keys do selection[slot] = {} end
  for place = 1, selection.answers do
    local index, slot = byte(wire, 6 + 2 * place, 7 + 2 * place)
    local limit, checks = limits[index + 1], selection[slot + 1]
    checks[#checks + 1], checks[#checks + 2] = limit, place
    if limit.kind and not limit.shadow then
      shown[#shown + 1], shown[#shown + 2] = limit, place
      members = (members and members .. ', "' or '\t"') .. sub(limit.tag, 2) .. '";r=%d;t=%d'
    end
  end
  selection.template = members and members .. '\t%d\t%d\t%d\t%s'
  return selection
end
`
