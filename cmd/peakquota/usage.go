package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/traffic"
)

func usageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage ZONE",
		Short: "Chart requests by hour of the day, with the peak marked",
		Long: `Chart a zone's requests by hour of the day, added up over all days and replicas.
Use it to see whether traffic peaks when the policy expects it to.

Refused and shed requests are shown apart, each with the number of clients. In
a zone with a capacity, DEMAND is the workers that the hour's busiest minute
needed, and WORKERS is how many the backend was found to have.

The chart marks the peak, which is the schedule of the limit named "peak". If
there is no such limit, it is the schedule of the limits with "during", or
failing that, of those with "outside".`,
		Example: `  peakquota usage api
  peakquota usage api --since 24h --timezone Asia/Kolkata
  peakquota usage api --since yesterday --until today`,
		Args: zoneArgument,
	}
	when := addPeriodFlags(cmd, "7d")
	timezone := cmd.Flags().String("timezone", "", "the IANA `name` of the timezone for the chart, --since and --until (default the zone's, or this machine's)")
	return connected(cmd, func(r *live.Redis, args []string) (display.Result, error) {
		location, err := time.LoadLocation(strings.TrimSpace(*timezone))
		if err != nil {
			return nil, errors.New("--timezone takes an IANA name, such as Europe/Amsterdam")
		}
		z, err := usageZone(cmd, r, args[0])
		if err != nil {
			return nil, err
		}
		if *timezone == "" {
			location = z.Location()
		}
		return traffic.ByHour(r, z, *when, location)
	})
}
