package replay

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/logtest"
)

// report is as much of simulate's JSON as these tests read.
type report struct {
	Requests, Allowed, Refused, Skipped, Outside int

	NewlyRefused int `json:"newly_refused"`
	NewlyAllowed int `json:"newly_allowed"`
	Warnings     []string
	Zones        []struct {
		Clients int
		Limits  []struct {
			Name    string
			Refused int
		}
	}
}

// peakquota runs the command, and returns its standard output or, if it failed,
// its standard error.
func peakquota(t *testing.T, stdin string, args ...string) (string, bool) {
	t.Helper()
	cmd := exec.Command(testbed.Build(t, "./cmd/peakquota"), args...)
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stderr.String(), false
	}
	if stderr.Len() > 0 {
		t.Errorf("%v wrote to a standard error that is no terminal: %s", args, &stderr)
	}
	return stdout.String(), true
}

func simulate(t *testing.T, config string, args ...string) report {
	t.Helper()
	output, _ := peakquota(t, "", append([]string{"simulate", "--json", "--config", config}, args...)...)
	var r report
	if err := json.Unmarshal([]byte(output), &r); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return r
}

func save(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAPlantedPeakIsRecoveredAsAPolicyThatPassesCheck(t *testing.T) {
	t.Parallel()
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	// Two replicas, in the week that New York's clocks go forward.
	var plain, packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	week := logtest.Traffic{
		From: time.Date(2026, 3, 5, 0, 0, 0, 0, newYork), Days: 7, Clients: 300, Sessions: 8, Shape: logtest.Peak(17.5, 20, 6),
	}
	first, _ := week.WriteCombined(&plain)
	week.Seed++
	second, _ := week.WriteCombined(zipper)
	if err := zipper.Close(); err != nil {
		t.Fatal(err)
	}
	logs := []string{save(t, "a.log", plain.String()), save(t, "b.log.gz", packed.String())}

	var refused []int
	for format, capacity := range map[string][2]string{"caddyfile": {"Auto", "as many requests at once"}, "traefik": {"40", "40 requests at the backend"}} {
		output, _ := peakquota(t, packed.String(), "suggest", "--timezone", "America/New_York", "--format", format, "--capacity", capacity[0], logs[0], "-")
		if !strings.Contains(output, "The daily peak is 17:30-20:00 (America/New_York)") {
			t.Fatalf("got\n%s", output)
		}
		config := save(t, "suggested", output)
		if checked, ok := peakquota(t, "", "check", "--strict", "--config", config); !ok || !strings.Contains(checked, "during 17:30-20:00") ||
			!strings.Contains(checked, capacity[1]) {
			t.Errorf("check says\n%s\nof\n%s", checked, output)
		}
		r := simulate(t, config, logs...)
		if r.Requests != first+second || r.Refused == 0 || r.Skipped != 0 {
			t.Errorf("of %d lines: %+v", first+second, r)
		}
		refused = append(refused, r.Refused)
	}
	if refused[0] != refused[1] {
		t.Errorf("the Caddyfile refuses %d and the Traefik file %d", refused[0], refused[1])
	}
}

func TestMistakesFailAndNameTheirCause(t *testing.T) {
	t.Parallel()
	const zone = ":8080 {\n\tpeakquota api {\n\t\tkey bearer\n\t\tlimit minute window 30/1m\n\t}\n}\n"
	config, log := save(t, "Caddyfile", zone), save(t, "notes.txt", "hello\n")
	for want, args := range map[string][]string{
		"put --config before":      {"check", config},
		"Caddyfile:4":              {"check", "--config", save(t, "Caddyfile", strings.Replace(zone, "1m", "month", 1))},
		"--strict is set":          {"check", "--strict", "--config", config},
		"Traefik JSON":             {"simulate", "--config", config, log},
		"name one or more":         {"simulate", "--config", config},
		"both be standard input":   {"simulate", "--config", "-", "-"},
		"the file has api":         {"simulate", "--config", config, "--zone", "web", log},
		"not an IANA name":         {"suggest", "--timezone", "Amsterdam", log},
		"use --key bearer":         {"suggest", "--key", "jwt:sub", log},
		"from 1 to 100":            {"suggest", "--percentile", "0.99", log},
		"caddyfile or traefik":     {"suggest", "--format", "nginx", log},
		`"headr" is not a source`:  {"suggest", "--key", "headr:X-Api-Key", log},
		"belongs in a limit":       {"suggest", "--capacity", "200/s", log},
		"from 1 to 1,000,000":      {"suggest", "--capacity", "0", log},
		"not an address or a CIDR": {"suggest", "--trusted-proxies", "balancer", log},
	} {
		if output, ok := peakquota(t, "", args...); ok || !strings.Contains(output, want) {
			t.Errorf("%v: got %q, want a failure that says %q", args, output, want)
		}
	}
	if output, ok := peakquota(t, zone, "check", "--config", "-"); !ok || !strings.Contains(output, "WARNING: zone api: bearer is unverified") {
		t.Errorf("a warning alone should not fail: %s", output)
	}
}

func TestStrictAcceptsTheWarningsThatAreAllowed(t *testing.T) {
	t.Parallel()
	config := save(t, "Caddyfile", ":8080 {\n\tpeakquota api {\n\t\tkey bearer\n\t\tlimit minute window 30/1m\n\t}\n}\n")
	for kind, passes := range map[string]bool{"unverified_key": true, "global_ban": false} {
		if output, ok := peakquota(t, "", "check", "--strict", "--allow", kind, "--config", config); ok != passes {
			t.Errorf("with --allow %s, passing is %v:\n%s", kind, ok, output)
		}
	}
}
