package rules

import (
	"time"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/ignored"
	"github.com/peakquota/peakquota/core/internal/kinds"
	"github.com/peakquota/peakquota/core/internal/values"
	"github.com/peakquota/peakquota/core/policy"
)

// Terms are how a limit differs for one customer. A field that is 0 stays as written.
type Terms struct {
	Size int64 // from the customer's plan or contract, or from an operator
	Day  int64 // of the month, on which the customer's month starts

	// Lowered says that an operator has made Size smaller than the customer's own. A refusal then
	// starts no ban, which would outlast the override and hit those who keep to their limits.
	Lowered bool
}

// NoRoom stands for a size of 0 in Terms. A store then finds every client without an override of its
// own Blocked for good, which starts no ban.
const NoRoom int64 = -1

const (
	lastDay = 31

	// maxSelectionsWithTerms bounds their cache, because every customer may have a size of its own.
	maxSelectionsWithTerms = 4096
)

// WithTerms returns s as it holds for a plan, and for the contract that a request states.
// The request may be nil.
func WithTerms(r *Rules, s *Selection, plan string, request *identity.Request) *Selection {
	terms := make([]*Terms, len(s.Limits))
	for i, l := range s.Limits {
		terms[i] = &Terms{Size: l.Setting.Sizes[plan]}
		if l.sizeFrom != nil && request != nil {
			if size := readSize(l, request); size > 0 {
				terms[i].Size = size
			}
		}
		if l.renews != nil && request != nil {
			terms[i].Day = readDay(l, request, r.Policy.Location)
		}
	}
	if r.Resized != 0 {
		applyResizes(r, s, plan, terms)
	}
	return applyTerms(r, s, terms)
}

// readSize returns the size that the request states, or 0.
func readSize(l *Limit, request *identity.Request) int64 {
	text, _ := identity.ReadFor(ignored.SizeFrom, nil, l.sizeFrom, request) // Conflicting values give "".
	if text == "" {
		return 0
	}
	size, reason := values.Size(text)
	if !CountsExactly(l.Setting, size) {
		size, reason = 0, ignored.OutOfRange
	}
	if reason != "" {
		identity.Ignore(request, ignored.SizeFrom, reason)
	}
	return size
}

// readDay returns the billing day that the request states, or 0.
func readDay(l *Limit, request *identity.Request, in *time.Location) int64 {
	text, _ := identity.ReadFor(ignored.Renews, nil, l.renews, request)
	if text == "" {
		return 0
	}
	day, reason := values.Day(text, in)
	if reason != "" {
		identity.Ignore(request, ignored.Renews, reason)
	}
	return day
}

// CountsExactly reports whether the limit's numbers stay below 2^53 at this size.
func CountsExactly(l *policy.Limit, size int64) bool {
	return l.Kind != policy.Bucket || size < (1<<53)/l.Span.Milliseconds()
}

// applyTerms returns the selection that is like s, which has no terms, but with these.
func applyTerms(r *Rules, s *Selection, terms []*Terms) *Selection {
	id := idWithTerms(s, terms)
	if id == s.ID {
		return s
	}
	r.mu.RLock()
	known := r.withTerms[id]
	r.mu.RUnlock()
	if known == nil {
		known = newSelectionWithTerms(r, s, terms, id)
	}
	return known
}

func newSelectionWithTerms(r *Rules, like *Selection, terms []*Terms, id string) *Selection {
	s := newSelection(r, like.Mask, like.Cost)
	s.Terms = terms
	s.ID = id
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.withTerms == nil || len(r.withTerms) >= maxSelectionsWithTerms {
		r.withTerms = map[string]*Selection{}
	}
	r.withTerms[id] = s
	return s
}

// WithSizes returns s with other sizes for its limits. A size of 0 changes nothing.
func WithSizes(r *Rules, s *Selection, sizes []int64) *Selection {
	terms := make([]*Terms, len(s.Limits))
	for i, l := range s.Limits {
		terms[i] = &Terms{}
		if s.Terms != nil {
			*terms[i] = *s.Terms[i]
		}
		if sizes[i] > 0 && CountsExactly(l.Setting, sizes[i]) {
			terms[i].Size = sizes[i]
			terms[i].Lowered = false
		}
	}
	return applyTerms(r, Subset(r, s.Mask, s.Cost), terms)
}

// Only returns those of the selection's limits that are in mask, at the same cost and terms.
func Only(r *Rules, s *Selection, mask uint32) *Selection {
	fewer := Subset(r, s.Mask&mask, s.Cost)
	if s.Terms == nil {
		return fewer
	}
	var terms []*Terms
	for i, l := range s.Limits {
		if mask&l.Bit != 0 {
			terms = append(terms, s.Terms[i])
		}
	}
	return applyTerms(r, fewer, terms)
}

// ParamsOf returns the numbers of the selection's ith limit in a phase, under its terms.
func ParamsOf(s *Selection, i int, phase *Phase) *kinds.Params {
	state := phase.Limits[s.Limits[i].Index]
	params := state.Params
	if s.Terms == nil {
		return params
	}
	if day := s.Terms[i].Day; day > 0 && state.Months != nil {
		params = state.Months[day-1]
	}
	if size := s.Terms[i].Size; size > 0 {
		params = kinds.Resized(params, size)
	}
	return params
}
