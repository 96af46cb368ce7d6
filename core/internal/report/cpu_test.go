//go:build bench

package report_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

var rounds = flag.Int("rounds", 25, "how many reports each replica sends")

// TestRedisCPUWithAMillionClients has eight replicas report every five seconds of a set clock, with every list
// full and new clients in each report. It counts all of Redis's CPU, so the hourly figures are included.
func TestRedisCPUWithAMillionClients(t *testing.T) {
	const replicas, every, clientsInReport = 8, 5 * time.Second, 5000
	server := redistest.Start(t, redistest.Config("slowlog-log-slower-than 1000", "slowlog-max-len 100000"))
	s := newSite(t, server.URL())
	cpu := func() (seconds float64) {
		info := server.Client().InfoMap(t.Context(), "cpu")
		for _, name := range []string{"used_cpu_sys", "used_cpu_user"} {
			part, err := strconv.ParseFloat(info.Item("CPU", name), 64)
			if err != nil {
				t.Fatal(err)
			}
			seconds += part
		}
		return seconds
	}
	var fleet []*report.Reporter
	for range replicas {
		fleet = append(fleet, s.reporter())
	}
	chance, sent := rand.New(rand.NewPCG(1, 2)), 0
	before := cpu()
	for range *rounds {
		for _, r := range fleet {
			for range clientsInReport {
				client := fmt.Sprintf("key:%032x", sent%1e6)
				sent++
				r.Add(requests(s.now, client, 1+chance.IntN(3), []string{"", "", report.Shed, report.Shed, "minute", "burst", "address"}[chance.IntN(7)]))
				r.Add([]*report.Request{{Client: client, Started: s.now, Explanation: &report.Explanation{}}})
				s.work(r, client, fmt.Sprint("GET /orders/*/v", chance.IntN(100)), chance.ExpFloat64()/10)
			}
			r.AddDemand(s.now.Add(-every), s.now, 10, 64)
			s.report(r)
		}
		s.now = s.now.Add(every)
	}
	share := (cpu() - before) / (float64(*rounds) * every.Seconds())

	slowest := time.Millisecond // The log has no faster ones.
	for _, call := range server.Client().SlowLogGet(t.Context(), -1).Val() {
		slowest = max(slowest, call.Duration)
	}
	t.Logf("%d clients: %.1f%% of a core (at most 5%%), slowest call %v (at most 25ms)", min(sent, 1e6), 100*share, slowest)
	if share > 0.05 || slowest > 25*time.Millisecond {
		t.Fail()
	}
}
