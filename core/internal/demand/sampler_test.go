package demand_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/internal/demand"
)

// The simulations in package capacity test how close the demand is.

func sampled(perSecond float64, requests int) []demand.Attempt {
	var s demand.Sampler
	s.Follow(perSecond, 0.5)
	for i := range requests {
		demand.Offer(&s, strconv.Itoa(i), 1, time.Hour)
	}
	return s.Latest(time.Hour)
}

func TestReplicasChooseTheSameRequests(t *testing.T) {
	fewer, more := sampled(1000, 1000), sampled(900, 1000)
	if len(fewer) < 60 || len(fewer) > 100 {
		t.Errorf("got %d of a second's requests, want about 80", len(fewer))
	}
	for _, attempt := range fewer {
		if !slices.Contains(more, attempt) {
			t.Errorf("the replica that samples more has left out %+v", attempt)
		}
	}
}

func TestASuddenFloodDoesNotSwellAReport(t *testing.T) {
	if got := len(sampled(10, 100_000)); got > 1000 {
		t.Errorf("got %d attempts", got)
	}
}
