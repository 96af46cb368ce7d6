package report

import "sort"

// The bounds on memory, and on the size of a report.
const (
	bufferClients  = 16384 // in one list of a buffer
	backlogClients = 16384 // in each of the two latest sheets of a backlog
	reportClients  = 250   // in one report of an hour's list
	minuteClients  = 128   // and of a minute's
	reportSheets   = 4     // of one backlog, in one report
)

// A name's two numbers are packed, with the second in the lower 30 bits, so that counting
// is one addition even under Yaegi.
const (
	oneAllowed uint64 = 1 << 30
	oneRefused uint64 = 1<<30 + 1
)

// A sheet is the counts of one list in one minute or hour.
type sheet struct {
	number   int64    // of the minute or the hour, since the Unix epoch
	quarters []uint64 // the totals; every time zone's hours are made of whole quarters
	counts   map[string]uint64
}

func newSheet(number int64) *sheet {
	return &sheet{number: number, quarters: make([]uint64, 4), counts: map[string]uint64{}}
}

// A backlog holds the counts of one list until they are reported, by the minute or by the hour.
// A report takes only the heaviest names. The others stay and add up, so that a slow, steady client
// is reported too, and not only those with short bursts.
type backlog struct {
	step, kept int64 // in minutes: the time of a sheet, and for how long it is of use
	reported   int   // names in a report of one sheet

	sheets []*sheet // in the order in which they were begun
}

// add adds the counts of a minute.
func (b *backlog) add(minute int64, c *counter) {
	s := b.sheet(minute / b.step)
	s.quarters[minute%hourMinutes/quarterMinutes] += c.total
	counts := s.counts
	for name, count := range c.counts {
		counts[name] += count
	}
	if len(counts) > backlogClients {
		s.counts = takeHeaviest(counts, backlogClients/2)
	}
}

// sheet returns the sheet with this number. A late request may belong to the one before the
// latest. When a new one is begun, those two are cut to the size of one report, which is all that they will get.
func (b *backlog) sheet(number int64) *sheet {
	n := len(b.sheets)
	open := b.sheets
	if n > 2 {
		open = b.sheets[n-2:]
	}
	for _, s := range open {
		if s.number == number {
			return s
		}
	}
	for _, s := range open {
		s.counts = takeHeaviest(s.counts, b.reported)
	}
	if int64(n) >= b.kept/b.step {
		b.sheets = b.sheets[1:]
	}
	s := newSheet(number)
	b.sheets = append(b.sheets, s)
	return s
}

// take removes one report's worth of counts, the latest first. Only the lighter names of
// the sheet that has this minute are kept for later.
func (b *backlog) take(minute int64) []*sheet {
	var taken []*sheet
	var rest *sheet
	for len(b.sheets) > 0 && len(taken) < reportSheets {
		n := len(b.sheets) - 1
		s := b.sheets[n]
		b.sheets = b.sheets[:n]
		heaviest := takeHeaviest(s.counts, b.reported)
		if rest == nil && s.number == minute/b.step && len(s.counts) > 0 {
			rest = newSheet(s.number)
			rest.counts = s.counts
		}
		s.counts = heaviest
		taken = append(taken, s)
	}
	if rest != nil {
		b.sheets = append(b.sheets, rest)
	}
	return taken
}

// takeHeaviest moves the n heaviest names to a map of their own.
func takeHeaviest(counts map[string]uint64, n int) map[string]uint64 {
	if len(counts) < n {
		n = len(counts)
	}
	heaviest := make(map[string]uint64, n)
	if n == 0 {
		return heaviest
	}
	// Yaegi: sorting plain numbers keeps the comparisons in compiled code.
	weights := make([]int, len(counts))
	i := 0
	for _, count := range counts {
		weights[i] = int(count / oneAllowed)
		i++
	}
	sort.Ints(weights)
	least := weights[len(weights)-n]
	ties := sort.SearchInts(weights, least+1) - (len(weights) - n)

	lower := uint64(least) * oneAllowed
	upper := lower + oneAllowed
	for name, count := range counts {
		if count < lower {
			continue
		}
		if count < upper {
			if ties == 0 {
				continue
			}
			ties--
		}
		heaviest[name] = count
	}
	for name := range heaviest {
		delete(counts, name)
	}
	return heaviest
}
