package support

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// Terms are how overrides are set.
type Terms struct {
	For   time.Duration // 0 if the user has not said
	Force bool          // even if they look like a mistake
}

// defaultTTL is for the overrides that may be set without a time.
const defaultTTL = 24 * time.Hour

// Set gives a client or a group these overrides, and lists all that it has then.
func (d *Desk) Set(who Who, overrides []admin.Override, terms Terms) (display.Result, error) {
	group, isGroup := d.group(who)
	if err := d.checkZoneWide(group.ID, overrides, terms); err != nil {
		return nil, err
	}
	if isGroup {
		return d.setForGroup(group, overrides, cmp.Or(terms.For, defaultTTL))
	}
	if slices.ContainsFunc(overrides, func(o admin.Override) bool { return o.Limit != "" && o.Size == 0 }) {
		return nil, errors.New("a client's size is from 1 to 1_000_000_000; to allow it no requests, use --block")
	}
	return d.setForClient(who, overrides, cmp.Or(terms.For, defaultTTL))
}

func (d *Desk) setForClient(who Who, overrides []admin.Override, ttl time.Duration) (display.Result, error) {
	blocking := overrides[0].Block
	if err := d.needLimits(); err != nil && !blocking {
		return nil, err
	}
	all, err := d.candidates(who)
	if err != nil {
		return nil, err
	}
	found := all
	if !blocking && slices.ContainsFunc(all, candidate.isCounted) {
		found = slices.DeleteFunc(slices.Clone(all), func(c candidate) bool { return !c.isCounted() })
	}
	for _, o := range overrides {
		if found, err = d.countedBy(found, o.Limit); err != nil {
			return nil, err
		}
	}
	if found, err = selectTargets(found); err != nil {
		return nil, err
	}
	set, err := d.changeEach(admin.Set, clientsOf(found), func(c admin.Client) ([]admin.Override, error) { return d.admin.SetOverrides(c, overrides, ttl) })
	if err != nil {
		return nil, err
	}
	active, err := d.ownOverrides(clientsOf(found)...)
	if err != nil {
		return nil, err
	}
	d.warnOfOldReplicas(set)
	if !slices.ContainsFunc(found, candidate.hasRecord) && found[0].isCounted() {
		d.warnf("This client has no counts at the moment. If you expected some, check its key or address.")
	}
	if blocking {
		d.warnOfBlock(found, all)
	} else {
		d.warnOfRefusals(found, overrides[0])
	}
	return d.overrideList(active, "The override has already expired."), nil
}

// warnOfBlock says why a client that has just been blocked might still pass.
func (d *Desk) warnOfBlock(blocked, all []candidate) {
	if d.inShadow() {
		d.warnf(shadowRemark)
	}
	for _, other := range all {
		if !other.SharesKeyWith(blocked[0].Client) && !slices.ContainsFunc(blocked, candidate.hasRecord) {
			d.warnf("The value is blocked as %s. To block it as %s, use --source.", display.Safe(blocked[0].Source), display.Safe(other.Source))
		}
	}
}

// warnOfRefusals says why a client is still refused after it has got a size or an exemption.
func (d *Desk) warnOfRefusals(clients []candidate, o admin.Override) {
	if slices.ContainsFunc(clients, func(c candidate) bool { return !c.standing.BlockedUntil.IsZero() }) {
		d.warnf("This client stays blocked, and the new override applies once the block has ended. To end it now, use --lift block.")
	}
	for _, client := range clients {
		for _, l := range client.standing.Limits {
			if l.Banned && o.Limit != "" {
				d.warnf("Limit %s has banned this client, and a new size does not lift that. Use peakquota reset.", l.Name)
			}
		}
	}
}

// changeEach changes clients until that fails, and records and returns what has changed.
func (d *Desk) changeEach(action admin.Action, clients []admin.Client, change func(admin.Client) ([]admin.Override, error)) (all []admin.Override, err error) {
	for i := 0; i < len(clients) && err == nil; i++ {
		var changed []admin.Override
		changed, err = change(clients[i])
		all = append(all, changed...)
	}
	d.record(action, all)
	return all, err
}

func clientsOf(found []candidate) []admin.Client {
	var clients []admin.Client
	for _, c := range found {
		clients = append(clients, c.Client)
	}
	return clients
}

func noOverrides(client admin.Client) string {
	if client.IsGroup() {
		return "There are no overrides for " + groupName(client) + "."
	}
	return "This client has no overrides."
}

// groupName does not repeat a plan's name, which may be a misplaced key.
func groupName(group admin.Client) string {
	if group.ID == admin.Everyone {
		return "--all"
	}
	if strings.HasPrefix(group.ID, admin.PlanPrefix) {
		return "this plan"
	}
	return group.ID
}

// List lists the zone's overrides. If who is not nil, it lists one group's, or one client's and those of
// its ranges. If paths are given, it lists only the overrides that close those.
func (d *Desk) List(who *Who, paths []string) (display.Result, error) {
	overrides, none, err := d.listed(who)
	if err == nil && paths != nil {
		none = noSuchPath
		overrides, err = admin.OnPaths(overrides, paths)
	}
	if err != nil {
		return nil, err
	}
	return d.overrideList(overrides, none), nil
}

// listed also returns what to say if there are no overrides.
func (d *Desk) listed(who *Who) (overrides []admin.Override, none string, err error) {
	if who == nil {
		overrides, err = d.admin.Overrides()
		return overrides, "Zone " + d.zone.Name + " has no overrides.", err
	}
	if group, isGroup := d.group(*who); isGroup {
		overrides, err = d.ownOverrides(group)
		return overrides, noOverrides(group), err
	}
	found, err := d.candidates(*who)
	for _, client := range found {
		overrides = slices.Concat(overrides, client.standing.Overrides, client.ranges())
	}
	return overrides, noOverrides(admin.Client{}), err
}
