package support

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// An overrideList is a table of overrides, with each client's newest first.
type overrideList struct {
	rows            []OverrideRow
	heading, footer string
	none            string // printed in place of an empty table
	now             time.Time
}

// An OverrideRow is an override as it is listed.
type OverrideRow struct {
	Client    string    `json:"client"`
	Limit     string    `json:"limit,omitempty"`
	Size      int64     `json:"size,omitempty"`
	Unlimited bool      `json:"unlimited,omitempty"`
	Block     bool      `json:"block,omitempty"`
	Path      string    `json:"path,omitempty"`
	Shadow    bool      `json:"shadow,omitempty"`
	Expires   time.Time `json:"expires"`
	Note      string    `json:"note,omitempty"`
	Covered   bool      `json:"covered,omitempty"`
}

func (d *Desk) overrideList(overrides []admin.Override, none string) overrideList {
	return overrideList{rows: overrideRows(overrides, d.zone.Location()), none: none, now: time.Now().In(d.zone.Location())}
}

func overrideRows(overrides []admin.Override, location *time.Location) []OverrideRow {
	rows := []OverrideRow{}
	for _, o := range overrides {
		rows = append(rows, OverrideRow{
			Client: o.Client, Limit: o.Limit, Size: o.Size, Unlimited: o.Unlimited, Block: o.Block, Path: o.Path, Shadow: o.Shadow,
			Expires: o.Expires.In(location), Note: o.Note, Covered: o.Covered,
		})
	}
	return rows
}

// overrideNames writes overrides as "blocked, minute=300", or "none".
func overrideNames(overrides []admin.Override) string {
	var names []string
	for _, o := range overrideRows(overrides, time.UTC) {
		names = append(names, o.What())
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// What words the override for people, such as "minute=300", "blocked" or "/search* closed".
func (o OverrideRow) What() string {
	text := fmt.Sprintf("%s=%d", display.Safe(o.Limit), o.Size)
	switch {
	case o.Path != "":
		text = display.Safe(o.Path) + " closed"
	case o.Shadow:
		text = "shadow"
	case o.Block:
		text = "blocked"
	case o.Unlimited:
		text = "unlimited"
	}
	if o.Covered {
		text += " (covered)"
	}
	return text
}

func (o OverrideRow) until(now time.Time) string {
	left := display.Duration(o.Expires.Sub(now))
	if o.Expires.Before(now) {
		left = "expired"
	}
	return fmt.Sprintf("%s %s (%s)", display.Moment(o.Expires, now), o.Expires.Format("MST"), left)
}

func (l overrideList) titled(heading string) overrideList {
	l.heading = heading
	return l
}

// MarshalJSON writes the rows alone.
func (l overrideList) MarshalJSON() ([]byte, error) {
	return json.Marshal(l.rows)
}

func (l overrideList) Text() string {
	if len(l.rows) == 0 {
		return l.none + "\n"
	}
	table := display.NewTable(display.Left("CLIENT"), display.Left("OVERRIDE"), display.Left("UNTIL"), display.Left("NOTE").Optional())
	for _, o := range l.rows {
		table.Add(o.Client, o.What(), o.until(l.now), o.Note)
	}
	return l.heading + table.String() + coveredLegend(l.rows) + l.footer
}

func coveredLegend(rows []OverrideRow) string {
	if !slices.ContainsFunc(rows, func(o OverrideRow) bool { return o.Covered }) {
		return ""
	}
	if slices.ContainsFunc(rows, func(o OverrideRow) bool { return o.Block && o.Path == "" }) {
		return "Covered means that a block or a newer override applies in its place for now.\n"
	}
	return "Covered means that a newer override applies in its place for now.\n"
}
