package admin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/internal/zonewide"
	"github.com/peakquota/peakquota/core/policy"
)

// A Standing is where a client is with its limits.
type Standing struct {
	Now       time.Time // on the store's clock
	Counted   bool      // whether it has counts at all
	Limits    []LimitStanding
	Overrides []Override // blocks first, then newest first, and then its closed paths

	// ZoneWide has the overrides of everyone, and of the client's plan and ranges. Without
	// a plan, it has those of every plan.
	ZoneWide []Override

	BlockedUntil time.Time // zero without a block of its own or of a group that it is in
}

// A LimitStanding is where a client is with one limit, overrides included. It knows nothing of
// a size that only the client's requests state.
type LimitStanding struct {
	Name      string
	Applies   bool // false outside its schedule, and for an unlimited client
	Size      int64
	Remaining int64
	MoreAt    time.Time // when more room appears; zero if none is used, or if nobody can know

	// Used is the units that count now, or for a concurrent limit the slots in use. It can
	// be larger than Size. It is 0 during a block or a ban.
	Used int64

	InUse  bool // whether the client has a count, a ban or a slot on this limit
	Banned bool // then MoreAt is when the client may come back
}

// Inspect returns the client's standing with the limits of all plans, at their default sizes.
// It spends nothing.
func (a *Admin) Inspect(client Client) (*Standing, error) { return a.inspect(client, "") }

// InspectPlan is Inspect for a client in this plan: it has that plan's limits and sizes.
func (a *Admin) InspectPlan(client Client, plan string) (*Standing, error) {
	if p := a.rules.Policy; !slices.Contains(p.Plans, plan) {
		return nil, fmt.Errorf("zone %s has no such plan; its plans are: %s", p.Zone, strings.Join(p.Plans, ", "))
	}
	return a.inspect(client, plan)
}

func (a *Admin) inspect(client Client, plan string) (*Standing, error) {
	record, err := a.read(client)
	if err != nil {
		return nil, err
	}
	standing := &Standing{Now: time.UnixMilli(record.Now), Counted: len(record.Tags) > 0, Overrides: overridesOf(record)}
	s, err := a.editor.readSheet()
	if err != nil {
		return nil, err
	}
	set := zonewide.NewSet(s.lines())
	groups := groupsOf(set, client, plan)
	for _, o := range s.overrides() {
		if o.Client == client.ID {
			standing.Overrides = append(standing.Overrides, o)
		} else if slices.Contains(groups, o.Client) || plan == "" && strings.HasPrefix(o.Client, PlanPrefix) {
			standing.ZoneWide = append(standing.ZoneWide, o)
		}
	}
	if end := max(blockEnd(record.Overrides), zonewide.BlockedUntil(set, groups)); end > 0 {
		standing.BlockedUntil = time.UnixMilli(end)
	}
	mask := uint32(0)
	for _, l := range a.rules.Limits {
		if l.Origin == nil && slices.Contains(client.Limits, l.Name) && (plan == "" || len(l.Setting.Plans) == 0 || slices.Contains(l.Setting.Plans, plan)) {
			mask |= l.Bit
		}
	}
	if mask == 0 {
		return standing, nil
	}

	selection := rules.Subset(a.rules, mask, 0)
	resized := rules.Resized(a.rules, zonewide.LimitsAt(set, s.now).Sizes)
	sized, err := a.peek(client, rules.WithTerms(resized, selection, plan, nil))
	if err != nil {
		return nil, err
	}
	unbounded, err := a.peek(client, rules.Unbounded(a.rules, selection))
	if err != nil {
		return nil, err
	}
	for i, l := range selection.Limits {
		one := standingWith(l, plan, &sized[i], &unbounded[i])
		if resize := rules.ResizeOf(resized, l, plan); resize != nil && !one.Applies {
			one.Size, one.Remaining = resize.Size, resize.Size
		} else if resize != nil && sized[i].RetryAt == policy.Forever {
			one.MoreAt = time.UnixMilli(resize.Expires)
		}
		if !standing.BlockedUntil.IsZero() {
			one = LimitStanding{Name: l.Name, Applies: true, MoreAt: standing.BlockedUntil}
		}
		one.InUse = uses(record, l.Name)
		standing.Limits = append(standing.Limits, one)
	}
	return standing, nil
}

func (a *Admin) peek(client Client, s *rules.Selection) ([]store.Standing, error) {
	q := &store.Question{Selection: s}
	for range s.Keys {
		q.Clients = append(q.Clients, client.ID)
	}
	answer := a.store.Peek(q)
	return answer.Limits, answer.Err
}

func standingWith(l *rules.Limit, plan string, answer, unbounded *store.Standing) LimitStanding {
	if answer.State == store.Idle {
		size := l.Setting.Size
		if own, differs := l.Setting.Sizes[plan]; differs {
			size = own
		}
		return LimitStanding{Name: l.Name, Size: size, Remaining: size}
	}
	s := LimitStanding{Name: l.Name, Applies: true, Size: int64(answer.Size), Remaining: int64(answer.Remaining), Banned: answer.State == store.Banned}
	if answer.State >= store.Blocked {
		s.MoreAt = time.UnixMilli(answer.RetryAt)
		return s
	}
	s.Used = int64(unbounded.Size) - int64(unbounded.Remaining)
	if l.Setting.Kind == policy.Bucket {
		s.Used = s.Size - s.Remaining
	}
	if s.Remaining < s.Size && !l.Kind.Leased {
		s.MoreAt = time.UnixMilli(answer.RetryAt)
	}
	return s
}
