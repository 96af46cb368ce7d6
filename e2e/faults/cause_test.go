package faults

import (
	"testing"

	"github.com/peakquota/peakquota/internal/testbed/proxytest"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
)

// startWithUser starts a server with the user "app", and returns that user's URL.
func startWithUser(t *testing.T, rights string) (*redistest.Server, string) {
	server := redistest.Start(t, redistest.Config("user app on >"+secret+" ~* "+rights))
	return server, "redis://app:" + secret + "@" + server.Addr
}

func passwordRotated(t *testing.T, r *rig) {
	server, url := startWithUser(t, "+@all")
	s := r.open(t, url, nil)
	s.traffic(0)
	s.wantExact(s.anyone)

	server.Do("ACL", "SETUSER", "app", "resetpass", ">new-"+secret)
	server.Do("CLIENT", "KILL", "USER", "app")
	s.wantOnError(s.anyone)
	// The outage may begin as a lost connection, which has a line of its own.
	s.wantLogged(1, "WRONGPASS", failingLine, "check username and password")

	server.Do("ACL", "SETUSER", "app", ">"+secret)
	s.wantBack(s.anyone)
	s.wantLogged(1, "WRONGPASS")
	s.wantLogged(1, backLine)
}

func missingRight(t *testing.T, r *rig) {
	server, url := startWithUser(t, "+@all -set")
	s := r.open(t, url, nil)
	s.traffic(0)
	s.wantOnError(s.anyone)

	server.Do("ACL", "SETUSER", "app", "+set")
	s.wantBack(s.anyone)
	s.wantOneOutage("'set'", "grant the Redis user the missing command")
}

func forbiddenTime(t *testing.T, r *rig) {
	_, url := startWithUser(t, "+@all -time")
	needy, modest := r.newSite(t, url+"/1", nil), r.newSite(t, url+"/2", proxytest.Settings{"clock": "proxy"})
	r.serve(t, append(needy.routes, modest.routes...)...)
	needy.traffic(0)

	needy.wantOnError(needy.anyone)
	modest.wantExact(modest.anyone)
	modest.wantNoFault()
	needy.wantLogged(1, failingLine, "'time'", "clock proxy")
}

func unreadableRecords(t *testing.T, r *rig) {
	server := redistest.Start(t)
	s := r.open(t, server.URL(), nil)
	s.traffic(0)

	sound := s.newClient()
	s.want(s.proxies, deny, sound, counted)
	record, _ := server.Do("GET", s.key(deny, sound)).Text()
	for _, damaged := range []string{"\x03" + record[1:], record[:len(record)-1], "someone else's"} {
		client := s.newClient()
		for mode, want := range map[string]answer{allow: unchecked, local: counted, deny: unavailable} {
			server.Do("SET", s.key(mode, client), damaged)
			s.want(s.proxies, mode, client, times(2*len(s.proxies), want)...)
			if got, _ := server.Do("GET", s.key(mode, client)).Text(); got != damaged {
				t.Errorf("%s: the record %q became %q", mode, damaged, got)
			}
		}
	}
	list := s.newClient()
	server.Do("RPUSH", s.key(deny, list), "x")
	s.want(s.proxies, deny, list, times(len(s.proxies), unavailable)...)

	s.wantExact(s.anyone)
	s.wantLogged(0, failingLine)
	s.wantLogged(1, "later release", "upgrade")
	s.wantLogged(1, "other than a record", "delete the key", "peakquota:"+s.name)
}
