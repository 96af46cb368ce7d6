package main

import (
	"github.com/spf13/cobra"

	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
)

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect ZONE",
		Short: "Show what one client has left, and why it was refused",
		Long: `Show what one client has left of each limit, with its overrides, its bans and
its requests in progress. Looking does not use up any of its allowance.

It also lists the client's refusals and sheds of the last two hours: the minute,
the limit and the number of requests. For earlier ones, top has each client's
number by the hour.

Only a request says which plan a client is in. Use --plan to see that plan's
limits and sizes. Without it, the limits that the client has used come first.`,
		Example: `  peakquota inspect api --ip 192.0.2.1
  peakquota inspect api --key - --plan pro < key.txt
  peakquota inspect api --client global`,
		Args: zoneArgument,
	}
	addClientFlags(cmd)
	plan := cmd.Flags().String("plan", "", "the `name` of the client's plan")
	return connected(cmd, func(r *live.Redis, args []string) (display.Result, error) {
		desk, who, err := openClient(cmd, r, args[0])
		if err != nil {
			return nil, err
		}
		if given(cmd, "plan") {
			return desk.InspectPlan(who, *plan)
		}
		return desk.Inspect(who)
	})
}
