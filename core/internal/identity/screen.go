package identity

// An Address is 16 bytes, as in a net.IP, or "" for a peer that has none.
type Address = string

// AddressOf returns the address that the request came from.
func AddressOf(n *Network, r *Request) Address { return clientAddress(n, r) }

// A Screen tells the addresses that may be blocked. What it says is remembered with a request's
// names, so that a client's later requests pay nothing for it.
type Screen struct {
	Ranges *NamedRanges

	// HasBlock takes the name of an address. It is nil if no single address is blocked.
	HasBlock func(client string) bool
}

// IsSuspect reports whether the request's address has a block, or is in one of the screen's ranges.
func IsSuspect(s *Screen, n *Network, r *Request) bool {
	address := clientAddress(n, r)
	return RangesHolding(s.Ranges, address) != nil || s.HasBlock != nil && s.HasBlock(AddressPrefix+addressName(n, address))
}

// UseScreen has the ring's Namers ask s from now on, which may be nil, and forget what they were told
// before. It must be called again whenever s has new suspects.
func UseScreen(ring *Keyring, s *Screen) {
	m := ring.memo
	m.mu.Lock()
	defer m.mu.Unlock()
	if s != nil || m.screen != nil {
		m.screen = s
		m.names = map[string]*Names{}
	}
}

// screen is called with the memo's lock held, and lets go of it meanwhile. It returns the memo's names as
// they were before. So if UseScreen comes between, the outdated answer goes where nobody reads it.
func screen(m *memo, names *Names, r *Request) map[string]*Names {
	s, before := m.screen, m.names
	m.mu.Unlock()
	if IsSuspect(s, m.network, r) {
		names.Suspect = true
		names.Unusual = true
	}
	m.mu.Lock()
	return before
}
