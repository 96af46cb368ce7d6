package support

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// group returns the group that the user has named, if it is one: everyone, a plan or a range.
func (d *Desk) group(who Who) (admin.Client, bool) {
	clients, err := d.clients(who)
	if err != nil || !clients[0].IsGroup() {
		return admin.Client{}, false
	}
	return clients[0], true
}

// ownOverrides returns all the overrides that these clients or groups have themselves.
func (d *Desk) ownOverrides(clients ...admin.Client) ([]admin.Override, error) {
	var ids []string
	for _, client := range clients {
		if !client.IsGroup() {
			ids = append(ids, client.ID)
		}
	}
	own, err := d.admin.OverridesOf(ids)
	if err != nil {
		return nil, err
	}
	zoneWide, err := d.admin.ZoneWide()
	return append(own, slices.DeleteFunc(zoneWide, func(o admin.Override) bool {
		return !slices.ContainsFunc(clients, func(c admin.Client) bool { return c.ID == o.Client })
	})...), err
}

func (d *Desk) setForGroup(group admin.Client, overrides []admin.Override, ttl time.Duration) (display.Result, error) {
	for _, o := range overrides {
		known := slices.ContainsFunc(d.zone.Limits(), func(l *policy.Limit) bool { return l.Name == o.Limit })
		if len(d.zone.Limits()) == 0 && !o.Block {
			return nil, fmt.Errorf("zone %s has no limits, and an override does not change a capacity", d.zone.Name)
		} else if o.Limit != "" && !known {
			return nil, fmt.Errorf("unknown limit%s; zone %s has %s", display.Mention(o.Limit), d.zone.Name, strings.Join(d.admin.Everyone().Limits, ", "))
		}
	}
	before, err := d.admin.ZoneWide()
	if err != nil {
		return nil, err
	}
	set, err := d.admin.SetOverrides(group, overrides, ttl)
	if d.record(admin.Set, set); err != nil {
		return nil, err
	}
	active, err := d.ownOverrides(group)
	if err != nil {
		return nil, err
	}
	d.warnOfOldReplicas(set)
	if d.inShadow() {
		d.warnf(shadowRemark)
	}
	list := d.overrideList(active, "The override has already expired.")
	for _, sentence := range effects(d.zone.Limits(), d.zone.Plans(), before, set) {
		list.footer += display.Safe(sentence) + "\n"
	}
	if list.footer != "" {
		list.footer = "\n" + list.footer
	}
	return list, nil
}

// checkZoneWide returns an error for overrides that must not be set as they are given.
func (d *Desk) checkZoneWide(client string, overrides []admin.Override, terms Terms) error {
	for _, o := range overrides {
		if terms.For == 0 && (o.Path != "" || client == admin.Everyone || strings.HasPrefix(client, admin.PlanPrefix)) {
			return errors.New("--all, --plan and --path need --for, such as --for 2h, so that the override ends by itself")
		}
		if risk := admin.Risk(client, o); risk != nil && !terms.Force {
			return needsForce(risk)
		}
		if d.admin.Skips(o.Path) {
			return errors.New("this path is in the zone's skip, so the zone never sees it and cannot close it")
		}
	}
	return nil
}

func needsForce(risk error) error { return fmt.Errorf("%w; if you mean that, add --force", risk) }

// warnOfOldReplicas names the replicas that will not apply some of these overrides.
func (d *Desk) warnOfOldReplicas(overrides []admin.Override) {
	if old := d.zone.IgnoringZoneWide; len(old) > 0 && slices.ContainsFunc(overrides, admin.Override.IsZoneWide) {
		d.warnf("These replicas run an older release, which ignores zone-wide overrides, ranges and closed paths: %s.", display.Safe(strings.Join(old, ", ")))
	}
}
