package operate

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

type ranked struct {
	Client                 string
	Allowed, Refused, Shed int
	WouldRefuse            int `json:"would_refuse"`
	Incomplete             bool
}

func (c cli) awaitTop(t *testing.T, want []ranked, args ...string) {
	t.Helper()
	poll(t, fmt.Sprintf("top %v to show %+v", args, want), func() bool {
		return slices.Equal(ask[[]ranked](t, c, append([]string{"top"}, args...)...), want)
	})
}

func from(zone, address string) proxytest.Request {
	return proxytest.Request{Path: "/" + zone, From: address}
}

func testAShadowZone(t *testing.T, c cli, proxies fleet, zone string) {
	proxies.expect(t, from(zone, "127.0.0.2"), 200, 200, 200, 200, 200, 200, 200)
	proxies.expect(t, from(zone, "127.0.0.3"), 200)
	heavy := ranked{Client: "ip:127.0.0.2", Allowed: 7, WouldRefuse: 4}
	c.awaitTop(t, []ranked{heavy, {Client: "ip:127.0.0.3", Allowed: 1}}, zone)
	c.awaitTop(t, []ranked{heavy}, zone, "--by", "would-refuse")
	expectText(t, c.ok(t, "top", zone), "SHARE WOULD REFUSE", "ip:127.0.0.2 7 0 87.5% 4", "a shadow limit would have refused 4")
}

// testAShadowLimit leaves out the requests that an enforced limit refused anyway.
func testAShadowLimit(t *testing.T, c cli, proxies fleet, zone string) {
	proxies.expect(t, from(zone, "127.0.0.2"), 200, 200, 200, 429, 429)
	c.awaitTop(t, []ranked{{Client: "ip:127.0.0.2", Allowed: 3, Refused: 2, WouldRefuse: 2}}, zone)
}

func TestTopDuringAndAfterARush(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	backend := newHeldBackend()
	api := route("api", redis.URL(), func(z *proxytest.Zone) { z.Capacity = proxytest.Settings{"size": "1", "wait": "10ms"} })
	api.Backend = proxytest.NewBackend(t, backend).URL
	proxies := startFleet(t, []proxytest.Kind{proxytest.Traefik}, api)
	c := cliFor(redis.URL())
	c.awaitReplicas(t, "api", 1)

	cmd := exec.Command(testbed.Build(t, "./cmd/peakquota"), "top", "api", "--watch", "--since", "2h", "--every", "200ms", "--redis", redis.URL(), "--timeout", "30s")
	watcher := testbed.Start(t, cmd)
	awaitFrame := func(text string) {
		t.Helper()
		seen := len(watcher.Output())
		testbed.Eventually(t, patience, "top --watch to show "+text, func() bool {
			return strings.Contains(strings.Join(strings.Fields(watcher.Output()[seen:]), " "), text)
		})
	}
	awaitFrame("No requests")

	release := backend.hold(t, proxies[0], from("api", "127.0.0.2"))
	defer release()
	proxies.expect(t, from("api", "127.0.0.3"), 503, 503)
	c.awaitTop(t, []ranked{{Client: "ip:127.0.0.3", Refused: 2, Shed: 2}}, "api", "--by", "shed")
	awaitFrame("SHARE SHED NEW ip:127.0.0.3 0 0 66.7% 2 0")

	// It goes on watching through a fault, and Ctrl-C is no failure.
	stranger := fmt.Sprintf("peakquota:api:usage:%d:v1", time.Now().Unix()/3600-1)
	redis.Do("hset", stranger, "not", "ours")
	awaitFrame("Cannot refresh")
	redis.Do("del", stranger)
	awaitFrame("0 refused, 2 shed")
	watcher.Signal(os.Interrupt)
	if err := watcher.Wait(); err != nil {
		t.Errorf("after an interrupt: %v", err)
	}

	// An earlier rush, as a proxy of that time left it.
	noon := time.Now().UTC().Truncate(24 * time.Hour).Add(-36 * time.Hour)
	for hour, text := range []string{"1 0 0 0 0 0 0 0 0\n1 0 0 \"early\"", "5 2 0 0 4 0 0 0 0\n9 2 0 \"rush\"", "1 0 0 0 0 0 0 0 0\n1 0 0 \"late\""} {
		redis.Do("set", fmt.Sprintf("peakquota:api:usage:%d:v1", noon.Unix()/3600+int64(hour)-1), text)
	}
	day := noon.Format(time.DateOnly)
	c.awaitTop(t, []ranked{{Client: "rush", Allowed: 7, Refused: 2}}, "api", "--since", day+" 12:00", "--until", day+" 13:00")
	expectText(t, c.ok(t, "top", "api", "--since", day+" 12:10", "--until", day+" 12:20"), "12:00 to "+noon.Format("Mon")+" 13:00 UTC: 7 allowed, 2 refused")
	expectText(t, c.ok(t, "usage", "api", "--since", day+" 12:00", "--until", day+" 12:30"), "12:00 3 2", "100% of 5 requests")
}
