package demand

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"time"
)

const (
	// sampledPerSecond is about how many attempts all replicas together tell each other of.
	sampledPerSecond = 80

	// An attempt is in a replica's reports for this long, so that every other replica reads it.
	reportedFor = 2*readAfter + time.Second

	// maxReported bounds a report while the sample is still sized for less traffic.
	maxReported = 8 * sampledPerSecond

	// A request is frequent if all replicas together see it about so often in one span. It is no
	// retry, and would swamp the sample.
	frequentCount = 2 * maxStreak
	span          = 10 * time.Second
	maxCounted    = 50000
)

// An Attempt is what became of a request.
type Attempt struct {
	Request    uint32 // a hash of its client and of what it asks for
	At         int64  // when it got a place or was shed, in Unix milliseconds
	RetryAfter int64  `json:",omitempty"` // in seconds; 0 if it got a place
}

// A Sampler chooses some of a replica's attempts. It goes by the hash of the request, so all
// replicas choose the same requests. It is not safe for concurrent use.
type Sampler struct {
	below    float64 // the hashes that are chosen
	frequent float64 // the count from which a request is, at this replica

	counts, earlierCounts map[uint32]float64
	spanEnds              time.Duration

	attempts []Attempt
}

// Follow must be called first. It tells the Sampler how many infrequent requests a second the zone
// has, and which part of them this replica gets.
func (s *Sampler) Follow(perSecond, part float64) {
	s.below = sampledBelow(perSecond)
	s.frequent = frequentCount * (1 + 5*part) / 6 // A client's retries may all go to one replica.
}

func sampledBelow(perSecond float64) float64 {
	return math.MaxUint32 * math.Min(1, sampledPerSecond/(perSecond+1))
}

// Offer takes an attempt of the request that this text describes, and reports whether that is a frequent one.
func Offer(s *Sampler, request string, retryAfter int64, now time.Duration) bool {
	if now >= s.spanEnds || len(s.counts) >= maxCounted {
		startSpan(s, now)
	}
	sum := sha256.Sum256([]byte(request))
	hash := binary.BigEndian.Uint32(sum[:4])
	s.counts[hash]++
	if s.counts[hash] > s.frequent || s.earlierCounts[hash] > s.frequent {
		return true
	}
	if float64(hash) < s.below && len(s.attempts) < maxReported {
		s.attempts = append(s.attempts, Attempt{Request: hash, At: now.Milliseconds(), RetryAfter: retryAfter})
	}
	return false
}

func startSpan(s *Sampler, now time.Duration) {
	s.earlierCounts = s.counts
	s.counts = map[uint32]float64{}
	s.spanEnds = now + span
}

// Latest returns the attempts to report now, oldest first. The caller must not change them.
func (s *Sampler) Latest(now time.Duration) []Attempt {
	oldest := (now - reportedFor).Milliseconds()
	for len(s.attempts) > 0 && s.attempts[0].At < oldest {
		s.attempts = s.attempts[1:]
	}
	return s.attempts
}
