package support

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/display"
)

// restoreText gives the commands that set lifted overrides again. Those are newest first.
func restoreText(zone string, lifted []admin.Override, now time.Time) string {
	text := "To restore what was lifted:\n"
	for _, o := range slices.Backward(lifted) {
		words := slices.Concat([]string{"peakquota", "override", zone}, holderFlags(o.Client), kindFlags(o), []string{"--for", timeLeft(o.Expires.Sub(now))})
		if o.Note != "" {
			words = append(words, "--note", o.Note)
		}
		if admin.Risk(o.Client, o) != nil {
			words = append(words, "--force")
		}
		for i, word := range words {
			words[i] = shellWord(word)
		}
		text += "  " + strings.Join(words, " ") + "\n"
	}
	return text
}

func holderFlags(client string) []string {
	if client == admin.Everyone {
		return []string{"--all"}
	}
	if plan, isPlan := strings.CutPrefix(client, admin.PlanPrefix); isPlan {
		return []string{"--plan", plan}
	}
	if addresses, isRange := strings.CutPrefix(client, admin.RangePrefix); isRange {
		return []string{"--ip", addresses}
	}
	return []string{"--client", client}
}

func kindFlags(o admin.Override) []string {
	switch {
	case o.Path != "":
		return []string{"--path", o.Path, "--block"}
	case o.Block:
		return []string{"--block"}
	case o.Unlimited:
		return []string{"--unlimited"}
	case o.Shadow:
		return []string{"--shadow"}
	}
	return []string{fmt.Sprintf("%s=%d", o.Limit, o.Size)}
}

// timeLeft writes d to the nearest minute, as --for takes it.
func timeLeft(d time.Duration) string {
	const day = 24 * time.Hour
	if d < time.Minute {
		return display.Duration(max(d, time.Second))
	}
	d = d.Round(time.Minute)
	text := ""
	for _, part := range []time.Duration{d.Truncate(day), d % day} {
		if part > 0 {
			text += display.Duration(part)
		}
	}
	return text
}

var plainWord = regexp.MustCompile(`^[\w:/.=-]+$`)

// shellWord quotes a word for a shell if it needs that, and escapes what a terminal would act on.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	if display.Safe(word) != word {
		return "$'" + display.Safe(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(word)) + "'"
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
