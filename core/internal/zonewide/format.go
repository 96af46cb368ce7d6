// Package zonewide has the overrides that no client's record can hold: sizes for everyone or for
// a plan, shadow mode, blocked ranges and closed paths. One key holds all of a zone's. Package
// admin writes it, and package blocks keeps a copy in each process.
//
// Times are Unix milliseconds.
package zonewide

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/redisconn"
)

// KeyName follows a zone's prefix. The value has a line for each override, with tabs between
// the fields, and ends with a word that every change replaces:
//
//	<expires> <client> <block, shadow or LIMIT=N> <path> <note>
//
// A client's overrides stand newest first.
const KeyName = "overrides:zone:v1"

// Beside one client, an override can be for these.
const (
	Everyone    = "all"
	PlanPrefix  = "plan:"
	RangePrefix = "range:"
)

// An Override is one line. It has one of Block, Shadow and Limit.
type Override struct {
	Expires       int64
	Client        string
	Block, Shadow bool
	Limit         string
	Size          int64
	Path          string // a pattern in its canonical spelling, if a block concerns only that
	Note          string

	id string // its line without the note, if it was parsed
}

// ReadScript is for redisstore.ReadEach. It returns the time on a line of its own, and then the value.
var ReadScript = redisconn.NewScript(`
local now = ARGV[1]
if now == '' then
  local time = redis.call('TIME')
  now = string.format('%d', time[1] * 1000 + math.floor(time[2] / 1000))
end
return now .. '\n' .. (redis.call('GET', KEYS[1]) or '')`)

// A Reading is what ReadScript has found.
type Reading struct {
	Now       int64
	Overrides []*Override // those that have not expired
	Unknown   []string    // the lines that only a later release can read
	Version   string      // the last word
}

var linePattern = regexp.MustCompile(`^(\d+)\t(all|(?:plan|range|ip|key):\S+)\t(block|shadow|([^\s=]+)=(\d+))\t(/[^\t]*|)\t([^\t]*)$`)

// Parse takes the reply of ReadScript.
func Parse(reply string) *Reading {
	clock, value, _ := strings.Cut(reply, "\n")
	lines := strings.Split(value, "\n")
	r := &Reading{Now: number(clock), Version: lines[len(lines)-1]}
	for _, line := range lines[:len(lines)-1] {
		if o := parseLine(line); o == nil {
			r.Unknown = append(r.Unknown, line)
		} else if o.Expires > r.Now {
			r.Overrides = append(r.Overrides, o)
		}
	}
	return r
}

func parseLine(line string) *Override {
	f := linePattern.FindStringSubmatch(line)
	if f == nil {
		return nil
	}
	return &Override{
		Expires: number(f[1]), Client: f[2], Block: f[3] == "block", Shadow: f[3] == "shadow",
		Limit: f[4], Size: number(f[5]), Path: f[6], Note: f[7], id: line[:len(line)-len(f[7])],
	}
}

func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

// Line writes an override as Parse reads it.
func Line(o *Override) string {
	return strings.Join([]string{strconv.FormatInt(o.Expires, 10), o.Client, Action(o), o.Path, o.Note}, "\t")
}

// Action returns "block", "shadow" or "LIMIT=N".
func Action(o *Override) string {
	if o.Block {
		return "block"
	}
	if o.Shadow {
		return "shadow"
	}
	return o.Limit + "=" + strconv.FormatInt(o.Size, 10)
}
