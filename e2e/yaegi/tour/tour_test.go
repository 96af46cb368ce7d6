package tour

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/e2e/yaegi/interpreter"
	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/jwttest"
	"github.com/peakquota/peakquota/internal/testbed/overridetest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// stops has a short visit to each feature, through the plugin's New and on the real clock. To add a
// feature, add a stop. The timelines test its rules; a stop makes sure that all of its code gets to run.
var stops = map[string]func(*site){
	"every kind of limit": func(s *site) {
		s.load(`{"key": "header:X-Api-Key", "timezone": "Europe/Amsterdam", "costs": ["2 POST /search"], "limits": {
			"hour": {"window": "30/1h"}, "burst": {"bucket": "1/1h", "burst": 4}, "month": {"quota": "150/month"},
			"peak": {"quota": 150, "during": "12:00-14:00"}, "calm": {"window": "150/2h", "outside": "12:00-14:00"},
			"address": {"window": "600/1h", "key": "ip"}}}`)
		s.expect(
			"POST /search | X-Api-Key: a => 200 | X-RateLimit-Remaining: 2",
			"2 x GET / | X-Api-Key: a => 200",
			`3 x GET / | X-Api-Key: a => 429 | Body: ["burst"]`,
			"GET / | X-Api-Key: b => 200")
		s.expectMetrics(
			`peakquota_requests_total{result="allowed",zone="ZONE"} 4`,
			`peakquota_refusals_total{limit="burst",shadow="false",zone="ZONE"} 3`,
			`peakquota_decision_seconds_count{zone="ZONE"} 7`,
			`peakquota_limit_active{limit="hour",zone="ZONE"} 1`,
			`peakquota_store_up{zone="ZONE"} 1`,
			`peakquota_config_errors{middleware="ZONE"} 0`)
	},
	"keys and addresses": func(s *site) {
		s.load(`{"key": "bearer,cookie:sid,query:k", "trustedProxies": "10.0.0.0/8", "exempt": "203.0.113.0/24", "showKeys": true,
			"maxClients": 100, "limits": {"m": {"window": "1/1h"}}}`)
		s.expect(
			"GET / | Authorization: Bearer a => 200", "GET / | Authorization: Bearer a => 429",
			"GET / | Cookie: sid=b => 200", "GET / | Cookie: sid=b => 429",
			"GET /?k=c => 200", "GET /?k=c => 429",
			"GET / | From: 10.0.0.1:1 | X-Forwarded-For: 2001:db8::1 => 200", "GET / | From: [2001:db8::2]:1 => 429",
			"2 x GET / | From: 203.0.113.7:1 => 200")
	},
	"plans, contracts and the status page": func(s *site) {
		s.load(`{"timezone": "UTC", "plans": "free,pro", "plan": "header:X-Plan", "statusPath": "/limits", "limits": {
			"month": {"quota": "100/month", "sizes": "pro=400", "sizeFrom": "header:X-Limit", "renews": "header:X-Day"},
			"paid": {"window": "1/1h", "plans": "pro", "paths": "/export/*", "methods": "GET", "status": 402},
			"all": {"window": "99/1h", "key": "global", "hidden": true}}}`)
		s.expect(
			"GET / | X-Day: 15 => 200 | X-RateLimit-Limit: 100",
			"GET / | X-Day: 15 | X-Plan: pro => 200 | X-RateLimit-Limit: 400",
			"GET / | X-Day: 15 | X-Limit: 700 => 200 | X-RateLimit-Limit: 700",
			"GET /export/a | X-Plan: pro => 200", "GET /export/b | X-Plan: pro => 402",
			`GET /limits | X-Plan: pro => 200 | Body: {"name":"paid","limit":1,"remaining":0,`)
	},
	"limits that see the response": func(s *site) {
		s.load(`{"limits": {"login": {"window": "1/1h", "paths": "/login", "count": "401", "ban": "2h"},
			"tokens": {"window": "100/1h", "paths": "/chat", "charge": "header:X-Tokens", "refund": "5xx"}}}`)
		s.expect(
			"3 x POST /login => 200", "POST /login | Answer: 401 => 401", "POST /login => 429 | Retry-After: 7200",
			"GET /chat | Answer: 503 => 503", "GET /chat | Answer-Header: X-Tokens=30 => 200",
			"GET /chat | Answer: 200 | Answer-Trailer: X-Tokens=20 => 200")
		s.eventually("GET /chat | Answer: 500 => 500 | X-RateLimit-Remaining: 49")
	},
	"a wait for requests in progress": func(s *site) {
		s.load(`{"limits": {"login": {"bucket": "1/1h", "count": "401", "ban": "2h"}}}`)
		time.AfterFunc(100*time.Millisecond, s.hold("/"))
		s.expect("GET / => 200")
	},
	"concurrent": func(s *site) {
		s.load(`{"limits": {"exports": {"concurrent": 1}}}`)
		finish := s.hold("/")
		s.expect("GET / => 429")
		finish()
		s.eventually("GET / => 200")
	},
	"a fixed capacity": func(s *site) {
		s.load(`{"key": "query:k", "plans": "free,pro", "plan": "header:X-Plan", "capacity": {"size": 1, "wait": "20ms", "weights": "pro=4"}}`)
		finish := s.hold("/?k=a")
		s.expect("GET /?k=b | X-Plan: pro => 503")
		s.expectMetrics(`peakquota_in_flight{zone="ZONE"} 1`, `peakquota_requests_total{result="shed",zone="ZONE"} 1`)
		finish()
		s.expect("GET /?k=b => 200")
	},
	"capacity auto": func(s *site) {
		s.load(`{"capacity": "auto", "limits": {"m": {"window": "1000/1h"}}}`)
		s.expect("100 x GET /orders/7 => 200 | X-RateLimit-Remaining: 900")
		s.expectMetrics(`peakquota_in_flight{zone="ZONE"} 0`, `peakquota_requests_total{result="allowed",zone="ZONE"} 100`)
	},
	"delay": func(s *site) {
		s.load(`{"delay": "10s", "limits": {"m": {"bucket": "10/1s", "burst": 1}}}`)
		s.expect("3 x GET / => 200")
	},
	"shadow mode": func(s *site) {
		s.load(`{"shadow": true, "limits": {"m": {"window": "1/1h"}}}`)
		s.expect("3 x GET / => 200 | X-RateLimit-Limit: -")
		s.expectMetrics(`peakquota_refusals_total{limit="m",shadow="true",zone="ZONE"} 2`)
	},
	"refusals for browsers and gRPC": func(s *site) {
		s.load(`{"cors": "https://app.example", "skip": "/healthz", "headers": "ietf", "jitter": "3s", "refusal": {"body": "slow down"},
			"limits": {"m": {"window": "1/1h"}}}`)
		s.expect(
			"GET / => 200 | X-RateLimit-Limit: -", "GET /healthz => 200",
			"GET / | Origin: https://app.example => 429 | Access-Control-Allow-Origin: https://app.example | Body: slow down")
		call := httptest.NewRequest(http.MethodPost, "/a.B/C", nil)
		call.ProtoMajor = 2
		call.Header.Set("Content-Type", "application/grpc")
		if got := serve(s.limiter, call); got.Header.Get("Grpc-Status") != "8" {
			s.t.Errorf("a gRPC call got %d %v", got.StatusCode, got.Header)
		}
	},
	"JWTs of every algorithm": func(s *site) {
		var public []jwttest.Key
		for _, key := range jwttest.EveryKey() {
			if key.Secret == "" {
				public = append(public, key)
			}
		}
		issuer := &jwttest.Issuer{}
		issuer.Publish(public...)
		server := httptest.NewServer(issuer)
		s.t.Cleanup(server.Close)
		s.load(`{"key": "jwt:sub", "jwt": {"jwks": "` + server.URL + `", "audience": "api"}, "limits": {"m": {"window": "1/1h"}}}`)
		s.expectMetrics(`peakquota_jwks_up{zone="ZONE"} 1`)
		s.eventually("GET / => 429") // A token that is not understood now gets this too.
		for _, key := range public {
			s.eventually(bearer(key) + " => 200")
			s.expect(bearer(key) + " => 429")
		}
	},
	"secrets in a variable and in a file": func(s *site) {
		for _, secret := range []string{"env:PEAKQUOTA_SECRET", "file:" + secretFile()} {
			s.load(`{"key": "jwt:sub", "jwt": {"secret": "` + secret + `"}, "limits": {"m": {"window": "1/1h"}}}`)
			s.eventually("GET / => 429")
			request := bearer(jwttest.Key{Algorithm: "HS256", ID: secret, Secret: jwtSecret})
			s.expect(request+" => 200", request+" => 429")
		}
	},
	"reloads and mistakes": func(s *site) {
		s.load(`{"limits": {"m": {"window": "2/1h"}}}`)
		s.expect("GET / => 200")
		s.load(`{"limits": {"m": {"window": "3/1h"}}}`)
		s.expect("GET / => 200 | X-RateLimit-Remaining: 1")
		s.load(`{"limits": {"m": {"windw": "9/1h"}}}`)
		s.expect("GET / => 200 | X-RateLimit-Remaining: 0")
		s.expectMetrics(`peakquota_config_errors{middleware="ZONE"} 1`)
	},
}

