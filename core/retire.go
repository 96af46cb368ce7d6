package core

import (
	"time"

	"github.com/peakquota/peakquota/core/internal/panics"
)

// noteIdle has an engine retired if nothing uses it, now or in the next moments. The
// registry's lock is held.
func (r *registry) noteIdle(ref *engineRef) {
	if ref.zones > 0 || ref.requests > 0 {
		return
	}
	ref.idleSince = time.Now()
	if !ref.retiring {
		ref.retiring = true
		r.retireAfter(ref, lingerOf(ref.engine))
	}
}

// lingerOf is long enough for a request that began just before its zone was closed.
func lingerOf(e *engine) time.Duration {
	linger := engineLinger + e.policy.Delay
	if e.policy.Redis != nil {
		linger += e.policy.Redis.Timeout
	}
	if e.policy.Capacity != nil {
		linger += e.policy.Capacity.Wait
	}
	return linger
}

func (r *registry) retireAfter(ref *engineRef, wait time.Duration) {
	time.AfterFunc(wait, func() { r.retire(ref) })
}

func (r *registry) retire(ref *engineRef) {
	defer panics.Survive()
	ref.engine.recorder.Flush()
	if !r.removeIfIdle(ref) {
		return
	}
	if ref.releaseVerifier != nil {
		ref.releaseVerifier()
	}
	if ref.conn == nil {
		return
	}
	unwatchBlocks(ref.engine)
	ref.reporter.Close()
	if r.releaseConnection(ref.conn) {
		ref.conn.conn.Close()
	}
}

// removeIfIdle reports whether the engine has been idle for long enough, and is now removed.
func (r *registry) removeIfIdle(ref *engineRef) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ref.zones > 0 || ref.requests > 0 {
		ref.retiring = false
		return false
	}
	if hasOpenCharges(ref.engine) || hasOpenCharges(startedShadow(ref.engine)) {
		ref.idleSince = time.Now() // A long request still has a slot to renew, or a cost to report.
	}
	if left := lingerOf(ref.engine) - time.Since(ref.idleSince); left > 0 {
		r.retireAfter(ref, left)
		return false
	}
	zone := r.zones[ref.engine.policy.Zone]
	delete(r.engines, ref.id)
	delete(zone.engines, ref.id)
	applyCapacity(zone)
	zone.idleSince = time.Now()
	return true
}

func hasOpenCharges(e *engine) bool { return e != nil && e.charges != nil && e.charges.Busy() }

// releaseConnection reports whether the last engine has let go of the connection.
func (r *registry) releaseConnection(ref *connRef) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	ref.engines--
	if ref.engines == 0 {
		delete(r.connections, ref.id)
	}
	return ref.engines == 0
}

func (r *registry) keepSweeping(zone *zoneRef) {
	panics.Repeat(sweepEvery, func() bool { return r.sweep(zone) })
}

// sweep frees a zone's expired counts, and reports whether the zone is still known. It forgets the
// zone when that has no counts left, and has been out of every config for a while.
func (r *registry) sweep(zone *zoneRef) bool {
	now := time.Now().UnixMilli()
	zone.state.counts.Sweep(now)
	zone.state.seen.Sweep(now)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(zone.engines) == 0 && zone.state.counts.Clients() == 0 && time.Since(zone.idleSince) > zoneLinger {
		delete(r.zones, zone.name)
		return false
	}
	return true
}
