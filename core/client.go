package core

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/peakquota/peakquota/core/policy"
)

// A client is named "ip:" and its address, "key:" and a fingerprint, or
// "global". The names are part of Redis keys, so they never change.
const (
	addressPrefix     = "ip:"
	fingerprintPrefix = "key:"
	globalClient      = "global"
)

// How many requests a client stands for, at a guess. Broader clients are the
// last to be evicted, and on Cluster the last to be charged.
const (
	perKey = iota
	perAddress
	everyone
)

// maxShownKey is the longest "source=value" that show_keys reports as it is.
const maxShownKey = 160

// A key is a policy's key, made ready for requests.
type key struct {
	sources []*source
	breadth int

	header, label string // of its first source, if that is a header
}

type source struct {
	parts []*part
	label string      // its spelling and "=": what its fingerprints start from
	only  policy.From // of its one part; empty for a combination
}

// A keyring gives equal keys one identity, so that a request is read once for all
// the limits that share one.
type keyring map[string]*key

func (ring keyring) get(setting policy.Key) *key {
	k := &key{}
	id := ""
	for _, parts := range setting {
		s := &source{label: parts.String() + "="}
		for _, p := range parts {
			s.parts = append(s.parts, newPart(p))
		}
		if len(parts) == 1 {
			s.only = parts[0].From
		}
		k.sources = append(k.sources, s)
		id += s.label
	}
	if len(k.sources) == 0 || k.sources[0].only == policy.IP {
		k.breadth = perAddress
	} else if k.sources[0].only == policy.Global {
		k.breadth = everyone
	} else if k.sources[0].only == policy.Header {
		k.header, k.label = setting[0][0].Name, k.sources[0].label
	}
	if ring[id] == nil {
		ring[id] = k
	}
	return ring[id]
}

// identify returns the client that the request is under k. If a source is
// ambiguous it notes that in d, and returns the request's address all the same.
func identify(k *key, r *Request, d *Decision) string {
	if client := byHeader(k, r.HTTP); client != "" {
		return client
	}
	client, _, err := search(k, d.policy, r)
	if err != nil {
		d.doubtful = true
	}
	return client
}

// byHeader spares most requests that have a key the search. For the others it returns "".
func byHeader(k *key, r *http.Request) string {
	if values := r.Header[k.header]; len(values) == 1 {
		if value := strings.TrimSpace(values[0]); value != "" {
			return fingerprint(k.label + value)
		}
	}
	return ""
}

// search tries k's sources in turn. It returns the client, the label behind a
// fingerprint, and the ambiguity.
func search(k *key, p *policy.Policy, r *Request) (string, string, error) {
	var fault error
	for _, s := range k.sources {
		if s.only == policy.Global {
			return globalClient, "", nil
		}
		if s.only == policy.IP {
			break
		}
		value, err := readSource(s, p, r)
		if err != nil {
			fault = err
			break
		}
		if value != "" {
			return fingerprint(s.label + value), s.label + value, nil
		}
	}
	return addressPrefix + addressName(clientAddress(p, r), p.IPv6Prefix), "", fault
}

// shownName returns the client's name under show_keys.
func shownName(k *key, p *policy.Policy, r *Request) string {
	client, label, _ := search(k, p, r)
	if label == "" || len(label) > maxShownKey || !utf8.ValidString(label) {
		return client
	}
	return label
}

// readSource returns the source's value, or "" if the request lacks a part.
func readSource(s *source, p *policy.Policy, r *Request) (string, error) {
	if s.only != "" {
		return readPart(s.parts[0], p, r)
	}
	values := make([]string, len(s.parts))
	for i, part := range s.parts {
		value, err := readPart(part, p, r)
		if value == "" {
			return "", err
		}
		values[i] = value
	}
	return combine(values), nil
}

var plusEscaper = strings.NewReplacer("%", "%25", "+", "%2B")

// combine joins the values of "a+b" so that no two lists give one result.
func combine(values []string) string {
	for i, value := range values {
		values[i] = plusEscaper.Replace(value)
	}
	return strings.Join(values, "+")
}

// fingerprint names the client whose label is "source=value".
func fingerprint(label string) string {
	sum := sha256.Sum256([]byte(label))
	return fingerprintPrefix + hex.EncodeToString(sum[:16])
}

func breadthOf(client string) int {
	if client == globalClient {
		return everyone
	}
	if strings.HasPrefix(client, addressPrefix) {
		return perAddress
	}
	return perKey
}
