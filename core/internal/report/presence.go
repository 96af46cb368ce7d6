package report

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
)

// LiveFor is how long a replica may be silent before it counts as gone.
const LiveFor = 3 * reportEvery

const relistEvery = time.Minute

// ZonesKey names the list of zones.
func ZonesKey(prefix string) string {
	return prefix + ":zones:v1"
}

// ReplicasKey names the list of a zone's replicas and their policies.
func ReplicasKey(prefix, zone string) string {
	return prefix + ":" + zone + ":replicas:v1"
}

// listLua reads a list of named items that expire one by one. The list's first
// line is the time at which its key expires, and each further line is
//
//	<expiry> <name> <value>
//
// Those times are on the list's own clock, which is computed from the key's PTTL.
// So it follows Redis's clock without TIME, which some services forbid, and does
// not depend on any replica's clock.
const listLua = `
local stored = redis.call('GET', KEYS[1]) or ''
local ends = string.match(stored, '^%d+')
local now = ends and ends - redis.call('PTTL', KEYS[1]) or 0
local function items()
  return string.gmatch(stored, '\n(%d+) (%S+) ([^\n]*)')
end
`

// writeListScript takes the key's TTL and then the name, TTL and value of each item
// to write. A TTL of 0 removes the item. It returns "new" if the first item was not
// there.
var writeListScript = redisconn.NewScript(listLua + `
local lines, written, answer = {string.format('%d', now + ARGV[1])}, {}, 'new'
for i = 2, #ARGV, 3 do
  written[ARGV[i]] = true
  if ARGV[i + 1] ~= '0' then
    lines[#lines + 1] = string.format('%d %s ', now + ARGV[i + 1], ARGV[i]) .. ARGV[i + 2]
  end
end
for expiry, name, value in items() do
  if name == ARGV[2] then
    answer = ''
  end
  if not written[name] and tonumber(expiry) > now then
    lines[#lines + 1] = expiry .. ' ' .. name .. ' ' .. value
  end
end
redis.call('SET', KEYS[1], table.concat(lines, '\n'), 'PX', ARGV[1])
return answer
`)

// ReadListScript returns "<milliseconds left> <name> <value>" for each item.
var ReadListScript = redisconn.NewScript(listLua + `
local lines = {}
for expiry, name, value in items() do
  if tonumber(expiry) > now then
    lines[#lines + 1] = string.format('%d %s ', expiry - now, name) .. value
  end
end
return table.concat(lines, '\n')
`)

// The names of the items in a zone's list of replicas.
const (
	ReplicaItem = "replica/" // + an id: "<policy's digest> <started> <clock> <process, quoted> zone-wide"
	PolicyItem  = "policy/"  // + a digest: a policy that some replica runs
	LastItem    = "last"     // the policy published last, for when no replica runs
)

// ZoneWideWord ends the item of a replica that applies zone-wide overrides. Those of 11a4921 do not.
const ZoneWideWord = "zone-wide"

// reporters numbers the Reporters of this process.
var reporters atomic.Int64

// A presence is what a Reporter publishes about itself.
type presence struct {
	key     string
	item    string
	process string
	policy  string
	digest  string
	started int64
	listed  time.Time // when the zone's name was last written
}

func newPresence(p *policy.Policy) presence {
	host, _ := os.Hostname() // without a name, the process id is enough
	process := host + "/" + strconv.Itoa(os.Getpid())
	encoded := publish(p)
	started := time.Now()
	return presence{
		key:     ReplicasKey(p.Redis.Prefix, p.Zone),
		item:    ReplicaItem + digest(fmt.Sprintf("%s %d %d", process, started.UnixNano(), reporters.Add(1))),
		process: process,
		policy:  encoded,
		digest:  digest(encoded),
		started: started.UnixMilli(),
	}
}

// publish encodes a policy with its on_error, even if that is the default. In what 11a4921
// has published, and to its CLI, a missing one means allow.
func publish(p *policy.Policy) string {
	if p.OnError == policy.Local {
		return `{"on_error":"local",` + strings.TrimPrefix(p.Encode(), "{")
	}
	return p.Encode()
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

func (p *presence) heartbeat(now time.Time) redisconn.Call {
	replica := fmt.Sprintf("%s %d %d %q "+ZoneWideWord, p.digest, p.started, now.UnixMilli(), p.process)
	return writeListCall(p.key, []string{
		p.item, millis(LiveFor), replica,
		PolicyItem + p.digest, millis(LiveFor), p.policy,
		LastItem, millis(Retention), p.policy,
	})
}

func (p *presence) withdrawal() redisconn.Call {
	return writeListCall(p.key, []string{p.item, "0", ""})
}

// announce renews this replica's item. The list of zones, which every Reporter
// shares, is written only now and then, or when Redis seems to have lost data.
func (r *Reporter) announce(now time.Time) error {
	answers, err := r.run([]redisconn.Call{r.presence.heartbeat(now)})
	if err != nil {
		return err
	}
	if answers[0] != "new" && now.Sub(r.presence.listed) < relistEvery {
		return nil
	}
	r.presence.listed = time.Time{}
	listing := writeListCall(ZonesKey(r.config.Prefix), []string{r.zone, millis(Retention), ""})
	if _, err = r.run([]redisconn.Call{listing}); err != nil {
		return err
	}
	r.presence.listed = now
	return nil
}

func writeListCall(key string, items []string) redisconn.Call {
	return redisconn.Call{Script: writeListScript, Keys: []string{key}, Args: append([]string{millis(Retention)}, items...)}
}

func millis(d time.Duration) string {
	return strconv.FormatInt(d.Milliseconds(), 10)
}
