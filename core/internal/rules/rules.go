// Package rules applies a policy to a request before anything is counted. It finds
// the limits that the request meets and its cost, says which limits apply at what
// time, and works out when a refused request may be sent again.
//
// Times are Unix milliseconds.
package rules

import (
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/ignored"
	"github.com/peakquota/peakquota/core/internal/kinds"
	"github.com/peakquota/peakquota/core/policy"
)

// Rules are a policy made ready for requests. A request costs the same few table
// lookups however long the policy's lists are.
//
// A set of limits is a mask, with one bit for each limit.
type Rules struct {
	Policy   *policy.Policy
	Limits   []*Limit
	Network  *identity.Network
	Keyring  *identity.Keyring
	Key      *identity.Key // the zone's
	Calendar *Calendar
	All      *Selection // of every limit

	// Fixed is the selection of every request, if no limit or cost has a condition.
	Fixed *Selection

	Priorities Priorities // nil if the policy has none

	plan         *identity.Part    // where it is read; nil without plans
	planMatters  bool              // whether a limit depends on the plan
	planEnforced bool              // whether a limit that can refuse depends on it
	byPlan       map[string]uint32 // the limits of each plan
	byMethod     map[string]uint32 // the limits that name each method
	anyMethod    uint32            // the limits that name none
	byPath       *pathTable        // nil if no limit or cost has a path
	anyPath      uint32            // the limits that have none
	except       *pathTable        // nil if no limit has an except
	preflights   *preflights       // nil if they meet the same limits as other requests

	// Resized has the limits to which an operator has given another size.
	Resized uint32
	resizes map[string]*Resize // by plan and limit

	mu         *sync.RWMutex
	selections map[int64]*Selection
	withTerms  map[string]*Selection // by their IDs
}

// A Limit is one of the policy's limits, made ready for requests.
type Limit struct {
	Setting *policy.Limit
	Index   int    // in the policy
	Bit     uint32 // in a mask
	Name    string
	Tag     string // names its entry in a client's record
	Shadow  bool
	Kind    *kinds.Kind
	Key     *identity.Key
	Ban     int64  // how long it goes on refusing a client that it has refused
	BanTag  string // names that entry in a client's record

	// With count, these name the entries of the requests that are in progress or were cancelled.
	PendingTag, CancelledTag string

	Refundable bool // a response, or shedding, can undo a charge

	// Origin is set if this is no limit of the policy, but the copy of one that counts by address too.
	Origin *Limit

	sizeFrom, renews *identity.Part // nil without them
}

// New prepares p. It fails if a limit is of an unknown kind.
func New(p *policy.Policy) (*Rules, error) {
	network := identity.NewNetwork(p)
	keys := identity.NewKeyring(network)
	keys.NotesOrigin = p.Capacity != nil
	return prepare(p, network, keys)
}

// InShadow returns the rules of r's policy with "shadow" set. They share r's keys.
func InShadow(r *Rules) *Rules {
	p := new(policy.Policy)
	*p = *r.Policy
	p.Shadow = true
	shadow, _ := prepare(p, r.Network, r.Keyring) // These limits have been prepared before.
	return shadow
}

func prepare(p *policy.Policy, network *identity.Network, keys *identity.Keyring) (*Rules, error) {
	r := &Rules{
		Policy: p, Network: network, Key: keys.Key(p.Key), Keyring: keys, mu: new(sync.RWMutex),
		byPlan: map[string]uint32{}, byMethod: map[string]uint32{}, selections: map[int64]*Selection{},
	}
	for _, plan := range p.Plans {
		r.byPlan[plan] = 0 // A plan without limits is still not the default plan.
	}
	if len(p.Plans) > 0 {
		r.plan = identity.NewPart(p.Plan, network)
	}
	for _, setting := range p.Limits {
		if err := addLimit(r, setting, nil); err != nil {
			return nil, err
		}
	}
	for i, setting := range p.Limits {
		if setting.ByAddress == nil {
			continue
		}
		if err := addLimit(r, setting.ByAddress, r.Limits[i]); err != nil {
			return nil, err
		}
	}
	all := uint32(uint64(1)<<uint(len(r.Limits)) - 1)
	r.Calendar = &Calendar{limits: r.Limits, location: p.Location}
	r.All = Subset(r, all, 1)

	r.preflights = newPreflights(p, r.Limits)
	r.Priorities = newPriorities(p.Priorities)
	r.except = newExceptTable(r.Limits)
	if r.anyPath != all || len(p.Costs) > 0 {
		r.byPath = newPathTable(r.Limits, p.Costs)
	} else if !r.planMatters && r.anyMethod == all && r.preflights == nil && r.except == nil && !r.All.takesTerms {
		r.Fixed = r.All
	}
	return r, nil
}

