package traefikplugin

import (
	"sort"
	"time"

	"github.com/peakquota/peakquota/core"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/traefikplugin/internal/resp"
)

// While a middleware is invalid, the registry says so in Redis, where peakquota doctor reads it.
const (
	firstReportAfter = 500 * time.Millisecond // by when a reload has loaded the other middlewares
	reportEvery      = 5 * time.Second
)

// An invalidReport is the invalid middlewares that one Redis is told of.
type invalidReport struct {
	redis   *redisconn.Config
	configs []core.InvalidConfig
}

// startReporting starts the reports, unless they are under way. The caller holds the lock.
func (r *registry) startReporting() {
	if r.reporting {
		return
	}
	r.reporting = true
	if r.reportTimer == nil {
		r.reportTimer = time.AfterFunc(firstReportAfter, func() { r.report() })
	} else {
		r.reportTimer.Reset(firstReportAfter)
	}
}

// report sends one round of reports, and sets the timer for the next while one is needed.
func (r *registry) report() {
	err := contain(func() error {
		for _, due := range r.dueReports() {
			send(due)
		}
		return nil
	})
	if err != nil {
		logger.Error("reporting an invalid middleware failed", "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reporting = len(r.told) > 0 || len(r.invalidNames()) > 0
	if r.reporting {
		r.reportTimer.Reset(reportEvery)
	}
}

// send has a connection of its own, because an invalid middleware may have no zone. A failure
// needs no log line: the mistake is in the log already, and the next round tries again.
func send(report *invalidReport) {
	conn := resp.Dial(report.redis)
	defer conn.Close()
	_ = core.ReportInvalid(conn, report.redis.Prefix, report.configs)
}

// dueReports returns a report for each Redis that must hear of a mistake, and an empty
// one for each that has heard of one which is now gone.
func (r *registry) dueReports() map[string]*invalidReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := map[string]*invalidReport{}
	told := map[string]*redisconn.Config{}
	for _, name := range r.invalidNames() {
		m := r.byName[name]
		for id, redis := range r.whomToTell(m) {
			if due[id] == nil {
				due[id] = &invalidReport{redis: redis}
				told[id] = redis
			}
			due[id].configs = append(due[id].configs, core.InvalidConfig{Name: name, Error: m.mistake, KeepsLastValid: m.valid != nil})
		}
	}
	for id, redis := range r.told {
		if due[id] == nil {
			due[id] = &invalidReport{redis: redis}
		}
	}
	r.told = told
	return due
}

func (r *registry) invalidNames() []string {
	var names []string
	for name, m := range r.byName {
		if m.err != nil {
			names = append(names, name)
		}
	}
	sort.Strings(names)
	return names
}

// whomToTell returns the Redis that m runs on and the one that it names. If it has
// neither, it returns those of the other middlewares.
func (r *registry) whomToTell(m *middleware) map[string]*redisconn.Config {
	found := map[string]*redisconn.Config{}
	addRedis(found, m.namedRedis)
	addRedis(found, m.runningRedis())
	if len(found) == 0 {
		for _, other := range r.byName {
			addRedis(found, other.runningRedis())
		}
	}
	return found
}

// addRedis adds redis under the place that its keys are in, so that two logins make one report.
func addRedis(found map[string]*redisconn.Config, redis *redisconn.Config) {
	if redis != nil {
		found[redis.String()+" "+redis.Prefix] = redis
	}
}
