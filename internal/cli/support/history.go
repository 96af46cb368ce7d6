package support

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// operator names whoever runs this process. Under sudo, that is who has called it.
func operator() admin.Operator {
	name := cmp.Or(os.Getenv("USER"), "uid "+strconv.Itoa(os.Getuid()))
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	host, _ := os.Hostname() // Without one, the user is still worth recording.
	return admin.Operator{User: cmp.Or(os.Getenv("SUDO_USER"), name), Host: host}
}

// record adds a change to the history. The change stands even if that fails.
func (d *Desk) record(action admin.Action, overrides []admin.Override) {
	if err := d.admin.Record(operator(), action, overrides); err != nil {
		d.warnf("The change was made, but it may be missing from the history: %v", err)
	}
}

// History lists the changes of the zone's overrides, newest first. If who is not nil, it lists only that client's.
func (d *Desk) History(who *Who) (display.Result, error) {
	var clients []admin.Client
	if who != nil {
		var err error
		if clients, err = d.clients(*who); err != nil {
			return nil, fmt.Errorf("--%s: %w", who.By, err)
		}
	}
	h, err := d.admin.History()
	if err != nil {
		return nil, err
	}
	location := d.zone.Location()
	report := historyReport{Changes: []historyRow{}, CutAt: h.CutAt.In(location), now: time.Now().In(location)}
	for _, e := range h.Events {
		row := historyRow{At: e.At.In(location), User: e.By.User, Host: e.By.Host, Action: e.Action, Omitted: e.Omitted}
		if e.Omitted == 0 {
			row.OverrideRow = &overrideRows([]admin.Override{e.Override}, location)[0]
		}
		if who == nil || e.Omitted > 0 || slices.ContainsFunc(clients, func(c admin.Client) bool { return c.ID == e.Override.Client }) {
			report.Changes = append(report.Changes, row)
		}
	}
	return report, nil
}

type historyReport struct {
	Changes []historyRow `json:"changes"`
	CutAt   time.Time    `json:"cut_at,omitzero"`

	now time.Time
}

type historyRow struct {
	At     time.Time    `json:"at"`
	User   string       `json:"user"`
	Host   string       `json:"host"`
	Action admin.Action `json:"action"`
	*OverrideRow
	Omitted int `json:"omitted,omitempty"`
}

func (r historyReport) Text() string {
	text := "No changes in the last 30 days.\n"
	if len(r.Changes) > 0 {
		text = r.table()
	}
	if !r.CutAt.IsZero() {
		text += fmt.Sprintf("The history is cut: changes up to %s were dropped to make room.\n", r.CutAt.Format(historyTime))
	}
	return text
}

const historyTime = "Mon 2 Jan 15:04:05 MST"

func (r historyReport) table() string {
	table := display.NewTable(display.Left("WHEN"), display.Left("BY"), display.Left("CHANGE"), display.Left("CLIENT"),
		display.Left("OVERRIDE"), display.Left("UNTIL"), display.Left("NOTE").Optional())
	for _, c := range r.Changes {
		cells := []string{c.At.Format(historyTime), c.User + "@" + c.Host, string(c.Action)}
		if c.OverrideRow == nil {
			table.Add(append(cells, display.Number(int64(c.Omitted))+" more, cut from this list", "", "", "")...)
		} else {
			table.Add(append(cells, c.Client, c.What(), display.Moment(c.Expires, r.now), c.Note)...)
		}
	}
	return table.String()
}
