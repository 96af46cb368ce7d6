package core

import (
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
)

// inheritHeaders adds what earlier zones said of the request to what d says. The
// tighter zone's X-RateLimit headers stand, and the lists are joined. On a refusal,
// only the limits that refused have anything to say of room.
func inheritHeaders(d *Decision) {
	earlier, own := d.earlier.values, make([]string, fieldCount)
	if earlier == nil {
		return
	}
	copy(own, d.values)
	d.values = own

	// A name may stand in a list only once.
	oldPolicies, newPolicies := members(earlier[policyField]), members(own[policyField])
	oldLimits, newLimits := members(earlier[limitsField]), members(own[limitsField])
	for _, member := range members(own[policyField]) {
		name, _, _ := strings.Cut(member, ";")
		if d.Status == 0 && remainingOf(oldLimits, name) < remainingOf(newLimits, name) {
			newPolicies = withoutMember(newPolicies, name)
			newLimits = withoutMember(newLimits, name)
		} else {
			oldPolicies = withoutMember(oldPolicies, name)
			oldLimits = withoutMember(oldLimits, name)
		}
	}
	own[policyField] = strings.Join(append(oldPolicies, newPolicies...), ", ")
	if d.Status != 0 {
		return
	}
	own[limitsField] = strings.Join(append(oldLimits, newLimits...), ", ")
	remaining, _ := strconv.ParseInt(earlier[remainingField], 10, 64)
	if earlier[sizeField] != "" && (own[sizeField] == "" || remaining < d.Remaining) {
		copy(own[remainingField:], earlier[remainingField:])
	}
}

func members(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ", ")
}

func withoutMember(list []string, name string) []string {
	var rest []string
	for _, member := range list {
		if !strings.HasPrefix(member, name) {
			rest = append(rest, member)
		}
	}
	return rest
}

// remainingOf reads the r of a name, in its quotes, from the members of RateLimit.
func remainingOf(limits []string, name string) int64 {
	for _, member := range limits {
		if rest, found := strings.CutPrefix(member, name+";r="); found {
			digits, _, _ := strings.Cut(rest, ";")
			remaining, _ := strconv.ParseInt(digits, 10, 64)
			return remaining
		}
	}
	return policy.Forever
}
