package queue

import (
	"math"
	"time"
)

// AutoWait is the Wait of a request whose policy sets none. A burst or a pause may then wait
// long, since it will pass. Once the queue is behind, a long wait only makes every answer late.
const AutoWait time.Duration = -1

const (
	// The long wait is so many usual response times, within these bounds.
	patienceFactor = 10
	minPatience    = 5 * time.Second
	maxPatience    = 10 * time.Minute

	shortWait = 500 * time.Millisecond

	// letInWait is for an ordinary client whose turn it is. A few places serve unevenly, and a
	// moment without one must not end the task of a user who has been let in.
	letInWait = 3 * shortWait

	// sweepEvery is how often the waits are looked at, and so how late one can end.
	sweepEvery = 25 * time.Millisecond

	// The queue is behind when so many more clients hang up than one for every ten that it serves.
	hangUpsAllowed = 4

	// crowdSize is how many ordinary clients must be shed before they are told to wait for their turn.
	crowdSize = 8

	// Other clients are told to come back within so many seconds. The spread keeps them from
	// coming back all at once.
	soon = 5
)

// An overload is a stretch of time in which requests wait.
type overload struct {
	since       time.Duration
	lastWaiting time.Duration

	// behindTill is a little after a request last left without a place. Until then, the queue
	// is behind: it does not expect to serve everyone.
	behindTill time.Duration

	// While there is a backlog of more than the short wait: since when, and its most requests.
	backlogSince time.Duration
	backlogPeak  int

	servedTurn float64 // of the latest requests that got a place, on average

	// These are averages of the latest ordinary requests: how long they held a place, and their usual time.
	ordinaryTook, ordinaryUsual time.Duration
	ordinaryAnswers             int

	hangUps      float64
	ordinaryShed int // clients
	lastShed     string
	lastServed   string
}

// An arrivalList has requests with AutoWait, oldest first, among some that no longer wait.
type arrivalList struct{ tickets []*Ticket }

func patience(q *Fair) time.Duration {
	return longer(minPatience, seconds(math.Min(patienceFactor*unqueued(q), maxPatience.Seconds())))
}

// lull is how long a pause in an overload may be.
func lull(q *Fair) time.Duration { return patience(q) * 2 / 5 }

// workable returns how many requests the backend answers within the long wait.
func workable(q *Fair) float64 {
	m := q.monitor
	if q.places.Testing || m.Usual == 0 {
		return maxBacklog
	}
	return patience(q).Seconds() * float64(q.places.Size) / math.Min(m.Typical, 1.5*m.Usual)
}

func fallBehind(q *Fair, now time.Duration) { q.overload.behindTill = now + lull(q) }

// noteWaiting follows a request that begins to wait, and reports whether the queue is behind.
func noteWaiting(q *Fair, t *Ticket, now time.Duration) bool {
	if q.waiting == 0 && now-q.overload.lastWaiting > lull(q) {
		q.overload = &overload{since: now}
		q.alert()
	}
	q.overload.lastWaiting = now
	if t.request.Wait == AutoWait {
		q.patient.tickets = append(q.patient.tickets, t)
		if !q.sweeping {
			startSweeping(q)
		}
	}
	return now < q.overload.behindTill
}

// noteLeaving follows a request whose own wait has ended, or whose client has hung up.
func noteLeaving(q *Fair, t *Ticket, now time.Duration) {
	if t.upload && !mayUpload(q, t.account) { // It did not lack a place.
		return
	}
	o, wait := q.overload, t.request.Wait
	o.hangUps++
	if o.hangUps > hangUpsAllowed || wait != AutoWait && now-t.since >= wait*9/10 {
		o.hangUps = hangUpsAllowed
		fallBehind(q, now)
	}
}

func noteServed(o *overload, l *line, t *Ticket) {
	o.hangUps = math.Max(0, o.hangUps-0.1)
	o.lastServed = t.account.client
	if l.priority != High || t.turn > o.servedTurn {
		o.servedTurn += (t.turn - o.servedTurn) / 128
	}
}

