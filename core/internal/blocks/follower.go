package blocks

import (
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/redisconn"
)

// These bound the work of one call.
const (
	recordsPerRound = 128
	pagesPerRound   = 32
	bytesPerPart    = 512 << 10
)

const (
	// The CLI of 11a4921 can block a client, or lift a block, and change nothing but the record. So
	// at each poll, this many of the clients that are blocked or in the old index are read again.
	rechecksPerPoll = 16

	// rescanEvery catches a change whose writer stopped before it could announce it.
	rescanEvery int64 = 15 * 60 * 1000

	// retryScanAfter applies to a scan that missed the pages of a failing shard.
	retryScanAfter int64 = 10 * 1000
)

// A follower keeps one list up to date. Only the watcher's rounds use it, one at a time.
type follower struct {
	zone   string
	list   *List
	prefix string
	users  int // guarded by the watcher's lock

	journalVersion, oldIndexVersion string
	lastWord                        string          // of the journal
	oldIndex                        []string        // its clients, in its order
	inOldIndex                      map[string]bool // the same as a set
	rescanAt                        int64

	// What is still to be read. Each is taken from its end, so the latest change goes first.
	due, rechecks []string // clients
	pagesLeft     int
}

// follow takes the versions that a poll has found, and reads what has changed.
func follow(w *Watcher, f *follower, journal, oldIndex redisconn.Reply) {
	if oldIndex.Err == nil && oldIndex.Value != f.oldIndexVersion {
		followOldIndex(w, f, oldIndex.Value)
	}
	if journal.Err == nil && journal.Value != f.journalVersion {
		followJournal(w, f, journal.Value)
	}
	if now := w.clock().UnixMilli(); now >= f.rescanAt {
		rescan(f, now)
	}
}

func followOldIndex(w *Watcher, f *follower, version string) {
	text, err := readWhole(w, f.prefix+OldIndexName)
	if err != nil {
		return
	}
	clients := namePattern.FindAllString(text, -1)
	listed := map[string]bool{}
	for _, client := range clients {
		if !f.inOldIndex[client] {
			f.due = append(f.due, client)
		}
		listed[client] = true
	}
	for _, client := range f.oldIndex {
		if !listed[client] {
			f.due = append(f.due, client) // Its overrides have been lifted.
		}
	}
	if listed[MovedName] && !f.inOldIndex[MovedName] {
		f.pagesLeft = PageCount
	}
	f.oldIndexVersion = version
	f.oldIndex = clients
	f.inOldIndex = listed
	f.rechecks = nil
}

func followJournal(w *Watcher, f *follower, version string) {
	text, err := readWhole(w, f.prefix+JournalName)
	if err != nil {
		return
	}
	f.journalVersion = version
	news := text
	if at := strings.LastIndex(text, f.lastWord); f.lastWord != "" && at >= 0 {
		news = text[at+len(f.lastWord):]
	} else {
		f.rescanAt = 0 // Some lines may have gone before they were read.
	}
	f.due = append(f.due, namePattern.FindAllString(news, -1)...)
	f.lastWord = text[strings.LastIndexByte(text, ' ')+1:]
}

// rescan has everything read again, after what is due already.
func rescan(f *follower, now int64) {
	queued := map[string]bool{}
	for _, client := range f.due {
		queued[client] = true
	}
	var others []string
	for _, client := range append(clientsOf(f.list), f.oldIndex...) {
		if !queued[client] {
			queued[client] = true
			others = append(others, client)
		}
	}
	f.due = append(others, f.due...)
	if f.journalVersion != "" || f.inOldIndex[MovedName] {
		f.pagesLeft = PageCount
	}
	f.rescanAt = now + rescanEvery
}

// readWhole reads a value in parts. If it changes meanwhile, the next poll finds a new version.
func readWhole(w *Watcher, key string) (string, error) {
	text := ""
	for {
		part := read(w, partScript, []string{key}, []string{strconv.Itoa(len(text)), strconv.Itoa(bytesPerPart)})[0]
		text += part.Value
		if part.Err != nil || len(part.Value) != bytesPerPart {
			return text, part.Err
		}
	}
}

// advance does one round's share of the reading, and reports whether another round should follow at once.
func advance(w *Watcher, f *follower) bool {
	if len(f.due) == 0 && f.pagesLeft > 0 && !readPages(w, f) {
		return false
	}
	if len(f.due) > 0 {
		rest, clients := cutEnd(f.due, recordsPerRound)
		unanswered := readRecords(w, f, clients)
		f.due = rest
		if len(unanswered) > 0 {
			f.due = append(append([]string(nil), unanswered...), rest...) // One failing shard must not hold up the others.
		}
		return len(unanswered) < len(clients) && (len(f.due) > 0 || f.pagesLeft > 0)
	}
	return f.pagesLeft > 0
}

func readPages(w *Watcher, f *follower) bool {
	var keys []string
	for i := 1; i <= pagesPerRound; i++ {
		keys = append(keys, f.prefix+PageName(f.pagesLeft-i))
	}
	answered := 0
	for _, page := range read(w, pageScript, keys, nil) {
		if page.Err == nil {
			f.due = append(f.due, namePattern.FindAllString(page.Value, -1)...)
			answered++
		}
	}
	if answered > 0 {
		f.pagesLeft -= pagesPerRound
	}
	if soon := w.clock().UnixMilli() + retryScanAfter; answered > 0 && answered < len(keys) && soon < f.rescanAt {
		f.rescanAt = soon
	}
	return answered > 0
}

func recheck(w *Watcher, f *follower) {
	if len(f.rechecks) == 0 {
		f.rechecks = append(clientsOf(f.list), f.oldIndex...)
	}
	rest, clients := cutEnd(f.rechecks, rechecksPerPoll)
	f.rechecks = rest
	readRecords(w, f, clients)
}

// readRecords updates the list from the clients' records. It returns those that Redis did not
// answer for, whose blocks stay as they are.
func readRecords(w *Watcher, f *follower, clients []string) []string {
	keys := make([]string, len(clients))
	for i, client := range clients {
		keys[i] = f.prefix + client
	}
	var unanswered []string
	now := w.clock().UnixMilli()
	ends := map[string]int64{}
	byKey := redisstore.ReadOverrides(w.conn, now, keys)
	for i := range clients {
		overrides, answered := byKey[keys[i]]
		if !answered {
			unanswered = append(unanswered, clients[i])
			continue
		}
		client := strings.Clone(clients[i]) // The name is a part of a long text.
		end, others := splitBlocks(overrides)
		ends[client] = end
		f.list.witness(client, others, now)
	}
	update(f.list, ends)
	return unanswered
}

// splitBlocks returns when the last block among some overrides ends, or 0, and the other overrides.
// A block counts even if the CLI of 11a4921 has covered it.
func splitBlocks(overrides []*redisstore.Override) (int64, []*redisstore.Override) {
	var others []*redisstore.Override
	end := int64(0)
	for _, o := range overrides {
		if !o.Block {
			others = append(others, o)
		} else if o.Expires > end {
			end = o.Expires
		}
	}
	return end, others
}

func read(w *Watcher, script *redisconn.Script, keys, args []string) []redisconn.Reply {
	return redisstore.ReadEach(w.conn, w.clock().UnixMilli(), script, keys, args)
}

// cutEnd returns a list without its last n entries, and those entries.
func cutEnd(list []string, n int) ([]string, []string) {
	if len(list) <= n {
		return nil, list
	}
	return list[:len(list)-n], list[len(list)-n:]
}
