package report

import (
	"crypto/sha256"
	"encoding/binary"
	"sort"
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/redisconn"
)

// SketchSize is how many hashes a sketch keeps. A sketch counts different clients in little room, by keeping
// the smallest of their hashes: the more clients, the smaller those are. The count is exact below
// this size, and beyond it has a standard error of 6%. Sketches can be joined without counting anyone twice.
const SketchSize = 256

// SketchRange is above every hash.
const SketchRange = 1 << 30

// RefusedClients follows a zone's name in the [SketchKey] of the clients that were refused, other than
// by shedding. For those that were shed, it is [ShedList].
const RefusedClients = ":@refused"

// SketchKey names the sketch of a quarter of an hour. It holds numbers in rising order, with spaces between them.
func SketchKey(prefix, list string, quarter int64) string {
	return keyOf(prefix, list+":clients:", quarter)
}

var sketchScript = redisconn.NewScript(`
local size, seen, hashes = tonumber(ARGV[2]), {}, {}
for hash in string.gmatch((redis.call('GET', KEYS[1]) or '') .. ' ' .. ARGV[3], '%d+') do
  if not seen[hash] then
    seen[hash], hashes[#hashes + 1] = true, tonumber(hash)
  end
end
table.sort(hashes)
local kept = {}
for i = 1, math.min(#hashes, size) do
  kept[i] = string.format('%d', hashes[i])
end
redis.call('SET', KEYS[1], table.concat(kept, ' '), 'PX', ARGV[1])
return ''
`)

func hashOf(client string) []byte {
	sum := sha256.Sum256([]byte(client))
	return sum[:]
}

// Sketch returns the smallest different ones of some hashes, in order.
func Sketch(hashes []int) []int {
	sort.Ints(hashes)
	var kept []int
	for i := 0; i < len(hashes) && len(kept) < SketchSize; i++ {
		if i == 0 || hashes[i] != hashes[i-1] {
			kept = append(kept, hashes[i])
		}
	}
	return kept
}

// sketches holds those that have not been reported, by quarter.
type sketches struct {
	quarters map[int64][]int
}

func newSketches() *sketches { return &sketches{quarters: map[int64][]int{}} }

// add adds the clients that have more refusals in counts than in except.
func (s *sketches) add(minute int64, counts, except map[string]uint64) {
	quarter := minute / quarterMinutes
	hashes := s.quarters[quarter]
	for client, count := range counts {
		if count%oneAllowed > except[client]%oneAllowed {
			hashes = append(hashes, int(binary.BigEndian.Uint32(hashOf(client))%SketchRange))
		}
	}
	if len(hashes) > 0 {
		s.quarters[quarter] = Sketch(hashes)
	}
	for old := range s.quarters {
		if old*quarterMinutes+hourKept < minute {
			delete(s.quarters, old)
		}
	}
}

// take adds every sketch to a report.
func (s *sketches) take(b *batch, prefix, list string) {
	for quarter, hashes := range s.quarters {
		texts := make([]string, len(hashes))
		for i, hash := range hashes {
			texts[i] = strconv.Itoa(hash)
		}
		b.add(sketchScript, SketchKey(prefix, list, quarter), quarter*quarterMinutes+hourKept, []string{strconv.Itoa(SketchSize), strings.Join(texts, " ")})
	}
	s.quarters = map[int64][]int{}
}
