package docs

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core"
	"github.com/peakquota/peakquota/internal/cli/configfile"
	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/jwttest"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
)

func TestTheJWTExampleDoesWhatItSays(t *testing.T) {
	t.Parallel()
	key, issuer := jwttest.NewKey("ES256", "current"), &jwttest.Issuer{}
	issuer.Publish(key)
	auth := proxytest.NewBackend(t, issuer)
	token := func(user, plan, audience string) string {
		return key.Sign(jwttest.Claims{"iss": auth.URL + "/", "aud": audience, "sub": user, "plan": plan})
	}
	const bearer = "Authorization: Bearer "
	example := readPairs(t, "docs/jwt.md")[0]

	for _, kind := range []proxytest.Kind{proxytest.Caddy, proxytest.Traefik} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			proxy := proxytest.Launch(t, kind, proxytest.Options{})
			serve(t, proxy, example, "app:8080", proxy.Backend.Addr, "https://auth.example.com", auth.URL)
			testbed.Eventually(t, time.Minute, "the keys to be fetched", func() bool {
				r := proxytest.Request{Header: http.Header{"Authorization": {"Bearer " + token("cay", "pro", "api")}}}
				return proxy.Do(t, r).Header.Get("X-RateLimit-Limit") == "300"
			})

			c := client{t: t, proxy: proxy, address: "127.0.1.1"}
			c.expect(30, 200, "GET /", bearer+token("ann", "free", "api"))
			c.expect(1, 429, "GET /", bearer+token("ann", "free", "api"))
			c.header(c.expect(1, 200, "GET /", bearer+token("bob", "pro", "api")), "X-RateLimit-Remaining", "299")
			c.header(c.expect(1, 200, "GET /", bearer+token("bob", "pro", "another")), "X-RateLimit-Remaining", "29")
			c.header(c.expect(1, 200, "GET /"), "X-RateLimit-Remaining", "28")
		})
	}
}

// Each token has the shape that its provider documents. The signing key stands in for the JWKS.
func TestTheSettingsOfEachProviderFindItsCustomer(t *testing.T) {
	t.Parallel()
	key := jwttest.NewKey("RS256", "current")
	tokens := map[string]jwttest.Claims{
		"Auth0":    {"iss": "https://DOMAIN/", "aud": []string{"ID", "https://DOMAIN/userinfo"}},
		"Cognito":  {"iss": "https://cognito-idp.REGION.amazonaws.com/POOL_ID", "client_id": "ID", "cognito:groups": []string{"pro"}},
		"Entra ID": {"iss": "https://login.microsoftonline.com/TENANT_ID/v2.0", "aud": "ID", "roles": []string{"Pro"}},
		"Keycloak": {"iss": "https://HOST/realms/REALM", "aud": []string{"ID", "account"}, "realm_access": jwttest.Claims{"roles": []string{"offline_access", "pro"}}},
		"Google":   {"iss": "accounts.google.com", "aud": "ID"},

		"Cloudflare Access": {"iss": "https://TEAM.cloudflareaccess.com", "aud": []string{"ID"}},
	}
	page, err := os.ReadFile(filepath.Join(testbed.Root(), "docs", "jwt.md"))
	if err != nil {
		t.Fatal(err)
	}
	for provider, claims := range tokens {
		row := regexp.MustCompile(`(?m)^\| ` + provider + "[^|]*\\|[^|]+\\| `([^`]+)` \\|[^|]+\\| (?:`([^`]+)` )?\\|$").FindStringSubmatch(string(page))
		if row == nil {
			t.Fatalf("the table has no row for %s", provider)
		}
		from, plan, header, left := "", row[2], http.Header{}, int64(8)
		claims["sub"] = "ann"
		if name, ok := strings.CutPrefix(row[2], "from header:"); ok {
			from, plan = row[2], ""
			header.Set(name, key.Sign(claims))
		} else {
			header.Set("Authorization", "Bearer "+key.Sign(claims))
		}
		if plan == "" {
			plan, left = "plan jwt:plan", 1
		}
		config, err := configfile.Parse("Caddyfile", fmt.Sprintf(":80 {\npeakquota api {\njwt {\nkey %q\nissuer %s\naudience ID\n%s\n}\n"+
			"key jwt:sub\nplans free,pro\n%s\nlimit minute window 2/1m sizes pro=9\n}\n}", key.PEM(), row[1], from, plan))
		if err != nil {
			t.Fatal(err)
		}
		zone, err := core.Open(config.Zones[0].Policy, core.Options{Now: time.Now})
		if err != nil {
			t.Fatal(err)
		}
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header = header
		if d := zone.Decide(&core.Request{HTTP: r}); !strings.HasPrefix(d.Client, "key:") || d.Remaining != left {
			t.Errorf("%s: the client is %s, with %d left", provider, d.Client, d.Remaining)
		}
		zone.Close()
	}
}
