package core

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
)

// What a release has stored must open in every later one. Never change these
// records; a new format gets one of its own.
const (
	formatOne = "01" +
		"000000" + "02" + "019caeda2d60" + "019cadc6a05c" + "0000012c" + "000000ea60" + "000000e484" + "6262" +
		"000000" + "02" + "019cb0fe9400" + "019cadc6a05c" + "0000012d" + "0000000000" + "0000000000" + "7171" +
		"000004" + "02" + "019cadfd8edc" + "019cadc6a05c" + "0000012d" + "00000005dc" + "0000000001" + "7777" + "ac02dc0b"
	formatTwo = "02" + "001b" + "22" +
		"02" + "000400020202" + "6262" + "02" + "000400020000" + "7171" + "02" + "020300020302" + "7777" +
		"019cadc6a05c" +
		"01138d04" + "012c" + "ea60" + "e484" +
		"0337f3a4" + "012d" +
		"0004" + "36ee80" + "012d" + "0005dc" + "0001" + "ac02dc0b"
)

func TestEveryFormatOpens(t *testing.T) {
	const settings = `"timezone": "UTC", "costs": ["300 /dear"], "limits": {
		"b": {"bucket": "1/1m", "burst": 500}, "q": {"quota": "600/day"}, "w": {"window": "700/1h"}}`
	general := func(calls []redisconn.Call) { calls[0].Script = noShortcut.script }
	for record, writer := range map[string]func([]redisconn.Call){formatOne: general, formatTwo: nil} {
		t.Run(record[:2], func(t *testing.T) {
			r := newRedisRig(t, settings)
			r.tap.before = writer
			r.Decide(visit{address: "192.0.2.1", path: "/dear"}.request())
			r.pass(1500 * time.Millisecond)
			r.ask("")
			key := "peakquota:" + r.name + ":ip:192.0.2.1"
			expect(t, "the record as written", hex.EncodeToString([]byte(r.server.Get(t.Context(), key).Val())), record)

			r.pass(time.Hour - 1500*time.Millisecond)
			for _, reader := range []func([]redisconn.Call){general, nil} {
				r.tap.before = reader
				r.server.Set(t.Context(), key, must(hex.DecodeString(record)), time.Hour)
				expect(t, "counts", headersOf(r.ask("")).Get("RateLimit"), `"b";r=258;t=60, "q";r=298;t=50400, "w";r=698;t=2`)
			}
		})
	}
}

func TestARecordThatIsCutShortIsLeftAlone(t *testing.T) {
	eachBackend(t, []backend{mini, redis8}, func(t *testing.T, to *link) {
		r := newRig(t, to, `"timezone": "UTC", "limits": {"b": {"bucket": "1/1m", "burst": 500}, "q": {"quota": "600/day"}, "w": {"window": "700/1h"}}`)
		key := r.engine.redis.prefix + "ip:192.0.2.1"
		swap := redisconn.NewScript(`local old = redis.call('GET', KEYS[1]) redis.call('SET', KEYS[1], ARGV[1]) return old or ''`)
		store := func(text string) string {
			return to.conn.Run(time.Now().Add(time.Minute), []redisconn.Call{{Script: swap, Keys: []string{key}, Args: []string{text}}})[0].Value
		}
		whole := string(must(hex.DecodeString(formatTwo)))
		for length := 1; length < len(whole); length++ {
			store(whole[:length])
			expect(t, fmt.Sprint("the fault at ", length), r.ask("").claim.err, errUnreadable)
			expect(t, "the record", store(whole), whole[:length])
		}
		expect(t, "the whole record", r.ask("").Result, Allowed)
	})
}

// A pack is as narrow as its own policy allows, but must not lose what another has left.
func TestNumbersTooLargeForAPackAreKept(t *testing.T) {
	eachBackend(t, []backend{mini, redis8}, func(t *testing.T, to *link) {
		for _, c := range []struct {
			name, before, after string
			pause               time.Duration
		}{
			{"a longer life", `{"window": "9/1h"}`, `{"window": "9/200ms"}`, 100 * time.Millisecond},
			{"a coarser grain", `{"window": "9000/100h"}`, `{"window": "9/100h"}`, time.Millisecond},
			{"a faster clock", `{"bucket": "1/1m", "burst": 9}`, `{"bucket": "1/1m", "burst": 10}`, -time.Second},
			{"a faster clock, in the same pack", `{"window": "9/1m"}`, `{"window": "9/1m"}`, -time.Second},
			{"a longer span", `{"window": "9/1m"}`, `{"window": "9/200ms"}`, -time.Second},
		} {
			limits := func(l string) string { return `"limits": {"l": ` + l + `}` }
			local, remote := newRig(t, nil, limits(c.before)), newRig(t, to, limits(c.before))
			for _, next := range []struct {
				limit string
				pause time.Duration
			}{{c.before, 0}, {c.before, 1001 * time.Millisecond}, {c.after, c.pause}, {c.after, 0}, {c.before, 5 * time.Second}} {
				for _, r := range []*rig{local, remote} {
					r.reload(t, limits(next.limit))
					r.pass(next.pause)
				}
				expect(t, c.name, fmt.Sprint(headersOf(remote.ask(""))), fmt.Sprint(headersOf(local.ask(""))))
			}
		}
	})
}

// A shortcut that needed too many of Lua's registers would not load, and fail every call.
func TestEverySizeOfPackLoads(t *testing.T) {
	eachBackend(t, []backend{mini, redis8}, func(t *testing.T, to *link) {
		for _, limit := range []string{`"window": "9/100ms"`, `"window": "99/1h"`, `"window": "1000000000/366d"`, `"quota": "9/day"`} {
			for together := 1; together <= maxShortcutLimits; together++ {
				var limits []string
				for i := range maxShortcutLimits {
					limits = append(limits, fmt.Sprintf(`"l%d": {%s, "key": "query:q%d", "outside": "12:00-14:00"}`, i, limit, max(i+1-together, 0)))
				}
				settings := `"timezone": "UTC", "limits": {` + strings.Join(limits, ", ") + `}`
				local, remote := newRig(t, nil, settings), newRig(t, to, settings)
				v := visit{address: "192.0.2.1", path: "/?q0=x&q1=x&q2=x&q3=x&q4=x&q5=x&q6=x&q7=x"}
				for range 2 {
					expect(t, settings, fmt.Sprint(headersOf(remote.Decide(v.request()))), fmt.Sprint(headersOf(local.Decide(v.request()))))
				}
			}
		}
	})
}
