package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/ui"
)

type pageAddress struct {
	URL string `json:"url"`
}

func (a pageAddress) Text() string {
	return "The page is at " + a.URL + " until you press Ctrl-C.\n"
}

func uiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a live, read-only web page of the zones",
		Long: `Serve a web page that shows whether each zone is fine, and if not, who causes
it: the requests served, refused and shed, the demand on the backend, the
heaviest clients and routes, and the overrides in force.

The page changes nothing, and has no login. Only this machine can reach it,
unless you give --listen another address.`,
		Example: `  peakquota ui --redis redis://redis:6379
  peakquota ui --listen 10.0.0.5:8090 --allow-host quota.example.com`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // Unlike cobra's check, this quotes no argument, which might hold a password.
				return errors.New("ui shows every zone and takes no argument; see peakquota ui --help")
			}
			return nil
		},
	}
	address := cmd.Flags().String("listen", ui.DefaultAddress, "the `address` to serve the page on")
	hosts := cmd.Flags().StringSlice("allow-host", nil, "another host `name` that the page is opened under")
	return connected(cmd, func(r *live.Redis, _ []string) (display.Result, error) {
		ctx, stop := untilInterrupted(cmd)
		defer stop()
		listener, err := ui.Listen(*address, *hosts...)
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		if !listener.IsLoopback() {
			cmd.PrintErrln("The page has no login, so anyone who can reach this port can read it.")
		}
		if err := printResult(cmd, pageAddress{listener.URL()}); err != nil {
			return nil, err
		}
		return nil, ui.Serve(ctx, listener, ui.FromRedis(r))
	})
}
