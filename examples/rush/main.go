// Command rush overloads a model API, without and with capacity auto, and shows
// what its users see. Run it with `make rush`.
//
// peakquota runs inside this process as a Go library, so nothing else has to be
// installed. `make bench` plays the same rushes through real Caddy and Traefik.
// `make rush UI=1` also serves the page of `peakquota ui`, which needs a Redis.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// The two zones differ in one setting. Every client stays within the limit.
const (
	limits       = `"key": "header:X-Api-Key", "trusted_proxies": ["127.0.0.1/32"], "limits": {"minute": {"window": "900/1m"}}`
	limitsOnly   = `{"zone": "before", ` + limits + `}`
	withCapacity = `{"zone": "after", "capacity": "auto", ` + limits + `}`
)

func main() {
	withPage := flag.Bool("ui", false, "serve the page of peakquota ui, from the Redis at REDIS_URL")
	redisServer := flag.String("redis-server", "redis-server", "the `program` that -ui starts if REDIS_URL is not set")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)

	d := newDemo(os.Stdout, 4*time.Second, 15*time.Second, 24*time.Second)
	var err error
	if *withPage {
		err = d.showWithPage(ctx, os.Getenv("REDIS_URL"), *redisServer)
	} else {
		err = d.show(ctx)
	}
	if err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}
