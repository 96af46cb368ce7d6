package admin

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/redisconn"
)

// A clientRecord is what a client's record holds, as far as support work needs it.
type clientRecord struct {
	Client    string
	Now       int64                  // on the store's clock
	Tags      []string               // of its counts, bans and slots in use
	Overrides []*redisstore.Override // a stack

	stored  string // the entries of the overrides, as Redis has them
	unknown string // those of them that only a later release can read
}

// An editor reads and changes the keys of one zone.
type editor struct {
	conn    redisconn.Conn
	user    string // in Redis; "" for the default one
	prefix  string
	timeArg func() string // the first argument of every script
	timeout time.Duration
}

// recordsPerExchange is how many records are read or written within one timeout.
const recordsPerExchange = 500

// read returns the records with these IDs.
func (e *editor) read(ids []string) ([]*clientRecord, error) {
	own, err := e.readClients(slices.DeleteFunc(slices.Clone(ids), isOnSheet))
	if err != nil || len(own) == len(ids) {
		return own, err
	}
	s, err := e.readSheet()
	if err != nil {
		return nil, err
	}
	var records []*clientRecord
	for _, id := range ids {
		if isOnSheet(id) {
			records = append(records, s.record(id))
		} else {
			records, own = append(records, own[0]), own[1:]
		}
	}
	return records, nil
}

func (e *editor) readClients(clients []string) ([]*clientRecord, error) {
	var calls []redisconn.Call
	for _, client := range clients {
		calls = append(calls, e.call(editScript, client, "", ""))
	}
	replies, err := e.runAll(calls, recordsPerExchange)
	var records []*clientRecord
	for i, reply := range replies {
		records = append(records, parseRecord(clients[i], reply))
	}
	return records, err
}

// resetCounts removes the client's counts, bans and slots for one limit, or for all if limit
// is "". It returns the record as it was.
func (e *editor) resetCounts(client, limit string) (*clientRecord, error) {
	return e.edit(client, "counts", limit)
}

// clearOverrides removes the client's overrides, and returns the record as it was.
func (e *editor) clearOverrides(client string) (*clientRecord, error) {
	record, err := e.edit(client, "overrides", "")
	if err != nil {
		return nil, err
	}
	return record, e.announce([]*change{{from: record}})
}

func (e *editor) edit(client, remove, limit string) (*clientRecord, error) {
	reply, err := e.runOne(editScript, client, remove, limit)
	if err != nil {
		return nil, err
	}
	return parseRecord(client, reply), nil
}

// A change replaces the overrides that a record was read with.
type change struct {
	from *clientRecord
	to   []*redisstore.Override // newest first
}

func (c *change) isOnSheet() bool { return isOnSheet(c.from.Client) }

// inBatches splits a list of changes into the batches that swap takes. The sheet's come last.
func inBatches[C interface{ isOnSheet() bool }](changes []C) [][]C {
	own := slices.DeleteFunc(slices.Clone(changes), C.isOnSheet)
	batches := slices.Collect(slices.Chunk(own, recordsPerExchange))
	if len(own) < len(changes) {
		batches = append(batches, slices.DeleteFunc(slices.Clone(changes), func(c C) bool { return !c.isOnSheet() }))
	}
	return batches
}

// An outcome is what became of a change.
type outcome struct {
	written bool          // false without an error or a conflict means that it was so already
	found   *clientRecord // if the record's overrides were no longer those that were read
	err     error
}

// maxAttempts is how often a change is worked out anew because someone else's came between.
const maxAttempts = 20

var errConflict = errors.New("someone else keeps changing this client's overrides")

// swap makes each change, if its record still has the overrides that it was read with.
// The caller has put the clients in the index. A change that the proxies could not be told of
// has an error, even if it was written. Either all of the records are on the sheet, or none.
func (e *editor) swap(changes []*change) []outcome {
	if changes[0].isOnSheet() {
		return e.swapOnSheet(changes)
	}
	var calls []redisconn.Call
	for _, c := range changes {
		calls = append(calls, e.call(swapScript, c.from.Client, c.from.stored, redisstore.EncodeOverrides(c.to)+c.from.unknown))
	}
	outcomes := make([]outcome, len(calls))
	for i, reply := range e.run(calls) {
		switch {
		case reply.Err != nil:
			outcomes[i].err = reply.Err
		case reply.Value == "written":
			outcomes[i].written = true
		case reply.Value != "same":
			outcomes[i].found = parseRecord(changes[i].from.Client, reply.Value)
		}
	}
	var made []*change
	for i, o := range outcomes {
		if o.found == nil && o.err == nil {
			made = append(made, changes[i])
		}
	}
	err := e.announce(made)
	for i, o := range outcomes {
		if err != nil && o.found == nil && o.err == nil {
			outcomes[i].err = err
		}
	}
	return outcomes
}

