package identity

import (
	"encoding/base64"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
)

// UserPrefix starts the name that logs and reports give a client whose key holds a password. Anyone
// could test guesses against the fingerprint of such a key. The client is still counted by that
// fingerprint, so that a stranger who knows only the user name cannot spend its limits.
const UserPrefix = "user:"

// MayHoldPassword reports whether the key reads a header that can have Basic credentials.
func MayHoldPassword(k *Key) bool {
	for _, s := range k.Sources {
		if credentialsOf(s) != nil {
			return true
		}
	}
	return false
}

func credentialsOf(s *Source) *Part {
	for _, p := range s.parts {
		if p.from == policy.Header && strings.HasSuffix(p.name, "Authorization") {
			return p
		}
	}
	return nil
}

// PublicName returns the name for logs and reports of the client that k names the request as.
func PublicName(k *Key, r *Request, client string) string {
	if user, hasPassword := basicUser(k, r); hasPassword && client != "" {
		return nameOfUser(user)
	}
	return client
}

// UserName returns the public name for a value that the source has read, or "" if that holds no password.
func (s *Source) UserName(value string) string {
	values := []string{value}
	if len(s.parts) > 1 {
		values = strings.Split(value, "+")
	}
	for i := 0; i < len(s.parts) && i < len(values); i++ {
		if user, hasPassword := parseBasic(strings.ReplaceAll(values[i], "%2B", "+")); hasPassword && s.parts[i] == credentialsOf(s) {
			return nameOfUser(user)
		}
	}
	return ""
}

func nameOfUser(user string) string {
	return UserPrefix + strings.TrimPrefix(Fingerprint(UserPrefix+user), FingerprintPrefix)
}

// basicUser returns the user name in the request's key, and whether that key holds a password.
func basicUser(k *Key, r *Request) (string, bool) {
	for _, s := range k.Sources {
		value, err := readSource(s, r)
		if value == "" && err == nil {
			continue
		}
		if p := credentialsOf(s); p != nil && err == nil {
			header, _ := Read(p, r)
			return parseBasic(header)
		}
		break
	}
	return "", false
}

func parseBasic(header string) (string, bool) {
	space := strings.IndexAny(header, " \t")
	if space < 0 || !strings.EqualFold(header[:space], "basic") {
		return "", false
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.Trim(header[space:], " \t="))
	if err != nil {
		return "", true // A password that is badly encoded is still a password.
	}
	user, password, _ := strings.Cut(string(decoded), ":")
	return user, password != "" // Some APIs take their key as the user name.
}
