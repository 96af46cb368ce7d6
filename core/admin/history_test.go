package admin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
)

var ann = admin.Operator{User: "ann", Host: "ops-1"}

func TestTheHistoryKeepsThirtyDays(t *testing.T) {
	eachBackend(t, everyLua, func(t *testing.T, on base) {
		const day = 24 * time.Hour
		r := newRig(t, on, withPlans)
		a := r.admin()
		o := row("all", admin.Override{Block: true, Path: "/a", Note: "Zoë's\\n"}, time.UnixMilli(r.now.Add(time.Hour).UnixMilli()))
		expect(t, "recording", a.Record(ann, admin.Set, []admin.Override{o}), nil)
		r.pass(29 * day)
		expect(t, "recording", a.Record(ann, admin.Lifted, []admin.Override{o}), nil)
		h := must(a.History())
		expect(t, "events", len(h.Events), 2)
		expect(t, "the newest", h.Events[0], admin.Event{At: time.UnixMilli(r.now.UnixMilli()), By: ann, Action: admin.Lifted, Override: o})
		r.pass(day)
		expect(t, "events after 30 days", len(must(a.History()).Events), 1)
		expect(t, "recording", a.Record(ann, admin.Set, []admin.Override{o}), nil)
		expect(t, "lines that are stored", strings.Count(r.get("overrides:history:v1"), "\n"), 2)
		expect(t, "cut", must(a.History()).CutAt.IsZero(), true)
	})
}

func TestTheHistorySaysWhereItIsCut(t *testing.T) {
	r, _ := newRedisRig(t, withPlans)
	a := r.admin()
	list := append(r.ranges(0, 700), row("all", shadow, r.now))
	expect(t, "recording", a.Record(ann, admin.ImportAdded, list), nil)
	events := must(a.History()).Events
	expect(t, "the first of a large import", events[0].Override.Shadow, true)
	expect(t, "its last", events[len(events)-1].Omitted, 201)

	for range 20 {
		r.pass(time.Hour)
		expect(t, "recording", a.Record(ann, admin.ImportAdded, list), nil)
	}
	h := must(a.History())
	expect(t, "bounded", len(r.get("overrides:history:v1")) <= 1<<20+32, true)
	expect(t, "cut right before its oldest event", h.Events[len(h.Events)-1].At.Sub(h.CutAt) <= time.Hour, true)
	r.pass(admin.HistoryRetention - time.Hour)
	expect(t, "cut, once that is too long ago", must(a.History()).CutAt.IsZero(), true)
}
