package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/support"
)

func overrideCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "override ZONE [LIMIT=N]...",
		Short: "Change limits for a time, block clients, or close paths",
		Long: `Change limits for a time, switch them off, block clients, or close paths. An
override is for one client, for a plan, or for all; a block also for a range.

LIMIT=N sets the size of one limit: the count of a window or a quota, the places
of a concurrent limit, or the burst of a bucket, whose refill rate changes in
proportion. An override applies on every replica within two seconds, shows in the
response headers, survives a reset and expires by itself.

Overrides stack. The newest one applies, and when it expires or is lifted, the
earlier one returns. So a two-hour boost leaves a contract intact. A block goes
before them all, and covers the whole zone until it is lifted or expires. A client's
own size goes before its plan's, and that before the size for all.

--export saves the zone's overrides as CSV. --import adds those of such a file:
all of them, or none if any row has a problem.`,
		Example: `  peakquota override api --key - minute=300 --for 366d --note Acme < key.txt
  peakquota override api --ip 192.0.2.1 --unlimited --for 2h
  peakquota override api --ip 192.0.2.1 --block --for 7d --note 'ticket 4711'
  peakquota override api --ip 192.0.2.1 --lift block
  peakquota override api --all minute=120 --for 2h
  peakquota override api --all --shadow --for 30m
  peakquota override api --ip 203.0.113.0/24 --block --for 7d
  peakquota override api --all --path '/search*' --block --for 15m
  peakquota override api --list
  peakquota override api --history
  peakquota override api --export contracts.csv
  peakquota override api --import contracts.csv --dry-run`,
		Args: overrideArguments,
	}
	addClientFlags(cmd)
	flags := cmd.Flags()
	flags.Lookup("ip").Usage = "the client's `address`, or a range such as 203.0.113.0/24"
	flags.Bool("all", false, "all clients, in place of one")
	flags.String("plan", "", "all clients of the plan with this `name`, in place of one")
	flags.StringArray("path", nil, "with --block, close only the paths that match this `pattern`; may be repeated")
	flags.Bool("shadow", false, "with --all, let the limits refuse nobody; the capacity and blocks still apply")
	flags.Bool("force", false, "set or import an override that looks like a mistake, such as a block of 0.0.0.0/0")
	flags.Bool("history", false, "list what was set and lifted in the last 30 days, in the zone or for one client")
	flags.String("for", "", "the `time` until the override expires, up to 366d; --all, --plan and --path need it (default 24h)")
	flags.String("note", "", "a `text` of up to 200 characters, such as the customer's name or a ticket")
	flags.Bool("unlimited", false, "do not count or refuse the client's requests")
	flags.Bool("block", false, "refuse all of the client's requests to the zone")
	flags.String("lift", "", "end one `kind` and keep the rest: block, unlimited, shadow, LIMIT=N, or LIMIT for that limit's newest override")
	flags.Bool("clear", false, "end all of the client's overrides")
	flags.Bool("list", false, "list the zone's overrides, or one client's")
	flags.String("export", "", "save the zone's overrides to a CSV `file`; - is standard output")
	flags.String("import", "", "add the overrides of a CSV `file`; - is standard input")
	flags.Bool("replace", false, "with --import, also end every override that is not in the file")
	flags.Bool("dry-run", false, "with --import, show what would change and change nothing")
	return connected(cmd, func(r *live.Redis, args []string) (display.Result, error) {
		switch zone := args[0]; {
		case given(cmd, "list") || given(cmd, "history"):
			return showOverrides(cmd, r, zone)
		case given(cmd, "clear"):
			return clearOverrides(cmd, r, zone)
		case given(cmd, "lift"):
			return liftOverride(cmd, r, zone)
		case given(cmd, "export"):
			return exportOverrides(cmd, r, zone)
		case given(cmd, "import"):
			return importOverrides(cmd, r, zone)
		default:
			return setOverrides(cmd, r, zone, args[1:])
		}
	})
}