// redisStops start a Redis of their own, so they run once and not for each store.
var redisStops = map[string]func(*site){
	"figures by the minute": visitMinutes,
	"an outage": func(s *site) {
		server := redistest.New(s.t)
		s.store = server.URL()
		s.load(`{"onError": "allow", "limits": {"m": {"window": "1/1h"}}}`)
		s.expect("2 x GET / => 200")
		s.load(`{"onError": "local", "limits": {"m": {"window": "1/1h"}}}`)
		s.expect("GET / => 200", "GET / => 429")
		s.load(`{"onError": "deny", "limits": {"m": {"window": "1/1h"}}}`)
		s.expect("GET / => 503")
		s.expectMetrics(`peakquota_store_up{zone="ZONE"} 0`)
		server.Restart()
		s.eventually("GET / | From: 198.51.100.1:1 => 200")
	},
	"the report of a mistake": func(s *site) {
		server := redistest.Start(s.t)
		s.store = server.URL()
		await := func(what string, reported bool) {
			testbed.Eventually(s.t, patience, what, func() bool {
				stored := server.Client().Get(s.t.Context(), "peakquota:invalid:v1").Val()
				return reported == strings.Contains(stored, `{"name":"`+s.zone+`","error":"onError: \"…\"`)
			})
		}
		s.load(`{"limits": {"m": {"window": "1/1h"}}}`)
		s.load(`{"onError": "typo", "limits": {"m": {"window": "1/1h"}}}`)
		await("the report", true)
		s.load(`{"limits": {"m": {"window": "1/1h"}}}`)
		await("its withdrawal", false)

		s.limiter = s.plugin.Middleware(s.t.Context(), s.t, http.NotFoundHandler(), map[string]string{"serve": "metrics"}, "metrics")
		s.eventually("GET /ready => 200")
	},
	"zone-wide overrides": func(s *site) {
		const settings = `"key": "header:K", "plans": "free,pro", "plan": "header:P", "limits": {"m": {"window": "1/1h"}}`
		server := redistest.Start(s.t)
		s.store = server.URL()
		set := func(overrides ...admin.Override) {
			overridetest.Import(s.t, s.store, fmt.Sprintf(`{"zone": %q, %s}`, s.zone, settings), overrides...)
		}
		set(admin.Override{Client: "all", Limit: "m", Size: 2}, admin.Override{Client: "plan:pro", Limit: "m", Size: 0, Expires: time.Now().Add(10 * time.Minute)},
			admin.Override{Client: "ip:203.0.113.0/24", Block: true}, admin.Override{Client: "ip:203.0.113.16/28", Block: true},
			admin.Override{Client: "all", Path: "/search*", Block: true}, admin.Override{Client: "header:K=a", Path: "/a/*/b", Block: true},
			admin.Override{Client: "plan:pro", Path: "/export", Block: true})
		s.load("{" + settings + "}")
		s.eventually("GET //Search/x => 429 | Body: This path is closed")
		s.expect(
			"GET / | From: 203.0.113.99:1 => 429 | Body: This client is blocked",
			"GET / | From: [64:ff9b::cb00:7111]:1 => 429 | Body: This client is blocked",
			"GET /a/1/b | K: a => 429 | Body: This path is closed",
			"GET /export | K: b | P: pro => 429 | Body: This path is closed",
			"2 x GET /a/1/b | K: b => 200 | X-RateLimit-Limit: 2",
			"2 x GET / | K: b => 429",
			"GET / | K: c | P: pro => 429 | X-RateLimit-Limit: 0")
		s.expectMetrics(`peakquota_overrides{kind="range",zone="ZONE"} 2`, `peakquota_overrides{kind="path",zone="ZONE"} 3`)

		set(admin.Override{Client: "all", Shadow: true, Expires: time.Now().Add(time.Hour)})
		s.eventually("GET / | K: b => 200")
		server.Kill()
		s.expect("3 x GET / | K: c | P: pro => 200", "GET /search => 429")
	},
	"Sentinel over TLS": func(s *site) {
		dir, err := os.MkdirTemp(os.Getenv("PEAKQUOTA_SECRETS_DIR"), "tls")
		if err != nil {
			s.t.Fatal(err)
		}
		c := redistest.NewCertificates(s.t, dir)
		url := redistest.StartSentinel(s.t, 1, "", redistest.TLS(c), redistest.Password("secret")).URL()
		s.load(fmt.Sprintf(`{"onError": "deny", "limits": {"m": {"window": "1/1h"}},
			"redis": {"url": %q, "ca": %q, "cert": %q, "certKey": %q, "serverName": %q, "timeout": "1m"}}`,
			url, c.CAFile, c.CertFile, c.KeyFile, redistest.ServerName))
		s.expect("GET / => 200", "GET / => 429")
	},
}

