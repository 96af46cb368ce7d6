package setclock

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/testbed/overridetest"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// Under Yaegi a closure keeps the variables of every call that led to it. So a policy can keep
// the one before it, and a timer the one that set it, where compiled code would keep nothing.

func TestAChangedPolicyLeavesNothingBehind(t *testing.T) {
	const reloads, bytesEach = 20, 5_000
	url := redistest.Start(t).URL()
	for name, change := range map[string]func(*proxytest.Zone, int){
		"with Redis": func(*proxytest.Zone, int) {},
		"in process, with a capacity and refunds": func(z *proxytest.Zone, _ int) {
			z.Redis, z.Settings["capacity"], z.Limits["minute"]["refund"] = "", "auto", "5xx"
		},
		"every other one invalid": func(z *proxytest.Zone, version int) {
			if version%2 == 1 {
				z.Settings["typo"] = "1"
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withSetClock(t, func(t *testing.T, r *rig) {
				version, replace := 0, func() {}
				heapAfter := func(n int) int {
					for range n {
						z := proxytest.ReadmeZone("api", url)
						z.Limits["address"]["window"] = fmt.Sprint(600+version, "/1m")
						change(&z, version)
						replace()
						ctx, cancel := context.WithCancel(t.Context())
						send(t, r.Middleware(ctx, t, backend, z.Middleware(), "limits@file"), 1, newClients(version, 1))
						version, replace = version+1, cancel
						time.Sleep(time.Second)
					}
					time.Sleep(time.Minute)
					return liveHeap()
				}
				// A leak shows in both spans. Something that is allocated once, such as a pool, shows in one.
				first, second, third := heapAfter(6), heapAfter(reloads), heapAfter(reloads)
				each := min(second-first, third-second) / reloads
				t.Logf("%d bytes a reload", each)
				if each > bytesEach {
					t.Errorf("a reload leaves %d bytes behind, want at most %d", each, bytesEach)
				}
			})
		})
	}
}

func TestAChangedOverrideLeavesNothingBehind(t *testing.T) {
	const zone, changes = `{"zone": "api", "capacity": "auto"}`, 10
	url := redistest.Start(t).URL()
	overridetest.Import(t, url, zone, overridetest.Ranges(100)...)
	closePath := func(n int) {
		overridetest.Import(t, url, zone, admin.Override{Client: "all", Block: true, Path: fmt.Sprint("/closed/", n)})
	}
	withSetClock(t, func(t *testing.T, r *rig) {
		limiter, version := r.Middleware(t.Context(), t, backend, proxytest.ReadmeZone("api", url).Middleware(), "limits@file"), 0
		heapAfter := func(n int) int {
			for range n {
				version++
				r.offTheClock(func() { closePath(version) })
				time.Sleep(time.Second)
				send(t, limiter, 1, newClients(version, 1))
			}
			time.Sleep(time.Minute)
			return liveHeap()
		}
		first, second, third := heapAfter(3), heapAfter(changes), heapAfter(changes)
		expectNoGrowth(t, fmt.Sprint(changes, " changes"), min(second-first, third-second))
	})
}

func TestBackgroundWorkLeavesNothingBehind(t *testing.T) {
	url := redistest.Start(t).URL()
	withSetClock(t, func(t *testing.T, r *rig) {
		plain, auto := proxytest.ReadmeZone("api", url), proxytest.ReadmeZone("api", url)
		auto.Settings["capacity"] = "auto"
		for _, c := range []struct {
			name string
			zone proxytest.Zone
			idle time.Duration
		}{{"limits", plain, 20 * time.Minute}, {"capacity auto", auto, 2 * time.Minute}} {
			send(t, r.Middleware(t.Context(), t, backend, c.zone.Middleware(), "limits@file"), 1, newClients(0, 1))
			time.Sleep(30 * time.Second)
			before := liveHeap()
			time.Sleep(c.idle)
			expectNoGrowth(t, fmt.Sprintf("%s, idle for %v", c.name, c.idle), liveHeap()-before)
		}
	})
}

// Requests are always waiting here, so each call to Redis starts the next, and each place is handed on.
func TestSteadyTrafficLeavesNothingBehind(t *testing.T) {
	const goroutines, first, last = 4, 200, 700
	url := redistest.Start(t).URL()
	for name, settings := range map[string]proxytest.Settings{"limits": nil, "a capacity": {"capacity": "1"}} {
		t.Run(name, func(t *testing.T) {
			z := proxytest.Zone{Name: "api", Redis: url, Settings: settings, Limits: proxytest.Limits{"all": {"bucket": "100000/1s"}}}
			withSetClock(t, func(t *testing.T, r *rig) {
				var served, before, after atomic.Int64
				measuring := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					time.Sleep(callTime / 2)
					switch served.Add(1) {
					case first:
						before.Store(int64(liveHeap()))
					case last:
						after.Store(int64(liveHeap()))
					}
					backend(w, r)
				})
				var requests []*http.Request
				for range last + 2*goroutines {
					requests = append(requests, newClients(0, 1)...)
				}
				send(t, r.Middleware(t.Context(), t, measuring, z.Middleware(), "limits@file"), goroutines, requests)
				expectNoGrowth(t, fmt.Sprint(last-first, " requests"), int(after.Load()-before.Load()))
			})
		})
	}
}

func expectNoGrowth(t *testing.T, what string, bytes int) {
	t.Helper()
	const noise = 200_000
	t.Logf("%s: the heap grew by %d bytes", what, bytes)
	if bytes > noise {
		t.Errorf("%s: want at most %d", what, noise)
	}
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // What a sync.Pool holds takes two.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
