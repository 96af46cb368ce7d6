package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/support"
)

const clientHelp = `

Name the client with one of --key, --ip and --client. Use "--key -" to read the
key from standard input, which keeps it out of the shell's history. If the zone
counts by a claim of a JWT, give --key the claim's value, not the token.`

func addClientFlags(cmd *cobra.Command) {
	cmd.Long += clientHelp
	cmd.Flags().String("key", "", "the `value` that the client is counted by, such as its API key; - reads standard input")
	cmd.Flags().String("ip", "", "the client's `address`")
	cmd.Flags().String("client", "", "the client's `name`, as top and the logs print it")
	cmd.Flags().String("source", "", "which `source` the value of --key comes from, such as header:X-Org, if the zone has several")
}

// clientFlags returns which of the flags that name a client were given. A command that has --all also takes groups.
func clientFlags(cmd *cobra.Command) []string {
	names := []string{"key", "ip", "client"}
	if cmd.Flag("all") != nil {
		names = append(names, "all", "plan")
	}
	return slices.DeleteFunc(names, func(name string) bool { return !given(cmd, name) })
}

// openClient returns the zone's desk, and the client that cmd's flags name.
func openClient(cmd *cobra.Command, r *live.Redis, zone string) (*support.Desk, support.Who, error) {
	flags := clientFlags(cmd)
	if len(flags) != 1 && cmd.Flag("all") != nil {
		return nil, support.Who{}, errors.New("name the client with exactly one of --key, --ip and --client, or many with --all or --plan")
	} else if len(flags) != 1 {
		return nil, support.Who{}, errors.New("name the client with exactly one of --key, --ip and --client")
	}
	who := support.Who{By: support.Flag(flags[0]), Value: cmd.Flag(flags[0]).Value.String(), Source: cmd.Flag("source").Value.String()}
	if who.By != support.ByKey && cmd.Flag("source").Changed {
		return nil, who, errors.New("--source can only be used with --key")
	}
	desk, err := openDesk(cmd, r, zone)
	if err != nil || who.By != support.ByKey || who.Value != "-" {
		return desk, who, err
	}
	typed, err := readKey(cmd)
	if err != nil {
		return nil, who, fmt.Errorf("--key: %w", err)
	}
	who.Value = string(typed)
	return desk, who, nil
}

func openDesk(cmd *cobra.Command, r *live.Redis, zone string) (*support.Desk, error) {
	return support.Open(r, zone, cmd.ErrOrStderr())
}

func readKey(cmd *cobra.Command) ([]byte, error) {
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		cmd.PrintErr("Key (not shown): ")
		defer cmd.PrintErrln()
		return term.ReadPassword(stdin)
	}
	return io.ReadAll(io.LimitReader(os.Stdin, 2*support.MaxKeyBytes))
}
