package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/doctor"
	"github.com/peakquota/peakquota/internal/cli/live"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that Redis is set up correctly for the proxies",
		Long: `Check that Redis is set up correctly for the proxies. Run this command from the
proxies' network, and with their login.

It checks the connection, latency, permissions, version, eviction, sharding and
clocks. It also decides a few requests in a test zone, and then deletes that
zone's keys. On Cluster or behind a sharding proxy, it checks every server.
It names each Traefik middleware that a replica reports as invalid.

Each warning or problem says how to fix it. The exit status is 1 if there is a
problem, and 0 if there are only warnings.`,
		Example: `  peakquota doctor --redis redis://redis:6379
  peakquota doctor --redis rediss+cluster://a:6379,b:6379 --ca ca.pem`,
		// cobra.NoArgs would quote the argument, which may be a URL with a password.
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("doctor checks every zone and takes no argument; give the Redis URL with --redis")
			}
			return nil
		},
	}
	return connected(cmd, func(r *live.Redis, _ []string) (display.Result, error) {
		found, err := doctor.Check(r)
		if found.Unreachable() && !wantsJSON(cmd) {
			return nil, err
		}
		return found, err
	})
}
