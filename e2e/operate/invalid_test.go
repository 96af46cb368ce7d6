package operate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

func TestDoctorReportsAnInvalidMiddlewareUntilItIsFixed(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]struct {
		kind  proxytest.Kind
		redis func(*testing.T) string
	}{
		"the smallest ACL": {proxytest.Traefik, func(t *testing.T) string {
			server := redistest.Start(t)
			server.Do("ACL", "SETUSER", "proxy", "on", ">"+secret, "~peakquota:*", "+ping", "+evalsha", "+eval", "+get", "+set", "+del", "+pttl", "+time")
			return "redis://proxy:" + secret + "@" + server.Addr
		}},
		"Cluster":   {proxytest.Traefik, func(t *testing.T) string { return redistest.StartCluster(t, 3).URL() }},
		"twemproxy": {proxytest.Traefik2, func(t *testing.T) string { return redistest.StartTwemproxy(t, 2).URL() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := setup.redis(t)
			c := cliFor(url)
			awaitConfigs := func(status string, n int) diagnosis {
				var d diagnosis
				poll(t, fmt.Sprint(n, " configs with the status ", status), func() bool {
					d = diagnose(t, c)
					return n == len(slices.DeleteFunc(slices.Clone(d.findings), func(f finding) bool { return f.Check != "config" || f.Status != status }))
				})
				return d
			}
			typo := func(z *proxytest.Zone) { z.Settings["on_error"] = "hunter" } // too plain to be taken for a secret
			lost := func(z *proxytest.Zone) { z.RedisBlock["password"] = "env:PEAKQUOTA_UNSET" }

			p := proxytest.Start(t, setup.kind, proxytest.Options{}, route("old", url, nil))
			if p.Load(t, route("old", url, typo), route("new", url, typo), route("lost", url, lost)) == nil {
				t.Fatal("the mistakes were accepted")
			}
			replica := fmt.Sprintf("/%d, where ", p.PID())
			d := awaitConfigs("problem", 3).exits(1).
				has(1, "config", "problem", "middleware route0-0@file is invalid").
				has(1, "config", "problem", replica+"its last valid config still runs: onError: ").
				has(1, "config", "problem", replica+"its routes answer 404: onError: ").
				has(1, "config", "problem", replica+"its routes answer 404: redis.password: ").
				has(3, "config", "problem", "peakquota check")
			if strings.Contains(fmt.Sprint(d.findings), "hunter") {
				t.Errorf("a value was stored: %+v", d.findings)
			}

			p.Reload(t, route("old", url, nil), route("new", url, nil), route("lost", url, nil))
			awaitConfigs("ok", 1)
		})
	}
}
