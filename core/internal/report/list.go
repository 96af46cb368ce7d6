package report

import (
	"strconv"

	"github.com/peakquota/peakquota/core/redisconn"
)

// A zone has five lists for each minute and each hour. Each keeps its own heaviest names, so a
// client that was shed or takes much time need not also be among those that send the most.
// A name has two numbers, and is ranked by the first.
const (
	RequestList = ""         // clients: requests, and refusals
	ShedList    = ":@shed"   // clients: shed requests, twice
	ShadowList  = ":@shadow" // clients: requests that a shadow limit would have refused, and 0
	TimeList    = ":@time"   // clients: milliseconds of backend time, and requests that were timed
	RouteList   = ":@routes" // routes: milliseconds of backend time, and requests
)

// Exempt stands for all exempt requests in the [TimeList]. They are in no list of requests.
const Exempt = "exempt"

// minuteBytes is the most that each list of a minute may hold. With refusalBytes, two hours of them
// take 4.7 MB. Each is just under a size that Redis allocates.
func minuteBytes(list string) int {
	switch list {
	case RequestList:
		return 6100
	case TimeList:
		return 4050
	case RouteList:
		return 3030
	}
	return 2000
}

// hourBytes is more than the 500 names of an hour's list can take.
const hourBytes = 1 << 20

// HourKey names a list of one hour, which is counted from the Unix epoch.
func HourKey(prefix, list string, hour int64) string { return keyOf(prefix, list+":usage:", hour) }

// MinuteKey names a list of one minute. As for HourKey, list starts with the zone's name.
func MinuteKey(prefix, list string, minute int64) string {
	return keyOf(prefix, list+":minute:", minute)
}

func keyOf(prefix, kind string, number int64) string {
	return prefix + ":" + kind + strconv.FormatInt(number, 10) + ":v1"
}

// addScript adds a report to a list. The list's first line holds the two totals of each
// quarter of the hour, and then its floor. Each further line is
//
//	<first number> <second number> <credit> <name, quoted>
//
// for 500 names at most, and no more than fit. Half the places go to the heaviest.
// If all did, a heavy client that arrives late would be dropped at every
// report. So the other half follows the Space-Saving algorithm: a new name gets
// the floor, the highest score ever dropped, as its credit, and its first number plus
// credit decide who stays. Credit is never shown.
var addScript = redisconn.NewScript(`
local ttl, room, quarters, report = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]

local stored = redis.call('GET', KEYS[1]) or ''
local head = {0, 0, 0, 0, 0, 0, 0, 0, 0}
for _, numbers in ipairs({string.match(stored, '^[%d ]*'), quarters}) do
  local i = 1
  for number in string.gmatch(numbers, '%d+') do
    head[i] = (head[i] or 0) + tonumber(number)
    i = i + 1
  end
end
local floor = head[9]

local n, place, lines, requests, credits = 0, {}, {}, {}, {}
for line, count, credit, client in string.gmatch(stored, '(\n(%d+) %d+ (%d+) ("[^\n]*))') do
  n = n + 1
  place[client], lines[n], requests[n], credits[n] = n, line, tonumber(count), tonumber(credit)
end
for count, refusals, client in string.gmatch(report, '(%d+) (%d+) ([^\n]+)') do
  local i = place[client]
  if i then
    count = requests[i] + count
    refusals = string.match(lines[i], ' (%d+)') + refusals
  else
    n = n + 1
    i, credits[n] = n, floor
  end
  requests[i] = tonumber(count)
  lines[i] = string.format('\n%d %d %d ', requests[i], tonumber(refusals), credits[i]) .. client
end

local function written()
  return string.format('%d %d %d %d %d %d %d %d %d', (table.unpack or unpack)(head)) .. table.concat(lines)
end

local text, half = written(), 250
if n > 2 * half or #text > room then
  -- A score and its place are sorted as one number, which needs no comparator.
  local base, all = n + 1, {}
  for i = 1, n do
    all[i] = requests[i] * base + i
  end
  table.sort(all)
  half = math.min(half, math.floor(n * room / #text / 2))
  repeat
    half = math.max(half, 1)
    local rest = {}
    for rank = 1, n - half do
      rest[rank] = all[rank] + credits[all[rank] % base] * base
    end
    table.sort(rest)
    for rank = 1, n - 2 * half do
      lines[rest[rank] % base] = ''
      head[9] = math.max(head[9], math.floor(rest[rank] / base))
    end
    text, half = written(), math.floor(half * 0.9)
  until #text <= room or half == 0
end

redis.call('SET', KEYS[1], text, 'PX', ttl)
return ''
`)

// ReadScript returns a key's text: all of it, or only its first line.
var ReadScript = redisconn.NewScript(`
local stored = redis.call('GET', KEYS[1]) or ''
if ARGV[1] == 'totals' then
  return string.match(stored, '^[^\n]*')
end
return stored
`)

// listArgs returns what addScript takes after the TTL.
func listArgs(s *sheet, room int) []string {
	var quarters, names []byte
	for _, count := range s.quarters {
		quarters = appendCount(quarters, count)
	}
	for name, count := range s.counts {
		names = append(strconv.AppendQuote(appendCount(names, count), name), '\n')
	}
	return []string{strconv.Itoa(room), string(quarters), string(names)}
}

// appendCount appends "<first number> <second number> ".
func appendCount(text []byte, count uint64) []byte {
	text = append(strconv.AppendUint(text, count/oneAllowed, 10), ' ')
	return append(strconv.AppendUint(text, count%oneAllowed, 10), ' ')
}
