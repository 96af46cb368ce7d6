package core

import (
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
)

// The zone's overrides are listed in a record of their own, with an entry for each
// client that has any.
const (
	overrideIndex = "overrides"
	indexTag      = "i"
)

// editScript replies with the time and, a line each, the tag, used and expires of
// the entries that a record had. Then it edits the record.
//
//	KEYS  the record
//	ARGV  the time; what to drop: "counts", "overrides" or nothing; then for each
//	      entry to set, its tag, its used, and its life in milliseconds (0 drops it)
var editScript = newScript(libraryLua + draftLua + `
local record, fault = open(KEYS[1])
if fault then return fault end
if not pcall(finish, record, FIRST) then return UNREADABLE end
begin()

local lines, text, from, changed = {string.format('%d', now)}, record, FIRST, false
local function drop(tag)
  local others, start, expires = take(text, from, tag)
  text, from, changed = others, start, true
  return expires
end

local place = FIRST
while place <= #record do
  local tag, _, next, expires, _, used = read(record, place)
  if expires > now then
    lines[#lines + 1] = string.format('%s %d %d', tag, used, expires)
    if ARGV[2] == (sub(tag, 1, #OVERRIDE) == OVERRIDE and 'overrides' or 'counts') then drop(tag) end
  end
  place = next
end
for i = 3, #ARGV, 3 do
  local tag, expires = ARGV[i], now + ARGV[i + 2]
  local before = drop(tag)
  if expires > now then
    -- A client stays in the index for as long as its longest override.
    put(tag, sub(tag, 1, 1) == 'i' and math.max(expires, before) or expires, 0, tonumber(ARGV[i + 1]), 0, 0, '')
    text, from = finish(text, from), FIRST -- so that the next edit can drop this one
    begin()
  end
end
if changed then save(KEYS[1], finish(text, from)) end
return table.concat(lines, '\n')
`)

// run calls editScript on each record and returns the lines of its replies.
func (a *Admin) run(records []string, drop string, set ...string) ([][]string, error) {
	args := append([]string{timeArg(a.config, a.engine.clock().UnixMilli()), drop}, set...)
	calls := make([]redisconn.Call, len(records))
	for i, name := range records {
		calls[i] = redisconn.Call{Script: editScript, Keys: []string{a.engine.redis.prefix + name}, Args: args}
	}
	var replies [][]string
	for _, reply := range a.conn.Run(time.Now().Add(a.config.Timeout), calls) {
		if reply.Err != nil {
			return nil, reply.Err
		}
		if err := recordFaults[reply.Value]; err != nil {
			return nil, err
		}
		replies = append(replies, strings.Split(reply.Value, "\n"))
	}
	return replies, nil
}

// edit returns what the clients' records held before the edit.
func (a *Admin) edit(clients []string, drop string, set ...string) ([]*Standing, error) {
	replies, err := a.run(clients, drop, set...)
	var standings []*Standing
	for i, lines := range replies {
		standings = append(standings, readStanding(clients[i], lines))
	}
	return standings, err
}

func readStanding(client string, lines []string) *Standing {
	now, _ := strconv.ParseInt(lines[0], 10, 64)
	standing := &Standing{Now: time.UnixMilli(now)}
	for _, line := range lines[1:] {
		words := strings.Fields(line)
		if len(words) != 3 || !strings.HasPrefix(line, "!") {
			standing.Counted = true
			continue
		}
		tag := words[0]
		expires, _ := strconv.ParseInt(words[2], 10, 64)
		o := Override{Client: client, Block: tag == blockTag, Unlimited: tag == unlimitedTag, Expires: time.UnixMilli(expires)}
		if strings.HasPrefix(tag, resizeTag) {
			size, _ := strconv.ParseInt(words[1], 10, 64)
			o.Limit, o.Size = tag[len(resizeTag):], size
		}
		standing.Overrides = append(standing.Overrides, o)
	}
	return standing
}

// indexed returns the clients that may have overrides, in order.
func (a *Admin) indexed() ([]string, error) {
	replies, err := a.run([]string{overrideIndex}, "")
	if err != nil {
		return nil, err
	}
	var clients []string
	for _, line := range replies[0][1:] {
		tag, _, _ := strings.Cut(line, " ")
		clients = append(clients, strings.TrimPrefix(tag, indexTag))
	}
	sort.Strings(clients)
	return clients, nil
}
