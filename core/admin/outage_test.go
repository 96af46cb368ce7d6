package admin_test

import (
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
)

// No client here sends a request between the last change of its overrides and the outage.
func TestAnOutageFindsOverridesAsTheyWereLastSet(t *testing.T) {
	eachBackend(t, []backend{redis8, cluster}, func(t *testing.T, on base) {
		r, down := newFailingRig(t, on, `"key": "header:X-Key", "limits": {"m": {"window": "3/1m"}}`)
		a := r.admin()
		client := func(key string) admin.Client { return must(a.KeyClients(key))[0] }
		poll := func() {
			r.pass(time.Second)
			r.ask("somebody")
		}
		for key, o := range map[string]admin.Override{"larger": {Limit: "m", Size: 6}, "raised": {Limit: "m", Size: 1}, "cleared": {Limit: "m", Size: 1}, "freed": {Block: true}} {
			r.override(t, client(key), time.Hour, o)
		}
		r.ask("cleared")
		r.ask("freed")
		poll()
		r.override(t, client("raised"), time.Hour, admin.Override{Limit: "m", Size: 5})
		must(a.ClearOverrides(client("cleared")))
		must(a.ClearOverrides(client("freed")))
		poll()
		poll() // A new size for a client that is already listed is found in turn.

		down.Store(true)
		for key, want := range map[string]int{"larger": 6, "raised": 5, "cleared": 3, "freed": 3} {
			admitted := 0
			for range 9 {
				if r.ask(key).Status == 0 {
					admitted++
				}
			}
			expect(t, key, admitted, want)
		}
	})
}
