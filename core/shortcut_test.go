package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
)

const prepareLine = "local function prepare()"

// rewriting changes the grant scripts that a backend runs.
func (b backend) rewriting(name string, rewrite func(*redisconn.Script) *redisconn.Script) backend {
	return backend{b.name + " " + name, func(t testing.TB) *link {
		to := b.start(t)
		to.conn = &tap{Conn: to.conn, before: func(calls []redisconn.Call) {
			for i := range calls {
				if strings.Contains(calls[i].Script.Source, prepareLine) {
					calls[i].Script = rewrite(calls[i].Script)
				}
			}
		}}
		return to
	}}
}

var withoutShortcuts = redis8.rewriting("without shortcuts", func(*redisconn.Script) *redisconn.Script { return noShortcut.script })

// A shortcut that fails leaves its claim to the rest of the script, so only this can tell.
func (b backend) withOnlyShortcuts() backend {
	return b.rewriting("with only shortcuts", func(s *redisconn.Script) *redisconn.Script {
		return redisconn.NewScript(strings.Replace(s.Source, prepareLine, prepareLine+" error('no shortcut')", 1))
	})
}

func TestPlainClaimsTakeTheShortcut(t *testing.T) {
	var apart []string
	for i := range maxShortcutLimits {
		apart = append(apart, fmt.Sprintf(`"l%d": {"window": "99/1h", "key": "header:X-Key+host+query:q%d", "outside": "12:00-14:00"}`, i, i))
	}
	policies := map[string]string{
		"a peak": `"limits": {"minute": {"window": "30/1m"}, "burst": {"bucket": "1/1s", "burst": 20},
			"peak": {"quota": 150, "during": "10:00-11:00"}, "two-hours": {"window": "150/2h", "outside": "10:00-11:00"}}`,
		"several keys": `"limits": {"own": {"quota": "99/hour"}, "address": {"window": "99/1m", "key": "ip"},
			"all": {"window": "50000/1h", "key": "global", "during": "10:00-11:00"}}`,
		"costs and shadows": `"costs": ["200 /dear"], "limits": {"all": {"window": "9999/1h"},
			"dear": {"bucket": "9999/1h", "paths": "/dear"}, "trial": {"quota": "9999/day", "shadow": true}}`,
		"the most limits": `"limits": {` + strings.Join(apart, ", ") + `}`,
	}
	backends := []backend{mini.withOnlyShortcuts(), redis8.withOnlyShortcuts()}
	eachBackend(t, backends, func(t *testing.T, to *link) {
		for name, limits := range policies {
			settings := `"key": "header:X-Key", "timezone": "UTC", ` + limits
			local, remote := newRig(t, nil, settings), newRig(t, to, settings)
			for step := range 24 {
				v := visit{key: "a", address: "192.0.2.1", path: []string{"/", "/dear"}[step%2] + "?q0=x&q1=x&q2=x&q3=x&q4=x&q5=x&q6=x&q7=x"}
				inGo, inLua := local.Decide(v.request()), remote.Decide(v.request())
				expect(t, name, fmt.Sprint(inLua.Result, headersOf(inLua)), fmt.Sprint(Allowed, headersOf(inGo)))
				pause := []time.Duration{time.Millisecond, 3 * time.Second, 25 * time.Minute}[step%3]
				local.pass(pause)
				remote.pass(pause)
			}
		}
	})
}

// A shortcut spells only the bytes that a limit can need, and a log only those that a gap does.
func TestAShortcutSpellsNumbersAtTheEdgesOfTheirBytes(t *testing.T) {
	eachBackend(t, []backend{mini.withOnlyShortcuts(), redis8.withOnlyShortcuts()}, func(t *testing.T, to *link) {
		play := func(settings string, milliseconds ...int) {
			local, remote := newRig(t, nil, settings), newRig(t, to, settings)
			for _, pause := range milliseconds {
				local.pass(time.Duration(pause) * time.Millisecond)
				remote.pass(time.Duration(pause) * time.Millisecond)
				expect(t, settings, fmt.Sprint(headersOf(remote.ask(""))), fmt.Sprint(headersOf(local.ask(""))))
			}
		}
		const filling = `"timezone": "UTC", "costs": ["%d /"], "limits": {"w": {"window": "%[2]d/1h"},
			"q": {"quota": "%[2]d/day"}, "b": {"bucket": "%[3]d/%[1]dms", "burst": %[2]d}}`
		for _, n := range []int{1, 127, 128, 255, 256, 1<<16 - 1, 1 << 16, 1 << 24} {
			play(fmt.Sprintf(filling, n, n, n/1000+1), 0)
			play(fmt.Sprintf(filling, n, 3*n, n/1000+1), 0, 1, 200)
		}
		for _, gap := range []int{1<<7 - 1, 1 << 7, 1<<14 - 1, 1 << 14, 1<<21 - 1, 1 << 21} {
			play(fmt.Sprintf(`"limits": {"w": {"window": "9/%dms"}}`, 3*gap), 0, gap, gap, gap, gap)
		}
	})
}