func addLimit(r *Rules, setting *policy.Limit, origin *Limit) error {
	index, key := len(r.Limits), r.Keyring.Key(setting.Key)
	kind, err := kinds.Lookup(setting.Kind)
	if err != nil {
		return err
	}
	l := &Limit{
		Setting: setting, Index: index, Bit: uint32(1) << uint(index), Name: setting.Name,
		Tag: kind.Tag + setting.Name, Shadow: setting.Shadow, Kind: kind, Key: key, Ban: setting.Ban.Milliseconds(),
	}
	l.Origin = origin
	l.Refundable = setting.Counted != nil || setting.Refunded != nil || setting.Charge != "" || r.Policy.Capacity != nil
	if setting.Counted != nil {
		l.PendingTag = kind.PendingTag + l.Name
		l.CancelledTag = kind.CancelledTag + l.Name
	}
	l.BanTag = "x" + l.Name
	if l.Shadow || r.Policy.Shadow {
		l.BanTag = "y" + l.Name // A ban from shadow mode must not be enforced when that ends.
	}
	if setting.SizeFrom.From != "" {
		l.sizeFrom = identity.NewPart(setting.SizeFrom, r.Network)
	}
	if setting.Renews.From != "" {
		l.renews = identity.NewPart(setting.Renews, r.Network)
	}
	r.Limits = append(r.Limits, l)
	r.addConditions(l)
	return nil
}

// addConditions enters the limit's plans, methods and paths in the tables.
func (r *Rules) addConditions(l *Limit) {
	plans := l.Setting.Plans
	if len(plans) > 0 || len(l.Setting.Sizes) > 0 {
		r.planMatters = true
		r.planEnforced = r.planEnforced || !l.Shadow
	}
	if len(plans) == 0 {
		plans = r.Policy.Plans
	}
	for _, plan := range plans {
		r.byPlan[plan] |= l.Bit
	}
	for _, method := range l.Setting.Methods {
		r.byMethod[method] |= l.Bit
	}
	if len(l.Setting.Methods) == 0 {
		r.anyMethod |= l.Bit
	}
	if len(l.Setting.Paths) == 0 {
		r.anyPath |= l.Bit
	}
}

// Select returns the limits that the request meets, and its cost. It fails if the
// request's plan or path can be read in two ways. The error is meant for the client.
func Select(r *Rules, request *identity.Request) (*Selection, error) {
	method := strings.ToUpper(request.HTTP.Method)
	mask, cost, plan := r.anyMethod|r.byMethod[method], int64(1), ""
	if r.planMatters {
		name, err := planOf(r, request)
		if err != nil && r.planEnforced {
			return nil, err
		}
		plan = name
		mask &= r.byPlan[plan]
	}
	if r.byPath != nil {
		limits, units := matchRequest(r.byPath, method, request)
		mask &= r.anyPath | limits
		cost = units
	}
	if r.except != nil {
		mask &^= matchRequestStrictly(r.except, request)
	}
	if method == http.MethodOptions && r.preflights != nil && acceptPreflight(r.preflights, request.HTTP) {
		mask &= r.preflights.limits
	}
	s := Subset(r, mask, cost)
	if s.tooCostly {
		return nil, errTwoPaths
	}
	if s.takesTerms {
		s = WithTerms(r, s, plan, request)
	}
	return s, nil
}

// planOf returns the request's plan. One that is missing or unknown counts as the first, and so
// does one that is sent twice in conflict, which is also an error.
func planOf(r *Rules, request *identity.Request) (string, error) {
	name, err := identity.ReadFor(ignored.Plan, r.Policy.Plans, r.plan, request)
	name = strings.ToLower(name)
	if _, known := r.byPlan[name]; !known {
		if name != "" {
			identity.Ignore(request, ignored.Plan, ignored.Unknown)
		}
		name = r.Policy.Plans[0]
	}
	return name, err
}

// Weight returns the share of the zone's capacity that the request's plan has.
func Weight(r *Rules, request *identity.Request) float64 {
	if weights := r.Policy.Capacity.Weights; len(weights) > 0 {
		plan, _ := planOf(r, request)
		if weight, given := weights[plan]; given {
			return float64(weight)
		}
	}
	return 1
}

// A policy cannot give an endpoint a cost above its limits. But /cheap/../dear meets
// the limits of one endpoint at the cost of another, and could then never pass.
var errTwoPaths = errors.New("its path can be read as two different endpoints")

// methodsOf returns the methods that a cost or priority for this one applies to. "" stands for all of them.
func methodsOf(method string) []string {
	if method == http.MethodGet {
		return []string{http.MethodGet, http.MethodHead}
	}
	return []string{method}
}
