package report

import (
	"strconv"

	"github.com/peakquota/peakquota/core/redisconn"
)

// How many minutes after its start an hour and a minute expire. A period of two hours
// can touch 121 minutes.
const (
	hourKept   = 8 * 24 * hourMinutes
	minuteKept = 2*hourMinutes + 2
)

// A ledger holds all that a zone has counted and not yet reported.
type ledger struct {
	prefix, zone string

	hours, minutes map[string]*backlog // by list
	refusals       map[string]*backlog // by reason
	totals         *totals
	refused, shed  *sketches
}

func newLedger(prefix, zone string) *ledger {
	return &ledger{
		prefix: prefix, zone: zone,
		hours: map[string]*backlog{}, minutes: map[string]*backlog{}, refusals: map[string]*backlog{},
		totals: newTotals(), refused: newSketches(), shed: newSketches(),
	}
}

// enter adds a buffer.
func (l *ledger) enter(b *buffer) {
	for list, c := range b.lists {
		if l.hours[list] == nil {
			l.hours[list] = &backlog{step: hourMinutes, kept: hourKept, reported: reportClients}
			l.minutes[list] = &backlog{step: 1, kept: minuteKept, reported: minuteClients}
		}
		l.hours[list].add(b.minute, c)
		l.minutes[list].add(b.minute, c)
	}
	for reason, c := range b.reasons {
		if l.refusals[reason] == nil {
			l.refusals[reason] = &backlog{step: 1, kept: minuteKept, reported: refusalClients}
		}
		l.refusals[reason].add(b.minute, c)
	}
	if len(b.lists) == 0 {
		return
	}
	requests, shed := counterOf(b.lists, RequestList), counterOf(b.lists, ShedList)
	l.totals.addCounts(b.minute, requests.total, shed.total, counterOf(b.lists, TimeList).total)
	if len(b.reasons) > 0 {
		l.refused.add(b.minute, requests.counts, shed.counts)
		l.shed.add(b.minute, shed.counts, nil)
	}
}

// A batch is the calls of one report.
type batch struct {
	now   int64
	calls []redisconn.Call
}

// add adds a call for a key that expires at the start of this minute, unless that has passed.
func (b *batch) add(script *redisconn.Script, key string, expires int64, args []string) {
	if ttl := expires*minuteMillis - b.now; ttl > 0 {
		b.calls = append(b.calls, redisconn.Call{Script: script, Keys: []string{key}, Args: append([]string{strconv.FormatInt(ttl, 10)}, args...)})
	}
}

// take removes one report's worth of counts. The finer figures go first, and are read last. So if a
// reader finds that they lack requests which the coarser ones have, those will not come.
func (l *ledger) take(now int64) []redisconn.Call {
	b, minute := &batch{now: now}, now/minuteMillis
	for reason, refusals := range l.refusals {
		for _, s := range refusals.take(minute) {
			b.add(refusalScript, MinuteKey(l.prefix, l.zone+Refusals, s.number), s.number+minuteKept, refusalArgs(reason, s))
		}
	}
	for list, minutes := range l.minutes {
		for _, s := range minutes.take(minute) {
			b.add(addScript, MinuteKey(l.prefix, l.zone+list, s.number), s.number+minuteKept, listArgs(s, minuteBytes(list)))
		}
	}
	l.refused.take(b, l.prefix, l.zone+RefusedClients)
	l.shed.take(b, l.prefix, l.zone+ShedList)
	l.totals.take(b, l.prefix, l.zone+Totals)
	for list, hours := range l.hours {
		for _, s := range hours.take(minute) {
			b.add(addScript, HourKey(l.prefix, l.zone+list, s.number), s.number*hourMinutes+hourKept, listArgs(s, hourBytes))
		}
	}
	return b.calls
}
