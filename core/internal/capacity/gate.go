package capacity

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/internal/panics"
	"github.com/peakquota/peakquota/core/internal/queue"
	"github.com/peakquota/peakquota/core/redisconn"
)

const (
	// exchangeTimeout is short, since a replica does not adapt while it waits for Redis.
	exchangeTimeout = 500 * time.Millisecond

	// syncWorkersEvery is how often a replica that holds requests back stores the workers.
	syncWorkersEvery = 5 * time.Second
)

// A Gate is the capacity of one zone in this process. All routes of the zone share it,
// and it outlives their configs.
type Gate struct {
	Queue  *queue.Fair
	Shadow *Shadow

	zone string

	mu      sync.Mutex
	config  *Config     // nil while no policy of the zone has a capacity
	next    *time.Timer // starts the next tick; nil before the first
	ticking bool
	urgent  bool     // the next tick must follow the running one at once
	verdict *Verdict // of the last tick
	demand  float64  // likewise

	// Only the tick uses these.
	replica  *Replica
	journal  *journal
	warned   bool
	recalled bool
	syncedAt time.Time
}

// A Config is what a Gate needs from the policy in force.
type Config struct {
	Size  Size
	Redis redisconn.Conn
	Log   func() *slog.Logger

	Key, WorkersKey string // empty without Redis
}

// Stricter orders the configs of routes that give one zone different sizes, so that every
// replica chooses the same: enforced before shadow, fixed before auto, and smaller before larger.
func Stricter(a, b *Config) bool { return a.rank() < b.rank() }

func (c *Config) rank() string {
	b := boundsOf(c.Size, 1)
	return fmt.Sprintf("%t %t %9d %9.0f %9.0f %t %s", c.Size.Shadow, c.Size.Fixed == 0, c.Size.Fixed, b.Max, b.Min, c.Key == "", c.Key)
}

// NewGate returns the gate of a zone, with the size of its first policy.
func NewGate(zone string, size Size) *Gate {
	id := make([]byte, 8)
	_, _ = rand.Read(id)     // It does not fail on any system that runs a proxy.
	host, _ := os.Hostname() // Without a name, the process id must do.
	g := &Gate{zone: zone, Shadow: NewShadow(size, realClock()), journal: &journal{}}
	g.Queue = queue.NewFair(size.Start(), realClock(), func() { time.AfterFunc(0, func() { g.tickSoon() }) })
	g.replica = NewReplica(hex.EncodeToString(id), host+"/"+strconv.Itoa(os.Getpid()), g.Queue)
	return g
}

func realClock() queue.Clock {
	start := time.Now()
	sinceEpoch := time.Duration(start.UnixNano())
	return queue.Clock{
		Now: func() time.Duration { return sinceEpoch + time.Since(start) },
		After: func(d time.Duration, f func()) func() {
			timer := time.AfterFunc(d, func() {
				defer panics.Survive()
				f()
			})
			return func() { timer.Stop() }
		},
		Repeat: func(pause time.Duration, round func() bool) { panics.Repeat(pause, round) },
	}
}

// Configure puts a config in force, or with nil stops the gate's background work. It does
// not wait for Redis.
func (g *Gate) Configure(c *Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c == g.config {
		return
	}
	g.config = c
	if c == nil {
		return
	}
	if c.Key == "" && c.Size.Fixed > 0 {
		g.Queue.Resize(c.Size.Start())
	}
	g.hurry()
}

func (g *Gate) tickSoon() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hurry()
}

// hurry brings the next tick forward. The lock is held.
func (g *Gate) hurry() {
	if !g.ticking || g.next != nil && g.next.Stop() {
		g.ticking = true
		g.tickAfter(0)
	} else {
		g.urgent = true
	}
}

func (g *Gate) tickAfter(d time.Duration) {
	// Yaegi: one timer for all ticks. A new one would keep the tick that set it in memory.
	if g.next == nil {
		g.next = time.AfterFunc(d, func() { g.tick() })
	} else {
		g.next.Reset(d)
	}
}

func (g *Gate) tick() {
	g.mu.Lock()
	c := g.config
	g.ticking = c != nil
	g.urgent = false
	g.mu.Unlock()
	if c == nil {
		return
	}

	pause := g.adjust(c)

	g.mu.Lock()
	defer g.mu.Unlock()
	g.verdict = g.replica.Verdict
	g.demand = g.replica.Needed
	if g.urgent {
		pause = 0
	} else if pause == 0 { // adjust has panicked
		pause = idleTick
	}
	g.tickAfter(pause)
}

// adjust does the work of a tick, and returns the time until the next.
func (g *Gate) adjust(c *Config) time.Duration {
	defer panics.Survive()
	pause := g.replica.Tick(c.Size, func(own *Report) *Roster { return g.exchange(c, own) })
	verdict, state := g.replica.Verdict, g.Queue.State()
	if c.Size.Shadow {
		g.Shadow.Follow(state, verdict)
	}
	g.journal.write(c, g.zone, verdict, state)
	if c.Key != "" && verdict != nil && g.replica.HeardLately() {
		g.syncWorkers(c, verdict)
	}
	return pause
}

func (g *Gate) exchange(c *Config, own *Report) *Roster {
	if c.Key == "" {
		return &Roster{Reports: []*Report{own}, WasListed: true}
	}
	roster, err := Publish(c.Redis, c.Key, exchangeTimeout, own)
	if err == nil {
		return roster
	}
	// The store logs an outage. These faults can leave it working.
	if text := err.Error(); !g.warned && (strings.Contains(text, "NOPERM") || strings.Contains(text, "WRONGTYPE")) {
		g.warned = true
		c.Log().Warn("cannot share capacity with other replicas", "zone", g.zone, "key", c.Key, "error", text)
	}
	return nil
}

// syncWorkers recalls the workers of an earlier overload at the start, and stores those of a present one.
func (g *Gate) syncWorkers(c *Config, v *Verdict) {
	found := 0.0
	if v.Phase == Holding {
		found = v.Workers
	}
	if found == 0 && g.recalled || time.Since(g.syncedAt) < syncWorkersEvery {
		return
	}
	g.syncedAt = time.Now()
	if stored, err := SyncWorkers(c.Redis, c.WorkersKey, exchangeTimeout, found); err == nil {
		g.recalled = true
		g.replica.Recall(stored)
	}
}

// Demand returns how many workers this replica's traffic needs.
func (g *Gate) Demand() float64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.demand
}

// A Status is a Gate at one moment, for the metrics.
type Status struct {
	Queue     *queue.State
	Verdict   *Verdict // nil with a fixed size
	WouldShed int64    // in shadow mode
}

// Status returns the status now.
func (g *Gate) Status() *Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	return &Status{Queue: g.Queue.State(), Verdict: g.verdict, WouldShed: g.Shadow.Shed()}
}
