package capacity_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/peakquota/peakquota/core/internal/capacity"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/goredis"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

func TestReportsKeepTheirOrderAndExpire(t *testing.T) {
	for name, url := range map[string]func(*testing.T, string) string{
		"Lua 5.1": func(_ *testing.T, addr string) string { return "redis://" + addr },
		"Lua 5.4": func(t *testing.T, addr string) string { return redistest.StartLua54(t, addr).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			server := miniredis.RunT(t)
			config, err := redisconn.ParseURL(url(t, server.Addr()))
			if err != nil {
				t.Fatal(err)
			}
			conn, key := goredis.Dial(config), capacity.Key("peakquota", "api")
			defer conn.Close()
			publish := func(id string, share int, wasListed bool) {
				t.Helper()
				own := capacity.Report{ID: id, Process: "a host\n1 x {}/1", Share: share, Usual: 0.1}
				roster, err := capacity.Publish(conn, key, time.Minute, &own)
				if err != nil || roster.WasListed != wasListed || !slices.ContainsFunc(roster.Reports, func(r *capacity.Report) bool { return reflect.DeepEqual(*r, own) }) {
					t.Fatalf("published %+v, and got %v, %v", own, roster, err)
				}
			}
			want := func(shares ...int) {
				t.Helper()
				roster, err := capacity.Read(conn, key, time.Minute)
				if err != nil {
					t.Fatal(err)
				}
				var got []int
				for _, r := range roster.Reports {
					got = append(got, r.Share)
				}
				if !slices.Equal(got, shares) {
					t.Fatalf("the shares are %v, want %v", got, shares)
				}
			}

			want()
			publish("z", 1, false)
			publish("a", 2, false)
			server.FastForward(capacity.LiveFor - time.Second)
			publish("m", 3, false)
			publish("z", 4, true)
			want(4, 2, 3)
			server.FastForward(time.Second)
			want(4, 3)
			publish("a", 5, false)
			want(4, 3, 5)
			server.FastForward(capacity.LiveFor)
			want()
			if keys := server.Keys(); len(keys) > 0 {
				t.Errorf("left behind: %v", keys)
			}
		})
	}
}
