package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/policy"
)

const (
	maxOverrideSize = 1e9
	maxOverrideTime = 366 * 24 * time.Hour
	maxNoteLength   = 200 // characters; every decision on the client reads its notes
)

// An Override is an exception for one client: a block, no limits, or another size for one limit.
// A block covers the whole zone, or one path. The others concern the limits that count by that client.
// A group can have a block or a size too, and everyone can have shadow mode.
//
// Overrides stack. A block applies whatever else the client has. Of the others, the newest one that
// has not expired applies, and an earlier one returns after it. The sizes of different limits apply side by side.
type Override struct {
	Client           string
	Block, Unlimited bool
	Shadow           bool   // the limits refuse nobody
	Path             string // the pattern that a block closes, or "" for the whole zone
	Limit            string
	Size             int64 // a bucket's refill grows in proportion
	Expires          time.Time

	// Note is for people: up to 200 characters. It is stored as one line, with escapes such
	// as \x1b in place of control characters.
	Note string

	// Covered says that a block or a newer override applies in this one's place for now.
	Covered bool
}

// IsZoneWide reports whether an override that this package has returned is one of [Admin.ZoneWide].
func (o Override) IsZoneWide() bool { return o.Path != "" || isGroup(o.Client) }

func overridesOf(record *clientRecord) []Override {
	var overrides []Override
	for i, o := range record.Overrides {
		one := export(record.Client, o)
		one.Covered = isCovered(record.Overrides, i)
		overrides = append(overrides, one)
	}
	return overrides
}

// export takes the ID of a record, and one of its overrides.
func export(id string, o *redisstore.Override) Override {
	client, topic, _ := strings.Cut(id, " ")
	exported := Override{Client: client, Block: o.Block, Limit: o.Limit, Size: o.Size, Expires: time.UnixMilli(o.Expires), Note: o.Note}
	switch topic {
	case "":
		exported.Unlimited = o.Unlimited
	case shadowTopic:
		exported.Shadow = true
	default:
		exported.Path = policy.FormatPath(policy.Path{Text: topic})
	}
	return exported
}

// toStore returns the override in the form in which it is stored.
func toStore(o Override) *redisstore.Override {
	stored := &redisstore.Override{Block: o.Block, Expires: o.Expires.UnixMilli(), Note: plainLine(o.Note)}
	stored.Unlimited = (o.Unlimited || o.Shadow) && !o.Block
	if !stored.Block && !stored.Unlimited {
		stored.Limit = o.Limit
		stored.Size = o.Size
	}
	return stored
}

// plainLine returns text as one line that is safe in a terminal, even inside an exported file.
func plainLine(text string) string {
	line := ""
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			line += strings.Trim(strconv.QuoteRuneToASCII(r), "'")
		} else {
			line += string(r)
		}
	}
	return line
}

// check returns an error unless the client can be given the override.
func (a *Admin) check(client Client, o Override) error {
	if utf8.RuneCountInString(o.Note) > 2*maxNoteLength || utf8.RuneCountInString(plainLine(o.Note)) > maxNoteLength {
		return fmt.Errorf("a note can have up to %d characters", maxNoteLength)
	}
	if err := a.checkScope(client, o); err != nil {
		return err
	}
	if len(client.Limits) == 0 && !(o.Block && client.Blockable) {
		return fmt.Errorf("no limit of zone %s counts by this client", a.rules.Policy.Zone)
	}
	if o.Block || o.Unlimited || o.Shadow {
		return nil
	}
	l, err := a.limitOf(client, o.Limit)
	if err != nil {
		return err
	}
	if o.Size < 0 || o.Size == 0 && !client.IsGroup() || o.Size > maxOverrideSize {
		return fmt.Errorf("limit %s: a size is from 1 to 1,000,000,000", l.Name)
	}
	if !rules.CountsExactly(l, o.Size) {
		return fmt.Errorf("limit %s: a bucket of %d is too large to count exactly", l.Name, o.Size)
	}
	return nil
}

