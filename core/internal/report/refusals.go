package report

import (
	"encoding/base64"
	"strconv"

	"github.com/peakquota/peakquota/core/redisconn"
)

// Refusals follows a zone's name in the [MinuteKey] that says who was refused, and why. It is only ever
// asked about one client, so it has short tags in place of names, and room for 25 times as many
// as a list. It has a line for each reason:
//
//	<reason> <sum of all counts> <requests>,<tag><count>,<tag><count>...
//
// A request counts for more than one client if, say, the limit that refused it counts by address.
// If a line's counts are less than its sum, the line has been cut.
const Refusals = ":@refusals"

// The reasons for a refusal, other than a limit.
const (
	Shed      = "@shed"
	Blocked   = "@blocked"
	Closed    = "@closed"    // its path
	Ambiguous = "@ambiguous" // its key or its path could be read in two ways
	Outage    = "@outage"    // on_error deny

	BanSuffix = "+ban" // after a limit's name
)

const (
	refusalBytes   = 20400 // see minuteBytes
	refusalClients = 2500  // in one report of one reason

	// TagLength gives a tag 36 bits.
	TagLength = 6
)

// Tag returns what stands for a client among the refusals.
func Tag(client string) string {
	return base64.RawURLEncoding.EncodeToString(hashOf(client))[:TagLength]
}

// refusalScript adds a report of one reason. If the minute is then too long, it cuts the end off the longest
// line. So a crowd that is shed, or that one limit refuses, does not hide the few whom another limit refuses.
var refusalScript = redisconn.NewScript(`
local ttl, room, reason, sum, requests, report = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5], ARGV[6]

local heads, tags, own, stored = {}, {}, nil, ''
for head, rest in string.gmatch(redis.call('GET', KEYS[1]) or '', '([^,\n]+)([^\n]*)\n') do
  heads[#heads + 1], tags[#tags + 1] = head, rest
  local name, oldSum, oldRequests = string.match(head, '^(%S+) (%d+) (%d+)')
  if name == reason then
    own, stored, sum, requests = #heads, rest, sum + oldSum, requests + oldRequests
  end
end
own = own or #heads + 1

local added, new = {}, {}
for tag, count in string.gmatch(report, ',(......)(%d+)') do
  added[tag] = count
end
stored = string.gsub(stored, ',(......)(%d+)', function(tag, count)
  if added[tag] then
    count, added[tag] = count + added[tag], nil
    return string.format(',%s%d', tag, count)
  end
end)
for tag, count in pairs(added) do
  new[#new + 1] = ',' .. tag .. count
end
heads[own] = string.format('%s %d %d', reason, tonumber(sum), tonumber(requests))
tags[own] = stored .. table.concat(new)

-- From the shortest line to the longest, each may have an equal share of the room that is left.
local order, lines = {}, {}
for i = 1, #heads do
  order[i], room = i, room - #heads[i] - 1
end
table.sort(order, function(a, b) return #tags[a] < #tags[b] end)
for rank, i in ipairs(order) do
  local share = math.max(0, math.floor(room / (#order - rank + 1)))
  if #tags[i] > share then
    tags[i] = string.match(string.sub(tags[i], 1, share + 1), '^(.*),') or ''
  end
  lines[i], room = heads[i] .. tags[i] .. '\n', room - #tags[i]
end
redis.call('SET', KEYS[1], table.concat(lines), 'PX', ttl)
return ''
`)

// refusalArgs returns what refusalScript takes after the TTL.
func refusalArgs(reason string, s *sheet) []string {
	var tags []byte
	for client, count := range s.counts {
		tags = strconv.AppendUint(append(append(tags, ','), Tag(client)...), count/oneAllowed, 10)
	}
	total := s.quarters[s.number%hourMinutes/quarterMinutes]
	return []string{strconv.Itoa(refusalBytes), reason, strconv.FormatUint(total/oneAllowed, 10), strconv.FormatUint(total%oneAllowed, 10), string(tags)}
}
