package support_test

import (
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/support"
)

// says returns a check of a command's text.
func says(t *testing.T, want string) func(display.Result, error) {
	return func(result display.Result, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(result.Text(), want) {
			t.Errorf("%q is missing from:\n%s", want, result.Text())
		}
	}
}

var (
	customer = support.Who{By: support.ByAddress, Value: "192.0.2.1"}
	everyone = support.Who{By: support.ByAll}
)

func TestInspectSaysThatAnOverrideSetsTheSize(t *testing.T) {
	desk := openPublishedDesk(t, `{"zone": "api", "limits": {"minute": {"window": "30/1m"}, "hour": {"window": "90/1h"}}}`)
	says(t, "")(desk.Set(customer, []admin.Override{{Limit: "minute", Size: 5}}, support.Terms{}))
	says(t, "  5 by override; otherwise 30 in any 1m\n")(desk.Inspect(customer))
	says(t, "  90 in any 1h\n")(desk.Inspect(customer))
	says(t, "")(desk.Set(everyone, []admin.Override{{Limit: "hour", Size: 200}}, support.Terms{For: time.Hour}))
	says(t, "  200 by override; otherwise 90 in any 1h\n")(desk.Inspect(customer))
}

func TestLiftSaysHowToRestore(t *testing.T) {
	desk := openPublishedDesk(t, `{"zone": "api", "plans": "free,pro", "plan": "header:P", "limits": {"minute": {"window": "30/1m"}}}`)
	const day = 24 * time.Hour
	for _, c := range []struct {
		who  support.Who
		o    admin.Override
		ttl  time.Duration
		want string
	}{
		{customer, admin.Override{Limit: "minute", Size: 7007, Note: "Ann's $shop"}, 366 * day, `--client ip:192.0.2.1 minute=7007 --for 366d --note 'Ann'\''s $shop'`},
		{customer, admin.Override{Unlimited: true}, 2*day + 90*time.Minute, "--client ip:192.0.2.1 --unlimited --for 2d1h30m"},
		{support.Who{By: support.ByPlan, Value: "pro"}, admin.Override{Limit: "minute", Size: 9}, time.Hour, "--plan pro minute=9 --for 1h"},
		{support.Who{By: support.ByAddress, Value: "10.0.0.0/8"}, admin.Override{Block: true}, day, "--ip 10.0.0.0/8 --block --for 1d --force"},
		{everyone, admin.Override{Block: true, Path: "/search*"}, time.Hour, "--all --path '/search*' --block --for 1h"},
		{everyone, admin.Override{Shadow: true}, time.Hour, "--all --shadow --for 1h"},
	} {
		says(t, "")(desk.Set(c.who, []admin.Override{c.o}, support.Terms{For: c.ttl, Force: true}))
		if c.o.Limit != "" {
			c.o.Size = admin.AnySize
		}
		says(t, "\n  peakquota override api "+c.want+"\n")(desk.Lift(c.who, []admin.Override{c.o}))
	}
}
