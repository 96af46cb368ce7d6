package traffic

import (
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/cli/live"
)

func TestSinceAndUntil(t *testing.T) {
	now := time.Date(2026, time.June, 3, 15, 20, 0, 0, time.FixedZone("CEST", 7200)) // a Wednesday
	for flags, want := range map[[2]string]string{
		{"", ""}:                                   "since Wed 13:20",
		{"8d", ""}:                                 "since Tue 26 May 15:20",
		{"26h", "24h ago"}:                         "from Tue 13:20 to Tue 15:20",
		{"", "Yesterday  14:00"}:                   "from Tue 12:00 to Tue 14:00",
		{"yesterday", "today"}:                     "from Tue 00:00 to Wed 00:00",
		{"9:30", "18:00"}:                          "since Wed 09:30",
		{"2026-06-01", "2026-06-01 14:00:00"}:      "from Mon 00:00 to Mon 14:00",
		{"2026-06-01T10:00Z", "2026-06-01T14:00Z"}: "from Mon 12:00 to Mon 16:00",
		{"", "191h"}:                               "from Tue 26 May 15:20 to Tue 26 May 16:20",
		{"", "9d"}:                                 "up to 8d",
		{"18:00", ""}:                              "in the future",
		{"2h", "3h"}:                               "--since (Wed 13:20) must be before --until (Wed 12:20)",
		{"1/6/2026", ""}:                           "--since takes a time",
		{"24", ""}:                                 "--since takes a time",
	} {
		p, err := (&Span{Since: flags[0], Until: flags[1], Length: "2h"}).at(period{now: now})
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && p.String() != want {
			t.Errorf("%q: got %v, %v, want %s", flags, p, err, want)
		}
	}
}

func TestThePeriodFollowsTheReplicasClocks(t *testing.T) {
	for _, c := range []struct{ slow, fast, from, last time.Duration }{
		{-time.Second, time.Second, -time.Minute, 0},
		{10 * time.Minute, 10 * time.Minute, 9 * time.Minute, 10 * time.Minute},
		{-5 * time.Minute, 3 * time.Minute, -6 * time.Minute, 3 * time.Minute},
	} {
		before := time.Now()
		p, err := (&Span{Since: "1m"}).at(present(&live.Zone{Clocks: map[string]time.Duration{"a": c.slow, "b": c.fast}}, time.UTC))
		if err != nil || p.last().Sub(p.from) != c.last-c.from || p.from.Before(before.Add(c.from)) || p.from.After(time.Now().Add(c.from)) {
			t.Errorf("%+v: got %v to %v, %v", c, p.from, p.last(), err)
		}
	}
}