const jwtSecret = "a secret of thirty-two bytes, or more"

func secretFile() string { return filepath.Join(os.Getenv("PEAKQUOTA_SECRETS_DIR"), "jwt") }

// bearer returns a request with a token whose subject is the key's ID.
func bearer(key jwttest.Key) string {
	return "GET / | Authorization: Bearer " + key.Sign(jwttest.Claims{"sub": key.ID, "aud": "api", "exp": time.Now().Add(time.Hour).Unix()})
}

func TestTour(t *testing.T) {
	t.Setenv("PEAKQUOTA_SECRET", jwtSecret)
	t.Setenv("PEAKQUOTA_SECRETS_DIR", t.TempDir())
	if err := os.WriteFile(secretFile(), []byte(jwtSecret), 0o600); err != nil {
		t.Fatal(err)
	}
	stores := startStores(t)
	for version, load := range loaders {
		t.Run(version, func(t *testing.T) {
			p := load(t, interpreter.Peakquota)
			visit := func(name, store string, stop func(*site)) {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					stop(newSite(t, p, store))
				})
			}
			for name, stop := range stops {
				for store, url := range stores {
					visit(store+"/"+name, url, stop)
				}
			}
			for name, stop := range redisStops {
				visit(name, memory, stop)
			}
		})
	}
}

