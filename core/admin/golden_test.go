package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/testbed/golden"
)

// released has two clients' overrides and their index, exactly as each release has stored them,
// shortly before storedAt. Never change them.
var released = map[string]map[string]string{
	// minute=7007 for three days, a block for two, and another client's exemption for one.
	"7b7388d": {
		"ip:192.0.2.1": "01" +
			"0000000f01a2d506c8190000000000000000000000000000000000000000216f766572726964653a626c6f636b" +
			"0000001001a2da2d241800000000000000001b5f00000000000000000000216f766572726964653d6d696e757465",
		"ip:192.0.2.2": "010000001301a2cfe06c190000000000000000000000000000000000000000216f766572726964653a756e6c696d69746564",
		"overrides": "01" +
			"0000000d01a2cfe06c1900000000000000000000000000000000000000006969703a3139322e302e322e32" +
			"0000000d01a2da2d241800000000000000000000000000000000000000006969703a3139322e302e322e31",
	},
	// The same with a note, and with minute=9 for one day, which covered the block in that release.
	"11a4921": {
		"ip:192.0.2.1": "01" +
			"0000001001a2cfe0b47d0000000000000000000900000000000000000000216f766572726964653d6d696e757465" +
			"0000001701a2d507107d0000000000000000000000000000000000000000216f766572726964653a626c6f636b20636f7665726564" +
			"0000041001a2da2d6c7500000000000000001b5f00000000000000000000216f766572726964653d6d696e75746541636d65",
		"ip:192.0.2.2": "010000001301a2cfe0b47e0000000000000000000000000000000000000000216f766572726964653a756e6c696d69746564",
		"overrides": "01" +
			"0000000d01a2da2d6c7900000000000000000000000000000000000000006969703a3139322e302e322e31" +
			"0000000d01a2cfe0b47e00000000000000000000000000000000000000006969703a3139322e302e322e32",
	},
}

var storedAt = time.Date(2026, time.December, 31, 7, 0, 0, 0, time.UTC)

func TestWhatEachReleaseStoredOpens(t *testing.T) {
	type day struct{ list, sizes string }
	for release, days := range map[string][]day{
		"7b7388d": {{"block, (minute=7007), unlimited", "0, 0"}, {"block, (minute=7007)", "0, 0"}, {"minute=7007", "1000, 7007"}, {"", "1000, 60"}},
		"11a4921": {
			{"block, (minute=9), (minute=7007 Acme), unlimited", "0, 0"}, {"block, (minute=7007 Acme)", "0, 0"},
			{"minute=7007 Acme", "1000, 7007"}, {"", "1000, 60"},
		},
	} {
		t.Run(release, func(t *testing.T) {
			r, server := newRedisRig(t, minuteAndDay)
			r.now = storedAt
			for name, record := range released[release] {
				server.Do("set", r.key(name), golden.Bytes(record), "px", year.Milliseconds())
			}
			for _, want := range days {
				expect(t, "on "+r.now.Format(time.DateOnly), day{describe(must(r.admin().Overrides())), r.sizes("")}, want)
				r.pass(24 * time.Hour)
			}
		})
	}
}

// These are the zone-wide overrides and the history in their first formats, shortly after storedAt. Never change them.
const (
	storedZoneWide = "1798704000000\tall\tminute=120\t\tthe rush\n" +
		"1798707600000\tall\tminute=90\t\t\n" +
		"1798704000000\tall\tblock\t/search all*\t\n" +
		"1798704000000\tall\tshadow\t\t\n" +
		"1798704000000\tplan:pro\tminute=0\t\t\n" +
		"1798704000000\tip:192.0.2.1\tblock\t/export\tZoë\n" +
		"1798704000000\trange:203.0.113.0/24\tblock\t\tticket 4711\n" +
		"5JQXQ6HSRT3LZNWVBWQCOH4B7C"

	storedHistory = "1798700399000 cut\n" +
		`1798700400000 {"user":"ann","host":"ops-1","action":"imported","omitted":7}` + "\n" +
		`1798700400000 {"user":"ann","host":"ops-1","action":"set","client":"all","limit":"minute","size":120,"expires":1798704000000,"note":"the rush"}` + "\n" +
		`1798700401000 {"user":"bob","host":"ops-2","action":"lifted","client":"ip:192.0.2.1","block":true,"path":"/export","expires":1798704000000}` + "\n"
)

func TestStoredZoneWideOverridesOpen(t *testing.T) {
	const ofALaterRelease = "1798704000000\tcountry:aq\tblock\t\t\n"
	r, _ := newRedisRig(t, minuteAndDay)
	r.now = storedAt
	r.set("overrides:zone:v1", ofALaterRelease+storedZoneWide)
	expect(t, "the list", listing(must(r.admin().Overrides())), "all minute=120 the rush, all (minute=90), all /search%20all* block, all shadow, "+
		"plan:pro minute=0, ip:192.0.2.1 /export block Zoë, range:203.0.113.0/24 block ticket 4711")
	r.play("GET /search%20all => 429", "GET /export => 429", "GET / | From: 203.0.113.1:1 => 429", "GET / => 200 | X-RateLimit-Limit: -")

	r.give("range:203.0.113.0/24", time.Hour, admin.Override{Block: true, Note: "ticket 4711"})
	r.give("range:10.0.0.0/24", time.Hour, block)
	for line := range strings.Lines(ofALaterRelease + storedZoneWide) {
		expect(t, "written back: "+line, strings.Contains(r.get("overrides:zone:v1"), line), strings.HasSuffix(line, "\n"))
	}
	r.pass(time.Hour)
	expect(t, "an hour later", r.sizes(""), "1000, 90")
}

func TestAStoredHistoryOpens(t *testing.T) {
	r, _ := newRedisRig(t, minuteAndDay)
	r.now = storedAt
	r.set("overrides:history:v1", storedHistory)
	h := must(r.admin().History())
	expect(t, "the overrides", listing([]admin.Override{h.Events[0].Override, h.Events[1].Override}), "ip:192.0.2.1 /export block, all minute=120 the rush")
	expect(t, "the rest", fmt.Sprintln(h.Events[0].By, h.Events[0].Action, h.Events[0].At.Sub(storedAt), h.Events[2].Omitted, h.CutAt.Sub(storedAt)), "{bob ops-2} lifted 1s 7 -1s\n")
}