// SetOverrides gives the client all of these overrides for a time, and returns them as they are stored.
// If one cannot be given, it gives none. Their Client, Expires and Covered are not read. Any of them
// covers an earlier exemption for as long as it lasts, and the sizes of other limits stay.
func (a *Admin) SetOverrides(client Client, overrides []Override, lasting time.Duration) ([]Override, error) {
	if lasting < time.Millisecond || lasting > maxOverrideTime {
		return nil, errors.New("an override lasts from 1 ms to 366 days")
	}
	var ids []string
	sizes, others := map[string][]Override{}, map[string][]Override{} // Among overrides that are given together, the sizes yield.
	for _, o := range overrides {
		id, err := recordID(client.ID, o)
		if err = cmp.Or(err, a.check(client, o)); err != nil {
			return nil, err
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		if o.Block || o.Unlimited || o.Shadow {
			others[id] = append(others[id], o)
		} else {
			sizes[id] = append(sizes[id], o)
		}
	}
	return a.changeEach(ids, func(record *clientRecord) (stack, set []*redisstore.Override, err error) {
		stack = record.Overrides
		for _, o := range append(sizes[record.Client], others[record.Client]...) {
			o.Expires = time.UnixMilli(record.Now).Add(lasting)
			stack, set = push(stack, toStore(o)), append(set, toStore(o))
		}
		stack, err = fit(stack)
		return stack, set, err
	})
}

// AnySize is the Size with which LiftOverride ends a limit's newest override.
const AnySize = -1

// LiftOverride ends some of the client's overrides, and returns them. The others stay.
//
// With Block, Unlimited or Shadow set, it ends all of that kind. A block's Path says which; without
// one, a client that is not blocked in the whole zone gets all its closed paths back. With a
// Limit, it ends that limit's newest override of the Size.
func (a *Admin) LiftOverride(client Client, which Override) ([]Override, error) {
	id, err := recordID(client.ID, which)
	if err != nil {
		return nil, err
	}
	wanted := toStore(which)
	lift := func(record *clientRecord) (kept, lifted []*redisstore.Override, err error) {
		for _, o := range record.Overrides {
			if sameKind(o, wanted) && (wanted.Size == AnySize || o.Size == wanted.Size) && (lifted == nil || o.Limit == "") {
				lifted = append(lifted, o)
			} else {
				kept = append(kept, o)
			}
		}
		return kept, lifted, nil
	}
	lifted, err := a.changeEach([]string{id}, lift)
	if err != nil || lifted != nil || !which.Block || which.Path != "" {
		return lifted, err
	}
	ids, err := a.idsOnSheet(client)
	if err != nil {
		return nil, err
	}
	return a.changeEach(ids, lift)
}

// An edit works out a record's new stack. It also returns the overrides that it has added or removed.
type edit func(record *clientRecord) (stack, changed []*redisstore.Override, err error)

// changeEach edits records in turn, and returns what has changed, even if a later one fails.
func (a *Admin) changeEach(ids []string, edit edit) ([]Override, error) {
	records, err := a.editor.read(ids)
	if err != nil {
		return nil, err
	}
	var all []Override
	for _, record := range records {
		changed, err := a.change(record, edit)
		if err != nil {
			return all, err
		}
		for _, o := range changed {
			all = append(all, export(record.Client, o))
		}
	}
	return all, nil
}

func (a *Admin) change(record *clientRecord, edit edit) ([]*redisstore.Override, error) {
	for range maxAttempts {
		stack, changed, err := edit(record)
		if err != nil {
			return nil, err
		}
		changes := []*change{{from: record, to: stack}}
		if err := a.editor.index(changes); err != nil {
			return nil, err
		}
		o := a.editor.swap(changes)[0]
		if o.found == nil {
			return changed, o.err
		}
		record = o.found
	}
	return nil, errConflict
}

// ClearOverrides ends all of the client's overrides, and returns those that it has ended, even on an error.
func (a *Admin) ClearOverrides(client Client) ([]Override, error) {
	ids, err := a.idsOnSheet(client)
	if err != nil {
		return nil, err
	}
	var own []Override
	if !client.IsGroup() {
		record, err := a.editor.clearOverrides(client.ID)
		if err != nil {
			return nil, err
		}
		own = overridesOf(record)
	}
	others, err := a.changeEach(ids, func(record *clientRecord) (kept, ended []*redisstore.Override, err error) {
		return nil, record.Overrides, nil
	})
	return append(own, others...), err
}

// idsOnSheet returns those of the client's records that are on the sheet.
func (a *Admin) idsOnSheet(client Client) ([]string, error) {
	s, err := a.editor.readSheet()
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(s.ids(), func(id string) bool { return id != client.ID && !strings.HasPrefix(id, client.ID+" ") }), nil
}
