package support

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// knownTargets returns the clients to change, for a command that makes no sense on an
// unknown one. If limit is not "", it must count by them.
func (d *Desk) knownTargets(who Who, limit string) ([]candidate, error) {
	found, err := d.candidates(who)
	if err == nil {
		found, err = d.countedBy(found, limit)
	}
	if err == nil {
		found, err = d.known(found)
	}
	if err == nil {
		found, err = selectTargets(found)
	}
	return found, err
}

// needLimits returns an error for a zone that has only a capacity.
func (d *Desk) needLimits() error {
	if len(d.zone.Limits()) == 0 {
		return fmt.Errorf("zone %s has no limits, so its clients have no counts and can only be blocked; to see their requests, use peakquota top", d.zone.Name)
	}
	return nil
}

// countedBy returns the candidates that a limit counts by, or all of them if limit is "".
func (d *Desk) countedBy(all []candidate, limit string) ([]candidate, error) {
	kept := slices.DeleteFunc(slices.Clone(all), func(c candidate) bool { return limit != "" && !slices.Contains(c.Limits, limit) })
	if len(kept) > 0 {
		return kept, nil
	}
	own := cmp.Or(strings.Join(all[max(0, slices.IndexFunc(all, candidate.isCounted))].Limits, ", "), "none")
	if slices.ContainsFunc(d.zone.Limits(), func(l *policy.Limit) bool { return l.Name == limit }) {
		return nil, fmt.Errorf("limit %s counts by another key; this client's limits are: %s", limit, own)
	}
	return nil, fmt.Errorf("unknown limit%s; in zone %s, this client's limits are: %s", display.Mention(limit), d.zone.Name, own)
}

// selectTargets picks the candidates to change. Sources of one key are ways to
// send one credential, such as a header and a bearer token, so they change together. Other
// sources never do, such as a user and an organisation that are both "42".
func selectTargets(all []candidate) ([]candidate, error) {
	primary := all[max(0, slices.IndexFunc(all, candidate.hasRecord))]
	var chosen []candidate
	for _, c := range all {
		switch {
		case c.SharesKeyWith(primary.Client):
			chosen = append(chosen, c)
		case c.hasRecord():
			return nil, fmt.Errorf("this value names two clients, one under %s and one under %s; choose with --source", primary.Source, c.Source)
		}
	}
	return chosen, nil
}

// known returns the candidates that have a record, or else one that is in a blocked range or in the
// zone's usage. If there is none, the key or address is probably mistyped.
func (d *Desk) known(all []candidate) ([]candidate, error) {
	if found := slices.DeleteFunc(slices.Clone(all), func(c candidate) bool { return !c.hasRecord() }); len(found) > 0 {
		return found, nil
	}
	if len(all[0].ranges()) > 0 {
		return all[:1], nil
	}
	doubt := ""
	for i, c := range all {
		refused, err := d.recentRefusals(c.Client)
		if err != nil || len(refused.Refusals) > 0 {
			return all[i : i+1], err
		}
		if len(refused.history.Cut) > 0 {
			doubt = " (the list of refusals is cut, so it may have had some)"
		}
	}
	recent, err := d.recentClients()
	if err != nil {
		return nil, err
	}
	for name := range recent {
		if strings.Contains(name, "=") { // with show_keys
			client, _ := d.admin.NamedClient(name) // if its source was removed, it matches nobody
			name = client.ID
		}
		if i := slices.IndexFunc(all, func(c candidate) bool { return c.ID == name }); i >= 0 {
			return all[i : i+1], nil
		}
	}
	return nil, fmt.Errorf("unknown client %s: zone %s has no counts, overrides or recent usage for it%s; check the key or address", all[0].ID, d.zone.Name, doubt)
}
