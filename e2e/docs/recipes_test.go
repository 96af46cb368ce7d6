package docs

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
)

// TestRecipesDoWhatTheySay serves each recipe in both syntaxes, with only its
// addresses changed to ones on loopback.
func TestRecipesDoWhatTheySay(t *testing.T) {
	t.Parallel()
	recipes := readPairs(t, "docs/recipes.md")
	if len(recipes) != len(claims) {
		t.Errorf("there are %d recipes and %d tests of them", len(recipes), len(claims))
	}
	for _, kind := range []proxytest.Kind{proxytest.Caddy, proxytest.Traefik} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			proxy := proxytest.Launch(t, kind, proxytest.Options{TrustedProxies: []string{"127.0.0.0/24"}})
			app, auth := proxytest.NewBackend(t, http.HandlerFunc(application)), proxytest.NewBackend(t, http.HandlerFunc(authenticate))
			for i, recipe := range recipes {
				t.Run(recipe.heading, func(t *testing.T) {
					check, ok := claims[recipe.heading]
					if !ok {
						t.Fatal("the recipe has no test")
					}
					serve(t, proxy, recipe, "app:8080", app.Addr, "auth:9000", auth.Addr, "10.0.0.0/", "127.0.0.0/")
					// Counts outlive a reload, so each recipe gets a client of its own.
					check(client{t: t, proxy: proxy, address: fmt.Sprintf("127.0.1.%d", i+1)})
				})
			}
			t.Run("A shop in a rush, when it is full", func(t *testing.T) { checkFullShop(t, proxy, recipes) })
			t.Run("A paid API", func(t *testing.T) { checkPaidAPI(t, proxy, app) })
		})
	}
}

// authenticate believes any "Authorization: <user> [<plan>]".
func authenticate(w http.ResponseWriter, r *http.Request) {
	user, plan, hasPlan := strings.Cut(r.Header.Get("Authorization"), " ")
	if user == "" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	w.Header().Set("X-User", user)
	if hasPlan {
		w.Header().Set("X-Plan", plan)
	}
}

// application answers with the status and the headers in the query, such as
// ?status=500&X-Cache=HIT. With ?hold it never ends its response.
func application(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	for name := range query {
		w.Header().Set(name, query.Get(name))
	}
	if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	if query.Has("hold") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

const router = `  routers:
    recipe: {rule: 'PathPrefix("/")', entryPoints: [web], middlewares: [%s], service: app}
  services:
    app: {loadBalancer: {servers: [{url: "http://app:8080"}]}}
`

var firstMiddleware = regexp.MustCompile(`middlewares:\s+(\w+):`)

// routed adds a router that uses the config's first middleware.
func routed(yaml string) string {
	return yaml + fmt.Sprintf(router, firstMiddleware.FindStringSubmatch(yaml)[1])
}

// serve loads a config after replacing each of the addresses by the one after it.
func serve(t *testing.T, proxy *proxytest.Proxy, recipe pair, addresses ...string) {
	t.Helper()
	name, config := "Caddyfile", recipe.caddyfile
	if proxy.Kind != proxytest.Caddy {
		name, config = "dynamic.yml", routed(recipe.yaml)
	}
	addresses = append(addresses, "api.example.com {", fmt.Sprintf("http://:%d {\n\tbind 127.0.0.1", proxy.Port))
	config = strings.NewReplacer(addresses...).Replace(config)
	if strings.Contains(config, "example.com") {
		t.Fatal("Caddy would ask for a certificate: a recipe's site must be api.example.com alone")
	}
	if err := proxy.LoadRaw(t, name, config); err != nil {
		t.Fatal(err)
	}
}

type client struct {
	t       *testing.T
	proxy   *proxytest.Proxy
	address string
}

// expect sends a request such as "GET /" n times, with headers such as "A: b",
// and returns the last response.
func (c client) expect(n, status int, request string, headers ...string) proxytest.Response {
	c.t.Helper()
	r := c.request(request, headers)
	var got proxytest.Response
	for i := range n {
		if got = c.proxy.Do(c.t, r); got.Status != status {
			c.t.Fatalf("%s %q, number %d of %d: got %d, want %d: %s", request, headers, i+1, n, got.Status, status, got.Body)
		}
	}
	return got
}

func (c client) request(line string, headers []string) proxytest.Request {
	r := proxytest.Request{From: c.address, Header: http.Header{}}
	r.Method, r.Path, _ = strings.Cut(line, " ")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	return r
}

// await repeats a request until its status, headers and body contain the text.
func (c client) await(text, request string, headers ...string) {
	c.t.Helper()
	testbed.Eventually(c.t, 30*time.Second, request+" to be answered with "+text, func() bool {
		got := c.proxy.Do(c.t, c.request(request, headers))
		return strings.Contains(fmt.Sprint("status ", got.Status, got.Header, got.Body), text)
	})
}

// download starts a response that never ends, and returns what hangs up on it.
func (c client) download(path string, headers ...string) func() {
	c.t.Helper()
	r, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.proxy.URL+path+"?hold", nil)
	if err != nil {
		c.t.Fatal(err)
	}
	r.Header = c.request("", headers).Header
	response, err := http.DefaultTransport.RoundTrip(r) //nolint:bodyclose // the caller hangs up
	if err != nil || response.StatusCode != http.StatusOK {
		c.t.Fatalf("%s: got %v, %v", path, response, err)
	}
	return func() { response.Body.Close() }
}

