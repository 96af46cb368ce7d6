package main

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/peakquota/peakquota/internal/cli/configfile"
	"github.com/peakquota/peakquota/internal/cli/review"
	"github.com/peakquota/peakquota/internal/cli/routing"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check --config FILE [--config FILE]...",
		Short: "Explain what a configuration enforces, and find mistakes in it",
		Long: `Load a configuration as the proxies would, and explain what each zone enforces.
FILE is a Caddyfile, Caddy's JSON, a Traefik file in YAML or TOML, a Compose file
or Kubernetes manifests. Several files are merged as Traefik or Compose would
merge them. The command reads no secret and connects to nothing.

It fails if the configuration is invalid, or if part of it had to be left out.
It warns about settings that are valid but probably a mistake, such as a
middleware that Traefik will not apply, or a key that clients can forge. With
--strict, it also fails on those warnings. --allow names the kinds to accept.`,
		Example: `  peakquota check --config Caddyfile
  peakquota check --config compose.yaml --config compose.prod.yaml
  kubectl kustomize . | peakquota check --config - --strict`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("put --config before each file, as in peakquota check --config Caddyfile")
			}
			return nil
		},
	}
	readConfig := configFlag(cmd)
	strict := strictFlag(cmd)
	allowed := cmd.Flags().StringSlice("allow", nil, "the `KINDS` of warning or omission that do not fail the check")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := readConfig()
		if err != nil {
			return err
		}
		result := checkResult{review.Of(config, time.Now())}
		if err := printResult(cmd, result); err != nil {
			return err
		}
		return result.Err(*strict, *allowed)
	}
	return cmd
}

type checkResult struct{ *review.Review }

func strictFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("strict", false, "also fail if there are warnings")
}

// configFlag adds --config, and returns the function that loads what it names.
func configFlag(cmd *cobra.Command) func(logs ...string) (*routing.Config, error) {
	paths := cmd.Flags().StringArrayP("config", "c", nil, "the proxy's configuration `FILE`, or - for standard input; repeat it for several files")
	return func(logs ...string) (*routing.Config, error) {
		if len(*paths) == 0 || slices.Contains(*paths, "") {
			return nil, errors.New("name the proxy's configuration with --config FILE")
		}
		if slices.Contains(*paths, "-") && slices.Contains(logs, "-") {
			return nil, errors.New("the configuration and a log cannot both be standard input")
		}
		return configfile.Read(*paths, cmd.InOrStdin())
	}
}
