package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/policy"
)

// A Client is someone whom a zone may count, or a group of them.
type Client struct {
	ID     string   // as Decision.Client and Redis keys have it
	Source string   // the key source that yields it, where that is known
	Limits []string // the limits that count by it

	// Blockable says that the zone can tell its requests, whether or not a limit counts by it.
	Blockable bool

	keys    []*identity.Key // those that have its source
	address netip.Addr      // the one that was typed, if any
	user    string          // its name in reports, if its key holds a password
}

// PublicName returns the name under which the client's refusals are recorded.
func (c Client) PublicName() string { return cmp.Or(c.user, c.ID) }

// SharesKeyWith reports whether two clients come from sources of one key. They are then two ways to
// send one credential, such as a header and a bearer token.
func (c Client) SharesKeyWith(other Client) bool {
	return c.ID == other.ID || slices.ContainsFunc(c.keys, func(k *identity.Key) bool { return slices.Contains(other.keys, k) })
}

var fingerprintPattern = regexp.MustCompile(`^` + identity.FingerprintPrefix + `[0-9a-f]{32}$`)

// tokenPattern matches a whole JWT. Someone may paste one where its claim is wanted.
var tokenPattern = regexp.MustCompile(`^\s*((?i:bearer)\s+)?eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*\s*$`)

// KeyClients returns the clients that a key's value may stand for: one for each
// source in the policy that it fits, the zone's own first. The values of "a+b"
// are joined by "+".
func (a *Admin) KeyClients(value string) ([]Client, error) {
	if strings.TrimSpace(value) == "" {
		return nil, errors.New("the key is empty")
	}
	var clients []Client
	for _, s := range a.sources() {
		if s.From == policy.Claim && tokenPattern.MatchString(value) {
			return nil, errors.New("this zone counts by a claim of the JWT; give the claim's value, not the token")
		}
		if normal := s.Normalize(value); normal != "" {
			clients = append(clients, a.clientOf(s, normal))
		}
	}
	if clients == nil {
		return nil, fmt.Errorf("zone %s has no key that this value fits; use the address if it counts by address, or join the parts of a combined key with +", a.rules.Policy.Zone)
	}
	return clients, nil
}

// AddressClient returns the client that an address, or an IPv6 prefix of the
// zone's length, is counted as. For any other range it returns a group.
func (a *Admin) AddressClient(text string) (Client, error) {
	if strings.Contains(text, "/") {
		return a.rangeClient(text)
	}
	id, err := a.rules.Network.AddressClient(strings.TrimSpace(text))
	if err != nil {
		return Client{}, err
	}
	// Every key but a global one falls back to the address.
	c := Client{ID: id, Source: string(policy.IP), Blockable: true}
	if typed, _ := netip.ParseAddr(strings.TrimSpace(text)); strings.Contains(id, "/") {
		c.address = typed
	}
	for _, l := range a.rules.Limits {
		if l.Key.Scope != identity.GlobalScope && l.Origin == nil {
			c.Limits = append(c.Limits, l.Name)
		}
	}
	return c, nil
}

// NamedClient returns the client that usage reports and logs call name.
func (a *Admin) NamedClient(name string) (Client, error) {
	name = strings.TrimSpace(name)
	for _, s := range a.sources() {
		if strings.HasPrefix(name, s.Label) {
			return a.clientOf(s, name[len(s.Label):]), nil
		}
	}
	if strings.HasPrefix(name, identity.AddressPrefix) {
		return a.AddressClient(name[len(identity.AddressPrefix):])
	}
	if strings.HasPrefix(name, identity.UserPrefix) {
		return Client{}, errors.New("this user is counted by its name and password together; give its Authorization header as the key, or use its address")
	}
	name = strings.ToLower(name)
	if isGroup(name) {
		return a.namedGroup(name)
	}
	if name != identity.GlobalClient && !fingerprintPattern.MatchString(name) {
		return Client{}, errors.New("expected a client as top prints it: ip:ADDRESS, key:FINGERPRINT or global")
	}
	c := Client{ID: name, Blockable: name != identity.GlobalClient && len(a.sources()) > 0}
	for _, l := range a.rules.Limits {
		for _, s := range l.Key.Sources {
			if s.From != policy.IP && (s.From == policy.Global) == (name == identity.GlobalClient) {
				c.Limits = append(c.Limits, l.Name)
				break
			}
		}
	}
	return c, nil
}

// keys returns the zone's key, and then each limit's.
func (a *Admin) keys() []*identity.Key {
	keys := []*identity.Key{a.rules.Key}
	for _, l := range a.rules.Limits {
		keys = append(keys, l.Key)
	}
	return keys
}

// sources returns the sources that yield fingerprints, the zone's own first.
func (a *Admin) sources() []*identity.Source {
	var sources []*identity.Source
	seen := map[string]bool{}
	for _, k := range a.keys() {
		for _, s := range k.Sources {
			if s.From != policy.IP && s.From != policy.Global && !seen[s.Label] {
				seen[s.Label] = true
				sources = append(sources, s)
			}
		}
	}
	return sources
}

func (a *Admin) clientOf(s *identity.Source, value string) Client {
	c := Client{ID: identity.Fingerprint(s.Label + value), Source: strings.TrimSuffix(s.Label, "="), Blockable: true}
	c.user = s.UserName(value)
	for _, k := range a.keys() {
		if slices.ContainsFunc(k.Sources, func(own *identity.Source) bool { return own.Label == s.Label }) {
			c.keys = append(c.keys, k)
		}
	}
	for _, l := range a.rules.Limits {
		if slices.Contains(c.keys, l.Key) {
			c.Limits = append(c.Limits, l.Name)
		}
	}
	return c
}

// limitOf returns the limit of that name, if it counts by the client.
func (a *Admin) limitOf(client Client, name string) (*policy.Limit, error) {
	own := strings.Join(client.Limits, ", ")
	for _, l := range a.rules.Policy.Limits {
		if l.Name != name {
			continue
		}
		if !slices.Contains(client.Limits, name) && client.IsGroup() {
			return nil, fmt.Errorf("limit %s does not apply to this plan, whose limits are: %s", name, own)
		}
		if !slices.Contains(client.Limits, name) {
			return nil, fmt.Errorf("limit %s does not count by this client, whose limits are: %s", name, own)
		}
		return l, nil
	}
	return nil, fmt.Errorf("zone %s has no limit %q; this client has %s", a.rules.Policy.Zone, name, own)
}
