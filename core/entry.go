package core

import (
	"encoding/binary"

	"github.com/peakquota/peakquota/core/policy"
)

// exactWindow is the largest window that logs to the millisecond. A larger one
// rounds times up to a thousandth of its span, which bounds its log.
const exactWindow = 1000

// An entry is what one client has used of one limit. Its time never moves back,
// so a clock that does gains nothing.
type entry struct {
	tag     string
	expires int64
	at      int64 // of the last charge
	used    int64

	// A window logs its charges, oldest first, as pairs of varints: the units, and
	// the time to the next charge. The newest is not in the log yet: part is its
	// units, and span its distance from the oldest.
	//
	// A bucket has used part/span of a token on top of its whole ones.
	span, part int64
	log        []byte
}

// try brings an entry up to now and charges it, if there is room. It returns
//
//   - the units that were free, which is below zero if the limit has shrunk;
//   - when there will be more, or without room, when there will be enough;
//   - when all will be free.
//
// These are the algorithms. script_kinds.go has the same in Lua, and the tests hold
// the two equal.
func try(e *entry, t *term, now, cost int64) (int64, int64, int64) {
	switch t.kind {
	case policy.Window:
		return tryWindow(e, t, now, cost)
	case policy.Bucket:
		return tryBucket(e, t, now, cost)
	default:
		return tryQuota(e, t, now, cost)
	}
}

func tryWindow(e *entry, t *term, now, cost int64) (int64, int64, int64) {
	if e.at-e.span+t.span <= now {
		slide(e, now-t.span)
	}
	free := t.size - e.used
	if free < cost {
		logged := loggedAt(e, cost-free)
		return free, logged + t.span, e.at + t.span
	}

	stamp := now
	if t.grain > 1 {
		stamp = ceilDiv(now, t.grain) * t.grain
	}
	if stamp > e.at {
		if e.used > 0 {
			logNewest(e, stamp-e.at)
		}
		e.at = stamp
	}
	e.used += cost
	e.part += cost
	return free, e.at - e.span + t.span, e.at + t.span
}

// slide forgets a window's charges up to and including edge.
func slide(e *entry, edge int64) {
	if e.at <= edge {
		e.used, e.span, e.part = 0, 0, 0
		e.log = nil
		return
	}
	for e.at-e.span <= edge {
		units, gap, rest := nextCharge(e.log)
		e.used -= units
		e.span -= gap
		e.log = rest
	}
}

// loggedAt returns the time of a window's nth oldest unit.
func loggedAt(e *entry, n int64) int64 {
	at, log := e.at-e.span, e.log
	for n > 1 && len(log) > 0 {
		units, gap, rest := nextCharge(log)
		if units >= n {
			break
		}
		n -= units
		at += gap
		log = rest
	}
	return at
}

func nextCharge(log []byte) (int64, int64, []byte) {
	units, i := binary.Uvarint(log)
	gap, j := binary.Uvarint(log[i:])
	return int64(units), int64(gap), log[i+j:]
}

// logNewest moves a window's newest charge into its log, as another follows it.
func logNewest(e *entry, gap int64) {
	if cap(e.log)-len(e.log) < 2*binary.MaxVarintLen32 {
		// Grow by less than append would: logs are most of a client's memory.
		e.log = append(make([]byte, 0, len(e.log)+len(e.log)/8+16), e.log...)
	}
	e.log = binary.AppendUvarint(binary.AppendUvarint(e.log, uint64(e.part)), uint64(gap))
	e.span += gap
	e.part = 0
}

// maxDebt keeps a debt that is carried over to another span exact in Lua.
const maxDebt int64 = 1 << 52

// tryBucket counts a bucket's debt in tokens times its span, so that each
// millisecond pays off a whole number: its count.
//
// A larger burst may have run up more debt than this one holds. Forgiving that would
// refill the larger while both are in use, so it stands until it is paid off or expires.
func tryBucket(e *entry, t *term, now, cost int64) (int64, int64, int64) {
	debt := e.used*t.span + e.part
	if e.span != t.span && e.span > 0 {
		whole := e.used + ceilDiv(e.part, e.span)
		debt = lesser(whole, greater(t.size, maxDebt/t.span)) * t.span
	}
	if now > e.at {
		if now-e.at > debt/t.count {
			debt = 0
		} else {
			debt -= (now - e.at) * t.count
		}
		e.at = now
	}

	free := t.size - ceilDiv(debt, t.span)
	wanted := cost
	if free >= cost {
		debt += cost * t.span
		wanted = free - cost + 1
	}
	e.used, e.part, e.span = debt/t.span, debt%t.span, t.span
	more := lesser(e.at+ceilDiv(debt-(t.size-wanted)*t.span, t.count), policy.Forever)
	if free < 0 {
		return free, lesser(more, e.expires), e.expires
	}
	all := lesser(e.at+ceilDiv(debt, t.count), policy.Forever)
	return free, more, all
}

func tryQuota(e *entry, t *term, now, cost int64) (int64, int64, int64) {
	if e.at < t.start {
		e.used = 0
	}
	free, end := t.size-e.used, t.end
	if e.at >= t.end {
		end = e.expires // A faster clock has already begun the next period.
	}
	if free >= cost {
		e.used += cost
		e.at = greater(e.at, now)
	}
	return free, end, end
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// Yaegi has neither min nor max.

func lesser(a, b int64) int64 {
	if a < b {
		return a
	}
	return b
}

func greater(a, b int64) int64 {
	if a > b {
		return a
	}
	return b
}