func setOverrides(cmd *cobra.Command, r *live.Redis, zone string, sizes []string) (display.Result, error) {
	terms := support.Terms{Force: given(cmd, "force")}
	var err error
	if given(cmd, "for") {
		if terms.For, err = durationFlag("for", cmd.Flag("for").Value.String()); err != nil {
			return nil, err
		}
	}
	overrides := []admin.Override{{Block: given(cmd, "block"), Unlimited: given(cmd, "unlimited"), Shadow: given(cmd, "shadow")}}
	if given(cmd, "path") {
		overrides = support.Closing(closedPaths(cmd))
	} else if len(sizes) > 0 {
		if overrides, err = overrideSizes(sizes); err != nil {
			return nil, err
		}
	}
	for i := range overrides {
		overrides[i].Note = cmd.Flag("note").Value.String()
	}
	desk, who, err := openClient(cmd, r, zone)
	if err != nil {
		return nil, err
	}
	return desk.Set(who, overrides, terms)
}

// closedPaths returns the patterns of --path. As in a limit's paths, commas and spaces separate them.
func closedPaths(cmd *cobra.Command) []string {
	values, _ := cmd.Flags().GetStringArray("path") // The flag has that type.
	return append([]string(nil), strings.Fields(strings.ReplaceAll(strings.Join(values, " "), ",", " "))...)
}

func liftOverride(cmd *cobra.Command, r *live.Redis, zone string) (display.Result, error) {
	which, err := liftedKind(cmd.Flag("lift").Value.String())
	if err != nil {
		return nil, err
	}
	if given(cmd, "path") && !which.Block {
		return nil, errors.New("to open a path again, use --lift block")
	}
	desk, who, err := openClient(cmd, r, zone)
	if err != nil {
		return nil, err
	}
	if given(cmd, "path") {
		return desk.Lift(who, support.Closing(closedPaths(cmd)))
	}
	return desk.Lift(who, []admin.Override{which})
}

func clearOverrides(cmd *cobra.Command, r *live.Redis, zone string) (display.Result, error) {
	desk, who, err := openClient(cmd, r, zone)
	if err != nil {
		return nil, err
	}
	return desk.Clear(who, closedPaths(cmd))
}

// showOverrides does --list and --history, for the zone or for one client.
func showOverrides(cmd *cobra.Command, r *live.Redis, zone string) (_ display.Result, err error) {
	var desk *support.Desk
	var who *support.Who
	if len(clientFlags(cmd)) > 0 {
		who = new(support.Who)
		desk, *who, err = openClient(cmd, r, zone)
	} else {
		desk, err = openDesk(cmd, r, zone)
	}
	switch {
	case err != nil:
		return nil, err
	case given(cmd, "history"):
		return desk.History(who)
	}
	return desk.List(who, closedPaths(cmd))
}

func exportOverrides(cmd *cobra.Command, r *live.Redis, zone string) (display.Result, error) {
	path := cmd.Flag("export").Value.String()
	if path == "" || path != "-" && strings.HasPrefix(path, "-") {
		return nil, errors.New("--export takes the name of a file, or - for standard output")
	}
	if path == "-" && wantsJSON(cmd) {
		return nil, errors.New("--export writes CSV; for JSON, use --list --json")
	}
	desk, err := openDesk(cmd, r, zone)
	if err != nil {
		return nil, err
	}
	if path == "-" {
		return nil, desk.Export(cmd.OutOrStdout())
	}
	return desk.ExportFile(path)
}

func importOverrides(cmd *cobra.Command, r *live.Redis, zone string) (display.Result, error) {
	desk, err := openDesk(cmd, r, zone)
	if err != nil {
		return nil, err
	}
	input := cmd.InOrStdin()
	if path := cmd.Flag("import").Value.String(); path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("--import: %w", err)
		}
		defer file.Close()
		input = file
	}
	file, err := desk.ReadFile(input)
	if err != nil {
		return nil, fmt.Errorf("--import: %w", err)
	}
	options := support.ImportOptions{Replace: given(cmd, "replace"), Force: given(cmd, "force")}
	if given(cmd, "dry-run") {
		return desk.DryRun(file, options)
	}
	signal.Ignore(syscall.SIGHUP) // A lost terminal is no reason to stop.
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	return desk.Import(ctx, file, options)
}

// given reports whether a flag was used. A switch that was set to false does not count.
func given(cmd *cobra.Command, name string) bool {
	flag := cmd.Flag(name)
	return flag.Changed && (flag.Value.Type() != "bool" || flag.Value.String() == "true")
}
