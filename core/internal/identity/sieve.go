package identity

import (
	"net"
	"sync"
)

// An Address is 16 bytes, as in a net.IP, or "" for a peer that has none.
type Address = string

// AddressOf returns the address that the request came from.
func AddressOf(n *Network, r *Request) Address { return clientAddress(n, r) }

// ClientAt returns the client that an address is counted as.
func ClientAt(n *Network, address Address) string { return AddressPrefix + addressName(n, address) }

// A Sieve remembers the addresses that have been found harmless, by their raw text, as a Namer does.
// That text is the request's RemoteAddr without its last digits, its Address, and the lines of Header.
type Sieve struct {
	Header  string // in which proxies name the client
	Lock    sync.RWMutex
	Cleared map[string]bool
}

// NewSieve returns an empty Sieve.
func NewSieve(n *Network) *Sieve { return &Sieve{Header: n.header, Cleared: map[string]bool{}} }

// Clear remembers a request's raw text, if that names its peer: see remember. It starts afresh when the sieve is full.
func Clear(s *Sieve, raw string, r *Request) {
	if _, port, _ := net.SplitHostPort(r.HTTP.RemoteAddr); len(raw) > maxRawLength || port == "" && r.Address == "" {
		return
	}
	s.Lock.Lock()
	if len(s.Cleared) >= maxRemembered {
		s.Cleared = map[string]bool{}
	}
	s.Cleared[raw] = true
	s.Lock.Unlock()
}
