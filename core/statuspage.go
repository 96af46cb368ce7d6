package core

import (
	"net/http"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/respond"
	"github.com/peakquota/peakquota/core/internal/rules"
	"github.com/peakquota/peakquota/core/internal/store"
	"github.com/peakquota/peakquota/core/internal/urlpath"
)

// withStatusPage answers the zone's status_path itself. That costs a key nothing, but it does show
// whether a key is in use. So it meets the limits that stop an address from trying keys.
func withStatusPage(e *engine, next step) step {
	path := e.policy.StatusPath
	if path == "" {
		return next
	}
	page := &statusPage{limits: rules.NewStatusLimits(e.rules), charge: checkLimits(e, nil), peeks: &store.PeekCache{}}
	return func(d *Decision) {
		if asksFor(path, d.visit.request) {
			answerStatus(page, d)
		} else {
			next(d)
		}
	}
}

type statusPage struct {
	limits *rules.StatusLimits
	charge step
	peeks  *store.PeekCache
}

// asksFor reports whether the request reads the path, as it was sent or as the proxy has rewritten it.
func asksFor(path string, r *Request) bool {
	asked, _ := urlpath.Spellings(r.URL.Path)
	if asked != path && r.HTTP.URL.Path != r.URL.Path {
		asked, _ = urlpath.Spellings(r.HTTP.URL.Path)
	}
	return asked == path && (r.HTTP.Method == http.MethodGet || r.HTTP.Method == http.MethodHead)
}

func answerStatus(page *statusPage, d *Decision) {
	if stopBlockedAddress(d) {
		return
	}
	e, r := d.visit.engine, d.visit.request
	plan, selection := rules.SelectPlan(e.rules, r, page.limits.Shown|page.limits.Barring)
	if identity.IsExempt(e.rules.Network, r) {
		selection = rules.Only(e.rules, selection, 0)
	} else if page.limits.Charged != 0 && !chargeAddress(page, d) {
		return
	}
	a := peek(d, page.peeks, selection)
	if a == nil || refuseIfBarred(d, a) {
		return
	}

	d.Result = Exempt
	if !d.lackedRoom {
		d.Client = "" // It stays out of usage.
	}
	if a.Err != nil {
		answerStoreDown(d)
		return
	}
	d.Status = http.StatusOK
	d.body = respond.StatusPage(plan, endWithResizes(d.visit, a), page.limits.Shown)
}

// chargeAddress reports whether the limits by address had room.
func chargeAddress(page *statusPage, d *Decision) bool {
	d.visit.spared = ^page.limits.Charged
	page.charge(d)
	d.Wait = 0
	if d.Status != 0 {
		return false
	}
	d.Limit = "" // The page says it all.
	d.Remaining = 0
	d.headers = nil
	return true
}
