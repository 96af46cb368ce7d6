package core

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peakquota/peakquota/core/internal/panics"
	"github.com/peakquota/peakquota/core/redisconn"
)

const (
	checkEvery = 5 * time.Second // while Redis is well, for the sake of idle zones

	// patience lets a first connection finish its handshakes under a short timeout.
	patience = time.Second
)

var errTooSlow = errors.New("redis answers, but not within the timeout")

// A link is a connection to Redis and what is known of its health. Zones with the
// same redis settings share one, so an outage is logged once.
type link struct {
	config *redisconn.Config
	conn   redisconn.Conn
	place  string // equal for links that reach the same counters
	closed atomic.Bool

	log *sharedLog

	engines int // guarded by the registry

	mu       sync.Mutex
	breakers map[string]*breaker // by shard
	warned   map[string]bool
}

func newLink(config *redisconn.Config, o Options) *link {
	l := &link{
		config:   config,
		place:    fmt.Sprint(config.Addrs, config.Master, config.DB, config.Prefix),
		log:      &sharedLog{},
		breakers: map[string]*breaker{},
		warned:   map[string]bool{},
	}
	conn := o.Dial(config) // Yaegi cannot make this call inside the literal.
	l.conn = conn
	l.log.set(o.Log)
	return l
}

func (l *link) close() {
	if !l.closed.Swap(true) {
		l.conn.Close()
	}
}

func (l *link) breaker(shard string) *breaker {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.breakers[shard] == nil {
		l.breakers[shard] = &breaker{shard: shard}
	}
	return l.breakers[shard]
}

// up reports whether every shard is well.
func (l *link) up() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.breakers {
		if atomic.LoadInt32(&b.failures) > 0 {
			return false
		}
	}
	return true
}

// check notices a failure that no request has run into, until the link is closed.
func (l *link) check() {
	defer panics.Survive()
	if l.closed.Load() {
		return
	}
	key := l.config.Prefix + ":probe"
	if l.up() {
		if err := l.probe(key, l.config.Timeout+patience); err != nil && !errors.Is(err, errTooSlow) {
			l.fail(l.breaker(l.conn.Shard(key)), err, key)
		}
	}
	time.AfterFunc(checkEvery, func() { l.check() })
}

// probe reports whether the shard of key could decide a request in time. It gives
// up after wait.
func (l *link) probe(key string, wait time.Duration) error {
	start := time.Now()
	call := redisconn.Call{Script: probeScript, Keys: []string{key}, Args: []string{timeArg(l.config, start.UnixMilli())}}
	err := l.conn.Run(start.Add(wait), []redisconn.Call{call})[0].Err
	if err == nil && time.Since(start) > l.config.Timeout {
		return errTooSlow
	}
	return err
}

func (l *link) logger(shard string) *slog.Logger {
	log := l.log.get().With("redis", l.config.String())
	if shard != "" {
		log = log.With("shard", shard)
	}
	return log
}

// warnOnce reports a kind of fault that will not go away by itself.
func (l *link) warnOnce(message string, err error, key, mend string) {
	l.mu.Lock()
	first := !l.warned[err.Error()]
	l.warned[err.Error()] = true
	l.mu.Unlock()
	if first {
		l.logger("").Error(message, "error", err.Error(), "key", key, "mend", mend)
	}
}
