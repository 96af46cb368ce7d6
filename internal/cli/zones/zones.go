// Package zones reports the policies that the proxies run, what applies now, and how the
// replicas share a capacity.
package zones

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/support"
)

const shownOverrides = 10

// Read reports on the zones that are named, or else on all zones.
func Read(r *live.Redis, names ...string) (Reports, error) {
	zones, err := load(r, names)
	if err != nil {
		return nil, err
	}
	reports := Reports{}
	for _, z := range zones {
		report := newZoneReport(z, time.Now())
		if report.Capacity, err = ReadCapacity(r, z); err != nil {
			return nil, err
		}
		inForce, err := support.ZoneWide(r, z, shownOverrides)
		if err != nil {
			return nil, err
		}
		report.Overrides, report.MoreOverrides = inForce.Rows, inForce.More
		reports = append(reports, report)
	}
	return reports, nil
}

func load(r *live.Redis, names []string) ([]*live.Zone, error) {
	if len(names) == 0 {
		return r.Zones()
	}
	var zones []*live.Zone
	for _, name := range names {
		z, err := r.Zone(name)
		if err != nil {
			return nil, err
		}
		zones = append(zones, z)
	}
	return zones, nil
}

// Reports has a report for each zone.
type Reports []zoneReport

type zoneReport struct {
	Zone     string       `json:"zone"`
	Replicas int          `json:"replicas"`
	Disagree bool         `json:"disagree"`
	LastSeen time.Time    `json:"last_seen"`
	InPeak   bool         `json:"in_peak"`
	PeakEnds time.Time    `json:"peak_ends,omitzero"`
	NextPeak time.Time    `json:"next_peak,omitzero"`
	Capacity *Capacity    `json:"capacity,omitempty"`
	Policies []zonePolicy `json:"policies"`

	Overrides     []support.OverrideRow `json:"overrides,omitempty"` // the first zone-wide ones
	MoreOverrides bool                  `json:"more_overrides,omitempty"`

	now time.Time
}

type zonePolicy struct {
	Replicas []string        `json:"replicas"`
	Limits   []zoneLimit     `json:"limits"`
	Policy   json.RawMessage `json:"policy"`
}

type zoneLimit struct {
	Name    string    `json:"name"`
	Rule    string    `json:"rule"`
	Active  bool      `json:"active"`
	Changes time.Time `json:"changes,omitzero"`
}

func newZoneReport(z *live.Zone, now time.Time) zoneReport {
	now = now.In(z.Location())
	peak := live.PeakSchedule(live.PeakLimits(z.Limits()))
	report := zoneReport{
		Zone:     z.Name,
		Replicas: len(z.Clocks),
		Disagree: z.Disagrees(),
		LastSeen: z.LastSeen.In(now.Location()).Truncate(time.Second),
		NextPeak: peak.Next(now, true),
		now:      now,
	}
	if report.InPeak, _ = peak(now.UnixMilli()); report.InPeak {
		report.PeakEnds = peak.Next(now, false)
	}
	for _, v := range z.Variants {
		report.Policies = append(report.Policies, zonePolicy{
			Replicas: v.Replicas,
			Limits:   zoneLimits(v.Policy, now),
			Policy:   json.RawMessage(v.Policy.Encode()),
		})
	}
	return report
}

func zoneLimits(p *policy.Policy, now time.Time) []zoneLimit {
	limits := []zoneLimit{}
	for _, l := range p.Limits {
		active := l.At(now.UnixMilli()).Active
		limits = append(limits, zoneLimit{Name: l.Name, Rule: l.String(), Active: active, Changes: live.LimitSchedule(l).Next(now, !active)})
	}
	return limits
}

// Text implements display.Result.
func (reports Reports) Text() string {
	var texts []string
	for _, report := range reports {
		texts = append(texts, report.Text())
	}
	return strings.Join(texts, "\n")
}

func (r zoneReport) Text() string {
	text := "Zone " + r.Zone + ": " + display.Plural(r.Replicas, "replica")
	switch {
	case r.Replicas == 0:
		text = "Zone " + r.Zone + ": no live replica; last seen " + display.Duration(r.now.Sub(r.LastSeen)) + " ago"
	case r.Disagree:
		text += ", which disagree"
	case len(r.Policies) > 1:
		text += fmt.Sprintf(", each with the same %d policies", len(r.Policies))
	}
	text += "\n"
	if !r.PeakEnds.IsZero() {
		text += "In its peak until " + display.Moment(r.PeakEnds, r.now) + ". "
	}
	if !r.NextPeak.IsZero() {
		text += fmt.Sprintf("The next peak starts %s, in %s.\n", display.Moment(r.NextPeak, r.now), display.Duration(r.NextPeak.Sub(r.now)))
	}
	if r.Capacity != nil {
		text += "\n" + r.Capacity.Text()
	}
	for i, p := range r.Policies {
		text += "\n"
		if len(r.Policies) > 1 {
			text += fmt.Sprintf("Policy %d, on %s:\n", i+1, display.Safe(strings.Join(p.Replicas, ", ")))
		}
		text += p.settingsText() + p.limitsText(r.now)
	}
	if len(r.Overrides) > 0 {
		text += "\nThese overrides go before the policy:\n" + support.InForce{Rows: r.Overrides, More: r.MoreOverrides}.Text(r.now)
	}
	return text
}

// settingsText lists the zone's own settings that are not at their defaults.
func (p zonePolicy) settingsText() string {
	var settings map[string]json.RawMessage
	_ = json.Unmarshal(p.Policy, &settings) // Encode has just written it
	delete(settings, "zone")
	delete(settings, "limits")
	if len(settings) == 0 {
		return ""
	}
	table := display.NewTable(display.Left(""), display.Left(""))
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		table.Add(name, cmp.Or(settingText(settings[name]), "set")) // A jwt block may hold only secrets.
	}
	return table.String() + "\n"
}

// settingText writes a setting's value without JSON's punctuation. A block
// becomes "size auto, wait 300ms".
func settingText(value json.RawMessage) string {
	var text string
	var list []string
	var block map[string]json.RawMessage
	switch {
	case json.Unmarshal(value, &text) == nil:
		return text
	case json.Unmarshal(value, &list) == nil:
	case json.Unmarshal(value, &block) == nil:
		for _, name := range slices.Sorted(maps.Keys(block)) {
			list = append(list, name+" "+settingText(block[name]))
		}
	default:
		return string(value)
	}
	return strings.Join(list, ", ")
}

func (p zonePolicy) limitsText(now time.Time) string {
	if len(p.Limits) == 0 {
		return "No limits.\n"
	}
	table := display.NewTable(display.Left("LIMIT"), display.Left("APPLIES"), display.Left("RULE"))
	for _, l := range p.Limits {
		applies := "always"
		switch {
		case l.Active && !l.Changes.IsZero():
			applies = "now, until " + display.Moment(l.Changes, now)
		case !l.Changes.IsZero():
			applies = "from " + display.Moment(l.Changes, now)
		case !l.Active:
			applies = "never"
		}
		table.Add(l.Name, applies, l.Rule)
	}
	return table.String()
}
