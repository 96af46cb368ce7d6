// Package tourplugin takes the queue, the evidence, the law and the sharing through most of their
// branches on a fake clock. It runs both compiled and as a Traefik plugin, so that a test
// can compare the two.
package tourplugin

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand"
	"net/http"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/capacity"
	"github.com/peakquota/peakquota/core/internal/queue"
)

// Config is required of a plugin.
type Config struct{}

// CreateConfig is required of a plugin.
func CreateConfig() *Config { return &Config{} }

// New returns a handler that answers with the tour.
func New(_ context.Context, _ http.Handler, _ *Config, _ string) (http.Handler, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, Tour()) }), nil
}

const frame = 20 * time.Millisecond

type tour struct {
	random *rand.Rand
	now    time.Duration
	timers map[time.Duration][]func()
	text   string

	queues   []*queue.Fair
	replicas []*capacity.Replica
	reports  []*capacity.Report
	size     capacity.Size
	noRedis  bool

	service time.Duration
	spacing time.Duration // between answers when the backend is full
	busyTo  time.Duration
	rejects bool // when it is full
}

// Tour returns a line about each replica for each second.
func Tour() string {
	t := &tour{random: rand.New(rand.NewSource(1)), now: time.Hour, timers: map[time.Duration][]func(){}, service: 10 * frame, spacing: 2 * frame}
	clock := queue.Clock{
		Now:    func() time.Duration { return t.now },
		After:  func(d time.Duration, f func()) func() { return after(t, d, f) },
		Repeat: func(pause time.Duration, round func() bool) { repeat(t, pause, round) },
	}
	for _, id := range []string{"a", "b"} {
		q := queue.NewFair(t.size.Start(), clock, func() {})
		t.queues = append(t.queues, q)
		t.replicas = append(t.replicas, capacity.NewReplica(id, id, q))
	}
	run(t, 6, 5)
	t.rejects = true
	run(t, 8, 50)
	t.rejects = false
	run(t, 24, 3)
	run(t, 24, 50)
	t.service = 30 * frame
	run(t, 16, 50)
	t.busyTo = t.now + 5*time.Second
	run(t, 16, 40)
	t.noRedis = true
	run(t, 6, 50)
	t.noRedis = false
	t.size = capacity.Size{Fixed: 3}
	run(t, 3, 30)
	for i := 0; i < queue.MaxWaiting+100; i++ {
		send(t, t.queues[0], i)
	}
	run(t, 3, 0)
	t.size = capacity.Size{Fixed: 2000}
	for second := 0; second < 3; second++ { // So many that most are only counted.
		burst(t)
		after(t, 10*frame, func() { burst(t) })
		run(t, 1, 50)
	}
	return t.text
}

func after(t *tour, d time.Duration, f func()) func() {
	at, stopped := (t.now+d)/frame*frame+frame, false
	t.timers[at] = append(t.timers[at], func() {
		if !stopped {
			f()
		}
	})
	return func() { stopped = true }
}

func burst(t *tour) {
	for i := 0; i < 150; i++ {
		send(t, t.queues[0], 11*i)
	}
}

func repeat(t *tour, pause time.Duration, round func() bool) {
	after(t, pause, func() {
		if round() {
			repeat(t, pause, round)
		}
	})
}

func run(t *tour, seconds, perSecond int) {
	for end := t.now + time.Duration(seconds)*time.Second; t.now < end; {
		t.now += frame
		due := t.timers[t.now]
		for i := 0; i < len(due); i++ {
			due[i]()
		}
		if t.random.Intn(int(time.Second/frame)) < perSecond {
			send(t, t.queues[t.random.Intn(3)/2], t.random.Intn(1000))
		}
		for i := 0; i < len(t.replicas) && t.now%(10*frame) == 0; i++ {
			t.replicas[i].Tick(t.size, func(own *capacity.Report) *capacity.Roster { return exchange(t, own) })
		}
		for i := 0; i < len(t.queues) && t.now%time.Second == 0; i++ {
			s := t.queues[i].State()
			verdict, _ := json.Marshal(t.replicas[i].Verdict)
			t.text += fmt.Sprintf("%v: size %d, held %d, waiting %d, shed %v, answers %.0f in %.2f s, timeouts %.0f, demand %.2f, %s\n",
				t.now, s.Size, s.Held, s.Waiting, s.Shed, s.Backend.Answers, s.Backend.Took, s.Backend.Timeouts, t.replicas[i].Needed, verdict)
		}
	}
}

// exchange passes each report through JSON, as Redis does.
func exchange(t *tour, own *capacity.Report) *capacity.Roster {
	text, _ := json.Marshal(own)
	stored := &capacity.Report{}
	if t.noRedis || json.Unmarshal(text, stored) != nil {
		return nil
	}
	for i := 0; i < len(t.reports); i++ {
		if t.reports[i].ID == own.ID {
			t.reports[i] = stored
			return &capacity.Roster{Reports: t.reports, WasListed: true}
		}
	}
	t.reports = append(t.reports, stored)
	return &capacity.Roster{Reports: t.reports}
}

// send makes a request, whose number decides its client and its kind.
func send(t *tour, q *queue.Fair, n int) {
	r := &queue.Request{
		Client: fmt.Sprint(n * n % 61), Weight: float64(1 + n*n%61%2), Upload: n%13 == 0, Wait: queue.AutoWait,
		Shape: backend.Shape("GET", fmt.Sprint("/items/", n)),
	}
	if n%5 == 0 {
		r.Address = fmt.Sprint("ip:", n%3)
		r.Priority = queue.Priority(n%3 - 1)
	}
	if isSlow(n) {
		r.Client = "slow"
	}
	if n%11 == 0 {
		r.Shape = "GET /cached"
	}
	if group := queue.Pass(q); group != nil {
		after(t, t.service, func() { queue.Leave(q, group) })
		return
	}
	ticket := queue.Enter(q, r)
	if ticket.Admitted {
		serve(t, q, ticket, n)
		return
	}
	queue.Join(q, ticket, func() { after(t, 0, func() { serve(t, q, ticket, n) }) })
	after(t, 3*time.Second, func() { queue.Cancel(q, ticket) })
}

func isSlow(n int) bool { return n%10 == 1 }

func serve(t *tour, q *queue.Fair, ticket *queue.Ticket, n int) {
	if !ticket.Admitted {
		return
	}
	if n%11 == 0 {
		after(t, 0, func() { queue.Finish(q, ticket, backend.Served) })
		return
	}
	if t.rejects && t.busyTo > t.now+4*t.spacing {
		after(t, 0, func() { queue.Finish(q, ticket, backend.Rejected) })
		return
	}
	if t.busyTo < t.now {
		t.busyTo = t.now
	}
	t.busyTo += t.spacing
	after(t, frame, func() {
		if n%3 != 0 {
			q.Uploaded(ticket)
		}
	})
	after(t, 4*time.Second, func() { queue.Finish(q, ticket, backend.Abandoned) })
	took := t.busyTo - t.now + t.service
	if isSlow(n) {
		took += time.Second
	}
	after(t, took, func() {
		if n%7 == 0 {
			queue.Stream(q, ticket, backend.Served)
		} else if n%17 == 0 {
			queue.Finish(q, ticket, backend.Outcome(n%5))
		} else {
			queue.Finish(q, ticket, backend.Served)
		}
	})
}
