package docs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/cli/configfile"
	"github.com/peakquota/peakquota/internal/cli/review"
	"github.com/peakquota/peakquota/internal/testbed"
)

// fileNames says what a config in each language would be called. The manual
// fences what cannot be loaded as text.
var fileNames = map[string]string{"caddyfile": "Caddyfile", "yaml": "config.yml", "toml": "config.toml"}

// hasLimit tells a policy from a config that only names the plugin.
var hasLimit = regexp.MustCompile(`\b(window|bucket|quota|concurrent)["':= ]+\d`)

// inSite puts a Caddyfile that shows only its zones in a site, as the manual tells the reader to.
func inSite(text string) string {
	if !strings.HasPrefix(text, "peakquota ") && !strings.HasPrefix(text, "route {") {
		return text
	}
	return "api.example.com {\n" + text + "reverse_proxy app:8080\n}\n"
}

func TestEveryConfigLoads(t *testing.T) {
	t.Parallel()
	caddy := testbed.Build(t, "./xcaddy")
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			name := fileNames[b.language]
			if name == "" || !strings.Contains(b.text, "peakquota") {
				continue
			}
			t.Run(fmt.Sprintf("%s:%d", p.path, b.line), func(t *testing.T) {
				b.text = inSite(b.text)
				_, err := configfile.Parse(name, b.text)
				if err != nil && (!errors.Is(err, configfile.ErrNoZone) || hasLimit.MatchString(b.text)) {
					t.Error(err)
				}
				if b.language != "caddyfile" {
					return
				}
				adapt := exec.CommandContext(t.Context(), caddy, "adapt", "--adapter", "caddyfile", "--config", "-")
				adapt.Stdin = strings.NewReader(b.text)
				if output, err := adapt.CombinedOutput(); err != nil {
					t.Errorf("caddy adapt: %v\n%s", err, output)
				}
			})
		}
	}
}

func TestBothSyntaxesSayTheSame(t *testing.T) {
	t.Parallel()
	var pairs []pair
	for _, name := range []string{"getting-started", "recipes", "traffic", "paid-api", "jwt"} {
		pairs = append(pairs, readPairs(t, "docs/"+name+".md")...)
	}
	for _, p := range pairs {
		if strings.Contains(p.yaml, "forwardAuth") { // Only a router shows that it comes first.
			p.yaml = routed(p.yaml)
		}
		caddy, traefik := policies(t, "Caddyfile", p.caddyfile), policies(t, "config.yml", p.yaml)
		if !slices.Equal(caddy, traefik) {
			t.Errorf("%s:\n  Caddy: %s\nTraefik: %s", p.heading, caddy, traefik)
		}
	}
}

func TestTheREADMEsConfigsHaveNoWarnings(t *testing.T) {
	t.Parallel()
	var zones []string
	for _, b := range readPage(t, "README.md").blocks {
		if b.language == "caddyfile" {
			zones = append(zones, policies(t, "Caddyfile", inSite(b.text))...)
		}
	}
	if len(zones) == 0 {
		t.Error("the README has no config")
	}
}

// A pair is one config in both syntaxes.
type pair struct {
	heading, caddyfile, yaml string
}

// readPairs returns each Caddyfile of a page with its YAML. That is the next block, or else
// testdata/traefik/PAGE/HEADING.yml.
func readPairs(t *testing.T, path string) []pair {
	t.Helper()
	var pairs []pair
	blocks := readPage(t, path).blocks
	for i, b := range blocks {
		if b.language != "caddyfile" {
			continue
		}
		p := pair{heading: b.heading, caddyfile: inSite(b.text)}
		if i+1 < len(blocks) && blocks[i+1].language == "yaml" {
			p.yaml = blocks[i+1].text
		} else {
			page := strings.TrimSuffix(filepath.Base(path), ".md")
			yaml, err := os.ReadFile(filepath.Join("testdata", "traefik", page, anchor(b.heading)+".yml"))
			if err != nil {
				t.Fatalf("%s:%d has no YAML: %v", path, b.line, err)
			}
			p.yaml = string(yaml)
		}
		pairs = append(pairs, p)
	}
	if len(pairs) == 0 {
		t.Fatalf("%s has no configs", path)
	}
	return pairs
}

// policies returns the zones of a config that is fit to copy, encoded.
func policies(t *testing.T, name, text string) []string {
	t.Helper()
	config, err := configfile.Parse(name, text)
	if err != nil {
		t.Fatal(err)
	}
	if warnings := review.Of(config, time.Now()).Warnings; len(warnings) > 0 {
		t.Errorf("peakquota check warns: %v\n%s", warnings, text)
	}
	var encoded []string
	for _, z := range config.Zones {
		z.Policy.TrustedProxies = nil // Caddy has these outside the zone
		encoded = append(encoded, z.Policy.Encode())
	}
	slices.Sort(encoded)
	return encoded
}
