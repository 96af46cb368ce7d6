package identity

import (
	"net/netip"
	"sort"
	"strings"
)

// NamedRanges finds the ranges that hold an address with one binary search. Two ranges are either apart,
// or one holds the other. So all that hold an address are around the last one that starts before it.
type NamedRanges struct {
	starts []string      // sorted: a family, the first address, and the length, so that the wider comes first
	ranges []*namedRange // ranges[i] has starts[i-1], and ranges[0] is nil
}

type namedRange struct {
	name   string
	last   string      // a family and an address
	around *namedRange // the smallest other range that holds this one
}

// The families keep an IPv6 range such as ::/0 from holding the IPv4 addresses that sort inside it.
const (
	ipv4Family = "4"
	ipv6Family = "6"
)

// NewNamedRanges takes the text of each range by its name. It leaves out what is no range.
func NewNamedRanges(texts map[string]string) *NamedRanges {
	t := &NamedRanges{ranges: make([]*namedRange, 1)}
	byStart := map[string]*namedRange{}
	for name, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			start, last := extentOf(prefix.Masked())
			byStart[start] = &namedRange{name: name, last: last}
			t.starts = append(t.starts, start)
		}
	}
	sort.Strings(t.starts)
	for i, start := range t.starts {
		r := &namedRange{name: byStart[start].name, last: byStart[start].last}
		r.around = smallestHolding(t.ranges[i], start[:len(start)-1])
		t.ranges = append(t.ranges, r)
	}
	return t
}

func extentOf(prefix netip.Prefix) (string, string) {
	first, family, bits := prefix.Addr().As16(), ipv6Family, prefix.Bits()
	if prefix.Addr().Is4() {
		family = ipv4Family
		bits += 8 * len(ipv4Prefix)
	}
	last := []byte(string(first[:bits/8]) + strings.Repeat("\xff", len(first)-bits/8))
	if bits%8 != 0 {
		last[bits/8] = first[bits/8] | byte(255)>>uint(bits%8)
	}
	return family + string(append(first[:], byte(bits))), family + string(last)
}

// smallestHolding looks at r and the ranges around it, which all start at or before the address.
func smallestHolding(r *namedRange, address string) *namedRange {
	for r != nil && r.last < address {
		r = r.around
	}
	return r
}

// RangesHolding returns the names of the ranges that hold an address. The client of a NAT64
// gateway is in the ranges of both its addresses.
func RangesHolding(t *NamedRanges, address Address) []string {
	if strings.HasPrefix(address, ipv4Prefix) {
		return namesAround(t, ipv4Family+address)
	}
	return ipv6RangesHolding(t, address)
}

func ipv6RangesHolding(t *NamedRanges, address string) []string {
	if strings.HasPrefix(address, nat64Prefix) {
		return append(namesAround(t, ipv6Family+address), namesAround(t, ipv4Family+withoutNAT64(address))...)
	}
	if address == "" {
		return nil
	}
	return namesAround(t, ipv6Family+address)
}

func namesAround(t *NamedRanges, address string) []string {
	var names []string
	for r := t.ranges[sort.SearchStrings(t.starts, address+"\xff")]; r != nil; r = r.around {
		if address <= r.last {
			names = append(names, r.name)
		}
	}
	return names
}
