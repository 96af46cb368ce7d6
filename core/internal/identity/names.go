package identity

import (
	"strconv"
	"strings"
	"sync"

	"github.com/peakquota/peakquota/core/policy"
)

// Clients choose the raw keys by which names are remembered, so their number and length are bounded.
const (
	maxRemembered = 1 << 15
	maxRawLength  = 256
)

// Names are the clients that one request counts as. Requests share them, so they must not be changed.
type Names struct {
	Clients []string // one for each key
	Client  string   // under the zone's key

	// Origin is the name of the request's address, if the zone has a capacity and Client is a key
	// that anyone could have invented.
	Origin string

	// Ambiguous is set if a key can be read in two ways. That key names the request's
	// address, and [Ambiguity] says why. It is also set while a token [AwaitsKeys].
	Ambiguous bool

	Suspect bool // the ring's [Screen] says so of the address
	Unusual bool // Ambiguous or Suspect
}

// A Namer returns the names of a request under a list of keys.
type Namer func(r *Request) *Names

// Namer returns the Namer for some of the ring's keys. Parsing an address and hashing a key would be
// much of a request's cost, so it remembers names by the raw text that they were made from.
func (ring *Keyring) Namer(keys []*Key, zoneKey *Key) Namer {
	id, known := idOf(keys), ring.memo
	mu := &known.mu
	headers, parts := inputsOf(keys, zoneKey)
	headerCount, hasParts := len(headers), parts != nil

	return func(r *Request) *Names {
		// The separators are characters that net/http accepts in no header.
		raw, i := r.Address, headerCount
		if raw == "" {
			raw = "\n" + strings.TrimRight(r.HTTP.RemoteAddr, "0123456789")
		}
		for i > 0 { // Yaegi: this allocates less than range.
			i--
			raw += "\x00" + strings.Join(r.HTTP.Header[headers[i]], "\n")
		}
		raw += id
		if hasParts {
			raw += quoteParts(parts, r)
		}
		mu.RLock()
		names := known.names[raw]
		mu.RUnlock()
		if names == nil {
			names = readNames(keys, zoneKey, r)
			if ring.NotesOrigin {
				names.Origin = originOf(zoneKey, names.Client, r)
			}
			remember(known, raw, names, r)
		}
		return names
	}
}

// idOf tells a list of keys from the zone's others.
func idOf(keys []*Key) string {
	id := "\x00"
	for _, k := range keys {
		id += strconv.Itoa(k.number) + " "
	}
	return id + "="
}

// inputsOf returns all that names depend on beside the address: some headers, and some other
// parts of the request.
func inputsOf(keys []*Key, zoneKey *Key) ([]string, []*Part) {
	var headers []string
	var parts []*Part
	if zoneKey.network.header != "" {
		headers = append(headers, zoneKey.network.header)
	}
	for i, k := range append([]*Key{zoneKey}, keys...) {
		if i > 0 && k == zoneKey {
			continue
		}
		for _, source := range k.Sources {
			for _, p := range source.parts {
				if p.from == policy.Header {
					headers = append(headers, p.name)
				} else if p.from == policy.Bearer {
					headers = append(headers, "Authorization")
				} else if p.from != policy.IP && p.from != policy.Global {
					parts = append(parts, p)
				}
			}
		}
	}
	return headers, parts
}

// quoteParts writes the parts' values so that different values give different texts.
func quoteParts(parts []*Part, r *Request) string {
	text := "\x00"
	for _, p := range parts {
		value, err := Read(p, r)
		text += strconv.Quote(value)
		if err != nil {
			text += "?"
		}
	}
	if r.fault.awaitsKeys {
		text += "!"
	}
	return text
}

func readNames(keys []*Key, zoneKey *Key, r *Request) *Names {
	names := &Names{Clients: make([]string, len(keys))}
	for i := range keys {
		names.Clients[i] = clientOf(keys[i], r, names)
		if keys[i] == zoneKey {
			names.Client = names.Clients[i]
		}
	}
	if names.Client == "" {
		names.Client = clientOf(zoneKey, r, names)
	}
	return names
}

// clientOf returns the request's client under one key, and notes if that is ambiguous.
func clientOf(k *Key, r *Request, names *Names) string {
	if k.Scope == AddressScope {
		return addressClient(k.network, r)
	}
	client, _, err := search(k, r)
	if err != nil || r.fault.awaitsKeys {
		names.Ambiguous = true
		names.Unusual = true
	}
	return client
}

// A memo holds the names of a zone's recent clients, by their raw keys and addresses.
type memo struct {
	network *Network

	mu    sync.RWMutex
	names map[string]*Names

	screen    *Screen             // nil while no address is suspect
	byAddress map[string][]string // the raw texts in names, by the address's name, while the screen has HasBlock
	changes   int                 // counts those of the screen and its answers
}

func forgetAll(m *memo) {
	m.names = map[string]*Names{}
	m.byAddress = map[string][]string{}
}

// remember screens new names, and keeps them. It starts afresh when the memo is full. The clients that matter
// are soon back in it. A peer's raw text lacks its last digits, so it names the peer only if those were a port.
func remember(m *memo, raw string, names *Names, r *Request) {
	if len(raw) > maxRawLength || r.Address == "" && peerOf(r.HTTP.RemoteAddr) == r.HTTP.RemoteAddr {
		raw = "" // They are not kept.
	}
	m.mu.Lock()
	if len(m.names) >= maxRemembered {
		forgetAll(m)
	}
	if m.screen != nil {
		screen(m, raw, names, r)
	} else if raw != "" {
		m.names[raw] = names
	}
	m.mu.Unlock()
}

func originOf(k *Key, client string, r *Request) string {
	if ScopeOf(client) != KeyScope {
		return ""
	}
	for _, s := range k.Sources {
		if s.From == policy.Claim {
			if value, _ := readSource(s, r); Fingerprint(s.Label+value) == client {
				return ""
			}
		}
	}
	return addressClient(k.network, r)
}
