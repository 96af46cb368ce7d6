package blocks

import (
	"regexp"
	"strconv"

	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/redisconn"
)

// The keys of a zone that name clients with overrides. Package admin writes and describes them.
const (
	// JournalName has a line for each recent change of blocks: the clients, and a random word.
	// It exists for as long as a block that was announced in it.
	JournalName = "blocks:v1"

	// OldIndexName is the only one that the CLI of 11a4921 writes. The clients that it lists
	// last come last. If it lists MovedName, the others are on the pages.
	OldIndexName = "overrides"
	MovedName    = "overrides:moved"

	// PageCount is the number of pages of the index.
	PageCount = 1024
)

// PageName returns the name of one page of the index.
func PageName(number int) string { return "overrides:" + strconv.Itoa(number) + ":v2" }

// namePattern finds the clients in any of those keys. A block of the client "global" concerns
// only the limits that count by it, so the store alone applies that.
var namePattern = regexp.MustCompile(`ip:[0-9a-z.:/]+|key:[0-9a-f]{32}|` + MovedName)

// PartsLua reads a value whose size has no bound.
const PartsLua = `
-- open returns the size of a key's value, and a function that returns a part of it. The smallest ACL
-- lacks the commands for that. Then it reads the whole value, and returns that too. Redis 6 cannot
-- say what a user may do, and a denied command would show up in its ACL log. So there only the
-- default user, whose name is empty, tries them.
local function open(key, user)
  local try = user == ''
  if redis.acl_check_cmd then try = redis.acl_check_cmd('STRLEN', key) and redis.acl_check_cmd('GETRANGE', key, '0', '0') end
  local size = try and redis.pcall('STRLEN', key)
  if size == 0 or type(size) == 'number' and type(redis.pcall('GETRANGE', key, '0', '0')) == 'string' then
    return size, function(from, length)
      return size > 0 and redis.call('GETRANGE', key, string.format('%d', from), string.format('%d', from + length - 1)) or ''
    end
  end
  local whole = redis.call('GET', key) or ''
  return #whole, function(from, length) return string.sub(whole, from + 1, from + length) end, whole
end
`

// These scripts are for redisstore.ReadEach, whose ARGV[2] is the user's name.
var (
	// VersionScript returns a value's size and end, or "" if there is none.
	VersionScript = redisconn.NewScript(PartsLua + `
local function read(key)
  local size, part = open(key, ARGV[2])
  return size == 0 and '' or string.format('%d ', size) .. string.gsub(part(math.max(size - 64, 0), 64), '%c', '')
end` + redisstore.EachLua)

	// partScript returns the part of a value that starts at ARGV[3] and has the length ARGV[4].
	// If it had to read the whole value, it returns all the rest.
	partScript = redisconn.NewScript(PartsLua + `
local size, part, whole = open(KEYS[1], ARGV[2])
return part(tonumber(ARGV[3]), whole and size or tonumber(ARGV[4]))`)

	pageScript = redisconn.NewScript(`local function read(key) return redis.call('GET', key) or '' end` + redisstore.EachLua)
)
