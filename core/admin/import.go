package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/internal/zonewide"
)

// Import makes all the changes that PlanImport would list, or none. It first shows them to
// approve, which stops the import by returning an error. So do problems in the list.
//
// Each client changes in one step, but there is no transaction over several, which Cluster
// does not have. If a step fails or ctx ends, Import undoes the others. Its error says whether
// that worked, and otherwise names the clients that may have changed.
//
// What others set, lift or clear meanwhile is kept, as if they had done it after the import.
// A second import into the zone fails.
func (a *Admin) Import(ctx context.Context, list []Override, replace bool, approve func(*Import) error) (*Import, error) {
	conn, err := a.editor.lockImports(ctx)
	if err != nil {
		return nil, fmt.Errorf("nothing was imported: %w", err)
	}
	defer conn.unlock()
	e := *a.editor
	e.conn = conn

	plan, err := a.planImport(&e, list, replace)
	if err != nil {
		return nil, fmt.Errorf("nothing was imported: %w", err)
	}
	if err := approve(plan); err != nil {
		return nil, err
	}
	if len(plan.Problems) > 0 {
		return nil, errors.New("nothing was imported, because the list has problems")
	}
	if err := e.index(plan.changes); err != nil {
		return nil, fmt.Errorf("nothing was imported: %w", err)
	}
	tried, cause := e.applyAll(plan.changes)
	if cause == nil {
		return plan, nil
	}

	conn.undoing = true
	if doubtful := e.undo(tried); doubtful != nil {
		return nil, fmt.Errorf("the import failed, and could not be undone completely: %w\n"+
			"Import the same list again to finish. Only these clients may have changed:\n%s", cause, strings.Join(doubtful, "\n"))
	}
	return nil, fmt.Errorf("nothing was imported, and every change was undone: %w", cause)
}

// An attempt is a change that was made, or may have been.
type attempt struct {
	*change
	unanswered bool
}

// applyAll makes the changes until one fails. It returns what an undo would have to take back.
func (e *editor) applyAll(changes []*change) (tried []attempt, cause error) {
	for _, batch := range inBatches(changes) {
		for i, o := range e.apply(batch) {
			// A proxy such as twemproxy can also reply with an error to a call that has run.
			if o.written || o.err != nil && !isNotMade(o.err) {
				tried = append(tried, attempt{change: batch[i], unanswered: isUnanswered(o.err)})
			}
			cause = cmp.Or(cause, o.err)
		}
		if cause != nil {
			break
		}
	}
	return tried, cause
}

// apply makes the changes. If someone else has changed a client since it was read, it rewrites
// that change so that it keeps theirs, and tries again.
func (e *editor) apply(changes []*change) []outcome {
	outcomes := e.swap(changes)
	for attempts := 1; ; attempts++ {
		var again []*change
		var places []int
		for i, o := range outcomes {
			if o.found == nil {
				continue
			}
			c := changes[i]
			stack, err := fit(rebase(c.from.Overrides, c.to, o.found.Overrides))
			if err != nil || attempts == maxAttempts {
				outcomes[i] = outcome{err: notMade{fmt.Errorf("%s: %w", c.from.Client, cmp.Or(err, errConflict))}}
				continue
			}
			c.from, c.to = o.found, stack
			again, places = append(again, c), append(places, i)
		}
		if again == nil {
			return outcomes
		}
		for i, o := range e.swap(again) {
			outcomes[places[i]] = o
		}
	}
}

// undo takes the attempts back, and returns the clients for which that may have failed.
func (e *editor) undo(tried []attempt) (doubtful []string) {
	silent := map[string]bool{} // by shard; asking again would cost a timeout for every batch
	shard := func(a attempt) string {
		if a.isOnSheet() {
			return e.conn.Shard(e.prefix + zonewide.KeyName)
		}
		return e.conn.Shard(e.prefix + a.from.Client)
	}
	for _, batch := range inBatches(tried) {
		var asked []attempt
		var reversed []*change
		for _, a := range batch {
			if silent[shard(a)] {
				doubtful = append(doubtful, a.from.Client)
			} else {
				asked, reversed = append(asked, a), append(reversed, a.reversed())
			}
		}
		if asked == nil {
			continue
		}
		for i, o := range e.apply(reversed) {
			// A change that was not answered and has not been made may still be on its way.
			if o.err != nil || asked[i].unanswered && !o.written {
				doubtful = append(doubtful, asked[i].from.Client)
			}
			if isUnanswered(o.err) {
				silent[shard(asked[i])] = true
			}
		}
	}
	return doubtful
}

func (c *change) reversed() *change {
	after := *c.from
	after.Overrides, after.stored = c.to, redisstore.EncodeOverrides(c.to)+c.from.unknown
	return &change{from: &after, to: c.from.Overrides}
}

// notMade is the error of a change that has certainly not been made.
type notMade struct{ error }

func isNotMade(err error) bool {
	_, ok := errors.AsType[notMade](err)
	return ok
}

// isUnanswered reports whether a call was sent and got no reply, so that Redis may still run it.
func isUnanswered(err error) bool {
	_, answered := errors.AsType[redis.Error](err)
	return err != nil && !answered && !isNotMade(err)
}
