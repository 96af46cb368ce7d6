package traefikplugin

import (
	"errors"
	"net/http"
	"reflect"

	"github.com/peakquota/peakquota/core"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/traefikplugin/internal/resp"
)

// A middleware is the result of loading one Config. Parsing a policy takes
// milliseconds under Yaegi, so all routers share the result, and so do later
// reloads for as long as the Config and its secrets stay the same.
type middleware struct {
	config  Config
	secrets []*secretRead

	err   error        // why the Config is invalid
	valid *validConfig // the Config's own, or after an error the last valid one; nil if there was none
	zone  *core.Zone   // nil unless valid has a policy

	// For the report of an invalid Config.
	mistake    string            // err, without the Config's values
	namedRedis *redisconn.Config // the one in the Config, if that setting is valid

	// The registry's lock guards the rest.
	routers int // in Traefik 3: the routers that use it and have not been replaced
	reload  int // in Traefik 2: the last reload that used it
	uses    int // counts every use, so that a pending close can tell it is outdated
}

// A validConfig is a Config that has been loaded, with its secrets as they were then.
type validConfig struct {
	policy *policy.Policy // nil for "serve: metrics"
}

// A secretRead is a secret or file that a Config refers to, and what it held.
type secretRead struct {
	read      func(string) (string, error)
	reference string
	value     string
	failure   string // the error's text, if it could not be read
}

// loadMiddleware loads config. If that is invalid, the middleware has an error and runs nothing.
func loadMiddleware(config Config) *middleware {
	m := &middleware{config: config}
	dialect := policy.Dialect{Traefik: true, Secret: recording(m, readSecret), File: recording(m, readFile)}
	m.err = contain(func() error {
		p, err := decode(config, dialect)
		if err != nil {
			return err
		}
		if p != nil {
			p.EntryPoints = ownEntryPoints()
		}
		return m.open(&validConfig{policy: p})
	})
	if m.err != nil {
		redis, mistake := salvage(config, dialect, m.err)
		m.namedRedis = redis
		m.mistake = mistake
	}
	return m
}

// runningRedis returns the Redis of the config that m runs, or nil.
func (m *middleware) runningRedis() *redisconn.Config {
	if m.valid == nil || m.valid.policy == nil {
		return nil
	}
	return m.valid.policy.Redis
}

// fallBackTo has an invalid middleware run the last valid config, if there is one.
func (m *middleware) fallBackTo(last *validConfig) {
	if last != nil {
		m.err = errors.Join(m.err, m.open(last))
	}
}

func (m *middleware) open(valid *validConfig) error {
	if valid.policy != nil {
		zone, err := core.Open(valid.policy, core.Options{Dial: resp.Dial, Log: logger})
		if err != nil {
			return err
		}
		m.zone = zone
	}
	m.valid = valid
	return nil
}

// recording returns a function that calls read and adds the result to m.secrets.
func recording(m *middleware, read func(string) (string, error)) func(string) (string, error) {
	return func(reference string) (string, error) {
		value, err := read(reference)
		m.secrets = append(m.secrets, &secretRead{read: read, reference: reference, value: value, failure: errorText(err)})
		return value, err
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// matches reports whether loading config now would give the same middleware.
func (m *middleware) matches(config Config) bool {
	if !reflect.DeepEqual(m.config, config) {
		return false
	}
	for _, secret := range m.secrets {
		read := secret.read
		value, err := read(secret.reference)
		if value != secret.value || errorText(err) != secret.failure {
			return false
		}
	}
	return true
}

func (m *middleware) handler(next http.Handler) http.Handler {
	if m.zone == nil {
		return http.HandlerFunc(serveStatus)
	}
	return m.zone.Handler(next)
}

// close closes the zone, which still serves the requests that are in flight.
func (m *middleware) close() {
	if m.zone == nil {
		return
	}
	err := contain(func() error {
		m.zone.Close()
		return nil
	})
	if err != nil {
		logger.Error("closing a zone failed", "error", err)
	}
}
