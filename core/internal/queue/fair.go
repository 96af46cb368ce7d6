package queue

import (
	"math/rand"
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/demand"
)

// Unlimited is a size that is far beyond any backend.
const Unlimited = 1 << 30

// A Clock is the time, real or simulated.
type Clock struct {
	// Now returns the time since the Unix epoch. It never goes back.
	Now func() time.Duration

	// After calls f later, holding no lock, unless the function it returns is called first.
	After func(d time.Duration, f func()) func()

	// Repeat calls round after each pause, holding no lock, until it returns false.
	Repeat func(pause time.Duration, round func() bool)
}

// Places is how many requests a queue lets go to the backend.
type Places struct {
	Size int // for the requests that count
	Max  int // for all of them

	// Auto means that Size follows the backend. Then a request does not count if its route is
	// apart, or once it has been overtaken. With a fixed size, all count.
	Auto bool

	// Open means that nothing is being held back. On evidence of overload, the queue then lowers
	// Size to the requests in flight by itself, unless the evidence is of the kind in Ignore.
	Open   bool
	Ignore string

	// Testing means that Size is too small on purpose, so a backlog is no sign of overload.
	Testing bool

	// Soft means that the backend makes a few requests beyond Size wait, and does not reject them.
	Soft bool

	Workers float64 // see [backend.Monitor]
	Crowded bool    // likewise
	Part    float64 // of the zone's requests that this replica gets
}

// A Fair queue bounds the requests that are at a backend at once, and shares those places
// between clients. While there is room, nobody waits. Otherwise order.go says who is next.
// It is safe for concurrent use.
//
// Yaegi runs functions faster than methods, and charges a call for all the code in it.
// So what most requests call is a function, and rare cases have functions of their own.
type Fair struct {
	now    func() time.Duration
	after  func(time.Duration, func()) func()
	repeat func(time.Duration, func() bool)
	alert  func()

	mu       sync.Mutex
	places   Places
	monitor  *backend.Monitor
	accounts *accounts

	held     int       // requests at the backend
	counted  int       // those of them that count
	highHeld int       // and those with a high priority
	byAge    []*Ticket // those that count, oldest first, among some that have ended
	scouts   int       // that may still go early: see scout

	// These are for pass.go.
	group           *Group
	groups          []*Group // those that count, oldest first
	mayPass, passed int      // until the next Ticket, and since the last
	stride, roomy   int
	chance          *rand.Rand
	ratedAt         time.Duration
	ratedRequests   int64

	// These are for meter.go.
	meter      *meter
	lateBefore time.Duration // a request that began earlier is late

	waiting        int
	lines          map[string]*line
	classes        []*ranking // of the lines that could take a place
	arrivals       int64
	handedOut      int64 // places, to requests that had waited
	patient, letIn *arrivalList
	overload       *overload
	reserve        *reserve
	sweeping       bool

	stats   *statistics
	asked   *demand.Totals
	sampler *demand.Sampler // nil unless the zone has shed requests lately
}

// NewFair returns a queue with these places. It calls alert, which must neither block nor use
// the queue, when its places need a new look: on evidence, and when requests begin to wait.
func NewFair(p Places, clock Clock, alert func()) *Fair {
	q := &Fair{
		now: clock.Now, after: clock.After, repeat: clock.Repeat, alert: alert, places: p, monitor: backend.NewMonitor(clock.Now()),
		accounts: newAccounts(), lines: map[string]*line{}, overload: &overload{}, reserve: &reserve{}, stats: newStatistics(),
		patient: &arrivalList{}, letIn: &arrivalList{}, meter: &meter{accountant: backend.NewAccountant()}, asked: &demand.Totals{},
		roomy: roomyBelow(p), chance: rand.New(rand.NewSource(1)), ratedAt: clock.Now(),
	}
	for i := 0; i < classCount; i++ {
		q.classes = append(q.classes, &ranking{})
	}
	return q
}

// Resize sets the places. Requests keep those that they hold.
func (q *Fair) Resize(p Places) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.places.Open && !p.Open {
		q.scouts = testScouts
	}
	q.places = p
	q.roomy = roomyBelow(p)
	q.monitor.Holding = p.Auto && !p.Open || !p.Auto && (q.waiting > 0 || q.counted > 2*p.Size) // The last is shadow mode.
	q.monitor.Crowded = p.Crowded
	q.monitor.Workers = p.Workers
	q.monitor.Evidence = nil
	dispatch(q, q.now())
}

// A Request asks for a place.
type Request struct {
	Client string
	Name   string // the client's, as it may be shown

	// Address is the client's, if Client is a key that anyone could have invented.
	Address string

	// A retry has the same of these as the request that was shed.
	Path, Query string
	Length      int64 // of its body

	Shape    string // from [backend.Shape]
	Priority Priority
	Weight   float64 // above 0
	Upload   bool    // its body is still to come: see [Fair.Uploaded]
	Force    bool    // it gets a place whether or not one is free

	// Wait is how long it may wait. Its caller must then call [Cancel]. With [AutoWait], the
	// queue ends the wait by itself.
	Wait time.Duration

	earlier float64 // requests with its key, if that has no history
}

// A Ticket is one request's claim to a place. Once it holds one, it must end in [Finish].
type Ticket struct {
	// Admitted says whether it has got a place. Read it in wake, or after [Cancel].
	Admitted bool

	// RetryAfter is the seconds until its turn, if it has been turned away.
	RetryAfter int64

	request *Request
	account *account
	visit   *backend.Visit
	holds   bool          // a place
	counts  bool          // towards the size
	upload  bool          // the body is still to come
	settled bool          // the backend has answered or failed, or the client has left
	since   time.Duration // when it began to wait, got its place, or finished its upload
	stop    func()        // its timer, if it has one

	// These say what its client was when it got a place, if the queue was behind then.
	ordinary, slow bool

	line string  // the key of its line; empty unless it waits
	turn float64 // its order in the line: see turnOf. Until the queue is behind, the key that has asked least goes first
	wake func()
}

