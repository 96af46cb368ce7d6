package redisstore

import (
	"strconv"

	"github.com/peakquota/peakquota/core/internal/kinds"
	"github.com/peakquota/peakquota/core/internal/rules"
)

// A policy's limits travel as arguments, so one script serves every policy. Lua knows no
// time zones, so it gets the limits of each phase around now, and picks one by its own clock.

// An encodedWindow is a window of phases as the script reads them.
type encodedWindow struct {
	window *rules.PhaseWindow
	phases []string

	skew        int64 // Redis's clock minus ours, once that has been large enough to matter
	from, until int64 // when the window is the right one, on our clock
}

// windowAt returns the phases around Redis's time, given ours.
func windowAt(s *redisStore, now int64) *encodedWindow {
	latest := s.window.Load().(*encodedWindow)
	if latest.from <= now && now < latest.until {
		return latest
	}
	return encodeWindow(s, now, latest.skew)
}

func encodeWindow(s *redisStore, now, skew int64) *encodedWindow {
	window := rules.Around(s.rules.Calendar, now+skew)
	encoded := &encodedWindow{window: window, skew: skew, from: window.From - skew, until: window.Until - skew}
	for _, phase := range window.Phases {
		encoded.phases = append(encoded.phases, encodePhase(s.rules.Limits, phase))
	}
	s.window.Store(encoded)
	return encoded
}

// encodePhase writes a phase in the form of entries, so that readEntry can read it: one
// for its bounds, and one for each limit. A limit's log holds its five flags, and then what
// only some limits have.
func encodePhase(limits []*rules.Limit, phase *rules.Phase) string {
	text := encodeEntry("", "", []int64{phase.Until, phase.From, 0, 0, 0})
	for i, l := range limits {
		p := phase.Limits[i].Params
		flags := make([]byte, 5)
		for position, isSet := range []bool{phase.Limits[i].Active, l.Shadow, l.Refundable, l.PendingTag != "", l.Setting.Charge != ""} {
			if isSet {
				flags[position] = 1
			}
		}
		text += encodeEntry(l.Tag, string(flags)+encodeExtras(l, phase.Limits[i]), []int64{p.End, p.Start, p.Size, p.Span, p.Count})
	}
	return text
}

// encodeExtras writes the letter of a ban's tag, the ban's length, and the start and the end of
// the month for each billing day. It is empty for a limit without a ban or billing days.
func encodeExtras(l *rules.Limit, state *rules.LimitState) string {
	if l.Ban == 0 && state.Months == nil {
		return ""
	}
	times := []int64{l.Ban}
	for _, month := range state.Months {
		times = append(times, month.Start, month.End)
	}
	return l.BanTag[:1] + encodeTimes(times)
}

// kindsLua returns the Lua that defines the algorithms, by their tags.
func kindsLua() string {
	lua := "local kinds, lease = {}, '' -- the lease is that of the job in hand\n"
	for _, kind := range kinds.All() {
		lua += "kinds['" + kind.Tag + "'] = {leased = " + strconv.FormatBool(kind.Leased) +
			", pending = '" + kind.PendingTag + "', cancelled = '" + kind.CancelledTag + "', (function()" + kind.Lua + "end)()}\n"
	}
	return lua
}

// limitsLua reads the phases, and adapts their limits to a client.
const limitsLua = `
-- readPhase returns the limits of a phase. One that does not apply then has no take and no correct.
local function readPhase(phase, from)
  local limits = {selections = {}} -- those that have been read, by their IDs
  while from <= #phase do
    local tag, next, finish, start, size, span, count, extras = readEntry(phase, from)
    local active, shadow, refundable, counts, charges, banLetter = byte(extras, 1, 6)
    local kind = active == 1 and kinds[sub(tag, 1, 1)] or {}
    local limit = {tag = tag, shadow = shadow == 1, take = kind[1], correct = kind[2], leased = kind.leased,
      count = count, span = span, size = size, start = start, finish = finish, refundable = refundable == 1}
    if counts == 1 and active == 1 then limit.pendingTag, limit.cancelledTag = kind.pending .. sub(tag, 2), kind.cancelled .. sub(tag, 2) end
    if banLetter then
      local times = sub(extras, 7)
      local ban = readTime(times, 1)
      limit.ban, limit.banTag, limit.months = ban > 0 and ban, char(banLetter) .. sub(tag, 2), sub(times, 1 + TIME_WIDTH)
      limit.renews, limit.charges = limit.months ~= '', charges == 1
    end
    limits[#limits + 1], from = limit, next
  end
  return limits
end

-- limitsAt returns the policy's limits as they are at a moment, or nil if no phase holds it.
local phases = {}
local function limitsAt(moment)
  for i = FIRST_PHASE, #ARGV do
    local _, from, ends, starts = readEntry(ARGV[i], 1)
    if starts <= moment and moment < ends then
      phases[i] = phases[i] or readPhase(ARGV[i], from)
      return phases[i]
    end
  end
end

-- resized returns a copy of a limit with another size. A bucket's refill grows with its size.
local function resized(limit, size)
  local copy, base = {}, limit.base or limit
  for field, value in pairs(limit) do copy[field] = value end
  -- In Lua 5.4, ceil returns an integer, and a product of two integers can wrap around.
  copy.base, copy.size, copy.count = base, size, ceil(base.count * size / base.size) + 0.0
  return copy
end

-- withTerms returns a limit as it holds for a customer's size and billing day. Either may be 0.
local function withTerms(limit, size, day, lowered)
  if not limit.take then return limit end
  local noRoom = size == 2^32 - 1
  limit = resized(limit, size > 0 and not noRoom and size or limit.size)
  limit.lowered = lowered
  if noRoom then limit.blocked, limit.size, limit.overrideEnds = true, 0, FOREVER end
  if day > 0 then
    local month = 1 + 2 * TIME_WIDTH * (day - 1)
    limit.start, limit.finish, limit.dated = readTime(limit.months, month), readTime(limit.months, month + TIME_WIDTH), true
  end
  return limit
end
`
