package admin_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
)

const (
	minuteAndDay = `"key": "header:X-Key", "limits": {"minute": {"window": "60/1m"}, "day": {"window": "1000/24h"}}`
	year         = 366 * 24 * time.Hour
)

func minute(size int64) admin.Override { return admin.Override{Limit: "minute", Size: size} }

// sizes sends a request, and returns the sizes of day and minute that the client is told.
func (r *rig) sizes(key string) string {
	r.open() // A new zone has no cached refusals.
	return strings.NewReplacer(`"day";q=`, "", `"minute";q=`, "", ";w=86400", "", ";w=60", "").Replace(headersOf(r.ask(key)).Get("RateLimit-Policy"))
}

// describe writes overrides as "block, (minute=5 note)", with the covered ones in brackets.
func describe(overrides []admin.Override) string {
	var texts []string
	for _, o := range overrides {
		text := fmt.Sprint(o.Limit, "=", o.Size)
		if o.Block {
			text = "block"
		} else if o.Unlimited {
			text = "unlimited"
		}
		if text = strings.TrimSpace(text + " " + o.Note); o.Covered {
			text = "(" + text + ")"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, ", ")
}

func TestOverridesStack(t *testing.T) {
	eachBackend(t, everyLua, func(t *testing.T, on base) {
		r := newRig(t, on, minuteAndDay)
		a := r.admin()
		alice := must(a.KeyClients("alice"))[0]
		check := func(what, sizes, list string) {
			t.Helper()
			expect(t, what, r.sizes("alice"), sizes)
			expect(t, what+", as listed", describe(must(a.OverridesOf([]string{alice.ID}))), list)
		}

		r.override(t, alice, year, admin.Override{Limit: "minute", Size: 7007, Note: "Zoë & Co"})
		r.override(t, alice, 2*time.Second, minute(50000))
		check("a boost", "1000, 50000", "minute=50000, (minute=7007 Zoë & Co)")
		r.pass(time.Second)
		check("after the boost", "1000, 7007", "minute=7007 Zoë & Co")

		r.override(t, alice, time.Hour, admin.Override{Unlimited: true})
		r.override(t, alice, 30*time.Minute, admin.Override{Block: true})
		check("a block over an exemption", "0, 0", "block, (unlimited), (minute=7007 Zoë & Co)")
		r.override(t, alice, time.Minute, admin.Override{Limit: "day", Size: 5000})
		check("a size after the block", "0, 0", "block, (day=5000), (unlimited), (minute=7007 Zoë & Co)")
		r.pass(time.Minute)
		check("the size has expired", "0, 0", "block, (unlimited), (minute=7007 Zoë & Co)")

		r.override(t, alice, time.Minute, admin.Override{Block: true})
		expect(t, "lifted", describe(must(a.LiftOverride(alice, admin.Override{Block: true}))), "block, block")
		check("the exemption returns", "", "unlimited, (minute=7007 Zoë & Co)")
		expect(t, "lifted", describe(must(a.LiftOverride(alice, admin.Override{Unlimited: true}))), "unlimited")
		check("the contract returns", "1000, 7007", "minute=7007 Zoë & Co")

		for _, size := range []int64{1, 2, 3} {
			r.override(t, alice, year, minute(size*100))
		}
		expect(t, "lifted by its size", describe(must(a.LiftOverride(alice, minute(100)))), "minute=100")
		expect(t, "lifted by its limit", describe(must(a.LiftOverride(alice, minute(admin.AnySize)))), "minute=300")
		expect(t, "lifted in vain", len(must(a.LiftOverride(alice, admin.Override{Block: true}))), 0)
		expect(t, "cleared", describe(must(a.ClearOverrides(alice))), "minute=200, (minute=7007 Zoë & Co)")
		check("after all that", "1000, 60", "")
	})
}

func TestAStackIsBoundedAndNeverLosesWhatWouldReturn(t *testing.T) {
	r, _ := newRedisRig(t, minuteAndDay)
	a := r.admin()
	alice := must(a.KeyClients("alice"))[0]
	r.override(t, alice, year, minute(7007))
	for range 20 {
		r.override(t, alice, time.Hour, minute(5))
	}
	expect(t, "one renewed again and again", describe(must(a.Overrides())), "minute=5, (minute=7007)")
	for size := range int64(20) {
		r.override(t, alice, time.Hour, minute(100+size))
	}
	list := must(a.Overrides())
	expect(t, "many that outlast each other", fmt.Sprint(len(list), list[0].Size, list[6].Size, list[7].Size), "8 119 113 7007")

	for i := range 6 {
		r.override(t, alice, time.Duration(50-i)*time.Minute, minute(9))
	}
	before := describe(must(a.Overrides()))
	err := errOf(a.SetOverrides(alice, []admin.Override{minute(9)}, time.Minute))
	expect(t, "a ninth that would return", strings.Contains(fmt.Sprint(err), "up to 8 overrides"), true)
	expect(t, "the stack then", describe(must(a.Overrides())), before)
}

func TestANoteIsOneShortPlainLine(t *testing.T) {
	r, _ := newRedisRig(t, minuteAndDay)
	a := r.admin()
	alice := must(a.KeyClients("alice"))[0]
	for note, want := range map[string]string{
		"\tAcme \r\n T-42\n":     "Acme T-42",
		"\x1b[2J\u202e\x00":      `\x1b[2J\u202e\x00`,
		"!override:unlimited":    "!override:unlimited",
		strings.Repeat("é", 200): strings.Repeat("é", 200),
	} {
		r.override(t, alice, time.Hour, admin.Override{Block: true, Note: note})
		expect(t, "status", r.ask("alice").Status, 429)
		expect(t, "note", must(a.ClearOverrides(alice))[0].Note, want)
	}
	err := errOf(a.SetOverrides(alice, []admin.Override{{Block: true, Note: strings.Repeat("x", 201)}}, time.Hour))
	expect(t, "a long note", fmt.Sprint(err), "a note can have up to 200 characters")
}

func TestChangesAtTheSameTimeAreAllKept(t *testing.T) {
	r, _ := newRedisRig(t, minuteAndDay)
	a := r.admin()
	alice := must(a.KeyClients("alice"))[0]
	errs := make([]error, 8)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = errOf(a.SetOverrides(alice, []admin.Override{minute(int64(1 + i))}, time.Hour)) })
	}
	all.Wait()
	expect(t, "errors", errors.Join(errs...), nil)
	expect(t, "overrides", len(must(a.Overrides())), 8)
}

