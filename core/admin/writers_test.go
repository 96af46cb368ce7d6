package admin_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/redisconn"
)

// A writer is one of the commands that change overrides.
type writer func(a *admin.Admin) error

// interleave runs first, with all of second before one of its exchanges with Redis or after the
// last. It does so for each of those places, in a new zone, and has check look at the result.
func interleave(t *testing.T, on base, prepare, first, second writer, check func(r *rig, firstErr, secondErr error)) {
	t.Helper()
	for place, ran := 0, true; ran; place++ {
		r := newRig(t, on, minuteAndDay)
		expect(t, "preparing", prepare(r.admin()), nil)
		var secondErr error
		exchanges := 0
		firstErr := first(r.adminBefore(func([]redisconn.Call) {
			if exchanges++; exchanges == place+1 {
				secondErr = second(r.admin())
			}
		}))
		if ran = exchanges > place; !ran {
			secondErr = second(r.admin())
		}
		check(r, firstErr, secondErr)
	}
}

func TestWhatAppliesIsListedHoweverTwoWritersInterleave(t *testing.T) {
	t.Parallel()
	on := connect(t, redis8.start(t))
	client := must(newRig(t, on, minuteAndDay).admin().AddressClient("192.0.2.1"))
	set := func(o admin.Override) writer {
		return func(a *admin.Admin) error { return errOf(a.SetOverrides(client, []admin.Override{o}, time.Hour)) }
	}
	block := set(admin.Override{Block: true})
	clearAll := func(a *admin.Admin) error { _, err := a.ClearOverrides(client); return err }
	lift := func(a *admin.Admin) error { _, err := a.LiftOverride(client, minute(7007)); return err }
	load := func(a *admin.Admin) error {
		_, err := a.Import(t.Context(), []admin.Override{row(client.ID, minute(5), start.Add(time.Hour))}, false, approve)
		return err
	}

	// Each pair may end as if either had run first, and in no other way.
	sizes := map[string]string{
		"": "1000, 60", "block": "0, 0", "minute=5": "1000, 5",
		"block, (minute=7007)": "0, 0", "block, (minute=5), (minute=7007)": "0, 0",
	}
	for name, c := range map[string]struct {
		a, b writer
		ends []string
	}{
		"clear and block":  {clearAll, block, []string{"", "block"}},
		"lift and block":   {lift, block, []string{"block"}},
		"import and block": {load, block, []string{"block, (minute=5), (minute=7007)"}},
		"import and clear": {load, clearAll, []string{"", "minute=5"}},
		"import and lift":  {load, lift, []string{"minute=5"}},
	} {
		for _, order := range [][2]writer{{c.a, c.b}, {c.b, c.a}} {
			interleave(t, on, set(minute(7007)), order[0], order[1], func(r *rig, firstErr, secondErr error) {
				expect(t, name+": errors", errors.Join(firstErr, secondErr), nil)
				list := describe(must(r.admin().Overrides()))
				expect(t, name+" can end with "+list, slices.Contains(c.ends, list), true)
				expect(t, name+": the sizes with "+list, r.sizes(""), sizes[list])
			})
		}
	}
}

func TestOfTwoImportsAtOnceOneWinsWhole(t *testing.T) {
	eachBackend(t, []backend{redis8, cluster}, func(t *testing.T, on base) {
		r := newRig(t, on, minuteAndDay)
		first := r.contracts(1200)
		second := slices.Clone(first)
		second[1100].Size = 9

		// The second starts when the first has written some of its rows, and the first goes on
		// when the second has met its lock.
		secondEnded, metLock, firstGoesOn := make(chan error), make(chan bool), make(chan bool)
		wait := sync.OnceFunc(func() { close(metLock); <-firstGoesOn })
		other := r.adminAround(func(_ []redisconn.Call, run func() []redisconn.Reply) []redisconn.Reply {
			defer wait()
			return run()
		})
		var secondErr error
		begin := once(r.writeOf(first[500].Client), func() {
			go func() { _, err := other.Import(t.Context(), second, false, approve); secondEnded <- err }()
			<-metLock
		})
		end := once(r.writeOf(first[1000].Client), func() { close(firstGoesOn); secondErr = <-secondEnded })
		plan := must(r.adminBefore(func(calls []redisconn.Call) { begin(calls); end(calls) }).Import(t.Context(), first, false, approve))

		expectError(t, secondErr, "nothing was imported: another import")
		expect(t, "added", len(plan.Added), 1200)
		expect(t, "list", describe(must(r.admin().Overrides())), describe(first))
		expect(t, "the second, later", len(must(r.admin().Import(t.Context(), second, true, approve)).Added), 1)
	})
}

func TestTheLockOfAnImportThatHasStoppedEnds(t *testing.T) {
	r, server := newRedisRig(t, minuteAndDay)
	lock, list := r.key("overrides:import:v1"), r.contracts(1200)
	_, err := r.adminBefore(once(r.writeOf(list[500].Client), func() {
		// The first import sleeps until its lease is nearly over, and wakes when another has the lock.
		expect(t, "the lock expires", server.Client().PTTL(t.Context(), lock).Val() > 0, true)
		server.Do("pexpire", lock, 200)
		expect(t, "added by a second import", len(must(r.admin().Import(t.Context(), list, false, approve)).Added), 700)
		server.Do("set", lock, "third 1", "px", 60000)
	})).Import(t.Context(), list, false, approve)
	expectError(t, err, "another import")
	expect(t, "overrides that the first has left alone", len(must(r.admin().Overrides())), 1200)
}
