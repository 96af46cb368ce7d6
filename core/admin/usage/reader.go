// Package usage reads what the proxies report to Redis: the policies that they run, their
// shares of a capacity, and the traffic of each minute and hour.
//
// Like package admin, it is a part of the CLI and can change in any release.
package usage

import (
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/internal/report"
	"github.com/peakquota/peakquota/core/redisconn"
)

// Retention is how long Redis keeps an hour's usage, and knows a zone that no replica runs.
const Retention = report.Retention

// MinuteRetention is how far back a period can be told by the minute.
const MinuteRetention = report.MinuteRetention

// A Reader reads what the proxies have reported, and changes nothing.
type Reader struct {
	conn   redisconn.Conn
	config *redisconn.Config
}

// NewReader reads under config's prefix, and waits for config's timeout.
func NewReader(config *redisconn.Config, conn redisconn.Conn) *Reader {
	return &Reader{conn: conn, config: config}
}

// A Publication is one policy as one process runs it. A process has several for
// a zone if its routes configure the zone differently.
type Publication struct {
	Policy  string        // for policy.Decode
	Process string        // "<host>/<pid>"
	Started time.Time     // by the process's clock
	Ahead   time.Duration // how far that clock is ahead of the reader's

	IgnoresZoneWide bool // it runs a release without zone-wide overrides
}

// A Presence is what Redis knows of a zone's replicas.
type Presence struct {
	Live []Publication

	// Last is the policy that was published last, at LastSeen. It is empty if
	// the zone is unknown.
	Last     string
	LastSeen time.Time
}

// Zones returns the names of the zones published within Retention, sorted.
func (r *Reader) Zones() ([]string, error) {
	items, err := r.readList(report.ZonesKey(r.config.Prefix))
	if err != nil {
		return nil, err
	}
	names := make([]string, 0, len(items))
	for name := range items {
		names = append(names, name)
	}
	sort.Strings(names)
	return names, nil
}

// Presence returns the replicas of a zone, in no order.
func (r *Reader) Presence(zone string) (*Presence, error) {
	key := report.ReplicasKey(r.config.Prefix, zone)
	items, err := r.readList(key)
	if err != nil {
		return nil, err
	}
	presence := &Presence{}
	for name, it := range items {
		if name == report.LastItem {
			presence.Last = it.value
			presence.LastSeen = it.expiry.Add(-Retention)
		}
		if !strings.HasPrefix(name, report.ReplicaItem) {
			continue
		}
		var digest, process string
		var started, clock int64
		_, err := fmt.Sscanf(it.value, "%s %d %d %q", &digest, &started, &clock, &process)
		published, ok := items[report.PolicyItem+digest]
		if err != nil || !ok {
			return nil, damaged(key)
		}
		presence.Live = append(presence.Live, Publication{
			Policy:  published.value,
			Process: process,
			Started: time.UnixMilli(started),
			Ahead:   time.UnixMilli(clock).Sub(it.expiry.Add(-report.LiveFor)),

			IgnoresZoneWide: !strings.Contains(it.value, `" `+report.ZoneWideWord),
		})
	}
	return presence, nil
}

// An item is one line of a list, as package report writes it.
type item struct {
	expiry time.Time // by the reader's clock
	value  string
}

func (r *Reader) readList(key string) (map[string]item, error) {
	texts, err := report.Run(r.conn, r.config.Timeout, []redisconn.Call{{Script: report.ReadListScript, Keys: []string{key}}})
	if err != nil {
		return nil, err
	}
	now := time.Now()
	items := map[string]item{}
	for _, line := range lines(texts[0]) {
		fields := strings.SplitN(line, " ", 3)
		left, err := strconv.ParseInt(fields[0], 10, 64)
		if err != nil || len(fields) != 3 {
			return nil, damaged(key)
		}
		items[fields[1]] = item{expiry: now.Add(time.Duration(left) * time.Millisecond), value: fields[2]}
	}
	return items, nil
}

// read passes the text of each key to parse, which reports whether it could read it. A key that is missing has
// the text "". With "totals" as the part, a list has only its first line.
func (r *Reader) read(keys []string, part string, parse func(i int, text string) bool) error {
	calls := make([]redisconn.Call, len(keys))
	for i, key := range keys {
		calls[i] = redisconn.Call{Script: report.ReadScript, Keys: []string{key}, Args: []string{part}}
	}
	i := 0
	for some := range slices.Chunk(calls, readsAtOnce) {
		texts, err := report.Run(r.conn, r.config.Timeout, some)
		if err != nil {
			return err
		}
		for _, text := range texts {
			if !parse(i, text) {
				return damaged(keys[i])
			}
			i++
		}
	}
	return nil
}

// readsAtOnce keeps a long period from holding up the proxies' calls.
const readsAtOnce = 64

// steps returns the starts of the minutes or hours from the one that holds from to the one that holds to.
func steps(from, to time.Time, step time.Duration) []time.Time {
	var starts []time.Time
	for start := from.Truncate(step); !start.After(to); start = start.Add(step) {
		starts = append(starts, start)
	}
	return starts
}

func (r *Reader) hourKeys(list string, starts []time.Time) []string {
	return r.keys(report.HourKey, list, starts, time.Hour)
}

func (r *Reader) minuteKeys(list string, starts []time.Time) []string {
	return r.keys(report.MinuteKey, list, starts, time.Minute)
}

func (r *Reader) keys(name func(prefix, list string, number int64) string, list string, starts []time.Time, step time.Duration) []string {
	keys := make([]string, len(starts))
	for i, start := range starts {
		keys[i] = name(r.config.Prefix, list, start.UnixMilli()/step.Milliseconds())
	}
	return keys
}

// numbers reads whole numbers with spaces between them.
func numbers(text string) ([]int64, bool) {
	var all []int64
	for _, field := range strings.Fields(text) {
		n, err := strconv.ParseInt(field, 10, 64)
		if err != nil || n < 0 {
			return nil, false
		}
		all = append(all, n)
	}
	return all, true
}

func lines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

func damaged(key string) error {
	return fmt.Errorf("the Redis key %s holds something that peakquota did not write; delete that key", key)
}
