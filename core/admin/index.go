package admin

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/internal/blocks"
	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/redisconn"
)

// The index lists the clients that may have overrides, since Redis can find keys only by
// scanning all of them. Their records say what they really have.
//
// A client is listed before its overrides are written, and stays listed until they would have
// expired, even if they are cleared sooner. So in whatever order writers run or stop, no
// override is missing from the index.
//
// The index is spread over pages, and a script works on one page. A page has a line for each client:
//
//	<the time until which it is listed> <client>
const (
	clientsPerPage = 4096 // at most; the others go to the next page

	// Redis runs the calls that arrive together without a pause, so an exchange is bounded too.
	pageReadsPerExchange  = 64
	pageWritesPerExchange = 16
	listingsPerCall       = 500
)

// A listing keeps a client in the index until a time.
type listing struct {
	client     string
	now, until int64 // on the clock of one server, which need not be the page's
}

// listedClients returns the clients that may have overrides, sorted.
func (e *editor) listedClients() ([]string, error) {
	// The old index is read first, because clients move from there to the pages.
	old, err := e.readOldIndex()
	if err != nil {
		return nil, err
	}
	var clients []string
	for _, l := range old.listings {
		clients = append(clients, l.client)
	}

	var calls []redisconn.Call
	for number := range blocks.PageCount {
		calls = append(calls, e.call(readPageScript, blocks.PageName(number)))
	}
	pages, err := e.runAll(calls, pageReadsPerExchange)
	if err != nil {
		return nil, err
	}
	for i, page := range pages {
		head, lines, _ := strings.Cut(page, "\n")
		now, _ := strconv.ParseInt(head, 10, 64)
		for line := range strings.Lines(lines) {
			number, client, _ := strings.Cut(strings.TrimSpace(line), " ")
			until, err := strconv.ParseInt(number, 10, 64)
			if err != nil || client == "" {
				return nil, damaged(calls[i].Keys[0])
			}
			if until > now {
				clients = append(clients, client)
			}
		}
	}
	slices.Sort(clients)
	return slices.Compact(clients), nil
}

func damaged(key string) error {
	return fmt.Errorf("the Redis key %s, which lists overrides, holds something that peakquota did not write", key)
}

// index lists the clients of these changes for as long as their overrides last.
func (e *editor) index(changes []*change) error {
	var listings []listing
	for _, c := range changes {
		l := listing{client: c.from.Client, now: c.from.Now}
		for _, o := range c.to {
			l.until = max(l.until, o.Expires)
		}
		if l.until > l.now && !c.isOnSheet() {
			listings = append(listings, l)
		}
	}
	if err := e.addToPages(listings); err != nil {
		return err
	}
	return e.addToOldIndex(listings)
}

// addToPages lists each client on the page that its name hashes to, or on the next that has room.
func (e *editor) addToPages(listings []listing) error {
	for skipped := 0; len(listings) > 0; skipped++ {
		if skipped == blocks.PageCount {
			return errors.New("the zone has too many overrides; it can have them for about 4 million clients")
		}
		byPage := map[int][]listing{}
		for _, l := range listings {
			number := (int(crc32.ChecksumIEEE([]byte(l.client))%blocks.PageCount) + skipped) % blocks.PageCount
			byPage[number] = append(byPage[number], l)
		}
		var calls []redisconn.Call
		var sent [][]listing
		for number, all := range byPage {
			for some := range slices.Chunk(all, listingsPerCall) {
				calls, sent = append(calls, e.call(addToPageScript, blocks.PageName(number), pageArgs(some)...)), append(sent, some)
			}
		}
		replies, err := e.runAll(calls, pageWritesPerExchange)
		if err != nil {
			return err
		}
		listings = nil
		for i, reply := range replies {
			if reply == "full" {
				listings = append(listings, sent[i]...)
			}
		}
	}
	return nil
}

func pageArgs(listings []listing) []string {
	args := []string{strconv.Itoa(clientsPerPage)}
	for _, l := range listings {
		args = append(args, l.client, strconv.FormatInt(l.until-l.now, 10))
	}
	return args
}

// readPageScript returns the time on a line of its own, and then the page. It runs for every
// page, so it does without the Lua for records.
var readPageScript = redisconn.NewScript(`
local now = ARGV[1] ~= '' and ARGV[1] or redis.call('TIME')[1] .. '000'
return now .. '\n' .. (redis.call('GET', KEYS[1]) or '')
`)

// addToPageScript lists each client for at least a time, and drops those whose time is over.
// If the page would have too many clients, it writes nothing and replies "full".
//
//	KEYS  the page
//	ARGV  the time, the most clients, and then each client and its lifetime in milliseconds
var addToPageScript = redisstore.RecordScript(`
local wanted, lines, latest = {}, {}, 0
for i = 3, #ARGV, 2 do wanted[ARGV[i]] = now + tonumber(ARGV[i + 1]) end
for line, expires, client in string.gmatch(redis.call('GET', KEYS[1]) or '', '((%d+) ([^\n]+)\n)') do
  expires = tonumber(expires)
  if wanted[client] then
    wanted[client] = math.max(wanted[client], expires)
  elseif expires > now then
    lines[#lines + 1] = line
    if expires > latest then latest = expires end
  end
end
for client, expires in pairs(wanted) do
  lines[#lines + 1], latest = string.format('%d %s\n', expires, client), math.max(latest, expires)
end
if #lines > tonumber(ARGV[2]) then return 'full' end
redis.call('SET', KEYS[1], table.concat(lines), 'PX', string.format('%d', latest - now + slack))
return ''
`)
