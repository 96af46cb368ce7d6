// Package report writes to Redis what the CLI shows: the policies that replicas
// run, and the traffic of each minute and hour. Package core/admin/usage reads them.
//
// Every key holds one string, which a script rewrites with one SET, so that no key
// is ever without an expiry. A key's name ends in the version of its format:
//
//	<prefix>:zones:v1                              a list of the zones' names
//	<prefix>:<zone>:replicas:v1                    a list of replicas and their policies
//	<prefix>:<zone><list>:usage:<hour>:v1          the heaviest clients or routes: list.go
//	<prefix>:<zone><list>:minute:<minute>:v1       the same for a minute
//	<prefix>:<zone>:@refusals:minute:<minute>:v1   who was refused, and why: refusals.go
//	<prefix>:<zone>:@minutes:usage:<hour>:v1       the totals and the demand of 60 minutes: totals.go
//	<prefix>:<zone>:@refused:clients:<quarter>:v1  how many clients were refused, or with @shed, shed: sketch.go
//	<prefix>:invalid:v1                            a list of replicas and their invalid configs: invalid.go
//
// Minutes, quarters and hours are counted from the Unix epoch. Replicas of 11a4921 write only the
// first two keys, and the hour's lists of requests.
package report

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/internal/backend"
	"github.com/peakquota/peakquota/core/internal/panics"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
)

// Retention is how long Redis keeps an hour's usage, and knows a zone that no
// replica runs.
const Retention = 8 * 24 * time.Hour

// MinuteRetention is how far back a period can be told by the minute.
const MinuteRetention = 2 * time.Hour

const (
	reportEvery = 5 * time.Second
	retryEvery  = time.Second     // while Redis fails
	extraWait   = 2 * time.Second // added to the zone's timeout: no request waits for a report

	// callsAtOnce keeps a long report, as after an outage, from holding up the decisions.
	callsAtOnce = 6
)

// A Reporter announces one policy of this process and reports its usage.
type Reporter struct {
	conn    redisconn.Conn
	config  *redisconn.Config
	zone    string
	warn    func(error)
	enabled bool

	tally *tally

	reportMu sync.Mutex // one report at a time; guards the rest
	collect  func()
	presence presence
	timer    *time.Timer
	warned   map[string]bool
	closed   bool
}

// New returns a Reporter for p, which must have a Redis.
//
// Faults that concern reports alone, such as a missing right, go to warn, once
// for each cause. Outages do not: the store reports those.
func New(p *policy.Policy, conn redisconn.Conn, warn func(error)) *Reporter {
	return &Reporter{
		conn:     conn,
		config:   p.Redis,
		zone:     p.Zone,
		warn:     warn,
		enabled:  p.Usage,
		tally:    newTally(p.Redis.Prefix, p.Zone),
		collect:  func() {},
		presence: newPresence(p),
		warned:   map[string]bool{},
	}
}

// Start publishes the policy as soon as Redis answers, and keeps reporting until
// Close. Before each report it calls collect, to have the latest requests added.
// It does not wait for Redis.
func (r *Reporter) Start(collect func()) {
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	r.collect = collect
	r.timer = time.AfterFunc(0, func() { r.tick() })
}

// Add counts requests, which are in the order of their decisions. It never waits for Redis.
func (r *Reporter) Add(requests []*Request) {
	if r.enabled && len(requests) > 0 {
		r.tally.addRequests(requests)
	}
}

// AddWork counts the backend's time.
func (r *Reporter) AddWork(work []*backend.Work) {
	if r.enabled {
		r.tally.addWork(work)
	}
}

// AddDemand notes the workers that this replica's traffic has needed for a while, and those that the
// backend is known to have.
func (r *Reporter) AddDemand(from, to time.Time, demand, workers float64) {
	if r.enabled {
		r.tally.addDemand(from.UnixMilli(), to.UnixMilli(), demand, workers)
	}
}

// Close sends a last report and withdraws this replica. It waits for Redis, for
// a few seconds at most.
func (r *Reporter) Close() {
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	if r.closed {
		return
	}
	r.closed = true
	if r.timer != nil {
		r.timer.Stop()
	}
	r.collect()
	r.warnOnce(r.send(append(r.tally.drain(time.Now()), r.presence.withdrawal())))
}

func (r *Reporter) tick() {
	defer panics.Survive()
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	if r.closed {
		return
	}
	r.collect()
	err := r.report(time.Now())
	r.warnOnce(err)
	if err != nil {
		r.timer.Reset(retryEvery)
		return
	}
	r.timer.Reset(reportEvery)
}

// report sends a heartbeat and then the usage. Usage is sent only once, because
// a call that failed may have run. The heartbeat is safe to repeat and goes first,
// so that during an outage the counts stay in memory.
func (r *Reporter) report(now time.Time) error {
	if err := r.announce(now); err != nil {
		return err
	}
	return r.send(r.tally.drain(now))
}

// send sends a few calls at a time. After an error it sends the rest at once, so that an outage costs only one more wait.
func (r *Reporter) send(calls []redisconn.Call) error {
	for len(calls) > callsAtOnce {
		if _, err := r.run(calls[:callsAtOnce]); err != nil {
			_, _ = r.run(calls[callsAtOnce:]) // The first error is the one to report.
			return err
		}
		calls = calls[callsAtOnce:]
	}
	_, err := r.run(calls)
	return err
}

func (r *Reporter) run(calls []redisconn.Call) ([]string, error) {
	return Run(r.conn, r.config.Timeout+extraWait, calls)
}

// Run returns the calls' values, or the first of their errors.
func Run(conn redisconn.Conn, wait time.Duration, calls []redisconn.Call) ([]string, error) {
	if len(calls) == 0 {
		return nil, nil
	}
	replies := conn.Run(time.Now().Add(wait), calls)
	values := make([]string, len(replies))
	for i := 0; i < len(replies); i++ {
		if replies[i].Err != nil {
			return nil, replies[i].Err
		}
		values[i] = replies[i].Value
	}
	return values, nil
}

// reportFaults are the errors that can stop reports while decisions still work: a
// missing right (as Redis 7 and 6 word it), and another program's key.
var reportFaults = []string{"NOPERM", "ACL failure", "user executing the script", "WRONGTYPE"}

// warnOnce warns of a report's error, once for each cause.
func (r *Reporter) warnOnce(err error) {
	if err == nil {
		return
	}
	for _, cause := range reportFaults {
		if !strings.Contains(err.Error(), cause) {
			continue
		}
		if !r.warned[cause] {
			r.warned[cause] = true
			r.warn(fmt.Errorf("cannot report the policy and usage of zone %s to Redis: %w", r.zone, err))
		}
		return
	}
}
