package admin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/internal/zonewide"
)

// The sheet is the one key that has a zone's zone-wide overrides; package zonewide describes it.
// The editor presents it as records, so that these overrides stack, lift and import as a client's do.
// Such a record's ID is a client, followed by a space and a path or "shadow" if it is about that:
//
//	all    all shadow    all /search*    plan:pro    range:203.0.113.0/24    ip:192.0.2.1 /export
//
// The stack of "all shadow" holds exemptions.
const shadowTopic = "shadow"

// Every replica reads the whole sheet after each change, so it is bounded. Each kind has its own bound,
// so that a long list of ranges leaves room to close a path. The depth of a stack bounds the other kinds.
const (
	maxRanges      = 5000
	maxClosedPaths = 500
	maxRangeBytes  = 1 << 20
)

// maxSheetAttempts is how many other writers can come first.
const maxSheetAttempts = 200

// recordID returns the ID of the record that holds this override of a client.
func recordID(client string, o Override) (string, error) {
	switch {
	case o.Shadow:
		return client + " " + shadowTopic, nil
	case o.Path != "":
		pattern, err := parsePath(o.Path)
		return client + " " + pattern.Text, err
	}
	return client, nil
}

func isOnSheet(id string) bool { return strings.Contains(id, " ") || isGroup(id) }

// A sheet is what the key held when it was read.
type sheet struct {
	now     int64
	stacks  map[string][]*redisstore.Override // by the record's ID
	unknown []string
	version string
}

func (e *editor) readSheet() (*sheet, error) {
	reply, err := e.runOne(zonewide.ReadScript, zonewide.KeyName)
	if err != nil {
		return nil, err
	}
	found := zonewide.Parse(reply)
	s := &sheet{now: found.Now, stacks: map[string][]*redisstore.Override{}, unknown: found.Unknown, version: found.Version}
	for _, o := range found.Overrides {
		id := o.Client
		if o.Shadow {
			id += " " + shadowTopic
		} else if o.Path != "" {
			id += " " + o.Path
		}
		s.stacks[id] = append(s.stacks[id], &redisstore.Override{
			Block: o.Block, Unlimited: o.Shadow, Limit: o.Limit, Size: o.Size, Expires: o.Expires, Note: o.Note,
		})
	}
	return s, nil
}

func (s *sheet) record(id string) *clientRecord {
	return &clientRecord{Client: id, Now: s.now, Overrides: s.stacks[id]}
}

// ids returns those of the sheet's records, the widest first: everyone's, the plans', closed paths, and ranges.
func (s *sheet) ids() []string {
	rank := func(id string) int {
		return slices.Index([]bool{
			strings.HasPrefix(id, zonewide.Everyone), strings.HasPrefix(id, zonewide.PlanPrefix), strings.Contains(id, " "), true,
		}, true)
	}
	ids := slices.Sorted(maps.Keys(s.stacks))
	slices.SortStableFunc(ids, func(a, b string) int { return rank(a) - rank(b) })
	return ids
}

func (s *sheet) overrides() []Override {
	var all []Override
	for _, id := range s.ids() {
		all = append(all, overridesOf(s.record(id))...)
	}
	return all
}

// lines returns the sheet's overrides as the proxies read them.
func (s *sheet) lines() []*zonewide.Override {
	var lines []*zonewide.Override
	for _, id := range s.ids() {
		client, topic, _ := strings.Cut(id, " ")
		for _, o := range s.live(s.stacks[id]) {
			line := &zonewide.Override{Expires: o.Expires, Client: client, Block: o.Block, Shadow: o.Unlimited, Limit: o.Limit, Size: o.Size, Note: o.Note}
			if o.Block {
				line.Path = topic
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func (s *sheet) live(stack []*redisstore.Override) []*redisstore.Override {
	return slices.DeleteFunc(slices.Clone(stack), func(o *redisstore.Override) bool { return o.Expires <= s.now })
}

// has reports whether a record's overrides are those of a stack that have not expired.
func (s *sheet) has(id string, stack []*redisstore.Override) bool {
	return slices.EqualFunc(s.stacks[id], s.live(stack), func(a, b *redisstore.Override) bool { return *a == *b })
}

// encode returns the sheet's lines, and when the last of them expires. It fails if they are too many.
func (s *sheet) encode() (string, int64, error) {
	var text strings.Builder
	ranges, rangeBytes, paths, last := 0, 0, 0, int64(0)
	for _, o := range s.lines() {
		line := zonewide.Line(o) + "\n"
		text.WriteString(line)
		last = max(last, o.Expires)
		if o.Path != "" {
			paths++
		} else if strings.HasPrefix(o.Client, RangePrefix) {
			ranges, rangeBytes = ranges+1, rangeBytes+len(line)
		}
	}
	for _, line := range s.unknown {
		digits, _, _ := strings.Cut(line, "\t")
		if expires, _ := strconv.ParseInt(digits, 10, 64); expires > s.now {
			text.WriteString(line + "\n")
			last = max(last, expires)
		}
	}
	switch {
	case ranges > maxRanges:
		return "", 0, errors.New("a zone can have up to 5,000 blocks of ranges; lift some first, or block wider ranges")
	case paths > maxClosedPaths:
		return "", 0, fmt.Errorf("a zone can have up to %d closed paths; lift some first, or use a pattern with *", maxClosedPaths)
	case rangeBytes > maxRangeBytes:
		return "", 0, errors.New("a zone's blocks of ranges can take up to 1 MiB; lift some first, or shorten their notes")
	}
	return text.String(), last, nil
}

// swapOnSheet is swap for records of the sheet. It writes them in one step.
func (e *editor) swapOnSheet(changes []*change) []outcome {
	failed := func(err error) []outcome { return slices.Repeat([]outcome{{err: err}}, len(changes)) }
	for attempt := range maxSheetAttempts {
		s, err := e.readSheet()
		if err != nil {
			return failed(notMade{err})
		}
		outcomes := s.apply(changes)
		if !slices.ContainsFunc(outcomes, func(o outcome) bool { return o.written }) {
			return outcomes
		}
		text, last, err := s.encode()
		if err != nil {
			return failed(notMade{err})
		}
		reply, err := e.runOne(swapSheetScript, zonewide.KeyName, s.version, text+rand.Text(), strconv.FormatInt(last, 10))
		if err != nil {
			return failed(err)
		}
		if reply == "written" {
			return outcomes
		}
		time.Sleep(mathrand.N(time.Duration(min(attempt+1, 20)) * time.Millisecond))
	}
	return failed(notMade{errors.New("someone else keeps changing this zone's overrides")})
}

func (s *sheet) apply(changes []*change) []outcome {
	outcomes := make([]outcome, len(changes))
	for i, c := range changes {
		switch id := c.from.Client; {
		case s.has(id, c.to):
		case s.has(id, c.from.Overrides):
			s.stacks[id], outcomes[i].written = c.to, true
		default:
			outcomes[i].found = s.record(id)
		}
	}
	return outcomes
}

// swapSheetScript replaces the sheet, if it still has the version that was read.
//
//	KEYS  the sheet
//	ARGV  the time, that version, the new value, and when it expires
var swapSheetScript = redisstore.RecordScript(`
local stored, version = redis.call('GET', KEYS[1]) or '', ARGV[2]
if stored ~= version and sub(stored, -#version - 1) ~= '\n' .. version then return 'changed' end
saveRecord(KEYS[1], ARGV[3], tonumber(ARGV[4]))
return 'written'
`)
