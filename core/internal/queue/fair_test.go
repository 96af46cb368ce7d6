package queue_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/queue"
	"github.com/peakquota/peakquota/internal/cli/timequeue"
)

const ms = time.Millisecond

// A desk drives a Fair queue on a clock of its own. Requests have names such as "a1",
// whose first letter is the client.
type desk struct {
	*queue.Fair
	t       *testing.T
	now     time.Duration
	timers  timequeue.Queue[*func()]
	tickets map[string]*queue.Ticket
	weights map[string]float64
	wait    time.Duration
	woken   []string
}

func places(size int) queue.Places { return queue.Places{Size: size, Max: queue.Unlimited, Part: 1} }

func newDesk(t *testing.T, size int) *desk {
	d := &desk{t: t, now: time.Hour, wait: 500 * ms, tickets: map[string]*queue.Ticket{}, weights: map[string]float64{}}
	d.Fair = queue.NewFair(places(size), d.clock(), func() {})
	return d
}

func (d *desk) clock() queue.Clock {
	return queue.Clock{
		Now: func() time.Duration { return d.now },
		After: func(wait time.Duration, f func()) func() {
			d.timers.Push(int64(d.now+wait), &f)
			return func() { f = func() {} }
		},
		Repeat: d.repeat,
	}
}

func (d *desk) repeat(pause time.Duration, round func() bool) {
	next := func() {
		if round() {
			d.repeat(pause, round)
		}
	}
	d.timers.Push(int64(d.now+pause), &next)
}

func (d *desk) pass(length time.Duration) {
	end := d.now + length
	for d.timers.Len() > 0 && d.timers.Next() <= int64(end) {
		d.now = time.Duration(d.timers.Next())
		(*d.timers.Pop())()
	}
	d.now = end
}

// send enters requests. Those whose name ends in ^ are uploads, in + have a high priority, and in _ a low one.
func (d *desk) send(names string) {
	for name := range strings.FieldsSeq(names) {
		ticket := queue.Enter(d.Fair, &queue.Request{
			Client: name[:1], Shape: "GET /", Weight: max(1, d.weights[name[:1]]), Wait: d.wait, Upload: strings.HasSuffix(name, "^"),
			Priority: map[byte]queue.Priority{'+': queue.High, '_': queue.Low}[name[len(name)-1]],
		})
		d.tickets[name] = ticket
		wake := func() { d.woken = append(d.woken, name) }
		if ticket.Admitted {
			wake()
			continue
		}
		queue.Join(d.Fair, ticket, wake)
		if giveUp := func() { queue.Cancel(d.Fair, ticket) }; d.wait != queue.AutoWait {
			d.timers.Push(int64(d.now+d.wait), &giveUp)
		}
	}
}

// events returns what has happened since it was last called: "a1" got a place, "-a1" did not.
func (d *desk) events() []string {
	var events []string
	for _, name := range d.woken {
		if !d.tickets[name].Admitted {
			name = "-" + name
		}
		events = append(events, name)
	}
	d.woken = nil
	return events
}

// answer lets each request take 10 ms more, and finishes it.
func (d *desk) answer(names string) {
	for name := range strings.FieldsSeq(names) {
		d.pass(10 * ms)
		queue.Finish(d.Fair, d.tickets[name], backend.Served)
	}
}

// use has a client hold a place for this long.
func (d *desk) use(client string, length time.Duration) {
	ticket := queue.Enter(d.Fair, &queue.Request{Client: client, Shape: "GET /", Force: true})
	d.pass(length)
	queue.Finish(d.Fair, ticket, backend.Served)
}

func (d *desk) want(events string) {
	d.t.Helper()
	if got := strings.Join(d.events(), " "); got != events {
		d.t.Fatalf("got %q, want %q", got, events)
	}
}

func TestTheLightestClientGoesFirst(t *testing.T) {
	d := newDesk(t, 1)
	d.use("a", 300*ms)
	d.use("b", 100*ms)
	d.use("p", 600*ms)
	d.weights["p"] = 4
	d.send("x1 a1 a2 p1 b1 c1 d1")
	d.answer("x1 c1 d1 b1 p1 a1")
	d.want("x1 c1 d1 b1 p1 a1 a2")
}

