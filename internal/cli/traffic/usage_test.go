package traffic

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/live"
)

// usageOf charts one allowed request in every quarter of the day before now.
func usageOf(t *testing.T, timezone, limits string, now time.Time, extra ...usage.Quarter) *usageReport {
	t.Helper()
	z, err := live.NewZone("api", &usage.Presence{Last: fmt.Sprintf(`{"zone":"api","timezone":%q,"limits":{%s}}`, timezone, limits)})
	if err != nil {
		t.Fatal(err)
	}
	from := now.Add(-24 * time.Hour)
	for start := from.Add(-time.Hour); start.Before(now); start = start.Add(quarterHour) {
		extra = append(extra, usage.Quarter{Point: usage.Point{Start: start, Served: 1}})
	}
	return newUsageReport("api", z.Limits(), extra, period{from: from, now: now.In(z.Location())})
}

func TestUsageFollowsHoursThatAreNotUTCs(t *testing.T) {
	for timezone, noon := range map[string]string{
		"Asia/Kathmandu":   "2026-06-01T06:15:00Z",
		"Asia/Kolkata":     "2026-06-01T06:30:00Z",
		"America/St_Johns": "2026-06-01T14:30:00Z",
	} {
		noon := moment(noon)
		r := usageOf(t, timezone, `"peak":{"quota":"150","during":"12:00-14:00"}`, noon.Add(6*time.Hour),
			usage.Quarter{Point: usage.Point{Start: noon.Add(-quarterHour), Refused: 4}},
			usage.Quarter{Point: usage.Point{Start: noon, Refused: 60, Shed: 40}})
		for hour, got := range r.Hours {
			if got.Hour != hour || got.Allowed != 4 || got.Refused != map[int]int64{11: 4, 12: 100}[hour] || got.Peak != (hour == 12 || hour == 13) {
				t.Errorf("%s: hour %d is %+v", timezone, hour, got)
			}
		}
		const summary = "The busiest hour starts at 12:00, with 52.0% of 200 requests.\n" +
			"The peak (12:00-14:00) is 8.3% of a week and had 54.0% of the requests.\n"
		if !strings.HasSuffix(r.Text(), summary) {
			t.Errorf("%s: got\n%s", timezone, r.Text())
		}
	}
}

func TestUsageCountsARepeatedHourTwice(t *testing.T) {
	r := usageOf(t, "Europe/Amsterdam", `"minute":{"window":"30/1m"}`, moment("2026-10-25T12:00:00Z"))
	if got := [3]int64{r.Hours[1].Allowed, r.Hours[2].Allowed, r.Hours[3].Allowed}; got != [3]int64{4, 8, 4} {
		t.Errorf("hours 1 to 3 have %v quarters", got)
	}
}

func TestWhatUsageMarksAsThePeak(t *testing.T) {
	const night = `"night":{"window":"5/1m","during":"23:00-01:00"}`
	for limits, want := range map[string]string{
		`"minute":{"window":"30/1m"}`: "",
		night:                         "00:00 peak, 23:00 peak",
		night + `,"peak":{"quota":"9","during":"sat 12:30-14:00"}`: "12:00 peak in part, 13:00 peak",
		`"calm":{"window":"5/1m","outside":"09:00-10:00"}`:         "09:00 peak",
	} {
		var definesPeak []string
		for line := range strings.Lines(usageOf(t, "UTC", limits, moment("2026-06-01T18:00:00Z")).Text()) {
			if _, note, ok := strings.Cut(strings.TrimSpace(line), "█  "); ok {
				definesPeak = append(definesPeak, line[:6]+note)
			}
		}
		if got := strings.Join(definesPeak, ", "); got != want {
			t.Errorf("%s: marked %q, want %q", limits, got, want)
		}
	}
}

func moment(text string) time.Time {
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return parsed
}
