package operate

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
)

// testContracts keeps a customer's contract through a boost, a block and a restore.
func testContracts(t *testing.T, c cli, proxies fleet, zone string) {
	const key = secret + "acme"
	customer := withKey(zone, key)
	override := func(args ...string) string {
		t.Helper()
		return c.ok(t, append([]string{"override", zone}, args...)...)
	}
	awaitMinute := func(size string) {
		t.Helper()
		for _, p := range proxies {
			testbed.Eventually(t, patience, "a minute of "+size, func() bool {
				return strings.Contains(p.Do(t, customer).Header.Get("RateLimit-Policy"), `"minute";q=`+size)
			})
		}
	}

	const note, shown = "=Zoë \x1b[2J, \"Ltd\"", `=Zoë \x1b[2J, "Ltd"`
	override("--key", key, "minute=7007", "hour=900000", "--for", "366d", "--note", note)
	override("--key", key, "minute=50000", "--for", "2s")
	awaitMinute("7007")

	// The boost has ended, so this lifts the contract. The command in the output brings it back.
	_, restore, _ := strings.Cut(override("--key", key, "--lift", "minute"), "peakquota override "+zone)
	awaitMinute("2")
	words, err := exec.Command("bash", "-c", `printf '%s\n'`+restore).Output()
	if err != nil {
		t.Fatal(err)
	}
	override(strings.Split(strings.TrimSpace(string(words)), "\n")...)
	awaitMinute("7007")

	expectText(t, override("--key", key, "minute=50000", "--note", "T-1"), "minute=50000", "minute=7007 (covered)", shown)
	awaitMinute("50000")
	override("--key", key, "--block")
	awaitMinute("0")
	expectText(t, override("--key", key, "--lift", "block"), "Lifted:", "blocked", "Still there:")
	awaitMinute("50000")
	poll(t, "top to show the notes", func() bool { return strings.Contains(c.ok(t, "top", zone), shown+"; T-1") })

	// Giving back the minute does not give back the hour.
	expectText(t, c.ok(t, "reset", zone, "minute", "--key", key), "Reset limit minute")
	if limits := ask[[]standing](t, c, "inspect", zone, "--key", key)[0].Limits; limits[0].Remaining >= 900000 || limits[1].Remaining != 50000 {
		t.Errorf("after a reset of minute, the limits are %+v", limits)
	}

	backup := filepath.Join(t.TempDir(), "contracts.csv")
	expectText(t, override("--export", backup), "Saved 3 overrides")
	saved, err := os.ReadFile(backup)
	if err != nil {
		t.Fatal(err)
	}
	expectText(t, string(saved), `,"'=Zoë`)
	expectText(t, override("--key", key, "--clear"), "Cleared:", "minute=50000", "minute=7007", "hour=900000")
	awaitMinute("2")
	c.fails(t, "left as it is", "override", zone, "--export", backup)

	tomorrow := time.Now().Add(24 * time.Hour).UTC().Format(time.DateTime)
	typo := cli{env: c.env, stdin: string(saved) + "192.0.2.1,,block," + tomorrow + "\n" + key + ",minute,5," + tomorrow + "\n"}
	typo.fails(t, "nothing was imported: line 6: expected a client", "override", zone, "--import", "-")
	expectText(t, override("--import", backup, "--dry-run"), "3 added", "nothing was changed")
	expectText(t, override("--list"), "has no overrides")
	expectText(t, override("--import", backup), "3 added")
	expectText(t, override("--import", backup), "0 added, 0 updated, 0 removed, 3 unchanged")
	if again := override("--export", "-"); again != string(saved) {
		t.Errorf("exported\n%s\nbut after an import\n%s", saved, again)
	}
	awaitMinute("50000")
	override("--key", key, "--lift", "minute")
	awaitMinute("7007")

	override("--ip", "192.0.2.1", "--block")
	cli{env: c.env, stdin: "client,limit,size,expires\n"}.fails(t, "would end all", "override", zone, "--import", "-", "--replace")
	expectText(t, override("--import", backup, "--replace"), "remove ip:192.0.2.1 blocked", "1 added, 1 updated, 1 removed, 1 unchanged", "minute=7007 (covered)")
}
