// Package overridetest gives a zone overrides without the CLI, and before any proxy has published the zone.
package overridetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/policy"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
)

// Import adds overrides to the zone of a policy in JSON. They last an hour, unless they have an expiry.
func Import(t testing.TB, url, zone string, overrides ...admin.Override) {
	t.Helper()
	config, err := redisconn.ParseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	config.Timeout = time.Minute
	p, err := policy.Decode(zone)
	if err != nil {
		t.Fatal(err)
	}
	for i := range overrides {
		if overrides[i].Expires.IsZero() {
			overrides[i].Expires = time.Now().Add(time.Hour)
		}
	}
	conn := goredis.Dial(config)
	defer conn.Close()
	if _, err := admin.New(p, config, conn).Import(t.Context(), overrides, false, func(plan *admin.Import) error {
		for i, problem := range plan.Problems {
			return fmt.Errorf("%+v: %w", overrides[i], problem)
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

// Ranges returns blocks of n ranges of many lengths, as a published list has them. A few are single
// addresses. They lie on both sides of 10.0.0.0/7, and the first is 9.0.0.0/20.
func Ranges(n int) []admin.Override {
	var blocks []admin.Override
	for i := range n {
		text := fmt.Sprintf("%d.%d.%d.0/%d", 9+i%2*3, i/16, i%16*16, 20+i%13)
		if i%5 == 4 {
			text = fmt.Sprintf("2001:db8:%x::/%d", i, 48+i%17)
		}
		blocks = append(blocks, admin.Override{Client: "ip:" + text, Block: true})
	}
	return blocks
}
