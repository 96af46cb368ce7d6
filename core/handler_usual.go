package core

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"sort"
	"strings"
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
// a closure has captured, and only once for all the turns of a loop. So a plain claim goes
// through one closure and usher's loop, and stands in for its Decision.
func usualHandler(z *Zone, next http.Handler) http.Handler {
	e := z.engine
	p, s, clock := e.policy, e.selector.fixed, e.clock
	store, sole, from := e.redis, e.redis.sole, &origin{policy: p, link: e.link}
	closed, refusing := &z.closed, &e.refusals.until
	header, label := "", e.key.label
	if len(s.keys) == 1 {
		header = e.key.header
	}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &claim{selection: s, origin: from, started: clock(), writer: w, request: r}
		if sent := r.Header[header]; len(sent) == 1 { // As byHeader does.
			if value := strings.TrimSpace(sent[0]); value != "" {
				sum := sha256.Sum256([]byte(label + value))
				c.clients = []string{fingerprintPrefix + hex.EncodeToString(sum[:16])}
			}
		}
		if r.Context().Value(earlierKey) != nil || atomic.LoadInt32(closed) != 0 || (c.clients == nil && !findClients(c, p, r)) {
			serve(z, next, w, r)
			return
		}
		if atomic.LoadInt64(refusing) != 0 && refusesAgain(e, c) {
			return
		}
		carry(store, sole, c)
		if c.values == nil {
			finishUnusual(e, c, next)
			return
		}
		next.ServeHTTP(w, c.request)
	})
}

// usher follows a call. It does as enforce and post would for the plain claims that
// usualHandler made, while their requests still wait.
func usher(e *engine, claims []*claim) {
	books, own := e.ledger, e.selector.fixed.own
	books.mu.Lock()
	defer books.mu.Unlock()
	allowed, deciding := books.decisions[Allowed], books.deciding
	clients, passed := make([]string, len(claims)), 0
	var h http.Header
	var values []string
	for _, c := range claims {
		if values = c.values; values == nil || c.request == nil {
			continue
		}
		h = c.writer.Header()
		h[policyHeader] = values[0:1:1]
		h[limitsHeader] = values[1:2:2]
		h[remainingHeader] = values[2:3:3]
		h[resetHeader] = values[3:4:4]
		h[sizeHeader] = values[4:5:5]
		c.request = c.request.WithContext(context.WithValue(c.request.Context(), earlierKey, c))

		took := time.Since(c.started)
		allowed[sort.SearchInts(decisionBounds, int(took))]++
		deciding += took
		clients[passed] = c.clients[own]
		passed++
	}
	books.deciding = deciding
	if e.reporter != nil && passed > 0 {
		e.reporter.Add(e.clock().UnixMilli(), clients[:passed], nil)
	}
}

// findClients gives c the request's client under each key, unless any is in doubt.
func findClients(c *claim, p *policy.Policy, r *http.Request) bool {
	for _, k := range c.selection.keys {
		client := byHeader(k, r)
		if client == "" {
			if client = certainClient(k, p, r); client == "" {
				return false
			}
		}
		c.clients = append(c.clients, client)
	}
	return true
}

func certainClient(k *key, p *policy.Policy, r *http.Request) string {
	client, _, err := search(k, p, &Request{HTTP: r})
	if err != nil {
		return ""
	}
	return client
}

// refusesAgain answers the request if the cache has a refusal for it.
func refusesAgain(e *engine, c *claim) bool {
	kept := findRefusal(e.refusals, c, c.started.UnixMilli())
	if kept == nil {
		return false
	}
	d := kept.decision
	d.started = c.started
	account(e, &d)
	writeRefusal(&d, c.writer)
	return true
}

// finishUnusual takes over from usualHandler when a claim has not turned out plain.
func finishUnusual(e *engine, c *claim, next http.Handler) {
	w, r := c.writer, c.request
	c.writer = nil // The refusal cache may keep the claim for long.
	c.request = nil
	d := decisionOf(c)
	heed(e, d)
	if !e.replay {
		account(e, d)
	}
	enforce(d, next, w, r)
}

// An origin is what a claim must know of its engine to stand in for a Decision.
type origin struct {
	policy *policy.Policy
	link   *link
}

func decisionOf(c *claim) *Decision {
	p := c.origin.policy
	return &Decision{
		Zone: p.Zone, Result: Allowed, Client: c.clients[c.selection.own],
		policy: p, headers: p.Headers, link: c.origin.link, claim: c, values: c.values, started: c.started,
	}
}
