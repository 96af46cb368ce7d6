package traefikplugin

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
)

// salvage returns what a report needs from a config that has failed with err: the Redis that it
// names, or nil if that cannot be read either, and the error in a form that may be stored.
func salvage(config Config, dialect policy.Dialect, err error) (*redisconn.Config, string) {
	root, unreadable := policy.FromJSON("", map[string]any(config))
	if unreadable != nil {
		return nil, unreadable.Error()
	}
	return namedRedis(root, dialect), withoutValues(err.Error(), root)
}

// namedRedis parses the redis setting in a zone that has no other mistake.
func namedRedis(root *policy.Setting, dialect policy.Dialect) *redisconn.Config {
	zone, _ := policy.FromJSON("", map[string]any{"zone": "any", "capacity": "auto"})
	for _, s := range root.Settings {
		if strings.EqualFold(s.Name, "redis") {
			zone.Settings = append(zone.Settings, withoutTimeout(s))
		}
	}
	p, err := policy.Parse(zone, dialect)
	if err != nil {
		return nil
	}
	return p.Redis
}

// withoutTimeout leaves out a setting that a report does not need, and that may be the mistake.
func withoutTimeout(redis *policy.Setting) *policy.Setting {
	rest := &policy.Setting{Name: redis.Name, Values: redis.Values}
	for _, s := range redis.Settings {
		if !strings.EqualFold(s.Name, "timeout") {
			rest.Settings = append(rest.Settings, s)
		}
	}
	return rest
}

// quoted matches a text in quotes. Advice that names only settings is matched whole, so that it is left alone.
var quoted = regexp.MustCompile(`; expected .*|(?:; did you mean )?"(?:[^"\\]|\\.)*"`)

// withoutValues hides what an error quotes from the config. The parser hides only what looks
// like a secret, but Traefik puts a Kubernetes Secret into any value that refers to one.
func withoutValues(message string, root *policy.Setting) string {
	return quoted.ReplaceAllStringFunc(message, func(text string) string {
		value, err := strconv.Unquote(text)
		value = strings.TrimPrefix(value, "header:") // The parser suggests that for a key without a source.
		if err == nil && holds(root, alphanumeric(value)) {
			return `"…"`
		}
		return text
	})
}

// holds reports whether an alphanumeric text is a part of any value in s.
func holds(s *policy.Setting, text string) bool {
	for _, child := range s.Settings {
		if holds(child, text) {
			return true
		}
	}
	return strings.Contains(alphanumeric(strings.Join(s.Values, "")), text)
}

var separators = regexp.MustCompile(`[^\pL\pN]+`)

// alphanumeric leaves out what the parser may change before it quotes a value: case, spaces and punctuation.
func alphanumeric(text string) string {
	return strings.ToLower(separators.ReplaceAllString(text, ""))
}
