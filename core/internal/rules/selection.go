package rules

import (
	"sort"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/ints"
)

// A Selection is the limits that a request meets, and its cost. A policy has few
// selections, so each is worked out once and shared. It must not be changed.
type Selection struct {
	Mask   uint32
	Cost   int64
	Limits []*Limit
	Costs  []int64  // for each limit: Cost, but at most 1 where the limit counts requests in progress
	Terms  []*Terms // for each limit; nil if they all hold as written

	// These are masks of the limits that need more than a charge.
	Leased   uint32 // they hold a slot until the request ends
	Watching uint32 // their charge depends on the response
	Counting uint32 // they have count, so their charge is pending until the response
	Optional uint32 // they do not apply to a request that lacks their key, or their origin's

	Logged int64 // about the most charges that a client can have in the logs of these limits

	Keys  []*identity.Key // the distinct keys of the limits, narrowest scope first
	KeyOf []int           // for each limit, the index of its key in Keys
	Names identity.Namer  // finds a request's client under each of Keys

	KeyEnforced []bool // for each key, whether a limit that can refuse counts by it
	Enforced    bool   // whether any limit can refuse

	// Unconditional is set if there are limits, and none is optional.
	Unconditional bool

	// ID tells the selection from the policy's others, and describes it to [SelectionLua].
	ID string

	tooCostly  bool // the cost is larger than a limit that can refuse
	takesTerms bool // a limit has sizes, size_from or renews, or is resized
}

// Subset returns the selection of the limits in mask, at this cost.
func Subset(r *Rules, mask uint32, cost int64) *Selection {
	id := cost<<32 | int64(mask)
	r.mu.RLock()
	s := r.selections[id]
	r.mu.RUnlock()
	if s == nil {
		s = newSelection(r, mask, cost)
		r.mu.Lock()
		r.selections[id] = s
		r.mu.Unlock()
	}
	return s
}

func newSelection(r *Rules, mask uint32, cost int64) *Selection {
	s := &Selection{Cost: cost}
	for _, l := range r.Limits {
		units := cost
		if l.Kind.Leased {
			units = ints.Min(cost, 1)
		}
		tooSmall := l.Setting.Size < units
		if mask&l.Bit == 0 || (tooSmall && l.Shadow) {
			continue
		}
		s.tooCostly = s.tooCostly || tooSmall
		s.add(l, units, r.Resized&l.Bit != 0)
	}
	sort.SliceStable(s.Keys, func(i, j int) bool { return s.Keys[i].Scope < s.Keys[j].Scope })

	s.Names = r.Keyring.Namer(s.Keys, r.Key)
	s.Unconditional = s.Mask != 0 && s.Optional == 0
	s.KeyEnforced = make([]bool, len(s.Keys))
	for _, l := range s.Limits {
		key := s.IndexOf(l.Key)
		s.KeyOf = append(s.KeyOf, key)
		s.KeyEnforced[key] = s.KeyEnforced[key] || !l.Shadow
		s.Enforced = s.Enforced || !l.Shadow
	}
	s.ID = selectionID(s)
	return s
}

func (s *Selection) add(l *Limit, cost int64, resized bool) {
	setting := l.Setting
	s.Mask |= l.Bit
	s.Limits = append(s.Limits, l)
	s.Costs = append(s.Costs, cost)
	if s.IndexOf(l.Key) < 0 {
		s.Keys = append(s.Keys, l.Key)
	}
	if l.Kind.Leased {
		s.Leased |= l.Bit
	}
	if resized || len(setting.Sizes) > 0 || l.sizeFrom != nil || setting.Charge != "" {
		s.Logged += l.Kind.LongestLog
	} else {
		s.Logged += ints.Min(setting.Size, l.Kind.LongestLog)
	}
	if setting.Counted != nil || setting.Refunded != nil || setting.Charge != "" {
		s.Watching |= l.Bit
	}
	if setting.Counted != nil {
		s.Counting |= l.Bit
	}
	if setting.SkipIfAbsent || l.Origin != nil {
		s.Optional |= l.Bit
	}
	s.takesTerms = s.takesTerms || resized || len(setting.Sizes) > 0 || l.sizeFrom != nil || l.renews != nil
}

// IndexOf returns the index of k in Keys, or -1.
func (s *Selection) IndexOf(k *identity.Key) int {
	for i, known := range s.Keys {
		if known == k {
			return i
		}
	}
	return -1
}

// LimitsByKey returns the mask of the limits that count by Keys[key].
func (s *Selection) LimitsByKey(key int) uint32 {
	mask := uint32(0)
	for i, l := range s.Limits {
		if s.KeyOf[i] == key {
			mask |= l.Bit
		}
	}
	return mask
}

// Absent returns the mask of the optional limits whose key a request lacks, given its clients,
// and of the limits whose key needs a token that cannot be verified yet.
func (s *Selection) Absent(request *identity.Request, clients []string) uint32 {
	mask := uint32(0)
	for i, l := range s.Limits {
		if l.Origin != nil && s.Mask&l.Origin.Bit != 0 && clients[s.IndexOf(l.Origin.Key)] == clients[s.KeyOf[i]] {
			mask |= l.Bit // Its origin already counts by the address.
		} else if s.Optional&l.Bit != 0 && identity.IsAbsent(l.Key, request, clients[s.KeyOf[i]]) || identity.AwaitsKeys(l.Setting.Key, request) {
			mask |= l.Bit
		}
	}
	return mask
}
