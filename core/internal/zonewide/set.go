package zonewide

import (
	"strings"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/ints"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/policy"
)

// A Set is a zone's overrides, made ready for requests. It must not be changed. What it answers
// stays right when some of them have expired.
type Set struct {
	Overrides []*Override
	FirstEnd  int64 // of any of them

	Ranges       *identity.NamedRanges // by their names as clients
	BlocksRanges bool                  // on every path
	BeyondRanges bool                  // it has overrides other than such blocks

	// SuspectPaths has the paths on which a request may meet a block, other than that of a whole range.
	// It is nil if there are none.
	SuspectPaths *rules.ClosedPaths

	// These say whether a block concerns a plan, a range, or a client that a key names.
	NamesPlans, NamesRanges, NamesKeys bool

	ofLimits []*Override                   // the sizes and shadows
	blocked  map[string]int64              // by client: until when
	closed   map[string]*rules.ClosedPaths // by client
}

// NewSet takes overrides in the order of their lines.
func NewSet(overrides []*Override) *Set {
	s := &Set{Overrides: overrides, FirstEnd: policy.Forever, blocked: map[string]int64{}, closed: map[string]*rules.ClosedPaths{}}
	ranges := map[string]string{}
	suspect := map[string]int64{}
	closed := map[string]map[string]int64{}
	for _, o := range overrides {
		s.FirstEnd = ints.Min(s.FirstEnd, o.Expires)
		if !o.Block {
			s.ofLimits = append(s.ofLimits, o)
			continue
		}
		isRange := strings.HasPrefix(o.Client, RangePrefix)
		if isRange {
			ranges[o.Client] = o.Client[len(RangePrefix):]
		}
		if o.Path != "" {
			if closed[o.Client] == nil {
				closed[o.Client] = map[string]int64{}
			}
			extend(closed[o.Client], o.Path, o.Expires)
			extend(suspect, o.Path, o.Expires)
		} else if extend(s.blocked, o.Client, o.Expires); isRange {
			s.BlocksRanges = true
		} else {
			extend(suspect, "/*", o.Expires)
		}
		s.NamesPlans = s.NamesPlans || strings.HasPrefix(o.Client, PlanPrefix)
		s.NamesKeys = s.NamesKeys || strings.HasPrefix(o.Client, identity.FingerprintPrefix)
	}
	for client := range closed {
		s.closed[client] = rules.NewClosedPaths(closed[client])
	}
	s.SuspectPaths = rules.NewClosedPaths(suspect)
	s.BeyondRanges = s.SuspectPaths != nil || s.ofLimits != nil
	s.NamesRanges = len(ranges) > 0
	s.Ranges = identity.NewNamedRanges(ranges)
	return s
}

func extend(ends map[string]int64, name string, until int64) {
	ends[name] = ints.Max(ends[name], until)
}

// BlockedUntil returns when the last block of these clients ends, apart from closed paths, or 0.
func BlockedUntil(s *Set, clients []string) int64 {
	latest := int64(0)
	for _, client := range clients {
		latest = ints.Max(latest, s.blocked[client])
	}
	return latest
}

// ClosedUntil returns when the request's path opens again for all of these clients, or 0.
func ClosedUntil(s *Set, clients []string, r *identity.Request) int64 {
	latest := int64(0)
	for _, client := range clients {
		if paths := s.closed[client]; paths != nil {
			latest = ints.Max(latest, rules.ClosedUntil(paths, r))
		}
	}
	return latest
}

// Limits are how a zone's limits differ from its policy for a while.
type Limits struct {
	Shadow bool
	Sizes  []*rules.Resize // newest first
	Until  int64           // when that changes by itself
}

// LimitsAt returns what the set does to the limits at a moment.
func LimitsAt(s *Set, now int64) *Limits {
	l := &Limits{Until: policy.Forever}
	for _, o := range s.ofLimits {
		if o.Expires <= now {
			continue
		}
		l.Until = ints.Min(l.Until, o.Expires)
		plan, ofPlan := strings.CutPrefix(o.Client, PlanPrefix)
		if o.Shadow {
			l.Shadow = l.Shadow || o.Client == Everyone
		} else if ofPlan {
			l.Sizes = append(l.Sizes, &rules.Resize{Plan: plan, Limit: o.Limit, Size: o.Size, Expires: o.Expires})
		} else if o.Client == Everyone {
			l.Sizes = append(l.Sizes, &rules.Resize{Limit: o.Limit, Size: o.Size, Expires: o.Expires})
		}
	}
	return l
}

// Count returns how many of the set's overrides are in force at a moment, for every kind.
func Count(s *Set, now int64) map[string]int64 {
	counts := map[string]int64{"size": 0, "shadow": 0, "block": 0, "range": 0, "path": 0}
	for _, o := range s.Overrides {
		if o.Expires > now {
			counts[kindOf(o)]++
		}
	}
	return counts
}

func kindOf(o *Override) string {
	switch {
	case o.Limit != "":
		return "size"
	case o.Path != "":
		return "path"
	case strings.HasPrefix(o.Client, RangePrefix):
		return "range"
	}
	return Action(o)
}
