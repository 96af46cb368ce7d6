package support

import (
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
)

func TestInspectSaysNoRefusalsOnlyIfItKnows(t *testing.T) {
	noon := time.Date(2026, time.June, 3, 12, 0, 0, 0, time.UTC)
	at := func(minute int) time.Time { return noon.Add(time.Duration(minute) * time.Minute) }
	for want, h := range map[string]usage.History{
		"No refusals or sheds since Wed 12:00 UTC":           {},
		"than are kept at 12:03, 12:07-12:09.":               {Cut: []time.Time{at(3), at(7), at(8), at(9)}},
		"Replicas of an earlier release refused 2 requests,": {HourlyOnly: 2},
	} {
		h.From = noon
		got := newRecentRefusals(&h, true, time.UTC).text(at(120))
		if !strings.Contains(got, want) || strings.Contains(got, "No refusals") != strings.HasPrefix(want, "No") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
