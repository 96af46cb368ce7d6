package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
)

// maxPathBytes is far above any real pattern.
const maxPathBytes = 512

// parsePath reads a pattern as a limit's paths does. It also takes the /** of other proxies for /*.
func parsePath(text string) (policy.Path, error) {
	if text = strings.TrimSpace(text); strings.HasSuffix(text, "**") {
		text = strings.TrimRight(text, "*") + "*"
	}
	if len(text) > maxPathBytes {
		return policy.Path{}, fmt.Errorf("a path can have up to %d bytes", maxPathBytes)
	}
	pattern, err := policy.ParsePath(text)
	if err != nil {
		return pattern, fmt.Errorf("the path %w", err)
	}
	return pattern, nil
}

// Skips reports whether the zone's skip has every path that a pattern matches.
func (a *Admin) Skips(path string) bool {
	pattern, err := parsePath(path)
	return err == nil && slices.ContainsFunc(a.rules.Policy.Skip, func(skipped policy.Path) bool { return skipped.Covers(pattern) })
}

// OnPaths returns the overrides that close one of these patterns, however it is spelled.
func OnPaths(overrides []Override, paths []string) ([]Override, error) {
	wanted := map[string]bool{}
	for _, path := range paths {
		pattern, err := parsePath(path)
		if err != nil {
			return nil, err
		}
		wanted[policy.FormatPath(pattern)] = true
	}
	return slices.DeleteFunc(slices.Clone(overrides), func(o Override) bool { return !wanted[o.Path] }), nil
}