// oldest returns the first of some requests that still waits, or nil. It drops those before it.
func oldest(list *arrivalList) *Ticket {
	for len(list.tickets) > 0 && list.tickets[0].line == "" {
		list.tickets = list.tickets[1:]
	}
	if len(list.tickets) == 0 {
		return nil
	}
	return list.tickets[0]
}

// overdue returns a request that is expected to be served and whose wait is nearly over, or nil. It
// goes before the others of its priority.
func overdue(q *Fair, next *line, now time.Duration) *Ticket {
	t, longest := oldest(q.patient), patience(q)
	if now < q.overload.behindTill {
		longest = letInWait
		if t = oldest(q.letIn); t != nil && (q.lines[t.line].class != next.class || !isLetIn(q, t)) {
			return nil
		}
	}
	if t == nil || now-t.since < longest*4/5 || t.request.Priority != next.priority || t.upload && !mayUpload(q, t.account) {
		return nil
	}
	return t
}

func startSweeping(q *Fair) {
	q.sweeping = true
	q.repeat(sweepEvery, func() bool { return sweep(q) })
}

// sweep ends the waits that are over, and reports whether any are left.
func sweep(q *Fair) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	if backlogLasts(q, now) {
		fallBehind(q, now)
	}
	for t := oldest(q.letIn); t != nil && now-t.since >= letInWait; t = oldest(q.letIn) {
		if l := q.lines[t.line]; l.class%2 == 0 && isLetIn(q, t) { // Too many have been let in.
			q.overload.servedTurn *= 0.97
		}
		expire(q, t, now)
	}
	for t := oldest(q.patient); t != nil && now-t.since >= waitNow(q, now); t = oldest(q.patient) {
		if isLetIn(q, t) && now-t.since < letInWait {
			q.patient.tickets = q.patient.tickets[1:]
			q.letIn.tickets = append(q.letIn.tickets, t)
		} else {
			expire(q, t, now)
		}
	}
	q.sweeping = oldest(q.patient) != nil || oldest(q.letIn) != nil
	if !q.sweeping {
		q.overload.backlogPeak = 0
	}
	return q.sweeping
}

func waitNow(q *Fair, now time.Duration) time.Duration {
	if now < q.overload.behindTill {
		return shortWait
	}
	return patience(q)
}

// backlogLasts reports whether the backlog cannot be worked off within the long wait, or has
// grown for nearly that long.
func backlogLasts(q *Fair, now time.Duration) bool {
	o, waiting, most := q.overload, float64(q.waiting), workable(q)
	if waiting < most/10 && !q.places.Testing || o.backlogPeak == 0 {
		o.backlogSince = now
		o.backlogPeak = 0
	}
	if q.waiting > o.backlogPeak {
		o.backlogPeak = q.waiting
	}
	age := now - o.backlogSince
	return !q.places.Testing && (waiting > most && age > patience(q)/4 || age > patience(q)*4/5 && waiting > 0.95*float64(o.backlogPeak))
}

// isLetIn reports whether a request ranks before most of those that have lately got a place.
// Their turns reach from 0 to twice the average.
func isLetIn(q *Fair, t *Ticket) bool {
	l := q.lines[t.line]
	return l.priority == High && l.account.highHeld+l.length <= allowance/2 || hasTurn(l, t) && t.turn < 2*q.overload.servedTurn
}

// hasTurn reports whether a request is ordered by its turn: that of an ordinary client, or of
// one of several keys that share an account.
func hasTurn(l *line, t *Ticket) bool { return l.class%2 == 0 || t.request.Client != l.account.client }

func expire(q *Fair, t *Ticket, now time.Duration) {
	if !t.upload || mayUpload(q, t.account) {
		fallBehind(q, now)
	}
	turnAway(q, t, now)
}

// retryAfter returns the seconds after which a request from this line should be sent again.
func retryAfter(q *Fair, l *line, t *Ticket, now time.Duration) int64 {
	o, client := q.overload, t.request.Client
	if hasTurn(l, t) {
		if client != o.lastShed {
			o.lastShed = client
			o.ordinaryShed++
		}
		if wait := untilTurn(client, now); wait > 0 && o.ordinaryShed >= crowdSize {
			return wait
		}
	}
	return 1 + q.chance.Int63n(soon)
}
