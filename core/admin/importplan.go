package admin

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/peakquota/peakquota/core/internal/store/redisstore"
)

// maxImportedPerClient is more overrides than a stack can hold for 32 limits, blocks and exemptions.
const maxImportedPerClient = 34 * maxDepth

// An Import is what importing a list of overrides changes.
type Import struct {
	Added     []Override
	Updated   []Override // the client has them already, but their note changes, or whether they apply
	Removed   []Override
	Expired   []Override // in the list, but left out
	Unchanged int

	// Problems has the reason for each override that cannot be imported, by its index in the list.
	Problems map[int]error

	// Risks has the [Risk] of each new override that has one, by its index in the list.
	Risks map[int]error

	replace bool
	blocked int64 // the IPv4 addresses in its new ranges
	changes []*change
}

// PlanImport checks a list of overrides against the zone, and changes nothing. Each client's
// overrides are listed newest first, as Overrides returns them, and named as for NamedClient.
//
// Those that a client has already stay where they are, so importing a list twice changes
// nothing. Overrides and notes that are not in the list stay too, unless replace is set.
func (a *Admin) PlanImport(list []Override, replace bool) (*Import, error) {
	return a.planImport(a.editor, list, replace)
}

func (a *Admin) planImport(e *editor, list []Override, replace bool) (*Import, error) {
	plan := &Import{Problems: map[int]error{}, Risks: map[int]error{}, replace: replace}
	var ids []string
	rows := map[string][]int{} // by the record's ID
	for i, o := range list {
		client, err := a.NamedClient(o.Client)
		id := ""
		if err == nil {
			id, err = recordID(client.ID, o)
		}
		if err == nil && len(rows[id]) == maxImportedPerClient {
			err = errors.New("this client has more overrides than can be kept")
		}
		if err != nil {
			plan.Problems[i] = err
			continue
		}
		if rows[id] == nil {
			ids = append(ids, id)
		}
		rows[id] = append(rows[id], i)
	}
	s, err := e.readSheet()
	if err != nil {
		return nil, err
	}
	if replace {
		listed, err := e.listedClients()
		if err != nil {
			return nil, err
		}
		for _, id := range append(s.ids(), listed...) {
			if rows[id] == nil {
				ids = append(ids, id)
			}
		}
	}

	records, err := e.read(ids)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		own := rows[record.Client]
		stack := a.usableRows(plan, record, list, own)
		if !replace {
			stack = merge(record.Overrides, stack)
		}
		stack, err := fit(stack)
		if err != nil {
			plan.Problems[own[0]] = err
			continue
		}
		plan.add(record, stack)
		if isOnSheet(record.Client) {
			s.stacks[record.Client] = stack
		}
	}
	if _, _, err := s.encode(); err != nil {
		return nil, err
	}
	return plan, nil
}

// usableRows returns one client's rows of the list as a stack, and enters the others in the plan.
func (a *Admin) usableRows(plan *Import, record *clientRecord, list []Override, rows []int) []*redisstore.Override {
	var stack []*redisstore.Override
	for _, i := range rows {
		o := toStore(list[i])
		had := indexOf(record.Overrides, o)
		if had >= 0 {
			o.Expires = record.Overrides[had].Expires
			if o.Note == "" && !plan.replace {
				o.Note = record.Overrides[had].Note
			}
		}
		if o.Expires <= record.Now {
			plan.Expired = append(plan.Expired, export(record.Client, o))
			continue
		}
		// What is stored already needs no check. Its limit may have left the policy since.
		if had < 0 || record.Overrides[had].Note != o.Note {
			if err := a.checkRow(list[i], record.Now); err != nil {
				plan.Problems[i] = err
				continue
			}
		}
		if had < 0 {
			plan.noteRisk(i, export(record.Client, o))
		}
		if twin := indexOf(stack, o); twin < 0 || stack[twin].Note != o.Note {
			stack = append(stack, o)
		}
	}
	return stack
}

// noteRisk takes a new override and its index in the list. It also finds the range with which the ranges become too many.
func (plan *Import) noteRisk(i int, o Override) {
	if risk := Risk(o.Client, o); risk != nil {
		plan.Risks[i] = risk
		return
	}
	before := plan.blocked
	if plan.blocked += ipv4Addresses(o.Client); before <= hugeTogether && plan.blocked > hugeTogether {
		plan.Risks[i] = fmt.Errorf("the ranges up to here have over %.0f million addresses", hugeTogether/1e6)
	}
}

func (a *Admin) checkRow(o Override, now int64) error {
	client, _ := a.NamedClient(o.Client) // PlanImport has read the name before.
	if o.Expires.After(time.UnixMilli(now).Add(maxOverrideTime)) {
		return errors.New("an override can last up to 366 days from now")
	}
	return a.check(client, o)
}

// indexOf finds o in a stack, or returns -1. It prefers a match that has the same note.
// Files give times to the second.
func indexOf(stack []*redisstore.Override, o *redisstore.Override) int {
	found := -1
	for i, other := range stack {
		if !sameKind(other, o) || other.Size != o.Size || other.Expires/1000 != o.Expires/1000 {
			continue
		}
		if other.Note == o.Note {
			return i
		}
		if found < 0 {
			found = i
		}
	}
	return found
}

// merge adds imported overrides to a stack. A missing one goes right below the one before it
// in the list, or else on top.
func merge(stack, imported []*redisstore.Override) []*redisstore.Override {
	next := 0
	for _, o := range imported {
		if i := indexOf(stack, o); i >= 0 && !slices.Contains(imported, stack[i]) {
			stack = inserted(without(stack, i), i, o)
			next = i + 1
		} else {
			stack = inserted(stack, next, o)
			next++
		}
	}
	return stack
}

// add enters in the plan that a record gets this stack.
func (plan *Import) add(record *clientRecord, stack []*redisstore.Override) {
	changed := len(stack) != len(record.Overrides)
	left := record.Overrides
	for i, o := range stack {
		changed = changed || *o != *record.Overrides[i]
		shown := export(record.Client, o)
		shown.Covered = isCovered(stack, i)
		had := indexOf(left, o)
		if had < 0 {
			plan.Added = append(plan.Added, shown)
			continue
		}
		if left[had].Note != o.Note || shown.Covered != isCovered(record.Overrides, indexOf(record.Overrides, o)) {
			plan.Updated = append(plan.Updated, shown)
		} else if !slices.Contains(record.Overrides, o) {
			plan.Unchanged++
		}
		left = without(left, had)
	}
	for _, o := range left {
		plan.Removed = append(plan.Removed, export(record.Client, o))
	}
	if changed {
		plan.changes = append(plan.changes, &change{from: record, to: stack})
	}
}
