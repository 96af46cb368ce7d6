package support

import (
	"time"

	"github.com/peakquota/peakquota/internal/cli/live"
)

// InForce is the overrides that a zone has now, or the first of them.
type InForce struct {
	Rows []OverrideRow // zone-wide ones first, the widest at the top
	More bool          // the zone has others too
}

// Overrides returns up to n of a zone's overrides. It reads the index of clients, which takes a
// thousand small calls.
func Overrides(r *live.Redis, z *live.Zone, n int) (InForce, error) {
	overrides, more, err := r.Admin(z).FirstOverrides(n)
	return InForce{Rows: overrideRows(overrides, z.Location()), More: more}, err
}

// ZoneWide is Overrides without those in clients' own records. It takes one call.
func ZoneWide(r *live.Redis, z *live.Zone, n int) (InForce, error) {
	overrides, err := r.Admin(z).ZoneWide()
	return InForce{Rows: overrideRows(overrides[:min(n, len(overrides))], z.Location()), More: len(overrides) > n}, err
}

// Text returns a table of the overrides.
func (f InForce) Text(now time.Time) string {
	list := overrideList{rows: f.Rows, now: now, none: "No overrides."}
	if f.More {
		list.footer = "There are more; peakquota override --list shows them all.\n"
	}
	return list.Text()
}
