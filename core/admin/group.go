package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/internal/identity"
	"github.com/peakquota/peakquota/core/internal/zonewide"
	"github.com/peakquota/peakquota/core/policy"
)

// A group is a Client that stands for many. Its ID is one of these, or starts with one.
const (
	Everyone    = zonewide.Everyone
	PlanPrefix  = zonewide.PlanPrefix
	RangePrefix = zonewide.RangePrefix
)

func isGroup(id string) bool {
	return id == Everyone || strings.HasPrefix(id, PlanPrefix) || strings.HasPrefix(id, RangePrefix)
}

// IsGroup reports whether the client stands for everyone, a plan or a range.
func (c Client) IsGroup() bool { return isGroup(c.ID) }

// Everyone returns the group of all clients.
func (a *Admin) Everyone() Client { return a.groupWithLimits(Everyone, "") }

// PlanClient returns the group of a plan's clients. The plan may have left the policy since it got
// an override, so it need not exist.
func (a *Admin) PlanClient(plan string) (Client, error) {
	plan = strings.ToLower(strings.TrimSpace(plan))
	if len(strings.Fields(plan)) != 1 {
		return Client{}, a.unknownPlan()
	}
	return a.groupWithLimits(PlanPrefix+plan, plan), nil
}

func (a *Admin) unknownPlan() error {
	p := a.rules.Policy
	return fmt.Errorf("unknown plan; zone %s has %s", p.Zone, cmp.Or(strings.Join(p.Plans, ", "), "no plans"))
}

func (a *Admin) groupWithLimits(id, plan string) Client {
	c := Client{ID: id, Blockable: true}
	for _, l := range a.rules.Policy.Limits {
		if plan == "" || len(l.Plans) == 0 || slices.Contains(l.Plans, plan) {
			c.Limits = append(c.Limits, l.Name)
		}
	}
	return c
}

// These IPv6 ranges stand for the IPv4 addresses in their last 32 bits.
var ipv4InIPv6 = []netip.Prefix{netip.MustParsePrefix("::ffff:0:0/96"), netip.MustParsePrefix("64:ff9b::/96")}

