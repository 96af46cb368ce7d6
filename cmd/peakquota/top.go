package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/traffic"
)

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top ZONE",
		Short: "List the heaviest clients or routes",
		Long: `List a zone's heaviest clients or routes, over all replicas.

The list also shows whose requests were shed, whose a shadow limit would have
refused, and the notes of their overrides. Use --by to rank by such a column.
REFUSED leaves out the shed requests, which --by refused and JSON include. Backend
time and routes are measured by the zone's capacity.

The last two hours are kept by the minute. A period that starts earlier is
widened to whole hours. If there were more clients than are kept, counts can be
too low, and top says so.

Without --since, --watch shows the last minute, and puts first what has grown
most in the last seconds.`,
		Example: `  peakquota top api --since 5m --by time
  peakquota top api --routes --watch
  peakquota top api --since "yesterday 12:00" --until "yesterday 14:00" --by shed
  peakquota top api --since 7d --by would-refuse --limit 100
  peakquota top api --json | jq -r '.[] | select(.refused > 0) | .client'`,
		Args: zoneArgument,
	}
	when := addPeriodFlags(cmd, "2h")
	limit := cmd.Flags().IntP("limit", "n", 20, "the `number` of rows to show; 0 shows all that are kept")
	by := cmd.Flags().String("by", "", "the `count` to rank by: requests, time, refused, shed or would-refuse (default requests, or time with --routes)")
	routes := cmd.Flags().Bool("routes", false, "list routes in place of clients")
	watching := cmd.Flags().Bool("watch", false, "refresh the list until you press Ctrl-C")
	every := cmd.Flags().String("every", "5s", "with --watch, the `time` between refreshes")
	return connected(cmd, func(r *live.Redis, args []string) (display.Result, error) {
		q := traffic.Query{When: *when, Rank: traffic.ByRequests, Routes: *routes, Limit: *limit, Live: *watching && when.Since == ""}
		if given(cmd, "by") {
			q.Rank = traffic.RankBy(*by)
		} else if q.Routes {
			q.Rank = traffic.ByTime
		}
		if q.Live {
			q.When.Length = "1m"
		}
		interval, err := durationFlag("every", *every)
		switch {
		case *limit < 0:
			return nil, errors.New("--limit cannot be negative")
		case q.Rank == "":
			return nil, errors.New("--by takes requests, time, refused, shed or would-refuse")
		case *watching && when.Until != "":
			return nil, errors.New("--watch follows the present, so it cannot be used with --until")
		case given(cmd, "every") && !*watching:
			return nil, errors.New("--every can only be used with --watch")
		case err != nil || interval < 100*time.Millisecond:
			return nil, errors.New("--every takes a time of at least 100ms, such as 10s")
		}
		z, err := usageZone(cmd, r, args[0])
		if err != nil {
			return nil, err
		}
		top, err := traffic.NewTop(r, z, q)
		if err != nil {
			return nil, err
		}
		if *watching {
			return nil, watch(cmd, interval, top.Read)
		}
		return top.Read()
	})
}
