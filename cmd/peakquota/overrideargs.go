package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/display"
)

func overrideArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("override takes the zone as its first argument; see peakquota override --help")
	}
	count := func(flags ...string) int {
		return len(slices.DeleteFunc(flags, func(flag string) bool { return !given(cmd, flag) }))
	}
	setting := min(len(args)-1, 1) + count("unlimited", "block", "shadow")
	switch {
	case count("clear") == 1 && setting == 1:
		return errors.New("--clear ends all of a client's overrides; to end only some, use --lift block, --lift unlimited or --lift LIMIT")
	case setting+count("lift", "clear", "list", "history", "export", "import") != 1:
		return errors.New("give exactly one of LIMIT=N, --unlimited, --block, --shadow, --lift, --clear, --list, --history, --export and --import")
	case setting == 0 && count("for", "note") > 0:
		return errors.New("--for and --note can only be used with LIMIT=N, --unlimited, --block or --shadow")
	case count("import") == 0 && count("dry-run", "replace") > 0:
		return errors.New("--dry-run and --replace can only be used with --import")
	case setting+count("import") == 0 && count("force") > 0:
		return errors.New("--force can only be used to set or import overrides")
	case count("shadow") > count("all"):
		return errors.New("--shadow is for all clients at once, so it needs --all; for one client, use --unlimited")
	case count("path") > count("block", "lift", "clear", "list"):
		return errors.New("--path can only be used with --block, --lift block, --clear or --list")
	case count("path") > len(closedPaths(cmd)):
		return errors.New("--path takes a pattern, such as '/search*'")
	case count("export", "import") > 0 && count("key", "ip", "client", "source", "all", "plan") > 0:
		return errors.New("--export and --import work on the whole zone, so they take no client")
	}
	return nil
}

// overrideSizes reads arguments such as minute=300, or minute=300,peak=1_500.
func overrideSizes(args []string) ([]admin.Override, error) {
	var overrides []admin.Override
	for pair := range strings.FieldsFuncSeq(strings.Join(args, ","), func(r rune) bool { return r == ',' }) {
		name, number, _ := strings.Cut(strings.TrimSpace(pair), "=")
		size, err := strconv.ParseInt(strings.ReplaceAll(number, "_", ""), 10, 64)
		if err != nil || size < 0 || size > 1e9 {
			return nil, errors.New("expected LIMIT=N, such as minute=300, with N from 1 to 1_000_000_000; the limit keeps its duration, and to allow no requests, use --block")
		}
		name = strings.ToLower(name)
		if slices.ContainsFunc(overrides, func(o admin.Override) bool { return o.Limit == name }) {
			return nil, fmt.Errorf("the limit%s is given twice", display.Mention(name))
		}
		overrides = append(overrides, admin.Override{Limit: name, Size: size})
	}
	if len(overrides) == 0 {
		return nil, errors.New("expected LIMIT=N, such as minute=300")
	}
	return overrides, nil
}

// liftedKind reads the value of --lift.
func liftedKind(text string) (admin.Override, error) {
	switch text = strings.ToLower(strings.TrimSpace(text)); {
	case text == "block" || text == "blocked":
		return admin.Override{Block: true}, nil
	case text == "unlimited":
		return admin.Override{Unlimited: true}, nil
	case text != "" && !strings.HasPrefix(text, "-") && !strings.ContainsAny(text, "=,"):
		return admin.Override{Limit: text, Size: admin.AnySize}, nil
	}
	if sizes, _ := overrideSizes([]string{text}); len(sizes) == 1 {
		return sizes[0], nil
	}
	return admin.Override{}, errors.New("--lift takes one of block, unlimited, shadow, LIMIT and LIMIT=N, as in --lift block")
}
