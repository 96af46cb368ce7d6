package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/peakquota/peakquota/internal/cli/display"
)

// The groups of commands in the help.
const (
	liveGroup    = "live"
	offlineGroup = "offline"
)

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "peakquota",
		Short: "Monitor and manage peakquota's rate limits",
		Long: `Monitor and manage peakquota's rate limits.

The proxies publish their policies and usage in Redis, and this tool reads them
there. Give it the same Redis URL, with --redis or PEAKQUOTA_REDIS.`,
		Example: `  export PEAKQUOTA_REDIS=redis://redis:6379
  peakquota zones
  peakquota top api --since 5m --by time
  peakquota inspect api --key - < key.txt
  peakquota override api --ip 192.0.2.1 minute=300 --for 24h`,
		Version:       buildVersion(),
		Args:          noSuchCommand,
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SilenceUsage:  true,
		SilenceErrors: true,

		SuggestionsMinimumDistance: 2,
	}
	root.SetVersionTemplate("peakquota {{.Version}}\n")
	root.SetFlagErrorFunc(flagError)
	root.PersistentFlags().Bool("json", false, "print JSON, for scripts")
	root.AddGroup(
		&cobra.Group{ID: liveGroup, Title: "Commands for running zones (these need Redis):"},
		&cobra.Group{ID: offlineGroup, Title: "Commands for configurations and access logs:"},
	)
	addGroup(root, liveGroup, zonesCommand(), topCommand(), usageCommand(), uiCommand(),
		inspectCommand(), resetCommand(), overrideCommand(), doctorCommand())
	addGroup(root, offlineGroup, checkCommand(), simulateCommand(), suggestCommand())
	root.AddCommand(versionCommand())
	for _, command := range root.Commands() {
		command.SuggestFor = otherNames[command.Name()]
	}
	return root
}

// otherNames are the words that people try in place of a command's name.
var otherNames = map[string][]string{
	"zones":    {"status", "list"},
	"ui":       {"dashboard", "web"},
	"inspect":  {"why"},
	"reset":    {"unban"},
	"override": {"block", "unblock", "ban"},
	"check":    {"validate"},
}

func addGroup(root *cobra.Command, group string, commands ...*cobra.Command) {
	for _, command := range commands {
		command.GroupID = group
		root.AddCommand(command)
	}
}

// wantsJSON reports whether --json was given.
func wantsJSON(cmd *cobra.Command) bool {
	return cmd.Flag("json").Value.String() == "true"
}

// A textual value is a command's result.
type textual = display.Result

func printResult(cmd *cobra.Command, result display.Result) error {
	if wantsJSON(cmd) {
		if remarked, ok := result.(display.Remarked); ok {
			cmd.PrintErr(remarked.Remark())
		}
		return display.JSON(cmd.OutOrStdout(), result)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), result.Text())
	return err
}

// untilInterrupted returns a context that ends at the first Ctrl-C, for a command that has
// something to do before it exits. A second Ctrl-C ends the process at once.
func untilInterrupted(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// noSuchCommand replaces cobra's multi-line error with one line.
func noSuchCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command%s; did you mean %s?", display.Mention(args[0]), strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command%s; see peakquota --help", display.Mention(args[0]))
}

// flagError replaces the pflag messages that quote more than a flag's name, because a
// mistake such as "-key=..." would print an API key.
func flagError(cmd *cobra.Command, err error) error {
	if !cmd.HasParent() && cmd.Flags().NArg() > 0 {
		return noSuchCommand(cmd, cmd.Flags().Args()) // the flag may be right for the command that was meant
	}
	var unknown *pflag.NotExistError
	var malformed *pflag.InvalidSyntaxError
	var invalid *pflag.InvalidValueError
	switch {
	case errors.As(err, &unknown) && unknown.GetSpecifiedShortnames() != "":
		err = fmt.Errorf("unknown flag -%s (long flags take two dashes)", unknown.GetSpecifiedName())
	case errors.As(err, &unknown) && display.Mention(unknown.GetSpecifiedName()) == "", errors.As(err, &malformed):
		err = errors.New("unknown flag")
	case errors.As(err, &invalid) && invalid.GetFlag().Value.Type() == "bool":
		err = fmt.Errorf("--%s takes no value", invalid.GetFlag().Name)
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

type versionInfo struct {
	Version string `json:"version"`
	Go      string `json:"go"`
}

func (v versionInfo) Text() string {
	return "peakquota " + v.Version + " (" + v.Go + ")\n"
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this tool's version",
		Example: "  peakquota version --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printResult(cmd, versionInfo{Version: buildVersion(), Go: runtime.Version()})
		},
	}
}

// version is set by make cli, which builds from another module, where Go records none.
var version string

// buildVersion is the tag or commit that the program was built from.
func buildVersion() string {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(version, info.Main.Version)
}
