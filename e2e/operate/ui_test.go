package operate

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/browsertest"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

func TestThePageThroughAnIncident(t *testing.T) {
	t.Parallel()
	redis := redistest.New(t, redistest.Password(secret+"redis"))
	c := cliFor(redis.URL())
	cmd := exec.Command(testbed.Build(t, "./cmd/peakquota"), "ui", "--listen", "127.0.0.1:0")
	cmd.Env = c.env
	server := testbed.Start(t, cmd)
	address := regexp.MustCompile(`127\.0\.0\.1:(\d+)`)
	poll(t, "the page's address", func() bool { return address.MatchString(server.Output()) })
	listening := address.FindStringSubmatch(server.Output())
	c.fails(t, "is already in use", "ui", "--listen", listening[0])

	tab := browsertest.NewTab(t)
	expectNoSecret := func() {
		t.Helper()
		if html := tab.Eval(`document.documentElement.outerHTML`).Str; strings.Contains(html+server.Output(), secret) {
			t.Errorf("a secret is shown:\n%s\n%s", html, server.Output())
		}
	}
	tab.Open("http://ui.localhost:" + listening[1])
	tab.AwaitText("Redis is away.")
	expectNoSecret()
	redis.Restart()
	tab.AwaitText("No data yet No proxy has published a zone")

	// One customer's slow searches fill the backend, while another sends more requests.
	backend := proxytest.NewBackend(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/search") {
			time.Sleep(time.Second)
		}
		_, _ = io.WriteString(w, "ok")
	}))
	shop := route("shop", redis.URL(), func(z *proxytest.Zone) {
		z.Limits, z.Capacity = proxytest.Limits{"hour": {"window": "20/1h"}}, proxytest.Settings{"size": "4", "wait": "50ms"}
	})
	shop.Backend = backend.URL
	proxies := startFleet(t, bothProxies, shop)
	c.awaitReplicas(t, "shop", len(proxies))
	const note = `<b>Acme</b> & "sons"`
	c.ok(t, "override", "shop", "--key", secret+"acme", "hour=500", "--for", "1h", "--note", note)
	c.ok(t, "override", "shop", "--all", "--path", "/shop/export*", "--block", "--for", "1h")
	for i := range 25 {
		proxies[i%2].Do(t, withKey("shop", secret+"busy"))
	}
	var searches sync.WaitGroup
	for i := range 16 {
		searches.Go(func() { _, _ = proxies[i%2].Send(withKey("shop/search", secret+"acme")) })
	}
	searches.Wait()

	var acme string
	poll(t, "top to count every request", func() bool {
		top := ask[[]heavy](t, c, "top", "shop", "--by", "time")
		if len(top) < 2 {
			return false
		}
		acme = top[0].Client
		return top[0].Allowed+top[0].Refused == 16 && top[1].Allowed+top[1].Refused == 25
	})
	for _, text := range []string{"shop Was shedding 2 replicas", acme + " (" + note + ") takes", "the heaviest route is GET /shop/", "Refused 5 ", "/shop/export* closed", "hour=500"} {
		tab.AwaitText(text)
	}
	tab.Await(`document.querySelector("canvas")`)
	expectNoSecret()

	redis.Kill()
	tab.AwaitText("Redis is away. The figures below are old")
	expectText(t, tab.Text(), acme, "hour=500")
	expectNoSecret()

	server.Signal(os.Interrupt)
	if err := server.Wait(); err != nil || strings.Count(server.Output(), "\n") != 1 {
		t.Errorf("after Ctrl-C: %v, with the output\n%s", err, server.Output())
	}
}