// Shorthand has a byte for two digits, and none for the zeros that would lead them.
func TestAShortcutWritesNumbersOfEveryLength(t *testing.T) {
	eachBackend(t, []backend{mini.withOnlyShortcuts(), redis8.withOnlyShortcuts()}, func(t *testing.T, to *link) {
		for power := 10; power <= 100_000_000; power *= 10 {
			for _, size := range []int{power, power + 1, power + 2, 10 * power} {
				r := newRig(t, to, fmt.Sprintf(`"timezone": "UTC", "limits": {"q": {"quota": "%d/day"}}`, size))
				for left := size - 1; left > size-4; left-- {
					h := headersOf(r.ask(""))
					expect(t, "what is left", h.Get("RateLimit")+" "+h.Get("X-RateLimit-Remaining"), fmt.Sprintf(`"q";r=%d;t=54000 %[1]d`, left))
				}
			}
		}
		for power := 10; power <= 10_000_000; power *= 10 {
			r := newRig(t, to, fmt.Sprintf(`"limits": {"w": {"window": "5/%ds"}}`, power+1))
			for i, wait := range []int{power + 1, power, power - 1} {
				h := headersOf(r.ask(""))
				expect(t, "the wait", h.Get("RateLimit"), fmt.Sprintf(`"w";r=%d;t=%d`, 4-i, wait))
				expect(t, "its end", h.Get("X-RateLimit-Reset"), fmt.Sprint(r.now.Unix()+int64(wait)))
				r.pass(time.Second)
			}
		}
	})
}

func TestClaimsOnAndOffTheShortcutShareARecord(t *testing.T) {
	for key, client := range map[string]string{"ip": "ip:192.0.2.1", "global": globalClient} {
		t.Run(key, func(t *testing.T) {
			r := newRedisRig(t, `"costs": ["2 /two"], "limits": {"w": {"window": "6/1m", "key": "`+key+`"}}`)
			selections := r.engine.selector
			var claims []*claim
			for _, cost := range []int64{1, 2, 1, 1, 2, 1, 1} {
				claims = append(claims, &claim{selection: selections.of(1, cost), clients: []string{client}})
			}
			expect(t, "fault", exchange(r.engine.redis, claims, time.Now().Add(time.Minute)), nil)
			var left []string
			for _, c := range claims {
				if c.values == nil {
					left = append(left, "refused")
				} else {
					left = append(left, c.values[remainingField])
				}
			}
			expect(t, "left after each", strings.Join(left, " "), "5 3 2 1 refused 0 refused")
			expect(t, "round trips", r.tap.trips.Load(), 1)
			expect(t, "the next call", r.ask("").Result, Refused)
		})
	}
}

func TestAShortcutWhoseWriteFailsHasChargedNothing(t *testing.T) {
	const firstLine = "local function save(key, text, expires)"
	for _, failing := range []int{1, 2} {
		t.Run(fmt.Sprint("write ", failing), func(t *testing.T) {
			r := newRedisRig(t, `"key": "header:X-Key", "limits": {"a": {"window": "10/1m"}, "b": {"window": "10/1m", "key": "ip"}}`)
			r.tap.before = func(calls []redisconn.Call) {
				faulty := fmt.Sprintf("local writes = 0 %s writes = writes + 1 if writes == %d then error('no write') end", firstLine, failing)
				if calls[0].Script != probeScript {
					calls[0].Script = redisconn.NewScript(strings.Replace(calls[0].Script.Source, firstLine, faulty, 1))
				}
			}
			// The second write is past the shortcut, where a failure is the call's.
			want := []string{`"a";r=9;t=60, "b";r=9;t=60`, ""}[failing-1]
			expect(t, "limits", headersOf(r.ask("k")).Get("RateLimit"), want)
		})
	}
}

func TestAPolicyLeavesFewScriptsInRedis(t *testing.T) {
	var costs []string
	for cost := 1; cost <= 2*maxShortcuts; cost++ {
		costs = append(costs, fmt.Sprintf(`"%d /%d"`, cost, cost))
	}
	r := newRedisRig(t, `"timezone": "UTC", "costs": [`+strings.Join(costs, ", ")+`], "limits": {"q": {"quota": "9999/hour"}}`)
	for range 3 {
		for i := range costs {
			expect(t, "result", r.Decide(visit{address: "192.0.2.1", path: fmt.Sprint("/", i+1)}.request()).Result, Allowed)
		}
		r.pass(time.Hour)
	}
	expect(t, "scripts", r.server.InfoMap(t.Context(), "memory").Item("Memory", "number_of_cached_scripts"), fmt.Sprint(maxShortcuts+1))
}

func TestAShortcutForAnotherPhaseIsNotTaken(t *testing.T) {
	r := newRedisRig(t, `"timezone": "UTC", "limits": {"early": {"window": "5/1m", "during": "08:00-09:00"},
		"late": {"window": "7/1m", "during": "09:00-10:00"}}`)
	r.engine.redis.skew = -second // It is 09:00 in Redis, and the proxy takes it for a second earlier.
	expect(t, "limits", headersOf(r.ask("")).Get("RateLimit"), `"late";r=6;t=60`)
	expect(t, "round trips", r.tap.trips.Load(), 1)
}