func TestHighGoesFirstWithinItsBounds(t *testing.T) {
	d := newDesk(t, 4)
	d.send("x1 x2 x3 x4 l1_ n1 h1+ h2+ h3+")
	d.answer("x1 x2 x3 x4")
	d.want("x1 x2 x3 x4 h1+ h2+ n1 l1_")
	d.answer("n1")
	d.want("h3+")
}

func TestAnUnsetWaitIsLongUntilTheQueueFallsBehind(t *testing.T) {
	d := newDesk(t, 1)
	d.wait = queue.AutoWait
	d.send("x1 a1")
	d.pass(3900 * ms)
	d.want("x1")
	d.pass(1100 * ms)
	d.want("-a1")
	d.send("b1")
	d.pass(500 * ms)
	d.want("-b1")
}

func TestPlacesInUseCountBeforeTheyAreFreed(t *testing.T) {
	d := newDesk(t, 3)
	d.send("a1 a2 x1 a3 b1")
	d.answer("x1")
	d.want("a1 a2 x1 b1")
}

func TestOldUseFades(t *testing.T) {
	d := newDesk(t, 1)
	for range 100 {
		d.use("a", 10*ms)
	}
	for range 6 {
		d.pass(10 * time.Second)
		d.use("a", 0)
	}
	d.use("b", 100*ms)
	d.send("x1 b1 a1")
	d.answer("x1")
	d.want("x1 a1")
}

func TestTheNewestGoesFirstOnceARequestHasWaitedInVain(t *testing.T) {
	d := newDesk(t, 1)
	d.send("x1 a1")
	d.pass(499 * ms)
	d.send("a2 a3")
	d.want("x1")
	d.pass(ms)
	d.want("-a1")
	d.answer("x1 a3")
	d.want("a3 a2")
	buckets, count, seconds := d.Waits()
	if count != 4 || seconds != 0.532 || buckets[0.001] != 1 || buckets[0.025] != 3 || buckets[0.25] != 3 || buckets[0.5] != 4 {
		t.Errorf("%d requests have waited %v s: %v", count, seconds, buckets)
	}
}

func TestAFullQueueDropsTheHeaviest(t *testing.T) {
	d := newDesk(t, 1)
	d.send("x1 b1")
	for i := 1; i < queue.MaxWaiting; i++ {
		d.send(fmt.Sprint("a", i))
	}
	d.want("x1")
	d.send("c1 b2")
	d.want("-a1 -a2")

	d.pass(time.Second)
	d.events()
	d.send("a0")
	for i := 1; i <= queue.MaxWaiting; i++ {
		d.send(fmt.Sprint("d", i))
	}
	d.want("-d1")
}

func TestThoseBehindAWaiterThatLeavesGoOn(t *testing.T) {
	d := newDesk(t, 1)
	d.send("x1 a1 b1")
	queue.Cancel(d.Fair, d.tickets["a1"])
	d.answer("x1")
	queue.Cancel(d.Fair, d.tickets["b1"])
	d.want("x1 -a1 b1")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	ticket := queue.Enter(d.Fair, &queue.Request{Client: "c", Weight: 1, Wait: time.Hour})
	if queue.Wait(ctx, d.Fair, ticket); ticket.Admitted || d.State().Waiting != 0 {
		t.Error("a request whose context has ended got a place, or still waits")
	}
}

func TestAnAbandonedPlaceIsFreedWhenTheBackendShouldBeDone(t *testing.T) {
	d := newDesk(t, 1)
	for range 200 {
		d.use("x", 40*ms)
	}
	d.send("a1 b1")
	d.pass(5 * ms)
	queue.Finish(d.Fair, d.tickets["a1"], backend.Abandoned)
	d.pass(100 * ms)
	d.want("a1")
	d.pass(20 * ms)
	d.want("b1")
}

func TestAStreamGivesUpItsPlace(t *testing.T) {
	d := newDesk(t, 1)
	d.send("a1 b1 c1")
	queue.Stream(d.Fair, d.tickets["a1"], backend.Served)
	d.want("a1")
	d.pass(100 * ms)
	d.want("b1")
	d.answer("a1")
	d.want("")
}

func TestOneClientsUploadsGetHalfOfThePlaces(t *testing.T) {
	d := newDesk(t, 4)
	d.send("a1^ a2^ a3^ a4^ b1^ x1 a5")
	d.want("a1^ a2^ b1^ x1")
	d.answer("x1 a5")
	d.want("a5")
	d.Uploaded(d.tickets["a1^"])
	d.want("a3^")
	d.pass(time.Second)
	d.want("-a4^")
}

