package support

import (
	"fmt"
	"slices"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// recentRefusals is the part of inspect that says when and why a client was turned away.
type recentRefusals struct {
	Refusals []refusalRow `json:"refusals"`

	// RefusalsIncomplete says that the client may have had more.
	RefusalsIncomplete bool `json:"refusals_incomplete,omitempty"`

	history  *usage.History
	recorded bool // the zone has usage on
}

type refusalRow struct {
	Minute   time.Time    `json:"minute"`
	Reason   usage.Reason `json:"reason"`
	Limit    string       `json:"limit,omitempty"`
	Requests int64        `json:"requests"`
}

func (d *Desk) recentRefusals(c admin.Client) (recentRefusals, error) {
	now := time.Now()
	earliest, latest := d.zone.Skew()
	h, err := d.usage.History(d.zone.Name, c.PublicName(), now.Add(earliest-usage.MinuteRetention), now.Add(latest))
	if err != nil {
		return recentRefusals{}, err
	}
	return newRecentRefusals(h, d.zone.RecordsAllUsage(), d.zone.Location()), nil
}

func newRecentRefusals(h *usage.History, recorded bool, location *time.Location) recentRefusals {
	r := recentRefusals{Refusals: []refusalRow{}, history: h, recorded: recorded}
	r.RefusalsIncomplete = len(h.Cut) > 0 || h.HourlyOnly > 0 || !r.recorded
	for _, refusal := range h.Refusals {
		r.Refusals = append(r.Refusals, refusalRow{refusal.Minute.In(location), refusal.Reason, refusal.Limit, refusal.Requests})
	}
	return r
}

var reasonTexts = map[usage.Reason]string{
	usage.ByLimit:     "over the limit",
	usage.ByBan:       "banned",
	usage.ByShedding:  "shed because of overload",
	usage.ByBlock:     "blocked by an override",
	usage.ByClosure:   "the path was closed by an override",
	usage.ByAmbiguity: "the request could be read in two ways",
	usage.ByOutage:    "Redis was failing, with on_error deny",
}

func (r recentRefusals) text(now time.Time) string {
	since := "since " + display.Moment(r.history.From, now) + now.Format(" MST")
	if len(r.Refusals) == 0 && !r.RefusalsIncomplete {
		return "No refusals or sheds " + since + ". Proxies report within 10 seconds.\n"
	}
	if len(r.Refusals) == 0 {
		return "Whether this client was refused or shed " + since + " is not known.\n" + r.gaps(now)
	}
	table := display.NewTable(display.Left("MINUTE"), display.Left("LIMIT").Optional(), display.Right("REQUESTS"), display.Left("WHY"))
	for _, row := range r.Refusals {
		table.Add(row.Minute.Format("15:04"), row.Limit, display.Number(row.Requests), reasonTexts[row.Reason])
	}
	return "Refused or shed " + since + ":\n" + table.String() + r.gaps(now)
}

// gaps says why refusals may be missing.
func (r recentRefusals) gaps(now time.Time) string {
	text := ""
	if cut := r.history.Cut; len(cut) > 0 {
		text += "The list is cut, because more clients were refused than are kept " + minuteRanges(cut, now.Location()) + ".\n"
	}
	if n := r.history.HourlyOnly; n > 0 {
		text += fmt.Sprintf("Replicas of an earlier release refused %s, and do not record whose they were.\n", display.Plural(int(n), "request"))
	}
	if !r.recorded {
		text += "With usage false, refusals are not recorded.\n"
	}
	return text
}

// minuteRanges writes "at 12:03, 12:07-12:09".
func minuteRanges(minutes []time.Time, location *time.Location) string {
	text, separator := "", "at "
	has := func(t time.Time) bool { return slices.ContainsFunc(minutes, t.Equal) }
	for _, minute := range minutes {
		if !has(minute.Add(-time.Minute)) {
			text, separator = text+separator+minute.In(location).Format("15:04"), ", "
		} else if !has(minute.Add(time.Minute)) {
			text += minute.In(location).Format("-15:04")
		}
	}
	return text
}
