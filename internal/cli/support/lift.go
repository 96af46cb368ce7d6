package support

import (
	"fmt"
	"strings"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// holders returns the group or the known clients whose overrides are to end. It warns if a range goes on blocking them.
func (d *Desk) holders(who Who) ([]admin.Client, error) {
	if group, isGroup := d.group(who); isGroup {
		return []admin.Client{group}, nil
	}
	found, err := d.knownTargets(who, "")
	if err != nil {
		return nil, err
	}
	for _, o := range found[0].ranges() {
		if o.Path == "" && !o.Covered {
			d.warnf("This address stays blocked with its range. To end that, use --ip %s --lift block.", strings.TrimPrefix(o.Client, admin.RangePrefix))
		}
	}
	return clientsOf(found), nil
}

func (d *Desk) liftEach(action admin.Action, clients []admin.Client, kinds []admin.Override) ([]admin.Override, error) {
	return d.changeEach(action, clients, func(c admin.Client) (all []admin.Override, err error) {
		for _, which := range kinds {
			lifted, err := d.admin.LiftOverride(c, which)
			if all = append(all, lifted...); err != nil {
				return all, err
			}
		}
		return all, nil
	})
}

// Lift ends some kinds of a client's or a group's overrides, as [admin.Admin.LiftOverride] does.
func (d *Desk) Lift(who Who, kinds []admin.Override) (display.Result, error) {
	clients, err := d.holders(who)
	if err != nil {
		return nil, err
	}
	if clients[0].ID == admin.Everyone && kinds[0] == (admin.Override{Limit: "shadow", Size: admin.AnySize}) {
		kinds = []admin.Override{{Shadow: true}}
	}
	lifted, err := d.liftEach(admin.Lifted, clients, kinds)
	if err != nil {
		return nil, err
	}
	left, err := d.ownOverrides(clients...)
	switch {
	case err != nil:
		return nil, err
	case len(lifted) == 0 && clients[0].IsGroup():
		return nil, fmt.Errorf("there is no such override for %s; it has %s", groupName(clients[0]), overrideNames(left))
	case len(lifted) == 0:
		return nil, fmt.Errorf("this client has no such override; it has %s (to lift a limit's ban, use peakquota reset)", overrideNames(left))
	}
	none := "The client has no other overrides."
	if clients[0].IsGroup() {
		none = "There are no other overrides for " + groupName(clients[0]) + "."
	}
	list := d.overrideList(lifted, "")
	list.heading, list.footer = "Lifted:\n", "\n"+d.overrideList(left, none).titled("Still there:\n").Text()
	list.footer += "\n" + restoreText(d.zone.Name, lifted, list.now)
	return list, nil
}

const noSuchPath = "No such path is closed."

// Clear ends all of a client's or a group's overrides, or if paths are given, only those that close them.
func (d *Desk) Clear(who Who, paths []string) (display.Result, error) {
	clients, err := d.holders(who)
	if err != nil {
		return nil, err
	}
	var ended []admin.Override
	none := noSuchPath
	if paths != nil {
		ended, err = d.liftEach(admin.Cleared, clients, Closing(paths))
	} else {
		none = noOverrides(clients[0])
		ended, err = d.changeEach(admin.Cleared, clients, d.admin.ClearOverrides)
	}
	if err != nil && len(ended) == 0 {
		return nil, err
	}
	return d.overrideList(ended, none).titled("Cleared:\n"), err
}

// Closing returns a block of each path.
func Closing(paths []string) []admin.Override {
	var blocks []admin.Override
	for _, path := range paths {
		blocks = append(blocks, admin.Override{Block: true, Path: path})
	}
	return blocks
}
