package demand

import (
	"math"
	"sort"
	"time"
)

// readAfter is how old an attempt must be before every replica has surely reported those before it.
const readAfter = 1250 * time.Millisecond

// These are sets of seconds, as in a [trail].
const (
	// A client with a backoff of its own is back soon, the wait for a place included.
	soon uint64 = 0b11111

	// One that obeys Retry-After has its next outcome in these seconds after that ends.
	onTime uint64 = 0b111

	// In the other seconds after an attempt, a repeat is no retry.
	watched uint64 = 0b1111111111
)

// These are lengths of a streak of attempts, in which each follows the last soon.
const (
	usualTries = 3
	maxStreak  = 24 // a client that goes on is polling
)

// These say over at least how many seconds the retries are averaged, and the other repeats.
const (
	retryMemory  = 5
	repeatMemory = 60
)

// Retries estimates which share of a zone's requests are retries, from a sample of all replicas' attempts.
//
// A retry is the same request from the same client, soon after it was shed or when its Retry-After
// ends. But clients also repeat requests of their own accord, as when they poll. So Retries counts
// the repeats in the seconds in which a retry could come, and subtracts as many as other seconds bring.
//
// It is not safe for concurrent use.
type Retries struct {
	trails map[uint32]*trail
	second int64 // the next to be read, since the Unix epoch

	attempts float64

	// Requests are compared with their like, since one that has come often is likely to come again.
	first, few, many *comparison // by the length of their streak
}

// A comparison has the repeats while a retry could come, and at other times.
type comparison struct{ expected, unexpected *repeats }

// A trail is what may follow the attempts of one request. Each of its sets has a bit for each of
// the coming seconds, and the lowest is the one that is being read.
type trail struct {
	expected uint64 // a retry could come
	watched  uint64
	soon     uint64
	streak   int
	like     *comparison
}

// repeats counts those that have come in so many seconds.
type repeats struct{ count, seconds float64 }

// NewRetries returns a Retries that has seen none.
func NewRetries(now time.Duration) *Retries {
	return &Retries{
		trails: map[uint32]*trail{}, second: int64(now / time.Second),
		first: newComparison(), few: newComparison(), many: newComparison(),
	}
}

func newComparison() *comparison { return &comparison{expected: &repeats{}, unexpected: &repeats{}} }

// Observe takes in what each replica has last reported, in a zone with so many infrequent requests
// a second. It averages over at least memory seconds.
func (r *Retries) Observe(now time.Duration, reported [][]Attempt, perSecond, memory float64) {
	for ; r.second < int64((now-readAfter)/time.Second); r.second++ {
		r.fade(math.Max(memory, retryMemory))
		var attempts []Attempt
		for _, all := range reported {
			attempts = append(attempts, all[firstIn(all, r.second):firstIn(all, r.second+1)]...)
		}
		sortByTime(attempts)
		for i := 0; i < len(attempts); i++ {
			r.add(attempts[i])
		}
		r.endSecond(sampledBelow(perSecond))
	}
}

func firstIn(attempts []Attempt, second int64) int {
	return sort.Search(len(attempts), func(i int) bool { return attempts[i].At >= 1000*second })
}

func sortByTime(attempts []Attempt) {
	sort.Slice(attempts, func(i, j int) bool { return attempts[i].At < attempts[j].At })
}

func (r *Retries) fade(memory float64) {
	r.attempts *= 1 - 1/memory
	for _, c := range []*comparison{r.first, r.few, r.many} {
		c.expected.fade(memory)
		c.unexpected.fade(repeatMemory)
	}
}

func (r *repeats) fade(memory float64) {
	r.count *= 1 - 1/memory
	r.seconds *= 1 - 1/memory
}

func (r *Retries) add(a Attempt) {
	t := r.trails[a.Request]
	if t == nil {
		t = &trail{like: r.first}
		r.trails[a.Request] = t
	}
	r.attempts++
	elapsed := float64(a.At%1000) / 1000
	count(t, 1, elapsed)

	t.streak++
	t.like = r.comparisonFor(t.streak)
	t.soon |= soon
	t.watched |= watched
	if a.RetryAfter > 0 {
		t.expected |= soon | onTime<<uint64(a.RetryAfter)
	}
	if t.streak > maxStreak {
		t.expected = 0
		t.watched = 0
	}
	count(t, 0, -elapsed) // The whole second is counted when it ends.
}

func (r *Retries) comparisonFor(streak int) *comparison {
	if streak == 1 {
		return r.first
	}
	if streak <= usualTries {
		return r.few
	}
	return r.many
}

// count adds repeats and seconds to the kind of time that a trail is in.
func count(t *trail, attempts, seconds float64) {
	in := t.like.unexpected
	if t.expected&1 != 0 {
		in = t.like.expected
	} else if t.watched&1 == 0 {
		return
	}
	in.count += attempts
	in.seconds += seconds
}

// endSecond also forgets the requests that are no longer sampled, whose silence means nothing.
func (r *Retries) endSecond(below float64) {
	for request, t := range r.trails {
		count(t, 0, 1)
		t.expected >>= 1
		t.watched >>= 1
		t.soon >>= 1
		if t.soon == 0 {
			t.streak = 0
		}
		if t.expected|t.watched|t.soon == 0 || float64(request) >= below {
			delete(r.trails, request)
		}
	}
}

// Share returns the share of the sampled attempts that are retries.
func (r *Retries) Share() float64 {
	return math.Max(0, r.first.retries()+r.few.retries()+r.many.retries()) / (r.attempts + 1)
}

func (c *comparison) retries() float64 {
	if c.unexpected.seconds < 1 { // There is nothing to compare with.
		return 0
	}
	return c.expected.count - c.unexpected.count/c.unexpected.seconds*c.expected.seconds
}
