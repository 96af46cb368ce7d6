package rules

import (
	"sync"

	"github.com/peakquota/peakquota/core/internal/identity"
)

// A Resize is an operator's size for a limit, which takes the place of its sizes and its size_from.
type Resize struct {
	Plan    string // "" for everyone
	Limit   string
	Size    int64 // may be 0
	Expires int64
}

// Resized returns r under some resizes, which are newest first. A plan's own goes before everyone's.
// The result has r's limits, so r's stores can answer for it.
func Resized(r *Rules, resizes []*Resize) *Rules {
	resized := new(Rules)
	r.mu.RLock()
	*resized = *r
	r.mu.RUnlock()
	resized.mu = new(sync.RWMutex)
	resized.selections = map[int64]*Selection{}
	resized.withTerms = nil
	resized.resizes = map[string]*Resize{}
	for _, resize := range resizes {
		addResize(resized, resize)
	}
	if resized.planMatters {
		resized.Fixed = nil
	} else if r.Fixed != nil {
		resized.Fixed = WithTerms(resized, r.Fixed, "", nil)
	}
	return resized
}

// addResize leaves out one that was meant for another policy of the zone.
func addResize(r *Rules, resize *Resize) {
	if _, known := r.byPlan[resize.Plan]; resize.Plan != "" && !known {
		return
	}
	id := resize.Plan + " " + resize.Limit
	for _, l := range r.Limits {
		if l.Name != resize.Limit || !CountsExactly(l.Setting, resize.Size) {
			continue
		}
		r.Resized |= l.Bit
		r.planMatters = r.planMatters || resize.Plan != ""
		if r.resizes[id] == nil {
			r.resizes[id] = resize
		}
	}
}

// ResizeOf returns the resize that applies to a limit in a plan, or nil.
func ResizeOf(r *Rules, l *Limit, plan string) *Resize {
	if own := r.resizes[plan+" "+l.Name]; own != nil {
		return own
	}
	return r.resizes[" "+l.Name]
}

func applyResizes(r *Rules, s *Selection, plan string, terms []*Terms) {
	for i, l := range s.Limits {
		resize := ResizeOf(r, l, plan)
		if resize == nil {
			continue
		}
		usual := terms[i].Size
		if usual == 0 {
			usual = l.Setting.Size
		}
		terms[i].Lowered = resize.Size < usual
		terms[i].Size = resize.Size
		if resize.Size == 0 {
			terms[i].Size = NoRoom
		}
	}
}

// PlanOf returns the request's plan, or "" in a zone without plans. It fails if that can be read in two ways.
func PlanOf(r *Rules, request *identity.Request) (string, error) {
	if r.plan == nil {
		return "", nil
	}
	return planOf(r, request)
}
