package backend

import (
	"math"
	"time"
)

const (
	// A level's mean is of about so many answers. Each counts as at most quietOutlier times the mean,
	// so that one client's slow requests do not set the time of a route that others use too.
	quietAnswers = 64
	quietOutlier = 4

	// quietTrust is how long it takes to double the time of a level that is not reached again, for each of its
	// answers. So neither a lucky answer nor an earlier release of the backend is believed for good.
	quietTrust = 15 * time.Minute
)

// A level has the answers of a route that found about the same number of requests in flight.
type level struct {
	answers, seconds float64
	client           string // of the latest that was as quick as the mean
	at               time.Duration
}

// levels find how long a route takes when it does not wait. Unlike its usual time, that holds
// through a long queue, and is found even if the replica starts in a rush: the first requests find few others.
type levels struct {
	byFound map[int]*level
	usedAt  time.Duration
}

func learnLevel(all *levels, s *Stay) {
	step := int(4 * math.Log2(s.Visit.found+1))
	l := all.byFound[step]
	if l == nil {
		l = &level{seconds: s.Seconds}
		all.byFound[step] = l
	}
	if s.Seconds <= l.seconds {
		l.client = s.Client
	}
	if l.answers == 1 { // The first may have been slow for a reason of its own, such as a new connection.
		l.seconds = math.Min(l.seconds, s.Seconds)
	}
	l.answers = math.Min(l.answers+1, quietAnswers)
	l.seconds += (math.Min(s.Seconds, quietOutlier*l.seconds)-l.seconds)/l.answers + 1e-7 // It is never 0.
	l.at = s.Ended
}

// quietest returns the time of the quickest level.
func quietest(all *levels, now time.Duration) float64 {
	least := math.Inf(1)
	for _, l := range all.byFound {
		least = math.Min(least, l.seconds*(1+(now-l.at).Seconds()/quietTrust.Seconds()/l.answers))
	}
	return least
}

// wasQuick reports whether a client is known to have had answers in about the quiet time.
func wasQuick(all *levels, client string, quiet float64) bool {
	for _, l := range all.byFound {
		if l.client == client && l.seconds < quietOutlier*quiet {
			return true
		}
	}
	return false
}