func TestResettingOneLimitKeepsTheOthers(t *testing.T) {
	eachBackend(t, everyLua, func(t *testing.T, on base) {
		r := newRig(t, on, `"key": "header:X-Key", "limits": {"m": {"window": "9/1m"}, "mm": {"window": "9/1h"}, "ip": {"window": "9/1m", "key": "ip"}}`)
		a := r.admin()
		alice := must(a.KeyClients("alice"))[0]
		r.override(t, alice, time.Hour, admin.Override{Limit: "m", Size: 20})
		r.ask("alice")
		expect(t, "had counts", must(a.ResetLimit(alice, "m")), true)
		expect(t, "had counts then", must(a.ResetLimit(alice, "m")), false)
		limits := must(a.Inspect(alice)).Limits
		expect(t, "left", fmt.Sprint(limits[0].Remaining, limits[0].InUse, limits[1].Remaining, limits[1].InUse), "20 false 8 true")
		for _, name := range []string{"", "typo", "ip"} {
			_, err := a.ResetLimit(alice, name)
			expect(t, "an error for "+name, err != nil, true)
		}
	})
}

func TestABlockedClientIsNotToldToPay(t *testing.T) {
	r, _ := newRedisRig(t, `"key": "header:X-Key", "limits": {"m": {"window": "5/1m", "status": 402}}`)
	a := r.admin()
	expect(t, "blocking", errOf(a.SetOverrides(must(a.KeyClients("a"))[0], []admin.Override{{Block: true}}, time.Hour)), nil)
	expect(t, "status", r.ask("a").Status, 429)
}
