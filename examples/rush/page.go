package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/cli/live"
	"github.com/peakquota/peakquota/internal/cli/ui"
	"github.com/peakquota/peakquota/internal/testbed/rush"
)

// The page counts by the minute, so after the demo a longer load gives it something to draw. One
// customer's slow searches, which are within its limit, overload the API twice.
var (
	shoppers = rush.Group{Name: "shopper", Clients: 200, PerSecond: 60, Path: "/cart"}
	searcher = rush.Group{Name: "searcher", Clients: 1, PerSecond: 14, Path: "/search", Slow: 1}

	searching = rush.Phase{Length: 2 * time.Minute, Backend: rush.Standard, Groups: []rush.Group{rush.Light, shoppers, searcher}}
	resting   = rush.Phase{Length: 3 * time.Minute, Backend: rush.Standard, Groups: []rush.Group{rush.Light, shoppers}}
	searches  = rush.Scenario{Seed: 1, Phases: []rush.Phase{searching, resting, searching, resting}}
)

// showWithPage is show with the zones in Redis, and their page. Without a URL it starts redisServer.
func (d demo) showWithPage(ctx context.Context, url, redisServer string) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if url = strings.TrimSpace(url); url == "" {
		var stopRedis func()
		if url, stopRedis, err = startRedis(redisServer); err != nil {
			return err
		}
		defer stopRedis()
	}
	if d.redis, err = redisconn.ParseURL(url); err != nil {
		return fmt.Errorf("REDIS_URL: %w", err)
	}
	page, err := servePage(ctx, *d.redis)
	if err != nil {
		return err
	}
	d.printf("Watch it at %s, in the zones \"before\" and \"after\".\n\n", page)

	// The demo closes a zone when its part ends, and the page would take that for an outage.
	before, err := d.openZone(limitsOnly)
	if err != nil {
		return err
	}
	defer before.Close()
	if err := d.show(ctx); err != nil {
		return err
	}

	d.printf("\nThe page stays at %s for %.0f minutes, or until Ctrl-C.\n", page, searches.Length().Minutes())
	d.printf("One customer's slow searches now overload the zone \"after\", twice.\n")
	d.printf("To try the other commands: export PEAKQUOTA_REDIS=%s\n", d.redis)
	s, err := d.start(ctx, searches, withCapacity)
	if err == nil {
		s.close()
	}
	return err
}

// servePage serves the page until ctx ends, on another port if the usual one is taken.
func servePage(ctx context.Context, config redisconn.Config) (url string, err error) {
	config.Timeout = 5 * time.Second
	redis := live.NewRedis(&config, goredis.Dial(&config))
	context.AfterFunc(ctx, redis.Conn.Close)
	if _, err := redis.Usage.Zones(); err != nil {
		return "", err
	}
	listener, err := ui.Listen(ui.DefaultAddress)
	if err != nil {
		if listener, err = ui.Listen("127.0.0.1:0"); err != nil {
			return "", err
		}
	}
	go func() { _ = ui.Serve(ctx, listener, ui.FromRedis(redis)) }() // If it fails, the page says that its server is gone.
	return listener.URL(), nil
}

// startRedis starts a Redis that saves nothing, and listens only on a Unix socket.
func startRedis(program string) (url string, stop func(), err error) {
	dir, err := os.MkdirTemp("", "rush")
	if err != nil {
		return "", nil, err
	}
	socket := filepath.Join(dir, "redis.sock")
	server := exec.Command(program, "--port", "0", "--unixsocket", socket, "--save", "", "--dir", dir)
	if err := server.Start(); err != nil {
		_ = os.Remove(dir)
		return "", nil, fmt.Errorf("the page needs a Redis, so set REDIS_URL or install redis-server: %w", err)
	}
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(socket); err == nil {
			break
		}
	}
	return "unix://" + socket, func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		_ = os.RemoveAll(dir)
	}, nil
}