// Traefik leaves the plugin its own standard output, except under Yaegi v2. There it logs
// standard output at DEBUG, which nobody sees, and standard error at ERROR.
func TestErrorsAreVisibleAndRefusalsAreNoErrors(t *testing.T) {
	t.Parallel()
	underEach(t, interpreter.Peakquota, func(t *testing.T, version string, p *interpreter.Plugin) {
		s := newSite(t, p, redistest.New(t).URL())
		s.load(`{"onError": "local", "limits": {"m": {"window": "1/1h"}}}`)
		s.expect("GET / => 200", "GET / => 429")
		s.load(`{"limts": {}}`)

		errorsGoTo, other := p.Stdout, p.Stderr
		if version == v2 {
			errorsGoTo, other = other, errorsGoTo
		}
		testbed.Eventually(t, patience, "two errors and a refusal in the log", func() bool {
			return strings.Contains(errorsGoTo(), `level=ERROR msg="redis is failing`) &&
				strings.Contains(errorsGoTo(), `level=ERROR msg="invalid config`) &&
				strings.Contains(p.Stdout(), `level=INFO msg="request refused"`)
		})
		if strings.Contains(other(), "level=ERROR") || strings.Contains(p.Stderr(), "level=INFO") {
			t.Errorf("standard output:\n%s\nstandard error:\n%s", p.Stdout(), p.Stderr())
		}
	})
}
