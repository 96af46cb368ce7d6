package identity

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unicode/utf8"

	"github.com/peakquota/peakquota/core/policy"
)

// The three forms of a client's name.
const (
	AddressPrefix     = "ip:"
	FingerprintPrefix = "key:"
	GlobalClient      = "global"
)

// A client's scope is a guess at how many users it stands for. On Cluster,
// wider clients are charged last.
const (
	KeyScope = iota
	AddressScope
	GlobalScope
)

// ScopeOf returns the scope of a client, by its name.
func ScopeOf(client string) int {
	if client == GlobalClient {
		return GlobalScope
	}
	if strings.HasPrefix(client, AddressPrefix) {
		return AddressScope
	}
	return KeyScope
}

// A Key says who is counted. It is a policy's key, made ready for requests.
type Key struct {
	Sources []*Source
	Scope   int // of its first source

	network *Network
	number  int // among the zone's keys
}

// A Keyring makes the keys of one zone. Equal settings get the same Key, so that
// a request is read once for all the limits that share it.
type Keyring struct {
	NotesOrigin bool // see [Names]

	network *Network
	keys    map[string]*Key
	memo    *memo
}

// NewKeyring returns an empty Keyring.
func NewKeyring(n *Network) *Keyring {
	return &Keyring{network: n, keys: map[string]*Key{}, memo: &memo{network: n, names: map[string]*Names{}}}
}

// Key returns the Key for a setting.
func (ring *Keyring) Key(setting policy.Key) *Key {
	id := ""
	for _, parts := range setting {
		id += parts.String() + ","
	}
	if ring.keys[id] == nil {
		k := newKey(setting, ring.network)
		k.number = len(ring.keys)
		ring.keys[id] = k
	}
	return ring.keys[id]
}

func newKey(setting policy.Key, n *Network) *Key {
	k := &Key{network: n}
	for _, parts := range setting {
		k.Sources = append(k.Sources, newSource(parts, n))
	}
	if len(k.Sources) == 0 || k.Sources[0].From == policy.IP {
		k.Scope = AddressScope
	} else if k.Sources[0].From == policy.Global {
		k.Scope = GlobalScope
	}
	return k
}

// Ambiguity returns why k can be read from the request in two ways, or nil. The error is meant
// for the client.
func Ambiguity(k *Key, r *Request) error {
	_, _, err := search(k, r)
	return err
}

// search tries the key's sources in order. It returns the client, the text behind
// its fingerprint if it has one, and the error of an ambiguous source.
func search(k *Key, r *Request) (string, string, error) {
	var ambiguous error
	for _, s := range k.Sources {
		if s.From == policy.Global {
			return GlobalClient, "", nil
		}
		if s.From == policy.IP {
			break
		}
		value, err := readSource(s, r)
		if err != nil {
			ambiguous = err
			break
		}
		if value != "" {
			return Fingerprint(s.Label + value), s.Label + value, nil
		}
	}
	return addressClient(k.network, r), "", ambiguous
}

func addressClient(n *Network, r *Request) string {
	return AddressPrefix + addressName(n, clientAddress(n, r))
}

// maxShownName is the longest "source=value" that show_keys reports in full.
const maxShownName = 160

// ShownName returns the client's name for a zone with show_keys, such as
// "header:X-User=alice".
func ShownName(k *Key, r *Request) string {
	client, text, _ := search(k, r)
	if user, hasPassword := basicUser(k, r); hasPassword {
		client = PublicName(k, r, client)
		text = UserPrefix + user
	}
	if text == "" || len(text) > maxShownName || !utf8.ValidString(text) {
		return client
	}
	return text
}

// Fingerprint returns the name of the client with this "source=value".
func Fingerprint(text string) string {
	sum := sha256.Sum256([]byte(text))
	return FingerprintPrefix + hex.EncodeToString(sum[:16])
}