func TestBlockedUploadsCannotFillTheQueue(t *testing.T) {
	d := newDesk(t, 2)
	for i := range 2 * queue.MaxWaiting {
		d.send(fmt.Sprint("a", i, "^"))
	}
	d.events()
	d.send("b1 c1 d1")
	d.answer("b1 c1")
	d.want("b1 c1 d1")
}

func TestAStalledUploadCannotKeepTheOnlyPlace(t *testing.T) {
	d := newDesk(t, 1)
	d.send("a1^ a2^ b1")
	d.pass(250 * ms)
	d.want("a1^ b1")
	d.answer("b1")
	d.pass(time.Second)
	d.want("-a2^")
}

func TestOnlyAnswersAreResponseTimes(t *testing.T) {
	d := newDesk(t, 9)
	d.send("a1 b1 c1 d1^ e1^ f1")
	queue.Finish(d.Fair, d.tickets["b1"], backend.Failed)
	d.answer("a1")
	d.pass(time.Second)
	queue.Finish(d.Fair, d.tickets["c1"], backend.Failed)
	queue.Finish(d.Fair, d.tickets["f1"], backend.Unmeasured)
	d.Uploaded(d.tickets["d1^"])
	d.answer("d1^ e1^")
	if got := d.State().Backend; got.Answers != 2 || got.Took != 0.02 || got.Timeouts != 1 {
		t.Errorf("totals: %+v", got)
	}
}

func TestInventedKeysAddressesAndPathsTakeBoundedMemory(t *testing.T) {
	d := newDesk(t, 1)
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before := heap()
	for i := range 300_000 {
		r := &queue.Request{Client: fmt.Sprint("key:", i), Address: fmt.Sprint("ip:", i), Shape: "GET /" + strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, fmt.Sprint(i/2))}
		queue.Finish(d.Fair, queue.Enter(d.Fair, r), backend.Served)
	}
	if grown := heap() - before; grown > 32<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	runtime.KeepAlive(d)
}

// Whatever happens in whatever order, every request hears once, and every place comes back.
func TestNoPlaceIsLostOrMadeUp(t *testing.T) {
	for seed := range uint64(20) {
		random, d := rand.New(rand.NewPCG(seed, 1)), newDesk(t, 4)
		var names, admitted []string
		heard := map[string]int{}
		listen := func() {
			for _, event := range d.events() {
				heard[strings.TrimPrefix(event, "-")]++
				if event[0] != '-' {
					admitted = append(admitted, event)
				}
			}
		}
		if seed%2 == 1 {
			d.wait = queue.AutoWait
		}
		d.send("z")
		for i := range 1500 {
			listen()
			held := d.State().Held
			ticket := d.tickets[admitted[max(0, len(admitted)-1-random.IntN(8))]]
			switch random.IntN(12) {
			case 0:
				d.Resize(places(1 + random.IntN(6)))
			case 1:
				d.pass(time.Duration(random.ExpFloat64() * float64(200*ms)))
			case 2:
				queue.Finish(d.Fair, ticket, backend.Abandoned)
			case 3:
				d.Uploaded(ticket)
			case 4:
				queue.Stream(d.Fair, ticket, backend.Served)
			case 5, 6:
				queue.Finish(d.Fair, ticket, backend.Outcome(random.IntN(7)))
			default:
				names = append(names, fmt.Sprintf("%c%d%s", 'a'+random.IntN(6), i, []string{"", "^", "+", "_"}[random.IntN(4)]))
				d.send(names[len(names)-1])
			}
			if got := d.State(); got.Held > max(held, got.Size) {
				t.Fatalf("seed %d: %d places are held, of %d", seed, got.Held, got.Size)
			}
		}
		d.pass(time.Hour)
		listen()
		for _, name := range admitted {
			queue.Finish(d.Fair, d.tickets[name], backend.Abandoned)
		}
		d.pass(time.Hour)
		for _, name := range names {
			if heard[name] != 1 {
				t.Fatalf("seed %d: %s heard %d times", seed, name, heard[name])
			}
		}
		if got := d.State(); got.Held != 0 || got.Waiting != 0 || d.timers.Len() != 0 {
			t.Fatalf("seed %d: %d timers are left, and %+v", seed, d.timers.Len(), got)
		}
	}
}
