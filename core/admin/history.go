package admin

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/internal/blocks"
	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/internal/zonewide"
)

// The history has a line for each change, oldest first: its time, a space, and an [event] in JSON.
// If lines were dropped before their time was over, the first one says up to when: "<time> cut".
const (
	historyName      = "overrides:history:v1"
	HistoryRetention = 30 * 24 * time.Hour
	maxHistoryBytes  = 1 << 20 // about 6,000 changes

	// maxRecordedAtOnce keeps one import from pushing everything else out.
	maxRecordedAtOnce = 500
)

// An Operator is who makes changes.
type Operator struct {
	User, Host string
}

// An Action is what a command did to an override.
type Action string

// The actions.
const (
	Set           Action = "set"
	Lifted        Action = "lifted"
	Cleared       Action = "cleared"
	ImportAdded   Action = "imported"
	ImportUpdated Action = "updated by import"
	ImportRemoved Action = "lifted by import"
)

// An Event is a change of one override.
type Event struct {
	At       time.Time
	By       Operator
	Action   Action
	Override Override

	// Omitted is set in place of the override. That many more had this action, and are not listed.
	Omitted int
}

// event is how an Event is stored.
type event struct {
	User      string `json:"user"`
	Host      string `json:"host"`
	Action    Action `json:"action"`
	Client    string `json:"client,omitempty"`
	Block     bool   `json:"block,omitempty"`
	Unlimited bool   `json:"unlimited,omitempty"`
	Shadow    bool   `json:"shadow,omitempty"`
	Limit     string `json:"limit,omitempty"`
	Size      int64  `json:"size,omitempty"`
	Path      string `json:"path,omitempty"`
	Expires   int64  `json:"expires,omitempty"`
	Note      string `json:"note,omitempty"`
	Omitted   int    `json:"omitted,omitempty"`
}

// Record adds to the history what has been done to some overrides, as this package has returned them.
func (a *Admin) Record(by Operator, action Action, overrides []Override) error {
	if len(overrides) == 0 {
		return nil
	}
	args := []string{strconv.FormatInt(HistoryRetention.Milliseconds(), 10), strconv.Itoa(maxHistoryBytes)}
	add := func(e event) {
		e.User, e.Host, e.Action = by.User, by.Host, action
		line, _ := json.Marshal(e) // Plain fields always encode.
		args = append(args, string(line))
	}
	if omitted := len(overrides) - maxRecordedAtOnce; omitted > 0 {
		add(event{Omitted: omitted})
		overrides = slices.Clone(overrides)
		slices.SortStableFunc(overrides, func(a, b Override) int { return breadth(b) - breadth(a) })
		overrides = overrides[:maxRecordedAtOnce]
	}
	for _, o := range slices.Backward(overrides) {
		add(event{
			Client: o.Client, Block: o.Block, Unlimited: o.Unlimited, Shadow: o.Shadow, Limit: o.Limit, Size: o.Size, Path: o.Path,
			Expires: o.Expires.UnixMilli(), Note: o.Note,
		})
	}
	_, err := a.editor.runOne(recordScript, historyName, args...)
	return err
}

// breadth is higher for the overrides that the history must not leave out.
func breadth(o Override) int {
	if o.Client == Everyone || strings.HasPrefix(o.Client, PlanPrefix) {
		return 1
	}
	return 0
}

// A History is the changes of a zone's overrides within HistoryRetention.
type History struct {
	Events []Event   // newest first
	CutAt  time.Time // unless it is zero, events up to then were dropped to make room
}

// History reads the zone's history.
func (a *Admin) History() (*History, error) {
	reply, err := a.editor.runOne(zonewide.ReadScript, historyName)
	if err != nil {
		return nil, err
	}
	clock, lines, _ := strings.Cut(reply, "\n")
	now, _ := strconv.ParseInt(clock, 10, 64)
	h := &History{}
	for line := range strings.Lines(lines) {
		digits, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		at, err := strconv.ParseInt(digits, 10, 64)
		var e event
		switch {
		case err != nil || text != "cut" && json.Unmarshal([]byte(text), &e) != nil:
			return nil, damaged(a.editor.prefix + historyName)
		case at <= now-HistoryRetention.Milliseconds():
		case text == "cut":
			h.CutAt = time.UnixMilli(at)
		default:
			h.Events = append(h.Events, e.export(at))
		}
	}
	slices.Reverse(h.Events)
	return h, nil
}

// LastChange returns a text that differs after each change that is recorded. It takes one small call.
func (a *Admin) LastChange() (string, error) {
	return a.editor.runOne(blocks.VersionScript, historyName, a.editor.user)
}

func (e event) export(at int64) Event {
	exported := Event{At: time.UnixMilli(at), By: Operator{User: e.User, Host: e.Host}, Action: e.Action, Omitted: e.Omitted}
	if e.Omitted == 0 {
		exported.Override = Override{
			Client: e.Client, Block: e.Block, Unlimited: e.Unlimited, Shadow: e.Shadow, Limit: e.Limit, Size: e.Size, Path: e.Path,
			Expires: time.UnixMilli(e.Expires), Note: e.Note,
		}
	}
	return exported
}

// recordScript adds events, and drops those that are too old or no longer fit.
//
//	KEYS  the history
//	ARGV  the time, the retention in milliseconds, the most bytes, and each event
var recordScript = redisstore.RecordScript(`
local retention, most, pieces = tonumber(ARGV[2]), tonumber(ARGV[3]), {redis.call('GET', KEYS[1]) or ''}
for i = 4, #ARGV do pieces[#pieces + 1] = string.format('%d ', now) .. ARGV[i] .. '\n' end
local text, from, cut = concat(pieces), 1, ''
while from <= #text do
  local at = tonumber(string.match(text, '^%d+', from)) or 0
  local isRecent = at > now - retention
  if isRecent and #text - from < most then break end
  if isRecent then cut = string.format('%d cut\n', at) end
  from = (find(text, '\n', from, true) or #text) + 1
end
saveRecord(KEYS[1], cut .. sub(text, from), now + retention)
return ''
`)
