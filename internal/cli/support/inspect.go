package support

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
)

// Inspect shows what a client has left of the limits of all plans.
func (d *Desk) Inspect(who Who) (display.Result, error) { return d.inspect(who, "") }

// InspectPlan shows what a client has left if it is in this plan.
func (d *Desk) InspectPlan(who Who, plan string) (display.Result, error) {
	plan = strings.ToLower(strings.TrimSpace(plan))
	if plans := d.zone.Plans(); !slices.Contains(plans, plan) {
		return nil, fmt.Errorf("unknown plan%s; zone %s has %s", display.Mention(plan), d.zone.Name, cmp.Or(strings.Join(plans, ", "), "no plans"))
	}
	return d.inspect(who, plan)
}

func (d *Desk) inspect(who Who, plan string) (display.Result, error) {
	found, err := d.candidates(who)
	if err != nil {
		return nil, err
	}
	if found, err = d.known(found); err != nil {
		return nil, err
	}
	var reports inspectReports
	for _, client := range found {
		if plan != "" {
			if client.standing, err = d.admin.InspectPlan(client.Client, plan); err != nil {
				return nil, err
			}
		}
		report := newInspectReport(d.zone, client, plan)
		report.inShadow = d.inShadow()
		if report.recentRefusals, err = d.recentRefusals(client.Client); err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	return reports, nil
}

type inspectReports []inspectReport

type inspectReport struct {
	Client    string         `json:"client"`
	Source    string         `json:"source,omitempty"`
	Plan      string         `json:"plan,omitempty"`
	Limits    []inspectLimit `json:"limits"`
	Overrides []OverrideRow  `json:"overrides"`
	ZoneWide  []OverrideRow  `json:"zone_wide,omitempty"` // those that may concern the client

	BlockedUntil time.Time `json:"blocked_until,omitzero"`
	recentRefusals

	zone     string
	inShadow bool
	now      time.Time
}

type inspectLimit struct {
	Name      string    `json:"name"`
	Rule      string    `json:"rule"`
	Applies   bool      `json:"applies"`
	Size      int64     `json:"size"`
	Remaining int64     `json:"remaining"`
	Used      int64     `json:"used"`
	MoreAt    time.Time `json:"more_at,omitzero"`
	Banned    bool      `json:"banned,omitempty"`

	// Unknown names what only the client's requests state: "plan", "size" or "billing_day".
	Unknown []string `json:"unknown,omitempty"`

	setting    *policy.Limit
	overridden bool // an override sets Size
}

func newInspectReport(z *live.Zone, c candidate, plan string) inspectReport {
	r := inspectReport{
		Client:       c.ID,
		Source:       c.Source,
		Plan:         plan,
		Limits:       []inspectLimit{},
		Overrides:    overrideRows(c.standing.Overrides, z.Location()),
		ZoneWide:     overrideRows(c.standing.ZoneWide, z.Location()),
		BlockedUntil: c.standing.BlockedUntil.In(z.Location()),
		zone:         z.Name,
		now:          c.standing.Now.In(z.Location()),
	}
	settings := z.Limits()
	var unused []inspectLimit
	for _, l := range c.standing.Limits {
		setting := settings[slices.IndexFunc(settings, func(s *policy.Limit) bool { return s.Name == l.Name })]
		row := inspectLimit{
			Name: l.Name, Rule: setting.String(), Applies: l.Applies, Size: l.Size, Remaining: l.Remaining, Used: l.Used,
			MoreAt: l.MoreAt.In(z.Location()), Banned: l.Banned, Unknown: unknownTerms(setting, plan, c.standing), setting: setting,
			overridden: sizeIsOverridden(l, plan, c.standing),
		}
		// Without --plan, the limits of every plan are listed, and those in use come first.
		if plan == "" && len(z.Plans()) > 0 && !l.InUse {
			unused = append(unused, row)
		} else {
			r.Limits = append(r.Limits, row)
		}
	}
	r.Limits = append(r.Limits, unused...)
	return r
}

// sizeIsOverridden reports whether the size that a limit shows is an override's.
func sizeIsOverridden(l admin.LimitStanding, plan string, s *admin.Standing) bool {
	return slices.ContainsFunc(slices.Concat(s.Overrides, s.ZoneWide), func(o admin.Override) bool {
		ofAnotherPlan := strings.HasPrefix(o.Client, admin.PlanPrefix) && o.Client != admin.PlanPrefix+plan
		return o.Limit == l.Name && o.Size == l.Size && !o.Covered && !ofAnotherPlan
	})
}

// unknownTerms returns what a limit takes from the request. An override decides the size by itself.
func unknownTerms(l *policy.Limit, plan string, s *admin.Standing) []string {
	own := !s.BlockedUntil.IsZero() || slices.ContainsFunc(s.Overrides, func(o admin.Override) bool { return !o.Covered && (o.Unlimited || o.Limit == l.Name) })
	forAll := slices.ContainsFunc(s.ZoneWide, func(o admin.Override) bool { return o.Limit == l.Name && o.Client == admin.Everyone })
	forPlan := slices.ContainsFunc(s.ZoneWide, func(o admin.Override) bool { return o.Limit == l.Name && o.Client != admin.Everyone })
	overridden := own || forAll || forPlan && plan != ""
	var unknown []string
	if plan == "" && !own && (forPlan || len(l.Sizes) > 0 && !forAll) {
		unknown = append(unknown, "plan")
	}
	if l.SizeFrom.From != "" && !overridden {
		unknown = append(unknown, "size")
	}
	if l.Renews.From != "" {
		unknown = append(unknown, "billing_day")
	}
	return unknown
}

func (reports inspectReports) Text() string {
	var texts []string
	for _, r := range reports {
		texts = append(texts, r.Text()+"\n"+r.text(r.now))
	}
	return strings.Join(texts, "\n")
}

func (r inspectReport) Text() string {
	text := fmt.Sprintf("%s in zone %s", clientTitle(r.Client, r.Source), r.zone)
	if r.Plan != "" {
		text += ", plan " + r.Plan
	}
	text += "\n"
	overrides := slices.Concat(r.Overrides, r.ZoneWide)
	for _, o := range overrides {
		whose := ""
		if o.Client != r.Client {
			whose = " for " + display.Safe(o.Client)
		}
		text += fmt.Sprintf("Override%s: %s until %s", whose, o.What(), o.until(r.now))
		if o.Note != "" {
			text += ": " + display.Safe(o.Note)
		}
		text += "\n"
	}
	text += coveredLegend(overrides) + r.blockRemark()
	if len(r.Limits) == 0 {
		return text + "No limit counts by this client.\n"
	}

	table := display.NewTable(display.Left("LIMIT"), display.Right("LEFT"), display.Right("OF"), display.Right("MORE IN"), display.Left("RULE"))
	remarks := ""
	for _, l := range r.Limits {
		left, size, more := "off", display.Number(l.Size), "-"
		if l.Applies {
			left = display.Number(l.Remaining)
		}
		if l.Banned {
			left = "banned"
		}
		if !r.BlockedUntil.IsZero() {
			left = "blocked"
		}
		if l.sizeUnknown() {
			size += "?"
		}
		if !l.MoreAt.IsZero() {
			more = display.Duration(l.MoreAt.Sub(r.now))
		}
		rule := l.Rule
		if l.overridden {
			rule = fmt.Sprintf("%s by override; otherwise %s", display.Number(l.Size), rule)
		}
		table.Add(l.Name, left, size, more, rule)
		for _, remark := range l.remarks(r.now) {
			remarks += "\n" + l.Name + ": " + display.Safe(remark)
		}
	}
	if remarks != "" {
		remarks += "\n"
	}
	return text + "\n" + table.String() + remarks
}

func (r inspectReport) blockRemark() string {
	switch {
	case r.BlockedUntil.IsZero() && slices.ContainsFunc(r.ZoneWide, func(o OverrideRow) bool { return o.Shadow }):
		return "The limits go on counting, and refuse nobody.\n"
	case r.BlockedUntil.IsZero():
		return ""
	case r.inShadow:
		return shadowRemark + "\n"
	case !slices.ContainsFunc(r.Overrides, func(o OverrideRow) bool { return o.Block && o.Path == "" }):
		return "The zone refuses all of this client's requests, until the block above ends or is lifted.\n"
	case r.Client == "global":
		return "The zone refuses every request that meets one of the limits below.\n"
	}
	return "The zone refuses all of this client's requests. To end that, use peakquota override --lift block.\n"
}

func (l inspectLimit) sizeUnknown() bool {
	return slices.Contains(l.Unknown, "plan") || slices.Contains(l.Unknown, "size")
}

// remarks returns the sentences that explain a limit's row.
func (l inspectLimit) remarks(now time.Time) []string {
	var said []string
	switch {
	case l.Banned:
		said = append(said, fmt.Sprintf("The client is banned, and can come back %s %s. To lift the ban, use peakquota reset.", display.Moment(l.MoreAt, now), now.Format("MST")))
	case l.Used > 0 && l.setting.Kind == policy.Concurrent:
		said = append(said, display.Plural(int(l.Used), "place")+" in use.")
	case l.Used > l.Size || l.Used > 0 && l.sizeUnknown() && l.setting.Kind != policy.Bucket:
		said = append(said, display.Number(l.Used)+" used.")
	}
	for _, term := range l.Unknown {
		said = append(said, map[string]string{
			"plan":        "The size depends on the plan; give it with --plan.",
			"size":        "The request can set another size in " + l.setting.SizeFrom.String() + ", which is not known here.",
			"billing_day": "The billing day comes from " + l.setting.Renews.String() + ", which is not known here. MORE IN follows the last request.",
		}[term])
	}
	return said
}