// parseRange reads a range in any notation. It clears the host bits.
func parseRange(text string) (netip.Prefix, error) {
	text = strings.NewReplacer("[", "", "]", "", " ", "").Replace(text)
	first, length, _ := strings.Cut(text, "/")
	first, _, _ = strings.Cut(first, "%")
	if mask, err := netip.ParseAddr(length); err == nil {
		if ones, bits := net.IPMask(mask.AsSlice()).Size(); bits > 0 {
			length = strconv.Itoa(ones)
		}
	}
	prefix, err := netip.ParsePrefix(first + "/" + length)
	if err != nil {
		return prefix, errors.New("expected an IP address, or a range such as 203.0.113.0/24 or 2001:db8::/48")
	}
	if prefix.Addr().Is4In6() && prefix.Bits() < 96 {
		return prefix, errors.New("the length of an IPv4 range in IPv6 notation is from 96 to 128; write it as IPv4, such as 203.0.113.0/24")
	}
	if prefix.Bits() >= 96 && slices.ContainsFunc(ipv4InIPv6, func(p netip.Prefix) bool { return p.Contains(prefix.Addr()) }) {
		prefix = netip.PrefixFrom(netip.AddrFrom4([4]byte(prefix.Addr().AsSlice()[12:])), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

// rangeClient returns the group of a range's addresses, or the client that is counted for exactly those.
func (a *Admin) rangeClient(text string) (Client, error) {
	prefix, err := parseRange(text)
	switch {
	case err != nil:
		return Client{}, err
	case prefix.Addr().Is4() && prefix.IsSingleIP() || prefix.Addr().Is6() && prefix.Bits() == a.rules.Policy.IPv6Prefix:
		return a.AddressClient(prefix.Addr().String())
	}
	return Client{ID: RangePrefix + prefix.String(), Blockable: true}, nil
}

// namedGroup returns the group that a list calls name.
func (a *Admin) namedGroup(name string) (Client, error) {
	if plan, ofPlan := strings.CutPrefix(name, PlanPrefix); ofPlan {
		return a.PlanClient(plan)
	}
	if text, isRange := strings.CutPrefix(name, RangePrefix); isRange {
		prefix, err := parseRange(text)
		return Client{ID: RangePrefix + prefix.String(), Blockable: true}, err
	}
	return a.Everyone(), nil
}

// checkScope returns an error unless the override is of a kind that the client can have.
func (a *Admin) checkScope(client Client, o Override) error {
	plan, ofPlan := strings.CutPrefix(client.ID, PlanPrefix)
	switch {
	case ofPlan && !slices.Contains(a.rules.Policy.Plans, plan):
		return a.unknownPlan()
	case o.Shadow && client.ID != Everyone:
		return errors.New("shadow mode is for all clients at once; one client can be made unlimited")
	case o.Path != "" && !o.Block:
		return errors.New("a path can only be blocked")
	case o.Path != "" && !client.Blockable:
		return errors.New("a path can be closed for all clients, a plan, a range, an address or a key")
	case strings.HasPrefix(client.ID, RangePrefix) && !o.Block:
		return errors.New("a range can only be blocked")
	case client.IsGroup() && o.Unlimited:
		return errors.New("only one client can be made unlimited; to have the limits refuse nobody, use --all --shadow")
	}
	return nil
}

// A range with a shorter prefix than these is huge: over a million IPv4 addresses, or more than most providers have.
const (
	hugeBelowIPv4 = 12
	hugeBelowIPv6 = 24
)

// Risk says why an override of the client with this ID looks like a mistake, or returns nil.
func Risk(client string, o Override) error {
	if pattern, err := parsePath(o.Path); err == nil && strings.Trim(pattern.Text, "/*") == "" && pattern.Text != "/" {
		return fmt.Errorf("closing %s closes paths of every name", policy.FormatPath(pattern))
	}
	if prefix, err := netip.ParsePrefix(strings.TrimPrefix(client, RangePrefix)); err == nil && o.Block {
		switch is4 := prefix.Addr().Is4(); {
		case prefix.Bits() == 0 && is4:
			return fmt.Errorf("%s is every IPv4 address", prefix)
		case prefix.Bits() == 0:
			return fmt.Errorf("%s is every IPv6 address", prefix)
		case is4 && prefix.Bits() < hugeBelowIPv4:
			return fmt.Errorf("%s has %d million addresses", prefix, ipv4Addresses(client)/1e6)
		case !is4 && prefix.Bits() < hugeBelowIPv6:
			return fmt.Errorf("%s is more than most providers have", prefix)
		}
	}
	switch {
	case client == Everyone && o.Block && o.Path == "":
		return errors.New("blocking all clients refuses every request to the zone")
	case client == Everyone && o.Limit != "" && o.Size == 0:
		return fmt.Errorf("%s=0 for all clients refuses every request that meets the limit", o.Limit)
	}
	return nil
}

// hugeTogether is too many IPv4 addresses for the ranges of one import.
const hugeTogether = 100e6

// ipv4Addresses returns how many IPv4 addresses the range with this ID has, or 0 for any other client.
func ipv4Addresses(client string) int64 {
	prefix, err := netip.ParsePrefix(strings.TrimPrefix(client, RangePrefix))
	if err != nil || !prefix.Addr().Is4() {
		return 0
	}
	return 1 << (32 - prefix.Bits())
}

// groupsOf returns the IDs of the groups that a client is known to be in. The plan may be "".
func groupsOf(set *zonewide.Set, client Client, plan string) []string {
	groups := []string{Everyone, PlanPrefix + plan}
	name, isAddress := strings.CutPrefix(client.ID, identity.AddressPrefix)
	first, _, _ := strings.Cut(name, "/")
	if address, err := netip.ParseAddr(first); isAddress && err == nil {
		raw := cmp.Or(client.address, address).As16()
		groups = append(groups, identity.RangesHolding(set.Ranges, string(raw[:]))...)
	}
	return groups
}
