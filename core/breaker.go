package core

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/peakquota/peakquota/core/internal/panics"
	"github.com/peakquota/peakquota/core/redisconn"
)

const (
	// maxFailures is how many calls fail before requests stop waiting for Redis.
	maxFailures = 3

	// Limiting must resume within 2 s of Redis being usable. That can take a pause, a probe
	// that is lost on a frozen node or a dead connection, and another pause.
	probePause = 250 * time.Millisecond
	briefProbe = time.Second
)

// A breaker spares requests the wait for a failing server. Only its own probe
// clears it: a refusal writes nothing, so it succeeds where nothing else would.
type breaker struct {
	failures int32 // atomic; since the server was last well
	shard    string
}

// An outage lasts from a breaker's first failure until a probe succeeds.
type outage struct {
	link    *link
	breaker *breaker
	key     string // what is probed; not the shard, which a failover replaces
	began   time.Time
	over    atomic.Bool

	mu      sync.Mutex
	advised map[string]bool
}

// fail counts a failed call that had key among its keys.
func (l *link) fail(b *breaker, err error, key string) {
	if !l.closed.Load() && atomic.AddInt32(&b.failures, 1) == 1 {
		go watch(&outage{link: l, breaker: b, key: key, began: time.Now(), advised: map[string]bool{}}, err)
	}
}

// watch reports an outage, and probes until it ends. Under a long timeout, a Redis
// that is too slow for the brief probes is still usable, so longer ones run beside them.
func watch(o *outage, err error) {
	defer panics.Survive()
	o.report(err)
	if timeout := o.link.config.Timeout; timeout > briefProbe {
		go keepProbing(o, timeout+patience)
	}
	keepProbing(o, briefProbe)
}

func keepProbing(o *outage, wait time.Duration) {
	defer panics.Survive()
	for {
		time.Sleep(probePause)
		if o.over.Load() || o.link.closed.Load() {
			return
		}
		if err := o.link.probe(o.key, wait); err != nil {
			o.report(err)
		} else {
			o.end()
		}
	}
}

// report logs the first error, and each that has new advice: an outage may start as
// a lost connection and go on as a wrong password.
func (o *outage) report(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	mend := redisconn.Advice(err)
	if o.advised[mend] || o.over.Load() {
		return
	}
	o.advised[mend] = true
	o.advised[""] = true
	log := o.link.logger(o.breaker.shard).With("error", err.Error())
	if mend != "" {
		log = log.With("mend", mend)
	}
	log.Error("redis is failing; on_error applies")
}

func (o *outage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.over.Swap(true) {
		o.link.logger(o.breaker.shard).Info("redis is back; limiting resumes", "after", time.Since(o.began).Round(time.Millisecond).String())
		atomic.StoreInt32(&o.breaker.failures, 0)
	}
}
