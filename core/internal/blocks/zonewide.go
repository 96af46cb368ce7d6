package blocks

import (
	"github.com/peakquota/peakquota/core/internal/zonewide"
	"github.com/peakquota/peakquota/core/redisconn"
)

// followZoneWide takes the version of the zone-wide overrides that a poll has found, and reads them
// if that is new. Whether or not Redis answers, it drops those that have expired.
//
// During a reload two followers can have one list, so the version is the list's.
func followZoneWide(w *Watcher, f *follower, version redisconn.Reply) {
	l := f.list
	l.replacing.Lock()
	defer l.replacing.Unlock()
	if version.Err == nil && version.Value != l.version {
		now := w.clock().UnixMilli()
		if reply := read(w, zonewide.ReadScript, []string{f.prefix + zonewide.KeyName}, nil)[0]; reply.Err == nil {
			l.version = version.Value
			replace(w, f, onOurClock(zonewide.Parse(reply.Value), now))
		}
	}
	if set, now := ZoneWide(l), w.clock().UnixMilli(); set.FirstEnd <= now {
		replace(w, f, unexpired(set.Overrides, now))
	}
}

func onOurClock(r *zonewide.Reading, now int64) []*zonewide.Override {
	skew := now - r.Now
	for _, o := range r.Overrides {
		o.Expires += skew
	}
	return r.Overrides
}

func unexpired(overrides []*zonewide.Override, now int64) []*zonewide.Override {
	var left []*zonewide.Override
	for _, o := range overrides {
		if o.Expires > now {
			left = append(left, o)
		}
	}
	return left
}

func replace(w *Watcher, f *follower, overrides []*zonewide.Override) {
	before, after := ZoneWide(f.list), zonewide.NewSet(overrides)
	setZoneWide(f.list, after)
	zonewide.LogChange(w.log().With("zone", f.zone), before, after)
}
