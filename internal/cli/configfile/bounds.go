package configfile

import (
	"fmt"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// A bound is the most of something that a configuration may have. The bounds
// keep time and memory small for any input, and are far above real files.
// They apply to all files together, and docs/choosing-limits.md sends users here.
type bound struct {
	max  int
	unit string
}

// These bounds are on totals. Whatever a file imports, embeds or generates
// counts each time it is used.
var (
	totalBytes         = bound{16 << 20, "bytes (16 MiB)"}
	totalItems         = bound{500_000, "lines and list items"}
	totalWords         = bound{500_000, "words in a Caddyfile"}
	totalTOMLKeys      = bound{200_000, "TOML keys, counting each part of a dotted one"}
	totalLabels        = bound{50_000, "labels for Traefik"}
	totalComposeValues = bound{100_000, "values in Compose files, counting each port of a range"}
	totalSites         = bound{10_000, "sites"}
	totalBlocks        = bound{30_000, "blocks"}
	totalImports       = bound{10_000, "imports"}
	totalVariables     = bound{100_000, "variables and template actions"}
	totalSteps         = bound{100_000, "template steps"}
	totalRoutes        = bound{200_000, "routes, handlers and uses of middlewares"}
	totalZones         = bound{5_000, "zones"}
	totalLimits        = bound{25_000, "limits over all zones"}

	// totalLimitsWritten is counted in the text, so that a file is refused without
	// the second or two that it takes to parse.
	totalLimitsWritten = bound{50_000, "limits, counting repeated ones"}
)

// These bounds are on one part of a file.
var (
	documentDepth  = bound{250, "levels of nesting"} // Caddy's JSON has four levels for each block of a Caddyfile
	nestingDepth   = bound{50, "levels of nesting"}
	importDepth    = bound{50, "levels of imports (do two of them import each other?)"}
	extendsDepth   = bound{50, "levels of extends (do two services extend each other?)"}
	composeKeys    = bound{10_000, "keys in one mapping of a Compose file"}
	valueVariables = bound{1_000, "variables in a value"}
	chainDepth     = bound{50, "levels of chains or named routes"}
	routerDepth    = bound{50, "levels of parentRefs"}
	zoneBytes      = bound{1 << 20, "bytes (1 MiB) in a zone"}
	zoneSettings   = bound{2_000, "settings in a zone, which has at most 32 limits"}
	zoneValues     = bound{25_000, "values in a zone"}
	keyBytes       = bound{1_000, "bytes in a key"}
	ruleBytes      = bound{1 << 20, "bytes (1 MiB) in a rule"}
)

// A budget checks one configuration against the bounds. After the first bound
// is exceeded every check fails, so that all loops and recursions end quickly.
type budget struct {
	used     map[bound]int
	exceeded error
}

// within reports whether n is within the bound.
func (b *budget) within(place string, limit bound, n int) bool {
	if b.exceeded == nil && n > limit.max {
		b.exceeded = fmt.Errorf("%s: too large to read: the limit is %s %s", place, display.Number(int64(limit.max)), limit.unit)
	}
	return b.exceeded == nil
}

// spend adds n to a total, and reports whether the total is within its bound.
func (b *budget) spend(place string, total bound, n int) bool {
	b.used[total] += n
	return b.within(place, total, b.used[total])
}

// spendItems counts the values of a JSON, YAML or TOML text before it is decoded.
func (b *budget) spendItems(place, text string) bool {
	return b.spend(place, totalItems, countItems(text)) && b.spend(place, totalLimitsWritten, countLimits(text))
}

// countItems counts separators, which is rough, but takes no memory.
func countItems(text string) int {
	items := max(strings.Count(text, "\n"), strings.Count(text, "\r"))
	for _, separator := range []string{",", "[", "{", "- -", "? "} {
		items += strings.Count(text, separator)
	}
	return items
}

// countLimits counts the keys that give a limit its kind, such as "window:".
func countLimits(text string) int {
	count := 0
	for _, kind := range []policy.Kind{policy.Window, policy.Bucket, policy.Quota} {
		for _, end := range []string{":", `":`, "=", " ="} {
			count += strings.Count(text, string(kind)+end)
		}
	}
	return count
}

// A zoneSize measures a zone's settings before the policy parser gets them.
type zoneSize struct {
	bytes, settings, values int
}

// addText counts a value, which may be a list such as "a,b" or "header:A+ip".
func (s *zoneSize) addText(text string) {
	s.bytes += len(text)
	s.values += 1 + strings.Count(text, ",") + strings.Count(text, "+")
}

func (s *zoneSize) add(n node) {
	switch value := n.value.(type) {
	case map[string]any:
		for name, child := range value {
			s.bytes += len(name)
			s.settings++
			s.add(node{child})
		}
	case []any:
		for _, item := range value {
			s.add(node{item})
		}
	default:
		s.addText(n.text())
	}
}

func (b *budget) checkZoneSize(place string, s zoneSize) bool {
	return b.within(place, zoneSettings, s.settings) && b.within(place, zoneValues, s.values) && b.within(place, zoneBytes, s.bytes)
}

func sizeOf(n node) zoneSize {
	var size zoneSize
	size.add(n)
	return size
}
