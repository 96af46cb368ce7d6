package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
)

// connectionFlags mirror the settings of a zone's redis block. Passwords have
// no flag, which would show them to every user of the machine.
var connectionFlags = []struct{ name, help string }{
	{"redis", "the `URL` of the proxies' Redis: redis[s]://, redis[s]+sentinel://, redis[s]+cluster:// or unix://"},
	{"prefix", "the `text` that every Redis key starts with (default peakquota)"},
	{"clock", "set this to `proxy` if the zones have clock proxy (default redis)"},
	{"timeout", "the longest `time` to wait for Redis (default 5s)"},
	{"ca", "PEM `file` of the CA that signed Redis's certificate"},
	{"cert", "PEM `file` of the client certificate"},
	{"cert-key", "PEM `file` of that certificate's key"},
	{"server-name", "the `name` to expect in Redis's certificate"},
}

const connectionHelp = `
Environment:
  Each Redis flag has a variable: PEAKQUOTA_REDIS for --redis,
  PEAKQUOTA_REDIS_PREFIX for --prefix, and so on. To log in to Redis, set
  PEAKQUOTA_REDIS_USERNAME and PEAKQUOTA_REDIS_PASSWORD. For the Sentinels, set
  PEAKQUOTA_REDIS_SENTINEL_USERNAME and PEAKQUOTA_REDIS_SENTINEL_PASSWORD.
`

// connected sets up a command that uses Redis. It adds the flags, and gives
// run a connection, which dials when it is first used.
func connected(cmd *cobra.Command, run func(r *live.Redis, args []string) (display.Result, error)) *cobra.Command {
	cmd.Flags().SortFlags = false
	for _, flag := range connectionFlags {
		cmd.Flags().String(flag.name, "", flag.help)
	}
	cmd.Flags().Bool("sharded", false, "send one key in each call, as zones with sharded true do")
	cmd.SetUsageTemplate(strings.ReplaceAll(cmd.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 80 ") + connectionHelp)
	cmd.ValidArgsFunction = completeZone
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := connect(cmd)
		if err != nil {
			return err
		}
		defer r.Conn.Close()
		result, err := run(r, args)
		if result != nil {
			err = cmp.Or(printResult(cmd, result), err)
		}
		return err
	}
	return cmd
}

func connect(cmd *cobra.Command) (*live.Redis, error) {
	config, err := connectionConfig(cmd)
	if err != nil {
		return nil, err
	}
	return live.NewRedis(config, goredis.Dial(config)), nil
}

// connectionSetting returns the flag of that name if it was given, or else its variable.
func connectionSetting(cmd *cobra.Command, name string) string {
	if flag := cmd.Flag(name); flag != nil && flag.Changed {
		return strings.TrimSpace(flag.Value.String())
	}
	variable := "PEAKQUOTA_REDIS"
	if name != "redis" {
		variable += "_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	}
	return strings.Trim(os.Getenv(variable), "\r\n")
}

func connectionConfig(cmd *cobra.Command) (*redisconn.Config, error) {
	setting := func(name string) string { return connectionSetting(cmd, name) }
	url := strings.TrimSpace(setting("redis"))
	if url == "" {
		return nil, errors.New("no Redis was given; use --redis URL, or set PEAKQUOTA_REDIS")
	}
	config, err := redisconn.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("--redis: %w", err)
	}
	config.Username = cmp.Or(config.Username, setting("username"))
	config.Password = cmp.Or(config.Password, setting("password"))
	config.SentinelUsername = cmp.Or(config.SentinelUsername, setting("sentinel-username"))
	config.SentinelPassword = cmp.Or(config.SentinelPassword, setting("sentinel-password"))
	config.Prefix = cmp.Or(setting("prefix"), config.Prefix)
	config.ServerName = setting("server-name")

	switch strings.ToLower(setting("clock")) {
	case "proxy":
		config.ProxyClock = true
	case "redis", "":
	default:
		return nil, errors.New("--clock must be redis or proxy")
	}
	if config.Sharded, err = strconv.ParseBool(cmp.Or(strings.TrimSpace(setting("sharded")), "false")); err != nil {
		return nil, errors.New("PEAKQUOTA_REDIS_SHARDED must be true or false")
	}
	if config.Timeout, err = durationFlag("timeout", cmp.Or(setting("timeout"), "5s")); err != nil {
		return nil, err
	}
	for name, pem := range map[string]*string{"ca": &config.CA, "cert": &config.Cert, "cert-key": &config.CertKey} {
		if *pem, err = readPEM(setting(name)); err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
	}
	return config, config.Validate()
}

// readPEM returns value if it is PEM, and otherwise the file that it names. Its
// errors leave the value out, because it may be a damaged private key.
func readPEM(value string) (string, error) {
	if value == "" || strings.Contains(value, "-----BEGIN") {
		return value, nil
	}
	pem, err := os.ReadFile(value)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read the file: %w", pathErr.Err)
	}
	if len(pem) == 0 {
		return "", errors.New("the file is empty")
	}
	return string(pem), nil
}

func durationFlag(name, value string) (time.Duration, error) {
	d, err := policy.ParseDuration(strings.TrimSpace(value))
	if err != nil || d < time.Millisecond || d > 366*24*time.Hour {
		return 0, fmt.Errorf("--%s takes a time from 1ms to 366d, such as 90m, 24h or 7d", name)
	}
	return d, nil
}

// completeZone completes a first argument with the zones that Redis knows.
func completeZone(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 || !strings.Contains(cmd.Use, "ZONE") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	r, err := connect(cmd)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer r.Conn.Close()
	names, _ := r.Usage.Zones() // a shell has no place for the error
	return names, cobra.ShellCompDirectiveNoFileComp
}

// zoneArgument accepts exactly one argument, the zone. Unlike cobra's checks it
// quotes no argument, which might be an API key typed without its flag.
func zoneArgument(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return fmt.Errorf("name the zone, as in %s ZONE; peakquota zones lists them", cmd.CommandPath())
	case len(args) > 1 && cmd.Flag("key") != nil:
		return fmt.Errorf("%s takes one argument, the zone; name the client with --key, --ip or --client", cmd.Name())
	case len(args) > 1:
		return fmt.Errorf("%s takes one argument, the zone, and got %d; see %s --help", cmd.Name(), len(args), cmd.CommandPath())
	}
	return nil
}
