package capacity

import (
	"math"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/demand"
	"github.com/peakquota/peakquota/core/internal/queue"
)

const (
	busyTick = 100 * time.Millisecond // while requests are held back at any replica
	idleTick = 250 * time.Millisecond

	// tickPerReplica spaces out the ticks of a large fleet, where each reads all reports.
	tickPerReplica = 10 * time.Millisecond

	// liveFor is how long a replica that has gone silent keeps its share.
	liveFor = 3 * time.Second

	// outageAfter is how long Redis must fail before a replica adapts alone, and how long it
	// must have worked, or have been started, before the replica believes that it has heard from all.
	outageAfter = 1250 * time.Millisecond

	demandFades = time.Second

	// overdueWeight draws places to a replica where users who have been let in are kept waiting.
	overdueWeight = 10
)

// A Size is the size of a zone as its settings give it.
type Size struct {
	Fixed    int // 0 for auto
	Min, Max int // bounds for auto; 0 if not set
	Shadow   bool
}

// A Report is what a replica tells the others.
type Report struct {
	ID      string
	Process string // "<host>/<pid>"

	Auto    bool
	Shadow  bool
	Size    float64  // of the whole zone, as this replica sees it
	Verdict *Verdict // nil with a fixed size

	Share   int
	Claim   int     // the places that it holds, has or is about to take
	Held    float64 // the requests in flight that count, on average since its last report
	Waiting float64 // likewise
	Demand  float64 // for places: held and waiting, smoothed

	Needed     float64          // see [Replica]
	Infrequent float64          // requests a second
	Attempts   []demand.Attempt `json:",omitempty"`

	InFlight int
	Usual    float64 // seconds
	Evidence *backend.Evidence

	// These count from the replica's start, so that a lost report loses nothing.
	Seen           backend.Totals
	Requests, Shed float64
}

// A Roster is the reports of all live replicas, oldest replica first.
type Roster struct {
	Reports   []*Report
	WasListed bool // the asking replica's last report was still there
}

// An Exchange publishes a replica's report. It returns nil if it fails.
type Exchange func(own *Report) *Roster

// A Replica keeps the size of one process's queue at its share of the zone's size.
//
// At each tick it exchanges reports with the others, and all work out the same shares
// from them. With auto, the oldest replica runs the Law on everyone's samples and
// the others follow it, so any of them can take over. It is not safe for concurrent use.
type Replica struct {
	id, process string
	queue       *queue.Fair
	law         *Law

	// Verdict is the one in force, which is the leader's. It is nil with a fixed size.
	Verdict *Verdict

	// Needed is how many workers this replica's traffic needs.
	Needed float64

	meter      *demand.Meter
	retries    *demand.Retries // nil unless the zone has shed requests lately
	sampleTill time.Duration
	crowded    bool // see [backend.Monitor]

	state     *queue.State       // at the last tick
	seen      map[string]*Report // the reports of the last tick, by ID
	pressure  float64            // see Report.Demand
	traffic   float64            // its part of the zone's requests
	wanted    int                // the share that it would have if the others had let go
	remainder float64            // of the shares that it has rounded down
	others    int                // replicas, when it last heard from them

	// part is its part of the size while it cannot hear the others, and otherwise 0.
	part float64

	evidenceAt time.Duration // when it first reported the evidence that it has
	heardAt    time.Duration // when an exchange last worked
	aloneTill  time.Duration
	busyTill   time.Duration
}

// NewReplica returns a replica that has heard from no other. The id must be unique,
// and free of white space.
func NewReplica(id, process string, q *queue.Fair) *Replica {
	state := q.State()
	return &Replica{
		id: id, process: process, queue: q, law: NewLaw(state.At), state: state, traffic: 1, heardAt: state.At,
		meter: &demand.Meter{},
	}
}

// Recall gives the replica the workers that the backend had in an earlier overload, as a first guess.
func (r *Replica) Recall(workers float64) {
	if r.law.Workers == 0 {
		r.law.Workers = workers
	}
}

// HeardLately reports whether the last tick's exchange worked.
func (r *Replica) HeardLately() bool { return r.heardAt == r.state.At }

// Tick resizes the queue, and returns the time until the next tick.
func (r *Replica) Tick(size Size, exchange Exchange) time.Duration {
	r.queue.Tick()
	own := r.report(size)
	now := r.state.At
	roster := exchange(own)
	reports := []*Report{own}
	if r.others > 0 && (roster == nil || !roster.WasListed) { // Redis has failed, or has lost the others' reports.
		r.aloneTill = now + outageAfter
	}
	if roster != nil && now >= r.aloneTill {
		reports = roster.Reports
		r.heardAt = now
		r.share(size, reports)
	} else if now-r.heardAt >= outageAfter || r.others == 0 {
		r.adaptAlone(size, own)
	} else {
		return busyTick
	}

	r.measureDemand(reports)
	r.seen = map[string]*Report{}
	for _, report := range reports {
		r.seen[report.ID] = report
		if report.Waiting > 0 || report.Evidence != nil {
			r.busyTill = now + liveFor
		}
	}
	if now < r.busyTill {
		return tickOf(busyTick, len(reports))
	}
	return tickOf(idleTick, len(reports))
}

