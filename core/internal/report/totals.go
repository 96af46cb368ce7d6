package report

import (
	"math"
	"strconv"

	"github.com/peakquota/peakquota/core/internal/ints"
	"github.com/peakquota/peakquota/core/redisconn"
)

// Totals follows a zone's name in the [HourKey] that has a line for each minute of the hour:
// its number within the hour, and then the columns below.
const Totals = ":@minutes"

// The columns of a minute. Replicas add up the first five, and keep the highest of the others.
const (
	RequestsColumn = iota
	RefusedColumn  // of the requests
	ShedColumn     // of the refused
	TimeColumn     // milliseconds of backend time
	DemandColumn   // the demand, times the milliseconds for which it lasted
	WorkersColumn  // that auto had found
	SinceColumn    // the demand is known from so many milliseconds before the minute's end
	UntilColumn    // to so many after its start
	Columns
)

var totalsScript = redisconn.NewScript(`
local SUMS = 5
local minutes, lines = {}, {}
for line, minute in string.gmatch(redis.call('GET', KEYS[1]) or '', '((%d+) [^\n]*\n)') do
  lines[#lines + 1] = line
  minutes[minute] = #lines
end
for minute, report in string.gmatch(ARGV[2], '(%d+)( [^\n]*)\n') do
  local i = minutes[minute] or #lines + 1
  local stored, numbers = {}, {minute}
  for number in string.gmatch(lines[i] or '', ' (%d+)') do
    stored[#stored + 1] = tonumber(number)
  end
  for number in string.gmatch(report, '%d+') do
    local old, new = stored[#numbers] or 0, tonumber(number)
    numbers[#numbers + 1] = string.format('%d', #numbers <= SUMS and old + new or math.max(old, new))
  end
  lines[i] = table.concat(numbers, ' ') .. '\n'
end
redis.call('SET', KEYS[1], table.concat(lines), 'PX', ARGV[1])
return ''
`)

// totals holds the columns of the minutes that have not been reported.
type totals struct {
	minutes map[int64][]int64
}

func newTotals() *totals { return &totals{minutes: map[int64][]int64{}} }

func (t *totals) columns(minute int64) []int64 {
	if t.minutes[minute] == nil {
		t.forget(minute - hourKept)
		t.minutes[minute] = make([]int64, Columns)
	}
	return t.minutes[minute]
}

// forget bounds the memory in an outage of many days.
func (t *totals) forget(before int64) {
	if int64(len(t.minutes)) < hourKept+hourMinutes {
		return
	}
	for minute := range t.minutes {
		if minute < before {
			delete(t.minutes, minute)
		}
	}
}

// addCounts takes the totals of three lists.
func (t *totals) addCounts(minute int64, requests, shed, spent uint64) {
	c := t.columns(minute)
	c[RequestsColumn] += int64(requests / oneAllowed)
	c[RefusedColumn] += int64(requests % oneAllowed)
	c[ShedColumn] += int64(shed / oneAllowed)
	c[TimeColumn] += int64(spent / oneAllowed)
}

// addDemand takes Unix milliseconds.
func (t *totals) addDemand(from, to int64, demand, workers float64) {
	for from < to {
		start := from - from%minuteMillis
		until := ints.Min(to, start+minuteMillis)
		c := t.columns(start / minuteMillis)
		c[DemandColumn] += int64(math.Round(demand * float64(until-from)))
		c[WorkersColumn] = ints.Max(c[WorkersColumn], int64(math.Round(workers)))
		c[SinceColumn] = ints.Max(c[SinceColumn], start+minuteMillis-from)
		c[UntilColumn] = ints.Max(c[UntilColumn], until-start)
		from = until
	}
}

// take adds every minute to a report.
func (t *totals) take(b *batch, prefix, list string) {
	hours := map[int64]string{}
	for minute, columns := range t.minutes {
		line := strconv.FormatInt(minute%hourMinutes, 10)
		for _, number := range columns {
			line += " " + strconv.FormatInt(number, 10)
		}
		hours[minute/hourMinutes] += line + "\n"
	}
	t.minutes = map[int64][]int64{}
	for hour, lines := range hours {
		b.add(totalsScript, HourKey(prefix, list, hour), hour*hourMinutes+hourKept, []string{lines})
	}
}
