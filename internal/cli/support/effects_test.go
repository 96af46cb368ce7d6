package support_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core"
	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// openPublishedDesk runs a zone until the test ends, and returns its desk.
func openPublishedDesk(t *testing.T, settings string) (desk *support.Desk) {
	p, err := policy.Decode(settings)
	if err != nil {
		t.Fatal(err)
	}
	if p.Redis, err = redisconn.ParseURL(redistest.Start(t).URL()); err != nil {
		t.Fatal(err)
	}
	p.Redis.Timeout = time.Minute
	zone, err := core.Open(p, core.Options{Dial: goredis.Dial})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(zone.Close)
	conn := goredis.Dial(p.Redis)
	t.Cleanup(conn.Close)
	testbed.Eventually(t, time.Minute, "the zone to be published", func() bool {
		desk, err = support.Open(live.NewRedis(p.Redis, conn), p.Zone, io.Discard)
		return err == nil
	})
	return desk
}

func TestASizeForManySaysWhomItChanges(t *testing.T) {
	desk := openPublishedDesk(t, `{"zone": "api", "key": "header:K", "plans": "free,pro,gold", "plan": "header:P", "skip": "/health/*", "limits": {
		"m": {"window": "60/1m", "sizes": "pro=300,gold=900", "size_from": "header:S"},
		"total": {"window": "1000/1m", "key": "global"}, "trial": {"window": "5/1d", "plans": "free"}}}`)
	all, gold := support.Who{By: support.ByAll}, support.Who{By: support.ByPlan, Value: "gold"}
	for _, c := range []struct {
		who       support.Who
		o         admin.Override
		want, not string
	}{
		{gold, admin.Override{Limit: "m", Size: 2000}, "raises plan gold from 900 to 2,000", "plan pro"},
		{all, admin.Override{Limit: "m", Size: 120}, "raises plan free from 60 to 120|lowers plan pro from 300 to 120. To spare it, use --plan pro m=300|" +
			"Plan gold keeps its own override of 2,000|lowers every client whose size in header:S is over 120", "lowers plan gold"},
		{all, admin.Override{Limit: "m", Size: 30}, "lowers plan free from 120 to 30|lowers plan pro from 120 to 30", "To spare"},
		{all, admin.Override{Limit: "total", Size: 500}, "lowers all clients from 1,000 to 500|for all of them together", "plan"},
		{all, admin.Override{Limit: "trial", Size: 9}, "raises plan free from 5 to 9", "plan pro"},
		{gold, admin.Override{Limit: "trial", Size: 9}, "does not apply to this plan", "raises"},
		{all, admin.Override{Block: true, Path: "/health/db"}, "in the zone's skip", "closed"},
	} {
		var got string
		if result, err := desk.Set(c.who, []admin.Override{c.o}, support.Terms{For: time.Hour}); err != nil {
			got = err.Error()
		} else {
			got = result.Text()
		}
		for want := range strings.SplitSeq(c.want, "|") {
			if !strings.Contains(got, want) || strings.Contains(got, c.not) {
				t.Errorf("want %q and no %q in\n%s", want, c.not, got)
			}
		}
	}
}
