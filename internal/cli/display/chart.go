package display

import (
	"math"
	"slices"
	"strings"
)

// barWidth lets a chart with counts in the millions fit 80 columns. It is halved to make room for more columns.
const barWidth = 36

// A Bar is one line of a Chart.
type Bar struct {
	Label                  string
	Allowed, Refused, Shed int64    // Shed is only drawn
	More                   []string // a cell for each further column
	Note                   string   // follows the bar, such as "peak"
}

// Chart draws bars to one scale beside their numbers: solid for allowed requests, and
// shaded for the others. The title is the heading of the labels.
func Chart(title string, bars []Bar, more ...Column) string {
	var longest int64
	legend, width := "█ allowed  ░ refused", barWidth
	for _, bar := range bars {
		longest = max(longest, bar.Allowed+bar.Refused+bar.Shed)
	}
	if slices.ContainsFunc(bars, func(bar Bar) bool { return bar.Shed > 0 }) {
		legend += "  ▒ shed"
	}
	if len(more) > 1 {
		width /= 2
	}
	table := NewTable(slices.Concat([]Column{Left(title), Right("ALLOWED"), Right("REFUSED")}, more, []Column{Left(legend), Left("")})...)
	for _, bar := range bars {
		parts := []int{cells(bar.Refused, longest, width), cells(bar.Allowed, longest, width), cells(bar.Shed, longest, width)}
		for parts[0]+parts[1]+parts[2] > width {
			parts[slices.Index(parts, slices.Max(parts))]--
		}
		drawn := strings.Repeat("█", parts[1]) + strings.Repeat("░", parts[0]) + strings.Repeat("▒", parts[2])
		table.Add(slices.Concat([]string{bar.Label, Number(bar.Allowed), Number(bar.Refused)}, bar.More, []string{drawn, bar.Note})...)
	}
	return table.String()
}

// cells scales n so that longest is a full bar. Any n above zero gets at least one cell.
func cells(n, longest int64, width int) int {
	if n <= 0 {
		return 0
	}
	return max(1, int(math.Round(float64(width)*float64(n)/float64(longest))))
}