func (c client) header(r proxytest.Response, name, want string) {
	c.t.Helper()
	if got := r.Header.Get(name); got != want {
		c.t.Errorf("%s is %q, want %q", name, got, want)
	}
}

// claims holds the test of each recipe, by its heading.
var claims = map[string]func(client){
	"Stop clients that invent keys": func(c client) {
		c.expect(30, 200, "GET /", "X-Api-Key: real")
		c.expect(1, 429, "GET /", "X-Api-Key: real")
		for i := range 570 {
			c.expect(1, 200, "GET /", "X-Api-Key: "+strconv.Itoa(i))
		}
		c.expect(1, 429, "GET /", "X-Api-Key: another")
	},
	"Limit after authentication": func(c client) {
		c.expect(1, 401, "GET /", "X-User: ann")
		last := c.expect(30, 200, "GET /", "Authorization: ann")
		if limits := last.Header.Get("RateLimit"); !strings.Contains(limits, `"address";r=569;`) {
			c.t.Errorf("the gate should have counted all 31: %s", limits)
		}
		c.expect(1, 429, "GET /", "Authorization: ann", "X-User: bob")
		c.header(c.expect(1, 200, "GET /", "Authorization: bob"), "X-RateLimit-Remaining", "29")
	},
	"Free and paid plans": func(c client) {
		c.expect(10, 200, "GET /", "Authorization: cay", "X-Plan: pro")
		c.expect(1, 429, "GET /", "Authorization: cay", "X-Plan: pro")
		c.header(c.expect(11, 200, "GET /", "Authorization: dee pro"), "X-RateLimit-Limit", "300")
		c.header(c.expect(1, 200, "GET /", "Authorization: eve gold"), "X-RateLimit-Limit", "10")
	},
	"A tighter limit on one endpoint": func(c client) {
		c.expect(5, 200, "POST /login")
		c.expect(3, 429, "POST /%4Cogin/")
		c.header(c.expect(1, 200, "GET /login"), "X-RateLimit-Remaining", "94")
	},
	"Lock out after failed logins": func(c client) {
		c.expect(8, 200, "POST /login")
		c.await(`"logins";r=4;`, "POST /login")
		c.expect(4, 401, "POST /login?status=401")
		c.await("status 429", "POST /login?status=403")
		if wait, _ := strconv.Atoi(c.expect(1, 429, "POST /login").Header.Get("Retry-After")); wait < 3500 {
			c.t.Errorf("the ban lasts %d s", wait)
		}
		c.expect(1, 200, "GET /")
	},
	"Do not charge for errors or cache hits": func(c client) {
		c.expect(3, 200, "GET /")
		c.expect(60, 503, "GET /?status=503")
		c.expect(60, 200, "GET /?X-Cache=HIT")
		c.await(`"hour";r=96;`, "GET /?X-Cache=HIT")
	},
	"Charge by the tokens that a response reports": func(c client) {
		c.header(c.expect(1, 200, "POST /v1/completions?X-Tokens=250"), "X-RateLimit-Remaining", "99000")
		c.expect(1, 200, "POST /v1/completions")
		c.await(`"tokens";r=98749;`, "GET /?X-Tokens=0")
		c.expect(1, 200, "POST /v1/completions?X-Tokens=150000")
		c.await("status 429", "GET /?X-Tokens=0")
	},
	"Two exports at a time": func(c client) {
		hangUp := c.download("/export/a", "X-Api-Key: ann")
		defer c.download("/export/b", "X-Api-Key: ann")()
		c.header(c.expect(1, 429, "GET /export/c", "X-Api-Key: ann"), "Retry-After", "1")
		c.expect(1, 200, "GET /", "X-Api-Key: ann")
		c.expect(1, 200, "GET /export/c", "X-Api-Key: bob")
		hangUp()
		c.await("status 200", "GET /export/c", "X-Api-Key: ann")
	},
	"Expensive endpoints": func(c client) {
		c.expect(3, 200, "GET /export/orders")
		c.expect(1, 429, "GET /export/orders")
		c.header(c.expect(1, 200, "POST /search"), "X-RateLimit-Remaining", "5")
	},
	"Protect the backend at the peak": func(c client) {
		// The proxies' clocks cannot be set, and this holds on and off the peak.
		c.expect(60, 200, "GET /")
		c.expect(1, 429, "GET /")
	},
	"A shop in a rush": func(c client) {
		c.expect(5, 401, "POST /login?status=401")
		c.expect(1, 429, "POST /login", "Cookie: session=another")
		c.header(c.expect(1, 200, "POST /webhooks/paid"), "RateLimit-Policy", `"webhooks";q=6000;w=60`)
		c.header(c.expect(1, 200, "POST /checkout"), "X-RateLimit-Remaining", "594")
		c.header(c.expect(1, 200, "POST /webhooks/%252e%252e/search"), "X-RateLimit-Remaining", "593")
	},
	"Try a limit on live traffic": func(c client) {
		c.expect(60, 200, "GET /")
		if got := c.proxy.Metric(c.t, "peakquota_refusals_total", `limit="tighter"`, `shadow="true"`); got != 40 {
			c.t.Errorf("the shadow limit would have refused %v, want 40", got)
		}
		c.expect(1, 429, "GET /")
	},
	"Smooth bursts instead of refusing them": func(c client) {
		start := time.Now()
		c.expect(11, 200, "GET /")
		if took := time.Since(start); took < 500*time.Millisecond {
			c.t.Errorf("six requests past the burst took only %v", took)
		}
	},
	"Your own refusal": func(c client) {
		c.header(c.expect(30, 200, "GET /"), "X-RateLimit-Limit", "")
		refusal := c.expect(1, 503, "GET /")
		c.header(refusal, "Content-Type", "application/vnd.example+json")
		if refusal.Body != `{"error": "slow down"}` || refusal.Header.Get("Retry-After") == "" {
			c.t.Errorf("got %+v", refusal)
		}
	},
	"Two zones on one request": func(c client) {
		got := c.expect(1, 200, "GET /")
		c.header(got, "RateLimit-Policy", `"hour";q=5000;w=3600, "minute";q=30;w=60`)
		c.header(got, "X-RateLimit-Limit", "30")
	},
	"Behind a load balancer": func(c client) {
		c.expect(31, 200, "GET /")
		c.address = "127.0.0.5"
		c.expect(30, 200, "GET /", "X-Forwarded-For: 192.0.2.1")
		c.expect(1, 429, "GET /", "X-Forwarded-For: 127.0.1.1, 192.0.2.1")
		c.expect(1, 200, "GET /", "X-Forwarded-For: 192.0.2.2")
	},
}
