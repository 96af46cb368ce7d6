package queue

import (
	"math"
	"time"
)

const (
	// What a client has asked for and used is halved every minHalfLife, or every so many usual
	// response times if that is longer.
	minHalfLife       = 10 * time.Second
	answersInHalfLife = 250

	// A generation of accounts ends after this long, or when it is full. A client that is silent
	// for a whole one is forgotten.
	generation  = 10 * time.Minute
	maxAccounts = 50000

	// A key has a history once it comes back this long after its first request.
	historyAfter = 2 * time.Second

	// While requests wait, only so many keys of one address gain a history in a half-life or so.
	maxNewKeys = 48

	// maxKeys bounds the keys for which an address gets a larger allowance.
	maxKeys = 200

	// distrustFor is how long a key has no history after the backend has answered it with 401.
	distrustFor = time.Minute
)

// An account is what a client has had of the backend.
type account struct {
	client  string
	fadesAt time.Duration
	asked   float64 // requests
	used    time.Duration
	took    time.Duration // how long its latest requests have held a place, on average

	// keys is, for an address, how many of its keys have gained a history in this generation or the last.
	keys    float64
	newKeys float64 // the same, but faded as asked is

	held, highHeld int // places
	uploads        int // admitted requests whose body is still to come
	stalled        int // those of them that have lost their place

	lines []string // the keys of those in which it waits
}

// accounts has the clients of two generations. The keys without a history are kept apart, so
// that inventing keys cannot push the real ones out.
type accounts struct {
	current, previous map[string]*account
	endsAt            time.Duration

	strangers, earlierStrangers map[string]*stranger
}

// A stranger is a key without a history.
type stranger struct {
	knownAt time.Duration // when it would gain one
	asked   float64
}

func newAccounts() *accounts {
	return &accounts{current: map[string]*account{}, strangers: map[string]*stranger{}}
}

// accountOf returns the account that a request counts on. Keys without a history count on that
// of their address, so that inventing keys gains nothing.
func accountOf(q *Fair, r *Request, now time.Duration) *account {
	all := q.accounts
	if r.Address == "" || all.current[r.Client] != nil || all.previous[r.Client] != nil {
		return open(q, r.Client, now)
	}
	address := open(q, r.Address, now)
	s := all.strangers[r.Client]
	if s == nil {
		s = all.earlierStrangers[r.Client]
	}
	if s == nil {
		s = addStranger(all, r.Client, now+historyAfter)
	}
	if now < s.knownAt || q.waiting > 0 && address.newKeys >= maxNewKeys && s.asked < allowance {
		r.earlier = s.asked
		s.asked++
		return address
	}
	address.keys = math.Min(address.keys+1, maxKeys)
	address.newKeys = math.Min(address.newKeys+1, maxNewKeys+1)
	own := open(q, r.Client, now)
	own.asked = math.Min(s.asked, address.asked)
	own.used = time.Duration(float64(address.used) * own.asked / (address.asked + 1))
	return own
}

func addStranger(all *accounts, client string, knownAt time.Duration) *stranger {
	if len(all.strangers) >= maxAccounts {
		all.earlierStrangers = all.strangers
		all.strangers = map[string]*stranger{}
	}
	s := &stranger{knownAt: knownAt}
	all.strangers[client] = s
	return s
}

// distrust takes away the history of a key that the backend does not know.
func distrust(all *accounts, r *Request, now time.Duration) {
	if r.Address != "" {
		delete(all.current, r.Client)
		delete(all.previous, r.Client)
		addStranger(all, r.Client, now+distrustFor)
	}
}

// open returns a client's own account, brought up to now.
func open(q *Fair, client string, now time.Duration) *account {
	all := q.accounts
	if now >= all.endsAt || len(all.current) >= maxAccounts {
		all.previous = all.current
		all.current = map[string]*account{}
		all.endsAt = now + generation
	}
	a := all.current[client]
	if a == nil {
		if a = all.previous[client]; a == nil {
			a = &account{client: client}
		}
		a.keys /= 2
		all.current[client] = a
	}
	fade(q, a, now)
	return a
}

// fadeSteps is in how many steps an account fades by half.
const fadeSteps = 4

// fade lets all accounts fade at the same moments, so that they can be compared.
func fade(q *Fair, a *account, now time.Duration) {
	if now < a.fadesAt {
		return
	}
	step := halfLife(q) / fadeSteps
	factor := math.Exp2(-float64((now-a.fadesAt)/step+1) / fadeSteps)
	a.asked *= factor
	a.newKeys *= factor
	a.used = time.Duration(float64(a.used) * factor)
	a.fadesAt = now - now%step + step
}

// halfLife goes in doublings, so that it seldom changes.
func halfLife(q *Fair) time.Duration {
	life := minHalfLife
	for wanted := seconds(answersInHalfLife * unqueued(q)); 3*life < 2*wanted; {
		life *= 2
	}
	return life
}
