package core

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/peakquota/peakquota/core/policy"
)

// isUsual reports whether every request makes the same claim of one Redis, and needs
// nothing done to it before or after.
func isUsual(e *engine) bool {
	p, s := e.policy, e.selector.fixed
	return s != nil && s.own >= 0 && e.redis != nil && e.redis.sole != nil &&
		len(p.Exempt) == 0 && p.Delay == 0 && !p.ShowKeys && e.blank.headers == policy.BothHeaders
}

// usualHandler does as serve would, without asking what was known at load. Yaegi
// allocates for every call and every field that it reads, but not for a variable that
// a closure has captured. So a plain claim goes through one closure from start to end.
func usualHandler(z *Zone, next http.Handler) http.Handler {
	e := z.engine
	p, s, to := e.policy, e.selector.fixed, e.link
	name, keys, own, clock, journal := p.Zone, s.keys, s.own, e.clock, e.journal
	store, sole := e.redis, e.redis.sole
	closed, refusing := &z.closed, &e.refusals.until

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, started := r.Context(), clock()
		var clients []string
		if ctx.Value(earlierKey) == nil && atomic.LoadInt32(closed) == 0 {
			clients = clientsOf(keys, p, r)
		}
		if clients == nil {
			serve(z, next, w, r)
			return
		}
		c := &claim{selection: s, clients: clients}
		if atomic.LoadInt64(refusing) != 0 && refusesAgain(e, c, started, w) {
			return
		}
		carry(store, sole, c)
		values := c.values
		d := &Decision{
			Zone: name, Result: Allowed, Client: clients[own], policy: p, headers: policy.BothHeaders, link: to,
			claim: c, values: values, started: started, took: time.Since(started),
		}
		if values == nil {
			finishUnusual(e, d, next, w, r)
			return
		}

		journal <- d
		if len(journal) >= journalLength {
			post(e)
		}
		h := w.Header()
		h[policyHeader] = values[0:1:1]
		h[limitsHeader] = values[1:2:2]
		h[sizeHeader] = values[2:3:3]
		h[remainingHeader] = values[3:4:4]
		h[resetHeader] = values[4:5:5]
		next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, earlierKey, d)))
	})
}

// clientsOf returns the request's client under each key, or nil if any is in doubt.
func clientsOf(keys []*key, p *policy.Policy, r *http.Request) []string {
	var clients []string
	for _, k := range keys {
		client := byHeader(k, r)
		if client == "" {
			if client = certainClient(k, p, r); client == "" {
				return nil
			}
		}
		clients = append(clients, client)
	}
	return clients
}

func certainClient(k *key, p *policy.Policy, r *http.Request) string {
	client, _, err := search(k, p, &Request{HTTP: r})
	if err != nil {
		return ""
	}
	return client
}

// refusesAgain answers the request if the cache has a refusal for it.
func refusesAgain(e *engine, c *claim, started time.Time, w http.ResponseWriter) bool {
	kept := findRefusal(e.refusals, c, started.UnixMilli())
	if kept == nil {
		return false
	}
	d := kept.decision
	d.started = started
	account(e, &d)
	writeRefusal(&d, w)
	return true
}

// finishUnusual takes over from usualHandler when a claim has not turned out plain.
func finishUnusual(e *engine, d *Decision, next http.Handler, w http.ResponseWriter, r *http.Request) {
	heed(e, d)
	if !e.replay {
		account(e, d)
	}
	enforce(d, next, w, r)
}
