package ui

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/cli/traffic"
)

// How often each thing is read at most, however many pages are open.
const (
	statusEvery    = 1500 * time.Millisecond
	heaviestEvery  = 5 * time.Second
	overridesEvery = 10 * time.Second // and after each change that the history has
	weekEvery      = 15 * time.Second
)

// zonesAtOnce is how many zones are read side by side, so that a distant Redis is not slow.
const zonesAtOnce = 8

// The most rows of each list.
const (
	heaviestRows = 6
	overrideRows = 20
)

// calmPeriod is what the lists cover in a zone that is fine. In trouble they cover recentPeriod, as the verdict does.
const calmPeriod = 15 * time.Minute

// A board holds what has been read, for all open pages.
type board struct {
	source   Source
	statuses shared[[]status]
}

// A status is what is read of every zone: enough for its verdict.
type status struct {
	name    string
	zone    *Zone         // nil if it could not be read
	load    *traffic.Load // nil unless the verdict needs it
	verdict verdict
	extras  *extras
}

// The extras of a zone are read only while a page shows its figures.
type extras struct {
	load      shared[*traffic.Load]
	week      shared[timeline]
	overrides shared[support.InForce]
}

// zones returns every zone's status, the worst first.
func (b *board) zones(ctx context.Context) reading[[]status] {
	return b.statuses.get(ctx, statusEvery, b.readStatuses)
}

func (b *board) readStatuses() ([]status, error) {
	names, err := b.source.ZoneNames()
	if err != nil {
		return nil, err
	}
	known := map[string]status{}
	for _, s := range b.statuses.latest().value {
		known[s.name] = s
	}
	all := make([]status, len(names))
	reads, failed := errgroup.WithContext(context.Background())
	reads.SetLimit(zonesAtOnce)
	for i, name := range names {
		reads.Go(func() error {
			if failed.Err() != nil {
				return failed.Err()
			}
			s, err := b.readStatus(name)
			if isFault(err) {
				return err
			} else if err != nil {
				s = status{name: name, verdict: unreadableVerdict(err)}
			}
			s.extras = cmp.Or(known[name].extras, new(extras))
			if before := known[name].zone; before != nil && s.zone != nil && before.LastChange != s.zone.LastChange {
				s.extras.overrides.outdate()
			}
			all[i] = s
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(s status) bool { return s.name == "" }) // It has expired since it was listed.
	slices.SortStableFunc(all, func(a, b status) int { return cmp.Compare(a.verdict.state, b.verdict.state) })
	return all, nil
}

func (b *board) readStatus(name string) (status, error) {
	z, err := b.source.Zone(name)
	if z == nil || err != nil {
		return status{}, err
	}
	s := status{name: name, zone: z}
	if stateOf(z).hasCulprit() {
		if s.load, err = b.source.Heaviest(z.Zone, recentPeriod, heaviestRows+1); err != nil {
			return s, err
		}
	}
	s.verdict = judge(z, s.load)
	return s, nil
}

// zoneReadings is all that a page shows of one zone, beside its status.
type zoneReadings struct {
	load      reading[*traffic.Load]
	week      reading[timeline]
	overrides reading[support.InForce]
}

// read returns a zone's extras, and reads those that are due.
func (b *board) read(ctx context.Context, s status) zoneReadings {
	z := s.zone
	var r zoneReadings
	var reads sync.WaitGroup
	reads.Go(func() {
		r.week = s.extras.week.get(ctx, weekEvery, func() (timeline, error) {
			week, err := b.source.Week(z.Zone)
			return byHour(z.Zone, cmp.Or(week, new(usage.Series)).Points, z.Now), err
		})
	})
	reads.Go(func() {
		r.overrides = s.extras.overrides.get(ctx, overridesEvery, func() (support.InForce, error) { return b.source.Overrides(z.Zone, overrideRows) })
	})
	if r.load.value = s.load; s.load == nil {
		r.load = s.extras.load.get(ctx, heaviestEvery, func() (*traffic.Load, error) { return b.source.Heaviest(z.Zone, calmPeriod, heaviestRows+1) })
	}
	reads.Wait()
	return r
}

// kept returns a zone's extras as they were last read.
func (s status) kept() zoneReadings {
	r := zoneReadings{load: s.extras.load.latest(), week: s.extras.week.latest(), overrides: s.extras.overrides.latest()}
	if s.load != nil {
		r.load = reading[*traffic.Load]{value: s.load}
	}
	return r
}
