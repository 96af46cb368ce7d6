package rules

import (
	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/policy"
)

// ClosedPaths are patterns that an operator has closed, each until a time. They match as a limit's
// paths do. The table takes each time for a cost, since it finds the largest cost of a path.
type ClosedPaths struct {
	table *pathTable
}

// NewClosedPaths takes the end of each pattern. It returns nil if there are none.
func NewClosedPaths(ends map[string]int64) *ClosedPaths {
	var entries []*pathEntry
	for pattern := range ends {
		entries = append(entries, &pathEntry{pattern: pattern, limits: 1, cost: &policy.Cost{Units: ends[pattern]}})
	}
	if entries == nil {
		return nil
	}
	return &ClosedPaths{table: buildPathTable(entries)}
}

// ClosedUntil returns the last end of the patterns that match the request, or 0.
func ClosedUntil(c *ClosedPaths, r *identity.Request) int64 {
	if matched, end := matchRequest(c.table, "", r); matched != 0 {
		return end
	}
	return 0
}
