package core

import (
	"sort"
	"sync/atomic"
	"time"
)

// journalLength is how many decisions wait in an engine's journal before a request
// posts them. One loop over them all costs a fraction of a call for each, in Yaegi,
// and takes the locks once. Whoever reads metrics or usage posts first.
const journalLength = 64

// account enters a request's last decision in the journal, and maybe in the log.
func account(e *engine, d *Decision) {
	d.took = time.Since(d.started)
	e.journal <- d
	if len(e.journal) >= journalLength {
		post(e)
	}
	if d.full != nil && !d.cached {
		logRefusal(e, d)
	}
}

// post empties the journal into the zone's metrics and its usage.
func post(e *engine) {
	books := e.ledger
	books.mu.Lock()
	defer books.mu.Unlock()
	var d *Decision
	var passed, stopped []string
	for waiting := len(e.journal); waiting > 0; waiting-- {
		d = <-e.journal
		books.decisions[d.Result][sort.SearchInts(decisionBounds, int(d.took))]++
		books.deciding += d.took
		if d.full != nil {
			books.unlogged++
			for _, l := range d.full {
				*l.refusals++
			}
		}
		name := d.Client
		if d.shownKey != "" {
			name = d.shownKey
		}
		if e.reporter == nil || name == "" {
			continue
		}
		if d.Status == 0 {
			passed = append(passed, name)
		} else {
			stopped = append(stopped, name)
		}
	}
	if passed != nil || stopped != nil {
		e.reporter.Add(d.started.UnixMilli(), passed, stopped)
	}
}

// logRefusal writes a line about a limit that had no room, if the log has.
func logRefusal(e *engine, d *Decision) {
	now := d.started.UnixMilli()
	if quiet := atomic.LoadInt64(&e.ledger.quietUntil) - now; quiet > 0 && quiet <= 2*logPeriod {
		return
	}
	post(e)
	if room, skipped := e.ledger.sample(now); room {
		writeRefusalLine(e, d, skipped)
	}
}

func writeRefusalLine(e *engine, d *Decision, skipped int64) {
	message, name, wait := "request refused", d.Limit, d.RetryAfter
	if d.Status == 0 {
		message = "request would be refused"
	}
	if d.Violated == nil {
		name = d.Shadowed[0]
		for i, l := range d.claim.selection.limits {
			if l.name == name {
				wait = ceilDiv(d.claim.freeAt(i, d.claim.now)-d.claim.now, second)
			}
		}
	}
	e.log.get().Info(message, "zone", d.Zone, "limit", name, "client", d.Client,
		"retry_after", wait, "shadow", d.Status == 0, "unlogged", skipped)
}
