package operate

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// A runbook runs the commands of docs/runbook.md in a shell, in their order.
type runbook struct {
	t        *testing.T
	commands []string
	dir      string
	env      []string
}

func openRunbook(t *testing.T, c cli) *runbook {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testbed.Root(), "docs", "runbook.md"))
	if err != nil {
		t.Fatal(err)
	}
	b := &runbook{t: t, dir: t.TempDir()}
	b.env = append([]string{"PATH=" + b.dir}, c.env...)
	b.commands = regexp.MustCompile(`(?m)^peakquota .*`).FindAllString(strings.ReplaceAll(string(page), "203.0.113.", "127.0.9."), -1)
	if err := os.Symlink(testbed.Build(t, "./cmd/peakquota"), filepath.Join(b.dir, "peakquota")); err != nil {
		t.Fatal(err)
	}
	return b
}

// next runs the next command until its output matches the pattern, with all white space as one
// space. It returns the match's last group.
func (b *runbook) next(pattern string) (group string) {
	b.t.Helper()
	command := b.commands[0]
	b.commands = b.commands[1:]
	var out []byte
	defer func() { b.t.Logf("$ %s\n%s", command, out) }()
	poll(b.t, command+" to print "+pattern, func() bool {
		shell := exec.CommandContext(b.t.Context(), "/bin/sh", "-c", command)
		shell.Dir, shell.Env = b.dir, b.env
		var err error
		if out, err = shell.CombinedOutput(); err != nil {
			b.t.Fatal(err)
		}
		match := regexp.MustCompile(pattern).FindStringSubmatch(strings.Join(strings.Fields(string(out)), " "))
		if match != nil {
			group = match[len(match)-1]
		}
		return match != nil
	})
	return group
}

func TestTheRunbook(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	shop := route("api", redis.URL(), func(z *proxytest.Zone) {
		z.Limits, z.Settings["capacity"] = proxytest.Limits{"minute": {"window": "20/1h"}}, "auto"
	})
	shop.Prefix, shop.Backend = "", shopBackend(t)
	proxies, c := startFleet(t, bothProxies, shop), cliFor(redis.URL())
	c.awaitReplicas(t, "api", len(proxies))
	book := openRunbook(t, c)
	writeFile(t, filepath.Join(book.dir, "key.txt"), secret+"busy\n")

	get := func(path, client, address string) proxytest.Request {
		r := withKey(path, secret+client)
		r.From = address
		return r
	}
	var (
		searching = get("search", "acme", "127.0.0.2")
		browsing  = get("items", "acme", "127.0.0.2")
		busy      = get("items", "busy", "127.0.0.3")
		scraping  = get("items", "scraper", "127.0.9.7")
		closed    = get("search/advanced", "other", "127.0.0.4")
	)
	// A refusal uses up nothing, so polling for a change leaves the counts nearly as they are.
	await := func(r proxytest.Request, status int, size string) {
		t.Helper()
		for _, p := range proxies {
			poll(t, "the change to reach "+string(p.Kind), func() bool {
				got := p.Do(t, r)
				return got.Status == status && got.Header.Get("X-RateLimit-Limit") == size
			})
		}
	}
	proxies.expect(t, busy, append(slices.Repeat([]int{200}, 20), 429, 429)...)
	proxies.expect(t, searching, slices.Repeat([]int{200}, 6)...)

	book.next(`Demand: [\d.]+ workers`)
	book.env = append(book.env, "CLIENT="+book.next(`BACKEND TIME (key:\w+) 6 0 `))
	book.next(`^[A-Z ]+ GET /search `)
	book.next(`minute=5`)
	await(browsing, 429, "5")
	book.next(`127.0.9.0/24`)
	await(scraping, 429, "0")
	book.next(`/search\*`)
	await(closed, 429, "")

	book.next(`key:\w+ 20 2 `)
	book.next(`minute [12] over the limit`)
	book.next(`minute=120`)
	await(busy, 200, "120")
	book.next(`shadow`)
	await(browsing, 200, "")

	book.next(`ok zones live: api`)

	book.next(`(.*(slow searches|scraper|the sale|the cause)){5}`)
	book.next(`shadow`)
	await(browsing, 429, "5")
	book.next(`minute=120`)
	await(busy, 429, "20")
	book.next(`/search\*`)
	await(closed, 200, "20")
	book.next(`127.0.9.0/24`)
	await(scraping, 200, "20")
	book.next(`minute=5`)
	await(browsing, 200, "20")

	book.next(`(.* lifted ){5}(.* set ){5}`)
	book.next(`DEMAND.*Refused: \d+ requests from 4 clients`)
	if len(book.commands) > 0 {
		t.Errorf("these commands were not run: %q", book.commands)
	}
}