func (e *editor) call(script *redisconn.Script, name string, args ...string) redisconn.Call {
	return redisconn.Call{Script: script, Keys: []string{e.prefix + name}, Args: append([]string{e.timeArg()}, args...)}
}

func (e *editor) runOne(script *redisconn.Script, name string, args ...string) (string, error) {
	reply := e.run([]redisconn.Call{e.call(script, name, args...)})[0]
	return reply.Value, reply.Err
}

// runAll makes the calls, a number at a time, and stops at the first error.
func (e *editor) runAll(calls []redisconn.Call, perExchange int) ([]string, error) {
	var values []string
	for batch := range slices.Chunk(calls, perExchange) {
		for _, reply := range e.run(batch) {
			if reply.Err != nil {
				return nil, reply.Err
			}
			values = append(values, reply.Value)
		}
	}
	return values, nil
}

// run makes the calls in one exchange. For a record that cannot be read, a script replies with
// one byte that says why, and run turns that into an error.
func (e *editor) run(calls []redisconn.Call) []redisconn.Reply {
	replies := e.conn.Run(time.Now().Add(e.timeout), calls)
	for i, reply := range replies {
		if reply.Err == nil {
			replies[i].Err = redisstore.RecordFault(reply.Value)
		}
	}
	return replies
}

func parseRecord(client, reply string) *clientRecord {
	head, stored, _ := strings.Cut(reply, "\n")
	words := strings.Split(head, "\t")
	now, _ := strconv.ParseInt(words[0], 10, 64)
	overrides, unknown := redisstore.DecodeOverrides(stored)
	return &clientRecord{Client: client, Now: now, Tags: words[1:], Overrides: blocksFirst(overrides), stored: stored, unknown: unknown}
}

// editLua starts the scripts that edit the record at KEYS[1].
const editLua = `
local record, fault = loadRecord(KEYS[1])
if fault then return char(fault) end

-- The entries that have not expired: the overrides, and the others.
local overrides, others = {}, {}
local function sortEntries()
  local offset = FIRST
  while offset <= #record do
    local tag, next, expires = readEntry(record, offset)
    if expires > now and sub(tag, 1, #OVERRIDE) == OVERRIDE then
      overrides[#overrides + 1] = sub(record, offset, next - 1)
    elseif expires > now then
      others[#others + 1] = sub(record, offset, next - 1)
    end
    offset = next
  end
end
if not pcall(sortEntries) then return char(UNREADABLE) end
overrides = concat(overrides)

local function save(entries) saveRecord(KEYS[1], keepRest(EMPTY, 0, entries, 1)) end
`

// editScript reads a record, and can remove entries from it. The first line of its reply has the
// time, and the tag of each count that the record had, with tabs between them.
// The entries of its overrides follow.
//
//	KEYS  the record
//	ARGV  the time; what to remove: "counts", "overrides" or ""; and the one limit whose
//	      counts to remove, or ""
var editScript = redisstore.RecordScript(editLua + `
local RESET, LONGEST_REQUEST = '` + redisstore.ResetTag + `', 24 * 60 * 60 * 1000
local words, reset = {string.format('%d', now)}, {} -- for each limit that is reset, when its entries would have expired
for i, entry in ipairs(others) do
  local tag, _, expires = readEntry(entry, 1)
  local name = sub(tag, 2)
  if tag ~= RESET .. name then words[#words + 1] = tag end
  if ARGV[2] == 'counts' and (ARGV[3] == '' or name == ARGV[3]) then others[i], reset[name] = '', max(reset[name] or 0, expires) end
end
for name, expires in pairs(reset) do
  others[#others + 1] = encodeEntry(RESET .. name, '', min(expires, now + LONGEST_REQUEST), now, 0, 0, 0)
end
if next(reset) then
  save(concat(others) .. overrides)
elseif ARGV[2] == 'overrides' and overrides ~= '' then
  save(concat(others))
end
return concat(words, '\t') .. '\n' .. overrides
`)

// swapScript replaces a record's overrides, if they are the expected ones. The reply is "written",
// or "same" if the record had the new overrides already. If it has others, the reply is the time
// and those, as from editScript.
//
//	KEYS  the record
//	ARGV  the time, the expected entries, the new entries
var swapScript = redisstore.RecordScript(editLua + `
local expected, wanted = keepRest('', 0, ARGV[2], 1), keepRest('', 0, ARGV[3], 1)
if overrides == wanted then return 'same' end
if overrides ~= expected then return string.format('%d\n', now) .. overrides end
save(concat(others) .. wanted)
return 'written'
`)