// Enter gives a request a place if there is room. Otherwise [Wait] or [Join] must follow.
func Enter(q *Fair, r *Request) *Ticket {
	q.mu.Lock()
	now := q.now()
	a := q.accounts.current[r.Client]
	if a == nil || now >= a.fadesAt {
		a = accountOf(q, r, now)
	}
	a.asked++
	q.stats.requests++
	t := &Ticket{request: r, account: a, upload: r.Upload, since: now, visit: backend.NewVisit(q.monitor, r.Shape, r.Client, now)}
	if q.stride+q.passed+q.mayPass > 0 {
		t.visit.StandsFor = nextGroup(q, now)
	}
	q.asked.Work += usualWork(q, t)
	if q.counted < q.places.Size && q.held < q.places.Max && !r.Upload && q.reserve.places == 0 {
		admit(q, t, now)
	} else {
		admitIfExcused(q, t, now)
	}
	q.mu.Unlock()
	return t
}

// admitIfExcused lets in what need not wait. That includes one request at a time of a route
// that may be apart, since only its answers can show that.
func admitIfExcused(q *Fair, t *Ticket, now time.Duration) {
	route := t.visit.Route
	excused := q.places.Auto && (route.Apart || route.Untried() && route.Held == 0)
	room := q.counted < q.places.Size && !isReserved(q, t.account, t.request.Priority, now)
	if t.request.Force || (room || excused) && q.held < q.places.Max && (!t.upload || mayUpload(q, t.account)) {
		admit(q, t, now)
	}
}

func admit(q *Fair, t *Ticket, now time.Duration) {
	t.Admitted = true
	t.holds = true
	t.since = now
	t.account.held++
	t.visit.Route.Held++
	q.held++
	if t.upload || t.request.Priority == High {
		admitSpecial(q, t)
	}
	if q.sampler != nil {
		sample(q, t, now)
	}
	if !t.upload {
		backend.Start(q.monitor, t.visit, q.counted, now)
	}
	if q.places.Auto {
		if t.visit.Route.Apart {
			return
		}
		q.byAge = append(q.byAge, t)
	}
	t.counts = true
	q.counted++
	q.stats.countedTime -= now
	if now < q.overload.behindTill {
		classify(q, t, now)
	}
	if q.monitor.Evidence != nil {
		freeze(q)
	}
}

func admitSpecial(q *Fair, t *Ticket) {
	if t.request.Priority == High {
		t.account.highHeld++
		q.highHeld++
	}
	if t.upload {
		t.account.uploads++
		watchUpload(q, t)
	}
}

// freeze is the first answer to evidence. It costs little if that was wrong, and it cannot wait
// for the other replicas, because every moment lengthens the backend's queue.
func freeze(q *Fair) {
	if q.monitor.Evidence.Kind == q.places.Ignore || !q.places.Auto {
		q.monitor.Evidence = nil
	} else if q.places.Open {
		q.places.Open = false
		q.places.Testing = true
		q.roomy = 0
		q.scouts = testScouts
		if q.counted < q.places.Size {
			q.places.Size = q.counted + 1
		}
		q.alert()
	}
}

// Finish says how a request has ended, and frees its place. It may be called more than once.
func Finish(q *Fair, t *Ticket, o backend.Outcome) {
	q.mu.Lock()
	now := q.now()
	if o == backend.Abandoned && !t.settled {
		abandon(q, t, now)
	} else if o == backend.Rejected && q.monitor.Holding && !t.settled {
		reject(q, t, now)
	} else {
		if !t.settled {
			settle(q, t, o, now)
		}
		if t.holds {
			release(q, t, now)
		}
	}
	q.mu.Unlock()
}

// settle tells the monitor what the backend did.
func settle(q *Fair, t *Ticket, o backend.Outcome, now time.Duration) {
	t.settled = true
	if t.upload { // The time was the client's.
		q.endUpload(t)
		return
	}
	route := t.visit.Route
	backend.End(q.monitor, t.visit, o, now-t.since, now, t.counts)
	if now < q.meter.until {
		meterTicket(q, t, o, now)
	}
	if t.holds { // The answer may have shown its route.
		route.Held--
		t.visit.Route.Held++
	}
	if o == backend.Unauthorized {
		distrust(q.accounts, t.request, now)
	}
	if len(q.byAge) > 2*q.counted+64 {
		dropOvertaken(q, 0, now)
	}
	if o <= backend.Unauthorized && q.places.Auto {
		overtake(q, t.since-overtakenAfter(q), now)
	}
	if q.monitor.Evidence != nil {
		freeze(q)
	}
}

// release frees t's place, and charges the client for the time it was held.
func release(q *Fair, t *Ticket, now time.Duration) {
	a := t.account
	a.used += now - t.since
	a.held--
	t.visit.Route.Held--
	t.holds = false
	q.held--
	if t.counts {
		t.counts = false
		q.counted--
		q.stats.countedTime += now
	}
	if q.waiting > 0 || t.slow || t.stop != nil || t.request.Priority == High {
		afterRelease(q, t, now)
	}
}

func afterRelease(q *Fair, t *Ticket, now time.Duration) {
	if t.stop != nil {
		t.stop()
	}
	if t.request.Priority == High {
		t.account.highHeld--
		q.highHeld--
	}
	forgetSlow(q, t)
	noteTook(q.overload, t, now-t.since)
	rerankClient(q, t.account, now)
	dispatch(q, now)
}
