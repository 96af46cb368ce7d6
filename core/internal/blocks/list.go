// Package blocks keeps a copy of each zone's blocks and zone-wide overrides in this process. So a request
// is checked against all of them without a call to Redis, and they go on applying while Redis is down.
//
// Only a client's record says whether it is blocked. The other keys, which layout.go describes,
// say which records are worth reading. A Watcher reads those in the background, and
// passes on the other overrides in them, for use during an outage.
//
// Times are Unix milliseconds on this process's clock.
package blocks

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/store/redisstore"
	"github.com/peakquota/peakquota/core/internal/zonewide"
)

// A List is the blocked clients and the zone-wide overrides of one zone. It is safe for concurrent use.
type List struct {
	// InUse is empty while the list is known to have nothing but addresses and ranges, and a request need
	// not ask. Others only take its length, which under Yaegi costs much less than an atomic load.
	InUse chan bool

	// Screening is empty while it has no blocks of those either.
	Screening chan bool

	witness  Witness
	hasBlock func(client string) bool

	loading  context.Context
	isLoaded context.CancelFunc

	mu      sync.RWMutex
	until   map[string]int64 // by client
	keys    int              // how many of those are keys, and not addresses
	edition *Edition
	screen  *identity.Screen
	rings   map[*identity.Keyring]int // how often each is attached

	replacing sync.Mutex // held while the zone-wide overrides are read
	version   string     // of those
}

// An Edition says what a request has to be checked for. It must not be changed.
type Edition struct {
	Outdated chan bool // gets a value when there is a newer edition

	ZoneWide   *zonewide.Set
	BlocksKeys bool
}

// A Witness is told of the other overrides in each record that is read, and of when the reading began.
type Witness func(client string, overrides []*redisstore.Override, readAt int64)

// maxLoadingWait applies where the timeout is longer.
const maxLoadingWait = time.Second

// NewList returns a list that w has yet to read. For one timeout from now, a request waits for
// that, so that a restart lets no blocked client in.
func NewList(w *Watcher, witness Witness) *List {
	wait := redisstore.Timeout(w.conn)
	if wait > maxLoadingWait {
		wait = maxLoadingWait
	}
	loading, isLoaded := context.WithTimeout(context.Background(), wait)
	inUse := make(chan bool, 1)
	inUse <- true
	edition := &Edition{Outdated: make(chan bool, 1), ZoneWide: zonewide.NewSet(nil)}
	l := &List{
		InUse: inUse, Screening: make(chan bool, 1), witness: witness, loading: loading, isLoaded: isLoaded,
		until: map[string]int64{}, edition: edition, rings: map[*identity.Keyring]int{},
	}
	l.hasBlock = func(client string) bool { return hasBlock(l, client) }
	return l
}

// Current returns the list's edition, once it has been read.
func Current(l *List) *Edition {
	<-l.loading.Done()
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.edition
}

// ZoneWide returns the zone-wide overrides without waiting for them.
func ZoneWide(l *List) *zonewide.Set {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.edition.ZoneWide
}

// Until returns when the last block of these clients ends, or 0 if they have none.
func Until(l *List, clients []string) int64 {
	latest := int64(0)
	l.mu.RLock()
	for _, client := range clients {
		if l.until[client] > latest {
			latest = l.until[client]
		}
	}
	l.mu.RUnlock()
	return latest
}

// Screen returns nil while no address or range is blocked.
func Screen(l *List) *identity.Screen {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.screen
}

func hasBlock(l *List, client string) bool {
	l.mu.RLock()
	end := l.until[client]
	l.mu.RUnlock()
	return end > 0
}

// Attach has a keyring's names say which addresses are suspect, until Detach has been called as often.
func Attach(l *List, ring *identity.Keyring) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rings[ring]++
	identity.UseScreen(ring, l.screen)
}

// Detach undoes Attach.
func Detach(l *List, ring *identity.Keyring) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rings[ring]--
	if l.rings[ring] == 0 {
		delete(l.rings, ring)
	}
}

// update takes what some clients' records say. An end of 0 is no block.
func update(l *List, ends map[string]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var addresses []string // that have got a block, or lost it
	for client, end := range ends {
		change := 0
		if l.until[client] > 0 {
			change--
		}
		if end > 0 {
			l.until[client] = end
			change++
		} else {
			delete(l.until, client)
		}
		if strings.HasPrefix(client, identity.FingerprintPrefix) {
			l.keys += change
		} else if change != 0 {
			addresses = append(addresses, client)
		}
	}
	if l.edition.BlocksKeys != (l.keys > 0) {
		publish(l, l.edition.ZoneWide)
	}
	if addresses != nil && l.screen != nil && l.screen.HasBlock != nil && len(l.until) > l.keys {
		for ring := range l.rings {
			identity.ScreenAgain(ring, addresses)
		}
	} else if addresses != nil { // The first address is blocked, or the last one no longer.
		rescreen(l)
	}
	updateInUse(l)
}

func setZoneWide(l *List, set *zonewide.Set) {
	l.mu.Lock()
	defer l.mu.Unlock()
	publish(l, set)
	rescreen(l)
	updateInUse(l)
}

// publish starts a new edition. The lock is held.
func publish(l *List, set *zonewide.Set) {
	l.edition.Outdated <- true
	l.edition = &Edition{Outdated: make(chan bool, 1), ZoneWide: set, BlocksKeys: l.keys > 0}
}

// rescreen has every address looked at again. The lock is held.
func rescreen(l *List) {
	set := l.edition.ZoneWide
	l.screen = nil
	if len(l.until) > l.keys {
		l.screen = &identity.Screen{Ranges: set.Ranges, HasBlock: l.hasBlock}
	} else if set.BlocksRanges {
		l.screen = &identity.Screen{Ranges: set.Ranges}
	}
	setFlag(l.Screening, l.screen != nil)
	for ring := range l.rings {
		identity.UseScreen(ring, l.screen)
	}
}

// updateInUse is called with the lock held.
func updateInUse(l *List) {
	setFlag(l.InUse, l.edition.BlocksKeys || l.edition.ZoneWide.BeyondRanges || l.loading.Err() == nil)
}

func setFlag(flag chan bool, wanted bool) {
	if wanted && len(flag) == 0 {
		flag <- true
	} else if !wanted && len(flag) > 0 {
		<-flag
	}
}

// endLoading releases the requests that wait for the list.
func endLoading(l *List) {
	if len(l.InUse) > 0 {
		l.isLoaded()
		update(l, nil)
	}
}

func clientsOf(l *List) []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	clients := make([]string, 0, len(l.until))
	for client := range l.until {
		clients = append(clients, client)
	}
	return clients
}
