package admin_test

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/peakquota/peakquota/core/admin"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/internal/testbed/golden"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// oldEntry is an entry as the earlier releases write it, in their index or for a block. golden_test.go has real ones.
func oldEntry(tag string, expires time.Time) string {
	return golden.Bytes(fmt.Sprintf("%08x%012x%040x", len(tag), expires.UnixMilli(), 0)) + tag
}

// listAsBefore adds clients to the old index, as the CLI of 11a4921 does.
func (r *rig) listAsBefore(expires time.Time, clients ...string) {
	var entries strings.Builder
	for _, client := range clients {
		entries.WriteString(oldEntry("i"+client, expires))
	}
	r.set("overrides", cmp.Or(r.get("overrides"), "\x01")+entries.String())
}

var (
	getScript = redisconn.NewScript(`return redis.call('GET', KEYS[1]) or ''`)
	setScript = redisconn.NewScript(`redis.call('SET', KEYS[1], ARGV[1], 'PX', 3600000) return ''`)
)

func (r *rig) run(script *redisconn.Script, name string, args ...string) string {
	reply := r.on.Run(time.Now().Add(time.Minute), []redisconn.Call{{Script: script, Keys: []string{r.key(name)}, Args: args}})[0]
	return must(reply.Value, reply.Err)
}

func (r *rig) get(name string) string { return r.run(getScript, name) }

func (r *rig) set(name, value string) { r.run(setScript, name, value) }

func (r *rig) block(a *admin.Admin, client string, lasting time.Duration) {
	r.t.Helper()
	expect(r.t, "blocking "+client, errOf(a.SetOverrides(must(a.NamedClient(client)), []admin.Override{{Block: true}}, lasting)), nil)
}

func (r *rig) expectListed(what string, want ...string) {
	r.t.Helper()
	got := must(r.admin().ListedClients())
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		r.t.Fatalf("%s: %d clients are listed, want %d", what, len(got), len(want))
	}
}

func fingerprints(n int) []string {
	var clients []string
	for i := range n {
		clients = append(clients, fmt.Sprintf("key:%032x", i))
	}
	return clients
}

func TestTheIndexListsAClientForAsLongAsItsLongestOverride(t *testing.T) {
	r, server := newRedisRig(t, minuteAndDay)
	r.block(r.admin(), "ip:192.0.2.1", time.Hour)
	r.block(r.admin(), "ip:192.0.2.1", time.Second)
	r.block(r.admin(), "ip:192.0.2.12", time.Minute)
	for _, key := range server.Client().Keys(t.Context(), r.key("overrides*")).Val() {
		lasts := server.Client().PTTL(t.Context(), key).Val()
		long := strings.Contains(server.Client().Get(t.Context(), key).Val()+"\n", "192.0.2.1\n") || key == r.key("overrides")
		expect(t, fmt.Sprint(key, " lasts ", lasts), lasts > 0 && lasts < 61*time.Minute && long == (lasts > 50*time.Minute), true)
	}
	r.expectListed("at first", "ip:192.0.2.1", "ip:192.0.2.12")
	server.Do("del", r.key("overrides")) // The old CLI's --clear can remove a client that has just been blocked.
	r.pass(time.Minute)
	r.expectListed("later", "ip:192.0.2.1")
}

func TestClientsThatShareAPageOverflowToTheNext(t *testing.T) {
	r, _ := newRedisRig(t, minuteAndDay)
	var list []admin.Override
	var clients []string
	for i := 0; len(list) < 4200; i++ {
		if client := address(i); crc32.ChecksumIEEE([]byte(client))%1024 == 1023 {
			list, clients = append(list, row(client, minute(5), r.now.Add(time.Hour))), append(clients, client)
		}
	}
	must(r.admin().Import(t.Context(), list, false, approve))
	r.set("overrides", "")
	r.expectListed("all", clients...)
	expect(t, "the page is bounded", strings.Count(r.get("overrides:1023:v2"), "\n") <= 4096, true)

	r.pass(time.Hour)
	r.block(r.admin(), clients[0], time.Hour)
	expect(t, "clients on the page once the others have expired", strings.Count(r.get("overrides:1023:v2"), "\n"), 1)
}

func TestASmallOldIndexStaysComplete(t *testing.T) {
	eachBackend(t, everyLua, func(t *testing.T, on base) {
		r := newRig(t, on, minuteAndDay)
		r.listAsBefore(r.now, fingerprints(12_000)...)
		r.listAsBefore(r.now.Add(time.Hour), "ip:192.0.2.1", "ip:192.0.2.1")
		r.block(r.admin(), "ip:192.0.2.2", time.Minute)
		expect(t, "without what has expired or is repeated", r.get("overrides"),
			"\x01"+oldEntry("iip:192.0.2.1", r.now.Add(time.Hour))+oldEntry("iip:192.0.2.2", r.now.Add(time.Minute)))
	})
}

// smallestACL is the user that docs/redis.md recommends.
func smallestACL(program string) backend {
	return backend{"the smallest ACL in " + program, func(t testing.TB) string {
		user := "user u on >p ~peakquota:* +ping +evalsha +eval +get +set +del +pttl +time"
		server := redistest.Start(t, redistest.Program(program), redistest.Config(user))
		t.Cleanup(func() { expect(t, "commands in the ACL log", len(must(server.Do("acl", "log").Slice())), 0) })
		return "redis://u:p@" + server.Addr
	}}
}

