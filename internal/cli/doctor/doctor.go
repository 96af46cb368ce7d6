// Package doctor checks that a Redis is set up correctly for the proxies.
package doctor

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
)

// Check runs every check. It also returns an error if one of them has found a problem.
func Check(r *live.Redis) (Findings, error) {
	d := &doctor{Redis: r}
	// A new source makes Redis load the script, as it must after a restart.
	ping := redisconn.NewScript("return 'ok' -- " + rand.Text())
	if _, err := d.run(ping, r.Config.Prefix+":probe"); err != nil {
		return Findings{failure("connection", err)}, err
	}
	d.checkAll(ping)
	if n := d.findings.count(findingProblem); n > 0 {
		return d.findings, fmt.Errorf("found %s", display.Plural(n, "problem"))
	}
	return d.findings, nil
}

// A doctor does everything through scripts. So it reaches each server the way the
// proxies do, and needs no more rights than they have, except for INFO.
type doctor struct {
	*live.Redis
	findings Findings
}

var (
	// rightsScript runs every command that the proxies' scripts do, except TIME.
	rightsScript = redisconn.NewScript(`
redis.call('SET', KEYS[1], 'doctor', 'PX', 1000)
redis.call('GET', KEYS[1])
redis.call('PTTL', KEYS[1])
redis.call('DEL', KEYS[1])
return ''`)
	timeScript = redisconn.NewScript(`local now = redis.call('TIME') return string.format('%d', now[1] * 1000000 + now[2])`)
	infoScript = redisconn.NewScript(`return redis.call('INFO')`)
)

func (d *doctor) run(script *redisconn.Script, keys ...string) (string, error) {
	reply := d.Conn.Run(time.Now().Add(d.Config.Timeout), []redisconn.Call{{Script: script, Keys: keys}})[0]
	return reply.Value, reply.Err
}

// runOnEach runs script once for each key, and returns the first error.
func (d *doctor) runOnEach(script *redisconn.Script, keys []string) error {
	var calls []redisconn.Call
	for _, key := range keys {
		calls = append(calls, redisconn.Call{Script: script, Keys: []string{key}})
	}
	for _, reply := range d.Conn.Run(time.Now().Add(d.Config.Timeout), calls) {
		if reply.Err != nil {
			return reply.Err
		}
	}
	return nil
}

func (d *doctor) checkAll(ping *redisconn.Script) {
	d.findings = Findings{{Check: "connection", Status: findingOK, Detail: d.Config.String() + " loads and runs scripts"}}
	clocks := map[string]time.Duration{}
	shards, shardingErr := d.findSharding()
	for _, server := range slices.Sorted(maps.Keys(shards.keys)) {
		found := d.checkServer(shards.keys[server], ping, func(ahead time.Duration) { clocks[strings.TrimSpace("Redis "+server)] = ahead })
		for _, f := range found {
			f.Server = server
			d.findings = append(d.findings, f)
		}
	}

	// Without a connection or the rights, these would only repeat that problem.
	if !d.findings.hasProblem("connection") && !d.findings.hasProblem("rights") {
		if shardingErr != nil {
			d.findings = append(d.findings, failure("sharding", shardingErr))
		} else if d.Config.Topology != redisconn.Cluster {
			d.findings = append(d.findings, judgeSharding(shards))
		}
		config := *d.Config
		config.Sharded = config.Sharded || shards.proxied
		d.findings = append(d.findings, d.checkDecision(config))
		d.findings = append(d.findings, d.checkConfigs()...)
	}

	zones, err := d.Zones()
	for _, z := range zones {
		for process, ahead := range z.Clocks {
			clocks["replica "+process] = ahead
		}
	}
	d.findings = append(d.findings, judgeClocks(clocks, d.Config.ProxyClock))
	if err != nil {
		d.findings = append(d.findings, Finding{Check: "zones", Status: findingProblem, Detail: err.Error()})
		return
	}
	d.findings = append(d.findings, judgeZones(zones, d.NoZones()))
}

// checkServer checks the server that holds key, and calls sawClock with how far
// its clock is ahead of ours.
func (d *doctor) checkServer(key string, ping *redisconn.Script, sawClock func(time.Duration)) Findings {
	var trips []time.Duration
	for deadline := time.Now().Add(time.Second); len(trips) < 3 || len(trips) < 21 && time.Now().Before(deadline); {
		start := time.Now()
		if _, err := d.run(ping, key); err != nil {
			return Findings{failure("connection", err)}
		}
		trips = append(trips, time.Since(start))
	}
	found := Findings{judgeLatency(trips)}

	rights := Finding{Check: "rights", Status: findingOK, Detail: "scripts can read and write under " + d.Config.Prefix + ":"}
	if _, err := d.run(rightsScript, key); err != nil {
		rights = failure("rights", err)
	}
	found = append(found, rights)

	start := time.Now()
	text, err := d.run(timeScript, key)
	if micros, parseErr := strconv.ParseInt(text, 10, 64); err == nil && parseErr == nil {
		sawClock(time.UnixMicro(micros).Sub(start.Add(time.Since(start) / 2)))
	} else if err != nil && !d.Config.ProxyClock {
		found = append(found, Finding{
			Check: "rights", Status: findingProblem, Detail: "scripts cannot use TIME: " + errors.Unwrap(err).Error(),
			Fix: "allow TIME (ACL +time), or set clock proxy in every zone and pass --clock proxy here",
		})
	}

	if text, err = d.run(infoScript, key); err != nil {
		const detail = "this login cannot run INFO in a script, so this was not checked; the proxies do not need INFO"
		const orGrant = ", or run doctor with a login that has +info"
		return append(found,
			Finding{Check: "version", Status: findingUnknown, Detail: detail, Fix: "check that the server is Redis 6.2 or later" + orGrant},
			Finding{Check: "eviction", Status: findingUnknown, Detail: detail, Fix: "check that maxmemory-policy is noeviction" + orGrant},
		)
	}
	info := parseInfo(text)
	return append(found, judgeVersion(info), judgeEviction(info))
}

func parseInfo(text string) map[string]string {
	info := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info
}
