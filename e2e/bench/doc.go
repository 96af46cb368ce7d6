// Package bench measures peakquota against the alternatives, as ratios within one
// run. It is built with the tag "bench" only, and needs Linux: run make bench.
//
// docs/performance.md has the figures. Keep the machine otherwise idle, and compare only
// figures from the same run.
//
// # The rushes
//
// TestRush prints its tables in Markdown. Its flags follow -args:
//
//	-rows no-harm/                  a pattern for table/row; one that matches nothing lists the rows
//	-proxies caddy                  only these proxies and peers
//	-trace                          each second, with the proxies' log lines
//	-seed 2                         other arrival times
//	-rush-plot ../../docs/rush.svg  the README's plot
//
// It needs haproxy on PATH for the HAProxy rows. It starts PostgreSQL itself, from Debian's
// package or from scripts/tools.sh postgres. Those rows use a database/sql pool of 8 connections,
// and each query reads a table and sleeps for 80 ms.
//
// Requests arrive at random times, whatever the earlier answers were. The heavy clients start
// after 5 seconds, and every client stays within its limit of 900 a minute. A task's calls are up
// to 2 seconds apart. In the headline, measuring starts 5 seconds after each change, or 10 seconds
// for tasks. In the other tables it starts:
//
//	no-harm  from the first second
//	order    after 8 to 13 seconds
//	harder   at most 8 seconds after the change
//
// Users with tasks, and the clients of no-harm and order, wait 10 seconds for an answer, or as
// long as the work needs. Each client has its own address, unless its row says otherwise. A backend
// that turns requests away or thrashes has 8 workers of 80 ms, and gets half of the usual rates.
// The rows themselves have their other numbers.
//
// The peers have these settings in each replica:
//
//   - inFlightReq is two middlewares: 1 request for each API key, and 50 in all.
//   - HAProxy has timeout queue 500ms, and set-priority-class from each key's request rate in a
//     stick table.
//   - failsafe-go's adaptive limiter stands in front of Go's reverse proxy. It starts at 5, and has
//     the queueing factors 1 and 5, a wait of 500 ms, and a prioritizer with a usage tracker that is
//     calibrated every 20 ms.
//
// Several cases run at once, each with its own zone and backend, and each proxy runs on one
// thread. A proxy that is short of CPU looks like a slow backend. So a run is marked with † if over
// 90% of the CPU was in use, or if 1% of its requests were sent over 25 ms late. The test then
// prints the flags that play it again. A lower -cpu-share plays fewer cases at once.
//
// # The cost of a request
//
// A figure is the median of -rounds rounds, and each round has -seconds turns of a second. Give
// make bench those flags in BENCHFLAGS.
//
//   - wrk keeps 64 connections open, and 10,000 clients take turns on them. Each has its own key, and
//     its own address in X-Forwarded-For. A flood comes from a single client.
//   - The backend is an nginx that answers at once.
//   - The proxies under comparison run side by side, each with its own Redis, and take turns to get
//     the load. So a change in the machine's speed affects them all equally.
//   - Each round starts with an empty Redis and a new proxy. The proxy runs with GOGC=off and
//     GOMEMLIMIT=400MiB, and is warmed up until its heap stops growing. It has then seen every
//     client, and verified every token.
//   - A round ends with four turns in which every request has a key and an address that the proxy
//     and Redis have never seen.
//   - A run fails if the limiter did not count every request, or if it fell back to on_error.
//
// In Traefik, the time goes to Yaegi's allocations, and no single function dominates. In Redis, a
// decision reads and writes two records and checks four limits, and most of the time is Lua's
// interpreter loop. A decision that is sent alone costs several times as much as one in a batch,
// because every call has to set up the script and read the policy.
//
// # Growth
//
// The tests named GrowthOf check that ten times as many zones, routers or overrides cost no more
// than about ten times as much. Their rounds alternate between the two cases.
package bench
