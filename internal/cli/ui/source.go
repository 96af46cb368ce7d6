package ui

import (
	"errors"
	"io"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/cli/traffic"
	"github.com/peakquota/peakquota/internal/cli/zones"
)

// A Source gives the page its figures. A [live.Fault] means that Redis itself is in trouble. Any
// other error concerns one zone.
type Source interface {
	// String says where the figures come from.
	String() string
	ZoneNames() ([]string, error)
	// Zone returns nil for a zone that has just expired.
	Zone(name string) (*Zone, error)
	Heaviest(z *live.Zone, last time.Duration, limit int) (*traffic.Load, error)
	Week(z *live.Zone) (*usage.Series, error)
	Overrides(z *live.Zone, limit int) (support.InForce, error)
}

// A Zone is a zone as it is now.
type Zone struct {
	*live.Zone
	Now      time.Time // in its timezone
	Minutes  *usage.Series
	Capacity *zones.Capacity // nil unless a live replica has one

	LastChange string // differs after each change of its overrides
}

func isFault(err error) bool {
	_, ok := errors.AsType[live.Fault](err)
	return ok
}

// isOutage reports whether Redis is away, as opposed to refusing us. All errors of an outage get the same advice.
func isOutage(err error) bool {
	fault, ok := errors.AsType[live.Fault](err)
	return ok && redisconn.Advice(fault.Cause) == redisconn.Advice(io.EOF)
}

// FromRedis returns the Source that reads the proxies' Redis.
func FromRedis(r *live.Redis) Source { return redisSource{r} }

type redisSource struct{ redis *live.Redis }

func (s redisSource) String() string {
	return s.redis.Config.String() + ", prefix " + s.redis.Config.Prefix
}

func (s redisSource) ZoneNames() ([]string, error) { return s.redis.Usage.Zones() }

func (s redisSource) Zone(name string) (*Zone, error) {
	published, err := s.redis.FindZone(name)
	if published == nil {
		return nil, err
	}
	z := &Zone{Zone: published, Now: traffic.Now(published)}
	if z.Minutes, err = s.redis.Usage.Minutes(name, z.Now.Add(time.Minute-usage.MinuteRetention), z.Now); err != nil {
		return nil, err
	}
	z.LastChange, _ = s.redis.Admin(published).LastChange() // Without it, a change only shows later.
	z.Capacity, err = zones.ReadCapacity(s.redis, published)
	return z, err
}

func (s redisSource) Heaviest(z *live.Zone, last time.Duration, limit int) (*traffic.Load, error) {
	return traffic.Heaviest(s.redis, z, last, limit)
}

func (s redisSource) Week(z *live.Zone) (*usage.Series, error) {
	now := traffic.Now(z)
	return s.redis.Usage.Hours(z.Name, now.Add(time.Hour-7*24*time.Hour), now)
}

func (s redisSource) Overrides(z *live.Zone, limit int) (support.InForce, error) {
	return support.Overrides(s.redis, z, limit)
}
