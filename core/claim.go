package core

import (
	"net/http"
	"time"
)

// A claim is what one request asks of a store: its cost from each selected
// limit, all or nothing. The store fills in the rest.
//
// A shadow limit refuses nothing, but is counted as if it did: when one has no
// room, the claim is charged to the enforced limits only.
type claim struct {
	selection *selection
	clients   []string // one for each of the selection's keys
	mode      mode

	now     int64 // on the store's clock
	phase   *phase
	answers []answer // one for each of the selection's limits
	err     error

	// A plain claim was charged to every limit that applies, and no override had a
	// say. Redis gives such a claim the values of its headers in place of answers.
	plain  bool
	values []string

	// These are only for usualHandler, which makes no Decision for a plain claim.
	origin  *origin
	writer  http.ResponseWriter
	request *http.Request
	started time.Time
}

// A mode narrows what the Redis store does with a claim. The script has the same list.
type mode uint8

const (
	takeAll      mode = iota
	takeTurn          // as takeAll, but always with answers: more keys are to follow
	takeEnforced      // a shadow limit under another key had no room
	takeNothing       // only look
	giveBack          // undo a claim that was granted at its now
)

// An answer is what a store says of one limit.
type answer struct {
	state     int64
	size      int64 // the limit's, unless the client has an override
	remaining int64 // after this request

	// at is when more room appears, or, for a limit without room, when there
	// will be enough. Schedules are not taken into account.
	at int64
}

// The states of an answer. The script has the same list.
const (
	idle    = iota // the limit does not apply now, or not to this client
	fits           // there is room, and nothing was taken
	charged        // the cost was taken
	full           // there is no room
	blocked        // an operator has blocked the client
)

// charged reports whether the store took the cost from the claim's ith limit.
func (c *claim) charged(i int) bool {
	if c.answers == nil {
		return c.phase.terms[c.selection.limits[i].index].active
	}
	return c.answers[i].state == charged
}

// narrow returns the part of c that is in s.
func (c *claim) narrow(s *selection) *claim {
	part := &claim{selection: s, clients: make([]string, len(s.keys))}
	for i, k := range s.keys {
		for j, whole := range c.selection.keys {
			if whole == k {
				part.clients[i] = c.clients[j]
			}
		}
	}
	return part
}
