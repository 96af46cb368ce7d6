package core

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// maxCachedRefusals bounds the cache when every request of a flood has a new key.
const maxCachedRefusals = 10000

// A refusalCache repeats what Redis has just refused, so that a flood costs
// Redis about one call a second. Nothing but time makes room, so a refusal stays
// true; it is kept until a word of it would change, which its Retry-After does
// within a second. That also bounds how long a reset or an override goes unseen.
type refusalCache struct {
	until int64 // atomic; when the last refusal ends, or 0 once a request has seen it end

	mu       sync.RWMutex
	refusals map[string]*cachedRefusal
	withRoom map[string][]string // by client, the refusals that left room for cheaper requests
	emptied  int64
}

type cachedRefusal struct {
	decision    Decision
	from, until int64 // on this process's clock
}

func cacheKey(c *claim) string {
	return c.selection.wire[takeAll] + strings.Join(c.clients, " ")
}

// findRefusal returns the refusal that c would get, or nil if it knows of none.
func findRefusal(rc *refusalCache, c *claim, now int64) *cachedRefusal {
	key := cacheKey(c)
	rc.mu.RLock()
	kept := rc.refusals[key]
	rc.mu.RUnlock()
	if kept == nil || now < kept.from || now >= kept.until {
		lapse(rc, now)
		return nil
	}
	return kept
}

// repeatRefusal gives d the refusal that its claim would get, if it knows of one.
func repeatRefusal(rc *refusalCache, d *Decision) bool {
	now := d.started.UnixMilli()
	kept := findRefusal(rc, d.claim, now)
	if kept == nil {
		return false
	}
	own := *d
	*d = kept.decision
	d.Client = own.Client
	d.started = own.started
	d.earlier = own.earlier
	d.repeat = own.repeat
	if d.Wait > 0 {
		d.Wait -= time.Duration(now-kept.from) * time.Millisecond
	}
	return true
}

// lapse spares requests the search once the last refusal has ended.
func lapse(rc *refusalCache, now int64) {
	if until := atomic.LoadInt64(&rc.until); until != 0 && now >= until {
		atomic.CompareAndSwapInt64(&rc.until, until, 0)
	}
}

// keepRefusal remembers a refusal, with its response ready.
func keepRefusal(rc *refusalCache, d *Decision) {
	c, now := d.claim, d.started.UnixMilli()
	life := lesser((d.passesAt-c.now-1)%second+1, c.phase.until-c.now)
	for i := range c.answers {
		if c.answers[i].state >= full {
			life = lesser(life, c.answers[i].at-c.now)
		}
	}
	if delay := d.policy.Delay.Milliseconds(); d.Wait == 0 && delay > 0 && d.Status != 0 {
		life = lesser(life, d.passesAt-c.now-delay) // From then on it is worth waiting for.
	}

	d.response = newResponse(d)
	kept := &cachedRefusal{from: now, until: now + life}
	kept.decision = *d
	kept.decision.earlier = nil
	kept.decision.cached = true

	rc.mu.Lock()
	defer rc.mu.Unlock()
	if rc.refusals == nil || now >= rc.emptied+2*second || now < rc.emptied-2*second {
		rc.refusals = map[string]*cachedRefusal{}
		rc.withRoom = map[string][]string{}
		rc.emptied = now
	}
	if len(rc.refusals) >= maxCachedRefusals {
		return
	}
	key := cacheKey(c)
	rc.refusals[key] = kept
	for i, slot := range c.selection.slots {
		if c.refuses(i) && c.answers[i].remaining > 0 {
			rc.withRoom[c.clients[slot]] = append(rc.withRoom[c.clients[slot]], key)
		}
	}
	atomic.StoreInt64(&rc.until, now+second)
}

// outdateRefusals drops the refusals that d's charge may have made longer.
func outdateRefusals(rc *refusalCache, d *Decision) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	for _, client := range d.claim.clients {
		for _, key := range rc.withRoom[client] {
			delete(rc.refusals, key)
		}
		delete(rc.withRoom, client)
	}
}