func tickOf(least time.Duration, replicas int) time.Duration {
	return time.Duration(clamp(float64(replicas)*float64(tickPerReplica), float64(least), float64(liveFor/3)))
}

func (r *Replica) report(size Size) *Report {
	last, s := r.state, r.queue.State()
	r.state = s
	own := &Report{
		ID: r.id, Process: r.process, Shadow: size.Shadow, Size: float64(size.Fixed), Share: s.Size, InFlight: s.Counted,
		Usual: s.Usual, Evidence: s.Evidence, Requests: float64(s.Requests), Shed: float64(s.AllShed()),
		Needed: r.Needed, Infrequent: r.meter.Infrequent(), Attempts: s.Attempts,
	}
	own.Seen = s.Backend
	if last.Evidence == nil {
		r.evidenceAt = s.At
	}
	if length := float64(s.At - last.At); length > 0 {
		own.Held = float64(s.CountedTime-last.CountedTime)/length + float64(s.Grouped+last.Grouped)/2
		own.Waiting = float64(s.WaitingTime-last.WaitingTime) / length
		unserved := math.Max(own.Waiting, float64(s.AllShed()-last.AllShed()))
		change, takes := own.Held+unserved-r.pressure, float64(demandFades)
		if change > 0 && unserved > own.Held {
			takes = float64(busyTick) // A burst cannot wait long for its places.
		}
		r.pressure += change * (1 - math.Exp(-length/takes))
	}
	own.Demand = r.pressure + overdueWeight*float64(s.Overdue)
	if r.wanted > 0 { // A new replica starts with the whole size, but must not claim it.
		own.Claim = int(math.Max(float64(r.wanted), float64(s.Size)))
	}
	if r.wanted > 0 && !size.Shadow && s.Counted > own.Claim {
		own.Claim = s.Counted
	}
	if size.Fixed == 0 {
		verdict := r.law.Verdict
		own.Auto = true
		own.Size = r.law.size
		own.Verdict = &verdict
	}
	return own
}

// share takes this replica's part of the size.
func (r *Replica) share(size Size, reports []*Report) {
	r.others = len(reports) - 1
	if r.part > 0 {
		r.law.Scale(r.state.At, 1/r.part)
		r.part = 0
	}
	demands := make([]float64, len(reports))
	own, claimed := 0, 0
	for i, report := range reports {
		demands[i] = report.Demand
		if report.ID == r.id {
			own = i
		} else {
			claimed += report.Claim
		}
	}
	r.measureTraffic(reports, reports[own])
	if size.Fixed == 0 {
		total := r.autoSize(size, reports)
		r.wanted = shareOf(total, demands, own)
		if len(reports) > 1 && r.Verdict.Phase != Open && !r.Verdict.Exact {
			r.wanted = r.onAverage(exactShares(total, demands)[own])
		}
		r.resizeAuto(r.wanted, shareOf(boundsOf(size, len(reports)).Max, demands, own), r.traffic)
		return
	}
	r.wanted = divide(size.Fixed, demands)[own]
	share := float64(r.wanted)
	if len(reports) > 1 {
		// A fixed size is a promise. So a place changes hands only after one replica
		// has let go of it and the other has said that it will take it.
		share = clamp(share, 1, math.Min(float64(size.Fixed-claimed), float64(reports[own].Claim)))
	}
	r.resizeFixed(int(share))
}

// onAverage rounds a share so that it is right over a few ticks. With few places for each replica,
// plain rounding would let some serve twice as many clients as others.
func (r *Replica) onAverage(share float64) int {
	places := math.Floor(share + r.remainder)
	r.remainder += share - places
	return int(places)
}

func shareOf(total float64, demands []float64, own int) int {
	if total > MaxSize {
		return queue.Unlimited
	}
	return divide(int(math.Round(total)), demands)[own]
}

// measureTraffic follows this replica's part of the zone's latest requests.
func (r *Replica) measureTraffic(reports []*Report, own *Report) {
	all := 0.0
	for _, report := range reports {
		if last := r.seen[report.ID]; last != nil {
			all += report.Requests - last.Requests
		}
	}
	if last := r.seen[r.id]; last != nil && all > 0 {
		r.traffic += ((own.Requests-last.Requests)/all - r.traffic) * all / (all + 200)
	}
}

func (r *Replica) resizeFixed(share int) {
	r.Verdict = nil
	r.queue.Resize(queue.Places{Size: share, Max: queue.Unlimited, Crowded: r.crowded, Part: r.traffic})
}

