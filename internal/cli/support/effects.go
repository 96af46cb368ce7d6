package support

import (
	"fmt"
	"slices"
	"strings"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// effects says what a group's new overrides change, given the zone-wide ones that were there before.
func effects(limits []*policy.Limit, plans []string, before, set []admin.Override) []string {
	var said []string
	for _, o := range set {
		if o.Shadow {
			said = append(said, "The limits go on counting, and refuse nobody. The capacity, blocks and closed paths still apply.")
		}
		if i := slices.IndexFunc(limits, func(l *policy.Limit) bool { return l.Name == o.Limit }); i >= 0 {
			for _, sentence := range sizeEffects(limits[i], plans, before, o) {
				said = append(said, o.Limit+": "+sentence)
			}
		}
	}
	if set[0].Limit == "" {
		return said
	}
	if slices.ContainsFunc(before, func(o admin.Override) bool { return o.Shadow }) {
		said = append(said, "The limits refuse nobody until shadow mode ends. To end it now, use --all --lift shadow.")
	}
	return append(said, "A client with an override of its own keeps that.")
}

// sizeEffects says whom a size raises, and whom it lowers.
func sizeEffects(l *policy.Limit, plans []string, before []admin.Override, o admin.Override) []string {
	ofGroup := func(group string) (int64, bool) {
		i := slices.IndexFunc(before, func(b admin.Override) bool { return b.Client == group && b.Limit == l.Name })
		if i < 0 {
			return 0, false
		}
		return before[i].Size, true
	}
	if plan, ofPlan := strings.CutPrefix(o.Client, admin.PlanPrefix); ofPlan {
		plans = []string{plan}
	} else if len(l.Plans) > 0 {
		plans = l.Plans
	} else if len(plans) == 0 || len(l.Sizes) == 0 && !slices.ContainsFunc(before, func(b admin.Override) bool { return b.Limit == l.Name && b.Client != o.Client }) {
		plans = []string{""} // They all have one size.
	}

	var said []string
	for _, plan := range plans {
		whom, was := "plan "+plan, l.Size
		if plan == "" {
			whom = "all clients"
		}
		if size, has := l.Sizes[plan]; has {
			was = size
		}
		if size, has := ofGroup(admin.Everyone); has {
			was = size
		}
		if size, has := ofGroup(admin.PlanPrefix + plan); has && o.Client == admin.Everyone {
			said = append(said, fmt.Sprintf("Plan %s keeps its own override of %s.", plan, display.Number(size)))
			continue
		} else if has {
			was = size
		}
		switch change := fmt.Sprintf("%s from %s to %s.", whom, display.Number(was), display.Number(o.Size)); {
		case o.Size > was:
			said = append(said, "This raises "+change)
		case o.Size < was && o.Client == admin.Everyone && o.Size > l.Size && plan != "":
			said = append(said, fmt.Sprintf("This lowers %s To spare it, use --plan %s %s=%d.", change, plan, l.Name, was))
		case o.Size < was:
			said = append(said, "This lowers "+change)
		}
	}
	if l.SizeFrom.From != "" {
		said = append(said, fmt.Sprintf("This lowers every client whose size in %s is over %s.", l.SizeFrom, display.Number(o.Size)))
	}
	if len(l.Key) > 0 && l.Key[0][0].From == policy.Global {
		said = append(said, "All clients share one count, so this size is for all of them together.")
	}
	return said
}
