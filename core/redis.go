package core

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
)

// maxClaimsPerCall keeps Redis from being busy with one script for long. It fits a byte.
const maxClaimsPerCall = 128

var (
	errUnavailable = errors.New("redis is failing")
	errBacklog     = errors.New("too many requests are waiting for Redis")
	errReply       = errors.New("redis sent a reply that is not the script's")
	errClock       = errors.New("redis's clock is far from where it just was")
	errUnreadable  = errors.New("a client's key holds something other than a record")
	errNewer       = errors.New("a client's record was written by a later release")
)

// recordFaults are the scripts' words for a record that they cannot read.
var recordFaults = map[string]error{"unreadable": errUnreadable, "newer": errNewer}

// A redisStore is the store of one engine in Redis.
type redisStore struct {
	skew int64 // atomic; Redis's clock less ours, when that is far enough to matter

	selector *selector
	calendar *calendar
	clock    func() time.Time
	link     *link
	config   *redisconn.Config
	prefix   string // of every client's key
	sole     *lane  // nil on Cluster

	afterCall func([]*claim) // if set, gets a batch before its requests do

	mu    sync.Mutex
	lanes map[string]*lane // on Cluster, by shard
}

func newRedisStore(zone string, to *link, selections *selector, times *calendar, clock func() time.Time) *redisStore {
	s := &redisStore{
		selector: selections,
		calendar: times,
		clock:    clock,
		link:     to,
		config:   to.config,
		prefix:   to.config.Prefix + ":" + zone + ":",
		lanes:    map[string]*lane{},
	}
	if s.config.Topology != redisconn.Cluster {
		s.sole = &lane{breaker: to.breaker("")}
		s.sole.pacer = newPacer(s.sole, s.config.Timeout)
	}
	return s
}

// timeArg is ARGV[1] of every script.
func timeArg(c *redisconn.Config, now int64) string {
	if c.ProxyClock {
		return strconv.FormatInt(now, 10)
	}
	return ""
}

// exchange sends claims to Redis in one round trip and fills in its answers. It
// returns a fault of Redis as a whole, if it met one.
func exchange(s *redisStore, claims []*claim, deadline time.Time) error {
	late, err := tryExchange(s, claims, deadline)
	if late != nil {
		// Nothing ran for these, and now we know what time it is there.
		late, err = tryExchange(s, late, deadline)
		fail(late, errClock)
	}
	return err
}

// tryExchange is one attempt at an exchange. It also returns the claims for which Redis's
// time was outside the phases it was sent.
func tryExchange(s *redisStore, claims []*claim, deadline time.Time) ([]*claim, error) {
	now := s.clock().UnixMilli()
	guess := now + atomic.LoadInt64(&s.skew)
	view := around(s.calendar, guess)
	likely := phaseOf(view, guess)
	perCall := maxClaimsPerCall
	if s.sole == nil {
		perCall = 1 // Their keys are in different slots.
	}
	var calls []redisconn.Call
	var shortcuts []*shortcut
	for i := 0; i < len(claims); i += perCall {
		short := shortcutFor(claims[i], likely)
		calls = append(calls, encodeCall(s, leading(claims[i:], perCall), view, short, now))
		shortcuts = append(shortcuts, short)
	}

	var late []*claim
	var fault error
	for i, reply := range s.link.conn.Run(deadline, calls) {
		carried := leading(claims[i*perCall:], perCall)
		err := reply.Err
		if err == nil && carried[0].mode != giveBack {
			err = decodeReply(s, carried, shortcuts[i].expand.Replace(reply.Value), view, now)
		}
		if err == nil {
			continue
		}
		if errors.Is(err, errClock) {
			late = append(late, carried...)
		} else {
			fail(carried, err)
			fault = err
		}
	}
	return late, fault
}

func leading(claims []*claim, n int) []*claim {
	if len(claims) > n {
		return claims[:n]
	}
	return claims
}

func fail(claims []*claim, err error) {
	for _, c := range claims {
		c.err = err
		c.values = nil
	}
}

func encodeCall(s *redisStore, claims []*claim, view *outlook, short *shortcut, now int64) redisconn.Call {
	if claims[0].mode == giveBack {
		return s.encodeGiveBack(claims[0], now)
	}
	keys, prefix := make([]string, 0, len(claims)), s.prefix
	runs, wire, from := "", claims[0].selection.wire[claims[0].mode], 0
	for i, c := range claims {
		if next := c.selection.wire[c.mode]; next != wire {
			runs += string([]byte{byte(i - from)}) + wire
			wire = next
			from = i
		}
		for _, client := range c.clients {
			keys = append(keys, prefix+client)
		}
	}
	runs += string([]byte{byte(len(claims) - from)}) + wire
	args := append([]string{timeArg(s.config, now), runs, short.times}, view.wire...)
	return redisconn.Call{Script: short.script, Keys: keys, Args: args}
}

// decodeReply hands each claim its line of the script's reply.
func decodeReply(s *redisStore, claims []*claim, reply string, view *outlook, local int64) error {
	fields := strings.Split(reply, "\t")
	now, err := strconv.ParseInt(fields[0], 10, 64)
	current := phaseOf(view, now)
	if err == nil && current == nil {
		atomic.StoreInt64(&s.skew, now-local)
		return errClock
	}
	if fields = fields[1:]; err != nil || len(fields) != fieldCount*len(claims) {
		return errReply
	}
	var known *selection
	policies := ""
	for _, c := range claims {
		c.now = now
		c.phase = current
		if c.selection != known {
			known = c.selection
			policies = plainLayout(c).policies
		}
		if fields[tagField] != "" {
			fields[policyField] = policies
			c.values = fields[:fieldCount]
		} else if !readAnswers(s, c, fields[0]) {
			return errReply
		}
		fields = fields[fieldCount:]
	}
	return nil
}

// readAnswers reads the line of a claim that is not plain, and reports whether it could.
func readAnswers(s *redisStore, c *claim, line string) bool {
	if fault := recordFaults[line]; fault != nil {
		s.reportRecord(c, fault)
		return true
	}
	c.answers = make([]answer, len(c.selection.limits))
	var numbers []any
	for i := range c.answers {
		a := &c.answers[i]
		numbers = append(numbers, &a.state, &a.size, &a.remaining, &a.at)
	}
	_, err := fmt.Sscan(line, numbers...)
	return err == nil
}

// reportRecord fails a claim whose record could not be read. Redis itself is well.
func (s *redisStore) reportRecord(c *claim, fault error) {
	c.err = fault
	mend := "delete the key, or give peakquota a prefix that nothing else uses"
	if errors.Is(fault, errNewer) {
		mend = "upgrade this proxy"
	}
	s.link.warnOnce("cannot read a record; on_error applies to its client", fault, s.prefix+strings.Join(c.clients, " or "+s.prefix), mend)
}
