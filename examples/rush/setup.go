package main

import (
	"context"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/peakquota/peakquota/core"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/testbed/rush"
)

// A setup is a zone in front of a model API, and the load that goes through it.
type setup struct {
	zone       *core.Zone
	backend    *rush.Backend
	api, proxy *httptest.Server
	run        *rush.Run
}

// start plays a scenario in the background, through a zone with the given config.
func (d demo) start(ctx context.Context, scenario rush.Scenario, config string) (*setup, error) {
	zone, err := d.openZone(config)
	if err != nil {
		return nil, err
	}
	s := &setup{zone: zone, backend: new(rush.Backend)}
	s.api = httptest.NewServer(s.backend)
	s.proxy = httptest.NewServer(s.zone.Handler(reverseProxy(s.api.Listener.Addr())))
	if s.run, err = scenario.Start(ctx, s.backend, s.proxy.Listener.Addr().(*net.TCPAddr).Port); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (d demo) openZone(config string) (*core.Zone, error) {
	p, err := policy.Decode(config)
	if err != nil {
		return nil, err
	}
	p.Redis = d.redis
	return core.Open(p, core.Options{Dial: goredis.Dial, Log: slog.New(slog.DiscardHandler)})
}

func (s *setup) result(from, to time.Duration) result {
	return result{s.run.Score(from, to), s.backend.Usage()}
}

// close waits for the load to end.
func (s *setup) close() {
	if s.run != nil {
		s.run.Wait()
	}
	s.proxy.Close()
	s.api.Close()
	s.zone.Close()
}

func reverseProxy(backend net.Addr) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: backend.String()})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 100}
	proxy.ErrorLog = log.New(io.Discard, "", 0) // It would report every client that gives up.
	return proxy
}
