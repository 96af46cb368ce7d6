package policy_test

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/peakquota/peakquota/core/policy"
)

func readReference(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// The reference has a section for each block of the schema, whose first table
// has the block's settings in its first column.
func TestTheReferenceListsExactlyTheSchema(t *testing.T) {
	page := readReference(t)
	code := regexp.MustCompile("`([^`]+)`")
	for title, want := range policy.SettingNames() {
		_, section, _ := strings.Cut(strings.ToLower(page), "\n## "+title+"\n")
		_, table, _ := strings.Cut(section, "---|\n")
		table, _, _ = strings.Cut(table, "\n\n")
		var got []string
		for row := range strings.Lines(table) {
			for _, name := range code.FindAllStringSubmatch(strings.Split(row, "|")[1], -1) {
				got = append(got, name[1])
			}
		}
		if got, want := sorted(got), sorted(want); !slices.Equal(got, want) {
			t.Errorf("%s: the reference has %v, the schema %v", title, got, want)
		}
	}
}

func sorted(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// titleOf returns the schema's title for the block that a setting opens.
func titleOf(setting string) string {
	switch setting {
	case "peakquota":
		return "the zone"
	case "limit", "limits":
		return "a limit"
	}
	return "the " + setting + " block"
}

// fenced returns the first block of code in a language.
func fenced(page, language string) string {
	_, text, _ := strings.Cut(page, "```"+language+"\n")
	text, _, _ = strings.Cut(text, "```")
	return text
}

func TestTheCaddyfileSyntaxHasExactlyTheSchema(t *testing.T) {
	inJSON := map[string]string{"limit": "limits", "cost": "costs", "priority": "priorities"}
	// The directive's argument is the zone's name, and only Traefik has the other two.
	got := map[string][]string{"the zone": {"zone", "trusted_proxies", "client_ip_header"}}
	var open []string
	for line := range strings.Lines(fenced(readReference(t), "text")) {
		words := strings.Fields(line)
		if words[0] == "}" {
			open = open[:len(open)-1]
			continue
		}
		if len(open) > 0 {
			title := titleOf(open[len(open)-1])
			got[title] = append(got[title], cmp.Or(inJSON[words[0]], words[0]))
		}
		if words[len(words)-1] == "{" {
			open = append(open, words[0])
		}
	}
	for title, want := range policy.SettingNames() {
		if got, want := sorted(got[title]), sorted(want); !slices.Equal(got, want) {
			t.Errorf("%s: the syntax has %v, the schema %v", title, got, want)
		}
	}
}

// A setting that excludes another stands in a comment. Package e2e/docs checks that the YAML loads.
func TestTheYAMLSyntaxNamesEverySetting(t *testing.T) {
	const zoneIndent = "          "
	got, title := map[string][]string{}, ""
	word := regexp.MustCompile(`\w+`)
	for line := range strings.Lines(strings.ToLower(fenced(readReference(t), "yaml"))) {
		line, isInZone := strings.CutPrefix(line, zoneIndent)
		if !isInZone {
			continue
		}
		_, comment, _ := strings.Cut(line, "#")
		names := word.FindAllString(word.FindString(line)+" "+comment, -1)
		if strings.HasPrefix(line, " ") {
			got[title] = append(got[title], names...)
		} else {
			got["the zone"], title = append(got["the zone"], names...), titleOf(names[0])
		}
	}
	for title, want := range policy.SettingNames() {
		for _, name := range want {
			if !slices.Contains(got[title], strings.ReplaceAll(name, "_", "")) {
				t.Errorf("%s: the YAML lacks %s", title, name)
			}
		}
	}
}
