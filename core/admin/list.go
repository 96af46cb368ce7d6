package admin

import (
	"math"
	"slices"
)

// ZoneWide returns the overrides of groups and the closed paths that have not expired: everyone's, the plans',
// the other closed paths, and then the ranges. It takes one call.
func (a *Admin) ZoneWide() ([]Override, error) {
	s, err := a.editor.readSheet()
	if err != nil {
		return nil, err
	}
	return s.overrides(), nil
}

// Overrides returns all in the zone that have not expired: first as ZoneWide does, and then by client,
// each with its blocks first and then newest first.
func (a *Admin) Overrides() ([]Override, error) {
	all, _, err := a.FirstOverrides(math.MaxInt)
	return all, err
}

// FirstOverrides is Overrides for at most n, and reports whether the zone has more.
func (a *Admin) FirstOverrides(n int) (overrides []Override, more bool, err error) {
	if overrides, err = a.ZoneWide(); err != nil {
		return nil, false, err
	}
	if len(overrides) > n {
		return overrides[:n], true, nil
	}
	clients, err := a.editor.listedClients()
	if err != nil {
		return nil, false, err
	}
	for batch := range slices.Chunk(clients, recordsPerExchange) {
		own, err := a.OverridesOf(batch)
		if err != nil {
			return nil, false, err
		}
		if overrides = append(overrides, own...); len(overrides) > n {
			return overrides[:n], true, nil
		}
	}
	return overrides, false, nil
}

// OverridesOf returns what the records of the clients with these IDs hold. Their closed paths are in ZoneWide.
func (a *Admin) OverridesOf(ids []string) ([]Override, error) {
	records, err := a.editor.read(ids)
	var all []Override
	for _, record := range records {
		all = append(all, overridesOf(record)...)
	}
	return all, err
}