// resizeAuto leaves alone a queue that has frozen itself, until the leader has heard of that.
func (r *Replica) resizeAuto(share, most int, workersPart float64) {
	v, evidence := r.Verdict, r.queue.State().Evidence
	if v.Phase == Open && evidence != nil && evidence.Kind != v.Ignore && (r.state.Evidence == nil || r.state.At-r.evidenceAt < outageAfter) {
		return
	}
	if v.Phase == Frozen {
		share = r.state.Size
	}
	if v.Phase == Frozen && share >= most { // It has not frozen itself yet.
		share = int(clamp(float64(r.state.Counted+1), 1, float64(most)))
	}
	kind, _ := v.Why()
	r.queue.Resize(queue.Places{
		Size: share, Max: most, Auto: true, Open: v.Phase == Open, Ignore: v.Ignore,
		Soft: !v.Exact && kind != backend.Rejections, Testing: v.Phase != Holding, Workers: v.Workers * workersPart, Crowded: r.crowded, Part: r.traffic,
	})
}

// autoSize runs the Law if this replica is the oldest with auto, and follows that replica otherwise.
func (r *Replica) autoSize(size Size, reports []*Report) float64 {
	b := boundsOf(size, len(reports))
	for _, report := range reports {
		if report.ID == r.id {
			break
		}
		if report.Auto && report.Shadow == size.Shadow { // In shadow mode, a size is not tested.
			r.Verdict = VerdictOf(report)
			r.law.Follow(r.state.At, report.Size, r.Verdict)
			return clamp(report.Size, b.Min, b.Max)
		}
	}
	return r.lead(reports, b)
}

// VerdictOf also reads the report of a release whose auto always had a size.
func VerdictOf(report *Report) *Verdict {
	if report.Verdict == nil {
		return &Verdict{Phase: Holding, Baseline: 1}
	}
	return report.Verdict
}

func (r *Replica) lead(reports []*Report, b *Bounds) float64 {
	r.law.Observe(r.state.At, r.pool(reports), b)
	verdict := r.law.Verdict
	r.Verdict = &verdict
	return r.law.size
}

// adaptAlone keeps this replica's part of a fixed size. With auto, it runs the Law on its own traffic.
func (r *Replica) adaptAlone(size Size, own *Report) {
	if r.part == 0 {
		r.part = 1
		if r.others > 0 && own.Size <= MaxSize {
			r.part = math.Min(1, math.Min(float64(r.wanted), float64(own.Share))/own.Size)
		} else if r.others > 0 {
			r.part = math.Max(r.traffic, 0.01)
		}
		r.law.Scale(r.state.At, r.part)
	}
	if size.Fixed > 0 {
		r.resizeFixed(placesOf(r.part * float64(size.Fixed)))
		return
	}
	b := boundsOf(size, 1)
	b.Partial = r.others > 0
	b.Min = math.Max(1, b.Min*r.part)
	if b.Max <= MaxSize {
		b.Max = math.Max(1, b.Max*r.part)
	}
	r.resizeAuto(placesOf(r.lead([]*Report{own}, b)), placesOf(b.Max), 1)
}

func placesOf(size float64) int { return shareOf(size, []float64{0}, 0) }

// pool adds up what the replicas have seen since the last tick.
func (r *Replica) pool(reports []*Report) *Sample {
	s := &Sample{}
	for _, report := range reports {
		s.Counted += report.Held
		s.InFlight += float64(report.InFlight)
		s.Waiting += report.Waiting
		s.Needed += report.Needed
		if report.Usual > 0 && (s.Usual == 0 || report.Usual < s.Usual) { // A replica that began in a queue has too long a time.
			s.Usual = report.Usual
		}
		if s.Evidence == nil {
			s.Evidence = report.Evidence
		}
		if last := r.seen[report.ID]; last != nil {
			s.Seen.Add(&report.Seen, &last.Seen)
			s.Shed += report.Shed - last.Shed
		}
	}
	return s
}

func boundsOf(size Size, replicas int) *Bounds {
	b := &Bounds{Min: math.Max(float64(size.Min), float64(replicas)), Max: 2 * MaxSize, Shadow: size.Shadow}
	if size.Max > 0 {
		b.Max = math.Max(float64(size.Max), b.Min)
	}
	if replicas > 1 {
		b.Lag = 2 * tickOf(busyTick, replicas)
	}
	return b
}

// MaxSize is the largest size that a policy can set. A larger one stands for no bound at all.
const MaxSize = 1000000

// Start returns the places of a replica that has heard from no other.
func (s Size) Start() queue.Places {
	if s.Fixed > 0 {
		return queue.Places{Size: s.Fixed, Max: queue.Unlimited, Part: 1}
	}
	most := placesOf(boundsOf(s, 1).Max)
	return queue.Places{Size: most, Max: most, Auto: true, Open: true, Part: 1}
}
