package live

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// A Zone is a zone as its replicas published it.
type Zone struct {
	Name     string
	Variants []*Variant               // never empty; the most widespread first, then the newest
	Clocks   map[string]time.Duration // for each live replica, how far its clock is ahead of ours
	LastSeen time.Time

	IgnoringZoneWide []string // the live replicas whose release has no zone-wide overrides
}

// A Variant is one of a zone's policies. There are several while a change
// rolls out, or where routes give the zone different limits.
type Variant struct {
	Policy   *policy.Policy
	Replicas []string
	started  time.Time
}

// Zone loads a zone that must exist.
func (r *Redis) Zone(name string) (*Zone, error) {
	z, err := r.FindZone(name)
	if z != nil || err != nil {
		return z, err
	}
	names, err := r.Usage.Zones()
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("unknown zone%s: %s", display.Mention(name), r.NoZones())
	}
	return nil, fmt.Errorf("unknown zone%s; this Redis knows %s", display.Mention(name), strings.Join(names, ", "))
}

// NoZones is what to say when Redis knows no zone.
func (r *Redis) NoZones() string {
	return fmt.Sprintf("no proxy has published a zone to %s under the prefix %q", r.Config, r.Config.Prefix)
}

// Zones loads every zone.
func (r *Redis) Zones() ([]*Zone, error) {
	names, err := r.Usage.Zones()
	if err != nil {
		return nil, err
	}
	var zones []*Zone
	for _, name := range names {
		z, err := r.FindZone(name)
		if err != nil {
			return nil, err
		}
		if z != nil {
			zones = append(zones, z)
		}
	}
	return zones, nil
}

// FindZone returns nil for a zone that is unknown.
func (r *Redis) FindZone(name string) (*Zone, error) {
	presence, err := r.Usage.Presence(name)
	if err != nil {
		return nil, err
	}
	if presence.Last == "" {
		return nil, nil
	}
	return NewZone(name, presence)
}

// saysLocal finds on_error local in a published policy, which may be nested in a string. Replicas
// have always written it out. Those of 11a4921 left out allow, which was their default.
var saysLocal = regexp.MustCompile(`"on_error\\?":\\?"local`)

// NewZone returns the zone that its replicas have published.
func NewZone(name string, presence *usage.Presence) (*Zone, error) {
	z := &Zone{Name: name, Clocks: map[string]time.Duration{}, LastSeen: presence.LastSeen}
	publications := presence.Live
	if len(publications) == 0 {
		publications = []usage.Publication{{Policy: presence.Last}}
	}
	variants := map[string]*Variant{}
	for _, published := range publications {
		p, err := policy.Decode(published.Policy)
		if err != nil {
			return nil, fmt.Errorf("cannot read the policy of zone %s; if the proxies run a newer peakquota, upgrade this tool: %w", name, err)
		}
		if p.OnError == policy.Local && !saysLocal.MatchString(published.Policy) {
			p.OnError = policy.Allow
		}
		// Only one of the two proxies has each of these settings, so they do not count as a
		// difference.
		p.TrustedProxies, p.ClientIPHeader, p.Refusal.Error = nil, "", false
		id := p.Encode()
		if variants[id] == nil {
			variants[id] = &Variant{Policy: p, Replicas: []string{}}
		}
		v := variants[id]
		if published.Started.After(v.started) {
			v.started = published.Started
		}
		if published.IgnoresZoneWide && !slices.Contains(z.IgnoringZoneWide, published.Process) {
			z.IgnoringZoneWide = append(z.IgnoringZoneWide, published.Process)
			slices.Sort(z.IgnoringZoneWide)
		}
		if published.Process != "" && !slices.Contains(v.Replicas, published.Process) {
			v.Replicas = append(v.Replicas, published.Process)
			slices.Sort(v.Replicas)
			z.Clocks[published.Process] = published.Ahead
		}
	}
	z.Variants = slices.SortedFunc(maps.Values(variants), func(a, b *Variant) int {
		return cmp.Or(len(b.Replicas)-len(a.Replicas), b.started.Compare(a.started), cmp.Compare(a.Policy.Encode(), b.Policy.Encode()))
	})
	return z, nil
}

// Disagrees reports whether some live replica lacks a policy that another runs.
func (z *Zone) Disagrees() bool {
	return slices.ContainsFunc(z.Variants, func(v *Variant) bool { return len(v.Replicas) < len(z.Clocks) })
}

// Limits returns the limits of all variants, sorted by name. If several variants have a
// limit of one name, the first is used.
func (z *Zone) Limits() []*policy.Limit {
	var limits []*policy.Limit
	for _, v := range z.Variants {
		limits = append(limits, v.Policy.Limits...)
	}
	slices.SortStableFunc(limits, func(a, b *policy.Limit) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(limits, func(a, b *policy.Limit) bool { return a.Name == b.Name })
}

// Plans returns the plans of all variants, with the default plan first.
func (z *Zone) Plans() []string {
	var plans []string
	for _, v := range z.Variants {
		for _, plan := range v.Policy.Plans {
			if !slices.Contains(plans, plan) {
				plans = append(plans, plan)
			}
		}
	}
	return plans
}

// Location is the zone's timezone, or this machine's if it has none.
func (z *Zone) Location() *time.Location {
	for _, v := range z.Variants {
		if v.Policy.Location != nil {
			return v.Policy.Location
		}
	}
	return time.Local
}

// Skew returns how far the earliest and the latest of the replicas' clocks are ahead of ours. A second or two count as none.
func (z *Zone) Skew() (earliest, latest time.Duration) {
	if len(z.Clocks) == 0 {
		return 0, 0
	}
	clocks := slices.Sorted(maps.Values(z.Clocks))
	return clocks[0].Truncate(2 * time.Second), clocks[len(clocks)-1].Truncate(2 * time.Second)
}

// HasCapacity reports whether any variant has a capacity.
func (z *Zone) HasCapacity() bool {
	return slices.ContainsFunc(z.Variants, func(v *Variant) bool { return v.Policy.Capacity != nil })
}

// RecordsAllUsage reports whether every variant has usage on.
func (z *Zone) RecordsAllUsage() bool {
	return !slices.ContainsFunc(z.Variants, func(v *Variant) bool { return !v.Policy.Usage })
}

// RecordsUsage reports whether any variant has usage on.
func (z *Zone) RecordsUsage() bool {
	return slices.ContainsFunc(z.Variants, func(v *Variant) bool { return v.Policy.Usage })
}
