//go:build !race

package capacity_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/queue"
)

// A crowd is clients that behave alike. They arrive at random, whatever the answers.
type crowd struct {
	world *world
	rand  *rand.Rand
	name  string

	clients  int     // 0 if each arrival has a new key
	rate     float64 // arrivals a second, together
	address  string  // if they share one
	keyless  bool
	path     string
	varied   bool // each call has a query of its own
	priority queue.Priority
	weight   float64
	patience time.Duration
	upload   time.Duration // how long sending a body takes

	// An arrival is a task of so many calls. They go at once, or with pauses of up to think.
	// A call that is shed is tried up to tries times, after Retry-After or the given pause.
	calls, tries int
	think, pause time.Duration

	arrivals int
	tally
}

type tally struct {
	ended     int
	latencies []time.Duration // of the answers in time

	tasks, finished int
}

func (w *world) crowd(clients int, rate float64) *crowd {
	c := &crowd{
		world: w, rand: w.source(), name: fmt.Sprint(len(w.crowds)), clients: clients, rate: rate,
		path: "/items", weight: 1, patience: w.patience, calls: 1, tries: 1,
	}
	w.crowds = append(w.crowds, c)
	var arrive func()
	arrive = func() {
		pause := 100 * ms
		if c.rate > 0 {
			c.arrive()
			pause = time.Duration(c.rand.ExpFloat64() / c.rate * 1e9)
		}
		w.after(pause, arrive)
	}
	w.after(0, arrive)
	return c
}

func (c *crowd) on(path string) *crowd {
	c.path = path
	return c
}

func (t tally) served() float64 { return float64(len(t.latencies)) / float64(t.ended) }

func (t tally) p99() time.Duration {
	if len(t.latencies) == 0 {
		return time.Hour
	}
	slices.Sort(t.latencies)
	return t.latencies[len(t.latencies)*99/100]
}

// A task is one arrival's calls. It ends at the first that fails for good.
type task struct {
	*crowd
	rand         *rand.Rand
	key, address string
	number, left int
	failed       bool
}

func (c *crowd) arrive() {
	c.arrivals++
	client := c.arrivals
	if c.clients > 0 {
		client = c.rand.IntN(c.clients)
	}
	t := &task{crowd: c, rand: rand.New(rand.NewPCG(c.rand.Uint64(), 1)), number: c.arrivals, left: c.calls}
	t.key = fmt.Sprint("key:", c.world.seed, "/", c.name, "/", client)
	t.address = "ip:" + t.key
	if c.address != "" {
		t.address = c.address
	}
	if c.keyless {
		t.key, t.address = t.address, ""
	}
	t.call(1)
	for i := 1; i < c.calls && c.think == 0; i++ {
		t.call(1)
	}
}

func (t *task) call(try int) {
	w := t.world
	r := &request{task: t, try: try, started: w.now, luck: t.rand.Float64(), kind: t.rand.Float64()}
	p := w.balance(t.rand)
	if w.unlimited {
		r.wake()
		return
	}
	q, claim := p.queue, &queue.Request{
		Client: t.key, Address: t.address, Shape: "GET " + t.path, Priority: t.priority, Weight: t.weight, Wait: w.wait, Upload: t.upload > 0,
	}
	if t.varied {
		claim.Query = fmt.Sprint(t.number, "/", t.left)
	}
	r.queue = q
	if t.upload == 0 {
		if r.group = queue.Pass(q); r.group != nil {
			r.wake()
			return
		}
	}
	if w.size.Shadow {
		r.ticket = p.shadow.Enter(q, claim)
	} else {
		r.ticket = queue.Enter(q, claim)
	}
	if r.ticket.Admitted {
		r.wake()
		return
	}
	queue.Join(q, r.ticket, func() { w.after(0, r.wake) })
	longest := t.patience
	if w.wait != queue.AutoWait {
		longest = min(longest, w.wait)
	}
	w.after(longest, func() { queue.Cancel(q, r.ticket) })
}

// callEnded goes on with the task. retryAfter is 0 unless the call was shed.
func (t *task) callEnded(served bool, try int, retryAfter time.Duration) {
	switch {
	case t.failed:
	case !served && retryAfter > 0 && try < t.tries:
		if t.pause > 0 {
			retryAfter = t.pause/2 + upTo(t.rand, t.pause)
		}
		t.world.after(retryAfter, func() { t.call(try + 1) })
	case !served:
		t.failed = true
		t.tasks++
	case t.left == 1:
		t.tasks++
		t.finished++
	default:
		t.left--
		if t.think > 0 {
			t.world.after(upTo(t.rand, t.think), func() { t.call(1) })
		}
	}
}

type request struct {
	*task
	try        int
	started    time.Duration
	luck, kind float64 // from 0 to 1, for the backend
	over       bool

	queue  *queue.Fair // nil without a limiter
	group  *queue.Group
	ticket *queue.Ticket // nil in a group
}

func (r *request) wake() {
	w := r.world
	if r.ticket != nil && !r.ticket.Admitted {
		r.end(false, time.Duration(r.ticket.RetryAfter)*sec)
		return
	}
	w.after(r.started+r.patience-w.now, func() { r.answer(backend.Abandoned) })
	if r.upload == 0 {
		w.backend(r)
		return
	}
	w.after(r.upload, func() {
		if r.queue != nil {
			r.queue.Uploaded(r.ticket)
		}
		w.backend(r)
	})
}

// answerAfter adds the network's time.
func (r *request) answerAfter(d time.Duration, o backend.Outcome) {
	r.world.after(d+upTo(r.world.chance, ms), func() { r.answer(o) })
}

func (r *request) answer(o backend.Outcome) {
	if r.over {
		return
	}
	r.end(o == backend.Served, 0)
	switch {
	case r.ticket != nil:
		queue.Finish(r.queue, r.ticket, o)
	case r.group != nil && o == backend.Abandoned:
		queue.LeaveLater(r.queue, r.group)
	case r.group != nil:
		queue.Leave(r.queue, r.group)
	}
}

func (r *request) end(served bool, retryAfter time.Duration) {
	r.over = true
	r.ended++
	if served {
		r.latencies = append(r.latencies, r.world.now-r.started)
	}
	r.callEnded(served, r.try, retryAfter)
}
