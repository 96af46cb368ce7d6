package blocks

import (
	"log/slog"
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/internal/panics"
	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/internal/zonewide"
)

// pollEvery leaves time to read a change within the second that the manual promises.
const pollEvery = 500 * time.Millisecond

// A Watcher keeps the lists of all zones on one connection up to date. While nothing changes, a
// poll is one call for all of them, and one more for each zone that has overrides.
type Watcher struct {
	conn  *redisstore.Connection
	clock func() time.Time
	log   func() *slog.Logger

	rounds   sync.Mutex // one at a time; guards polledAt and the followers' state
	polledAt time.Time

	mu        sync.Mutex
	followers map[string]*follower // by zone
	busy      map[string]*follower // those that have more to read before the next poll
	timer     *time.Timer          // nil with a set clock
}

// NewWatcher takes a set clock, or nil for the real one. With a set clock nothing runs in the
// background, and the caller calls CatchUp.
func NewWatcher(conn *redisstore.Connection, clock func() time.Time, log func() *slog.Logger) *Watcher {
	w := &Watcher{conn: conn, clock: clock, log: log, followers: map[string]*follower{}, busy: map[string]*follower{}}
	if clock == nil {
		w.clock = time.Now
		// Yaegi: one timer for all rounds. A new one would keep the round that set it in memory.
		w.timer = time.AfterFunc(time.Hour, func() { run(w) })
		w.timer.Stop()
	}
	return w
}

// Watch keeps a zone's list up to date, until Unwatch has been called as often. It does not wait for Redis.
func Watch(w *Watcher, zone string, list *List) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.followers[zone] == nil {
		w.followers[zone] = &follower{zone: zone, list: list, prefix: redisstore.KeyPrefix(w.conn, zone)}
		w.busy[zone] = w.followers[zone]
		schedule(w, 0)
	}
	w.followers[zone].users++
}

// Unwatch undoes Watch. A watcher without zones stops by itself.
func Unwatch(w *Watcher, zone string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.followers[zone]
	f.users--
	if f.users == 0 {
		delete(w.followers, zone)
		delete(w.busy, zone)
	}
}

// CatchUp does all the reading that is due.
func CatchUp(w *Watcher) {
	w.rounds.Lock()
	defer w.rounds.Unlock()
	for round(w) {
	}
}

// schedule sets the time of the next round. The lock is held.
func schedule(w *Watcher, wait time.Duration) {
	if w.timer != nil && len(w.followers) > 0 {
		w.timer.Reset(wait)
	}
}

func run(w *Watcher) {
	defer panics.Survive()
	w.rounds.Lock()
	defer w.rounds.Unlock()
	defer scheduleNext(w)
	round(w)
}

func scheduleNext(w *Watcher) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.busy) > 0 {
		schedule(w, 0)
	} else {
		schedule(w, pollEvery-time.Since(w.polledAt))
	}
}

// round serves every zone if a poll is due, and otherwise the busy ones. It reports whether there
// were any. Even a busy zone looks for changes first, so that a new block never waits behind a scan.
func round(w *Watcher) bool {
	now := w.clock()
	polling := now.Sub(w.polledAt).Abs() >= pollEvery
	if polling {
		w.polledAt = now
	}
	zones, followers := takeFollowers(w, polling)
	var keys []string
	for _, f := range followers {
		keys = append(keys, f.prefix+JournalName, f.prefix+OldIndexName, f.prefix+zonewide.KeyName)
	}
	versions := read(w, VersionScript, keys, nil)
	for i, f := range followers {
		followZoneWide(w, f, versions[3*i+2]) // All zones have these before any reads its records.
	}
	for i, f := range followers {
		journal, oldIndex := versions[3*i], versions[3*i+1]
		if journal.Err != nil && oldIndex.Err != nil {
			endLoading(f.list)
			continue
		}
		follow(w, f, journal, oldIndex)
		if polling && len(f.due) == 0 {
			recheck(w, f)
		}
		if advance(w, f) {
			markBusy(w, zones[i], f)
		} else {
			endLoading(f.list)
		}
	}
	return len(followers) > 0
}

func takeFollowers(w *Watcher, all bool) ([]string, []*follower) {
	w.mu.Lock()
	defer w.mu.Unlock()
	from := w.busy
	if all {
		from = w.followers
	}
	var zones []string
	var followers []*follower
	for zone, f := range from {
		zones = append(zones, zone)
		followers = append(followers, f)
	}
	w.busy = map[string]*follower{}
	return zones, followers
}

func markBusy(w *Watcher, zone string, f *follower) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.followers[zone] == f {
		w.busy[zone] = f
	}
}
