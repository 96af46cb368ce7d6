package report

import (
	"maps"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTakeHeaviestSplitsWithoutLoss(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := map[string]uint64{}
		for i, requests := range rapid.SliceOf(rapid.Uint64Range(1, 6)).Draw(t, "requests") {
			before[strconv.Itoa(i)] = requests*oneAllowed + uint64(i)%requests
		}
		n := rapid.IntRange(0, 12).Draw(t, "n")

		rest := maps.Clone(before)
		taken := takeHeaviest(rest, n)

		if want := min(n, len(before)); len(taken) != want || len(rest) != len(before)-want {
			t.Fatalf("took %d and left %d of %d", len(taken), len(rest), len(before))
		}
		for _, heavy := range taken {
			for _, light := range rest {
				if heavy/oneAllowed < light/oneAllowed {
					t.Fatalf("took %d requests and left %d", heavy/oneAllowed, light/oneAllowed)
				}
			}
		}
		if maps.Copy(rest, taken); !maps.Equal(rest, before) {
			t.Fatalf("counts changed from %v to %v", before, rest)
		}
	})
}

func TestNoRequestWaitsForTheLedgerWhenAMinuteEnds(t *testing.T) {
	r, counted := newTally("peakquota", "api"), make(chan bool)
	r.ledgerMu.Lock() // as while a report is made
	go func() {
		for _, second := range []int64{659, 660, 659, 660} { // Decisions overtake each other.
			r.addRequests([]*Request{{Client: "x", Started: time.Unix(second, 0)}})
		}
		close(counted)
	}()
	select {
	case <-counted:
	case <-time.After(10 * time.Second):
		t.Fatal("the requests are still waiting")
	}
}

func TestASheetThatGrowsLateIsCutToo(t *testing.T) {
	b, crowd := &backlog{step: 1, kept: minuteKept, reported: 2}, &counter{counts: map[string]uint64{}}
	for i := range 100 {
		count(crowd, strconv.Itoa(i), oneAllowed)
	}
	for _, minute := range []int64{1, 2, 1, 3} {
		b.add(minute, crowd)
	}
	if held := len(b.sheets[0].counts); held != 2 {
		t.Errorf("the first minute still holds %d clients", held)
	}
}

func TestMemoryIsBoundedWhileNothingIsReported(t *testing.T) {
	const hours = int(hourKept / hourMinutes)
	r := newTally("peakquota", "api")
	refuse := func(hour, clients int) {
		for i := range clients {
			client := strconv.Itoa(i)
			r.addRequests([]*Request{{Client: client, Started: time.Unix(3600*int64(hour), 0), Explanation: &Explanation{Reason: "minute", Client: client}}})
		}
	}
	for hour := range hours + 10 {
		refuse(hour, 2*reportClients)
	}
	refuse(hours+10, 5*backlogClients)

	r.ledgerMu.Lock()
	defer r.ledgerMu.Unlock()
	l := r.ledger
	for _, b := range []*backlog{l.hours[RequestList], l.minutes[RequestList], l.refusals["minute"]} {
		held := 0
		for _, s := range b.sheets {
			held += len(s.counts)
		}
		sheets := int(b.kept / b.step)
		if most := backlogClients + (sheets-1)*b.reported; held > most || len(b.sheets) > sheets {
			t.Errorf("holds %d clients in %d sheets, want at most %d in %d", held, len(b.sheets), most, sheets)
		}
	}
	if buffered := len(r.buffers[0].lists[RequestList].counts); buffered > bufferClients || len(l.refused.quarters) > hours+1 {
		t.Errorf("holds %d clients in the buffer, and %d sketches", buffered, len(l.refused.quarters))
	}
}
