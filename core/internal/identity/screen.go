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

// UseScreen has the ring's Namers ask s from now on, which may be nil, and forget what they were told before.
func UseScreen(ring *Keyring, s *Screen) {
	m := ring.memo
	m.mu.Lock()
	defer m.mu.Unlock()
	if s != nil || m.screen != nil {
		m.screen = s
		m.changes++
		forgetAll(m)
	}
}

// ScreenAgain must be called when HasBlock has a new answer for these addresses. The names of other addresses stay.
func ScreenAgain(ring *Keyring, clients []string) {
	m := ring.memo
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changes++
	for _, client := range clients {
		for _, raw := range m.byAddress[client] {
			delete(m.names, raw)
		}
		delete(m.byAddress, client)
	}
}

// screen is remember for a memo with a screen. It is called with the memo's lock held, and lets go of it
// meanwhile. An answer that a change may have overtaken is not kept.
func screen(m *memo, raw string, names *Names, r *Request) {
	s, changes := m.screen, m.changes
	m.mu.Unlock()
	address, client := clientAddress(m.network, r), ""
	if s.HasBlock != nil {
		client = AddressPrefix + addressName(m.network, address)
	}
	if RangesHolding(s.Ranges, address) != nil || client != "" && s.HasBlock(client) {
		names.Suspect = true
		names.Unusual = true
	}
	m.mu.Lock()
	if raw != "" && changes == m.changes {
		m.names[raw] = names
		if client != "" {
			m.byAddress[client] = append(m.byAddress[client], raw)
		}
	}
}