func TestALargeOldIndexMovesWhileTheOldCLIWritesIt(t *testing.T) {
	twemproxy := backend{"twemproxy", func(t testing.TB) string { return redistest.StartTwemproxy(t, 3).URL() }}
	eachBackend(t, []backend{redis8, cluster, twemproxy, smallestACL("redis-server"), smallestACL("redis-server-6.2")}, func(t *testing.T, on base) {
		r := newRig(t, on, minuteAndDay)
		clients := fingerprints(13_000)
		r.listAsBefore(r.now.Add(time.Hour), clients...)
		r.expectListed("before the move", clients...)

		// The old CLI lists one more client after the first part has been read, and before the end of the move.
		calls := 0
		r.block(r.adminBefore(func(sent []redisconn.Call) {
			if sent[0].Keys[0] != r.key("overrides") {
				return
			}
			if calls++; calls == 3 || calls == 6 {
				clients = append(clients, address(calls))
				r.listAsBefore(r.now.Add(time.Hour), address(calls))
			}
		}), "ip:192.0.2.1", time.Hour)
		clients = append(clients, "ip:192.0.2.1")
		expect(t, "the old index", r.get("overrides"), "\x01"+oldEntry("ioverrides:moved", r.now.Add(year)))
		expect(t, "what stops the old CLI's export", r.get("overrides:moved"), "\x1f")
		r.expectListed("after the move", clients...)

		r.listAsBefore(r.now.Add(time.Hour), "ip:192.0.2.2")
		must(r.admin().Import(t.Context(), []admin.Override{row("ip:192.0.2.3", minute(5), r.now.Add(time.Hour))}, false, approve))
		r.expectListed("after both have written again", append(clients, "ip:192.0.2.2", "ip:192.0.2.3")...)
	})
}

func TestAMoveThatStopsAnywhereLosesNothing(t *testing.T) {
	r, _ := newRedisRig(t, minuteAndDay)
	clients := append(fingerprints(12_000), "ip:192.0.2.1")
	r.listAsBefore(r.now.Add(time.Hour), clients...)
	for _, last := range []int{3, 4, 5, 30, 69, 70, 71} {
		exchanges := 0
		a := r.adminAround(func(calls []redisconn.Call, run func() []redisconn.Reply) []redisconn.Reply {
			if exchanges++; exchanges > last {
				return slices.Repeat([]redisconn.Reply{{Err: errors.New("connection refused")}}, len(calls))
			}
			return run()
		})
		expectError(t, errOf(a.SetOverrides(must(a.AddressClient("192.0.2.1")), []admin.Override{{Block: true}}, time.Hour)), "refused")
		r.expectListed(fmt.Sprint("after ", last, " exchanges"), clients...)
	}
	expect(t, "the last try has moved it", strings.HasSuffix(r.get("overrides"), "moved"), true)
}

func TestADamagedIndexIsAnErrorAndNotAShortList(t *testing.T) {
	t.Parallel()
	on := connect(t, redis8.start(t))
	for name, value := range map[string]string{"overrides": "\x01\x00\x00", "overrides:7:v2": "not ours"} {
		r := newRig(t, on, minuteAndDay)
		r.set(name, value)
		_, err := r.admin().Overrides()
		expectError(t, err, r.key(name))
	}
}

// The work of a script is the bytes that it is given, reads and returns.
func TestNoCallDoesMuchWorkWith100000Overrides(t *testing.T) {
	const mostPerExchange = 1 << 20
	r, server := newRedisRig(t, minuteAndDay)
	clients, expires := fingerprints(100_000), r.now.Add(time.Hour)
	must(server.Client().Pipelined(t.Context(), func(p redis.Pipeliner) error {
		for _, client := range clients {
			p.Set(t.Context(), r.key(client), "\x01"+oldEntry("!override:block", expires), time.Hour)
		}
		return nil
	}))
	r.listAsBefore(expires, clients...)

	wholeReads := func() string {
		return server.Client().InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_get")
	}
	a := r.adminAround(func(calls []redisconn.Call, run func() []redisconn.Reply) []redisconn.Reply {
		stored := 0
		for _, call := range calls {
			if strings.Contains(call.Keys[0], ":overrides") {
				stored += int(server.Client().StrLen(t.Context(), call.Keys[0]).Val())
			}
		}
		before, given, returned := wholeReads(), 0, 0
		replies := run()
		for i, call := range calls {
			given, returned = given+len(strings.Join(call.Args, "")), returned+len(replies[i].Value)
		}
		if stored > mostPerExchange && wholeReads() != before || max(given, returned) > mostPerExchange || len(calls) > 501 {
			t.Errorf("%d calls on %d bytes were given %d bytes and returned %d", len(calls), stored, given, returned)
		}
		return replies
	})

	list := must(a.Overrides())
	expect(t, "listed", len(list), len(clients))
	r.block(a, "ip:192.0.2.1", time.Hour)
	for i := range list {
		list[i].Expires = expires.Add(time.Hour)
	}
	plan := must(a.Import(t.Context(), list, true, approve))
	expect(t, "added and removed", fmt.Sprint(len(plan.Added), len(plan.Removed)), "100000 100001")
	r.pass(90 * time.Minute)
	r.expectListed("after the first ones have expired", clients...)
}
