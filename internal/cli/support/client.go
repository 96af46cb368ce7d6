package support

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// MaxKeyBytes is above what Caddy and Traefik accept for a whole request header.
const MaxKeyBytes = 1 << 20

var printedName = regexp.MustCompile(`^key:[0-9a-f]{32}$`)

// A Flag is a way to name a client. Its text is the name of the CLI's flag.
type Flag string

// The ways to name a client.
const (
	ByKey     Flag = "key"    // the value that it is counted by
	ByAddress Flag = "ip"     // its address
	ByName    Flag = "client" // the name that top prints
	ByPlan    Flag = "plan"   // all the clients of a plan
	ByAll     Flag = "all"    // all clients; it has no value
)

// Who names a client as the user did.
type Who struct {
	By     Flag
	Value  string
	Source string // of a key; "" for any
}

// A candidate is a client that the user may mean, with its current counts.
type candidate struct {
	admin.Client
	standing *admin.Standing
}

func (c candidate) hasRecord() bool {
	return c.standing.Counted || len(c.standing.Overrides) > 0
}

// ranges returns the overrides of the ranges that the candidate is in.
func (c candidate) ranges() []admin.Override {
	return slices.DeleteFunc(slices.Clone(c.standing.ZoneWide), func(o admin.Override) bool { return !strings.HasPrefix(o.Client, admin.RangePrefix) })
}

// isCounted reports whether any limit counts by the candidate.
func (c candidate) isCounted() bool { return len(c.Limits) > 0 }

// candidates looks up the clients that the user may mean. A key gives one client for each key
// source that it fits.
func (d *Desk) candidates(who Who) ([]candidate, error) {
	clients, err := d.clients(who)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", who.By, err)
	}
	var found []candidate
	for _, client := range clients {
		if client.IsGroup() {
			return nil, fmt.Errorf("--%s: %s stands for many clients, and this command works on one", who.By, client.ID)
		}
		if len(client.Limits) == 0 && !client.Blockable {
			return nil, fmt.Errorf("unknown client %s: no limit of zone %s counts by it", client.ID, d.zone.Name)
		}
		standing, err := d.admin.Inspect(client)
		if err != nil {
			return nil, err
		}
		found = append(found, candidate{Client: client, standing: standing})
	}
	return found, nil
}

func (d *Desk) clients(who Who) ([]admin.Client, error) {
	value := who.Value
	switch who.By {
	case ByAll:
		return []admin.Client{d.admin.Everyone()}, nil
	case ByPlan:
		client, err := d.admin.PlanClient(value)
		return []admin.Client{client}, err
	case ByAddress:
		client, err := d.admin.AddressClient(strings.TrimPrefix(strings.TrimPrefix(value, "ip:"), admin.RangePrefix))
		return []admin.Client{client}, err
	case ByName:
		if strings.Contains(value, `\`) {
			return d.clientByEscapedName(value)
		}
		client, err := d.admin.NamedClient(value)
		return []admin.Client{client}, err
	}
	value, err := cleanKey(value)
	if err != nil {
		return nil, err
	}
	clients, err := d.admin.KeyClients(value)
	source := strings.TrimSpace(who.Source)
	if err != nil || source == "" {
		return clients, err
	}
	var sources []string
	for _, client := range clients {
		if strings.EqualFold(client.Source, source) {
			return []admin.Client{client}, nil
		}
		sources = append(sources, client.Source)
	}
	return nil, fmt.Errorf("in zone %s, --source can be %s", d.zone.Name, strings.Join(sources, " or "))
}

// clientByEscapedName finds a client by the name that top prints, in which control
// characters are escaped. If none matches, the backslashes are part of the name.
func (d *Desk) clientByEscapedName(text string) ([]admin.Client, error) {
	recent, err := d.recentClients()
	if err != nil {
		return nil, err
	}
	if _, literal := recent[text]; !literal {
		for name := range recent {
			if display.Safe(name) == text {
				text = name
				break
			}
		}
	}
	client, err := d.admin.NamedClient(text)
	return []admin.Client{client}, err
}

// recentClients returns every client that top can show.
func (d *Desk) recentClients() (map[string]usage.Count, error) {
	now := time.Now()
	return d.usage.Clients(d.zone.Name, now.Add(-usage.Retention), now)
}

// cleanKey returns a key without what a file or a paste has added to it.
func cleanKey(value string) (string, error) {
	value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
	switch {
	case len(value) > MaxKeyBytes:
		return "", errors.New("the key is longer than 1 MiB")
	case strings.Contains(value, "\x00"):
		return "", errors.New("the key contains NUL bytes; if it comes from a UTF-16 file, save that file as UTF-8")
	case strings.ContainsAny(value, "\r\n"):
		return "", errors.New("expected one key on one line")
	case printedName.MatchString(value):
		return "", errors.New("this is a client's name as top prints it, not its key; use --client")
	}
	return value, nil
}

// clientTitle names a client, with the source of its fingerprint if that is known.
func clientTitle(id, source string) string {
	if source == "" || source == "ip" {
		return id
	}
	return id + " (" + display.Safe(source) + ")"
}
