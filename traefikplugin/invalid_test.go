package traefikplugin

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/internal/testbed"
	"github.com/peakquota/peakquota/internal/testbed/redistest"
	"github.com/peakquota/peakquota/traefikplugin/internal/resp"
)

func TestATraefikIsReadyOnceEveryMiddlewareHasAConfigAndStaysSo(t *testing.T) {
	runTraefik(t, func(tr *traefik) {
		status, err := New(tr.t.Context(), backend, &Config{"serve": "metrics"}, "status")
		must(t, err)
		expect := func(code int, body string) {
			t.Helper()
			w := httptest.NewRecorder()
			status.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/ready", nil))
			if w.Code != code || w.Body.String() != body+"\n" {
				t.Errorf("got %d %q, want %d %q", w.Code, w.Body, code, body)
			}
		}
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		expect(http.StatusServiceUnavailable, "starting")

		time.Sleep(time.Second) // until a slower provider has its routers
		tr.build(ctx, "kept", "kept", "1/1h")
		tr.build(ctx, "kept", "kept", "1/")
		tr.build(ctx, "typo", "typo", "1/")
		time.Sleep(time.Hour)
		expect(http.StatusServiceUnavailable, "invalid middleware: typo")

		tr.build(ctx, "typo", "typo", "1/1h")
		expect(http.StatusOK, "ready")
		tr.build(ctx, "later", "later", "1/")
		expect(http.StatusOK, "ready")
	})
}

// The process has no valid zone here, so only the invalid configs can name the Redis.
func TestAReportIsBoundedHasNoValueAndLeavesNoConnection(t *testing.T) {
	server := redistest.Start(t)
	mistakes := []Config{
		{"onError": "Hunter"}, {"timezone": "Hunter/Two"}, {"exempt": "10.0.0.1, hunter"}, {"key": "hunter:two"},
		{"headers": `x"; expected hunter`}, {"skip": "hunter"}, {"delay": "2 hunters"}, {"cors": "hunter"},
		{"limits": Config{"a": Config{"window": "1/hunter"}}},
		{"redis": Config{"url": server.URL(), "timeout": "hunter"}},
		{"onError": "left out"}, {"onError": "left out"},
	}
	r := newRegistry()
	for i, mistake := range mistakes {
		config := Config{"zone": "api", "redis": server.URL(), "capacity": "auto"}
		for name, value := range mistake {
			config[name] = value
		}
		r.acquire(t.Context(), fmt.Sprintf("%02d%s", i, strings.Repeat("é", 1000)), config)
	}

	const key = "peakquota:invalid:v1"
	var stored string
	testbed.Eventually(t, time.Minute, "a whole report", func() bool {
		stored = server.Client().Get(t.Context(), key).Val()
		return strings.Contains(stored, `"more":2`)
	})
	testbed.Eventually(t, time.Minute, "its connection to close", func() bool { return server.Connections() == 0 })
	if ttl := server.Client().PTTL(t.Context(), key).Val(); ttl <= 0 || ttl > 15*time.Second {
		t.Errorf("the report expires in %v", ttl)
	}
	if len(stored) > 9000 || strings.Contains(strings.ToLower(stored), "hunter") {
		t.Errorf("stored %d bytes: %s", len(stored), stored)
	}

	config, err := redisconn.ParseURL(server.URL())
	must(t, err)
	config.Timeout = time.Minute
	conn := resp.Dial(config)
	defer conn.Close()
	reports, err := usage.NewReader(config, conn).Invalid()
	must(t, err)
	if got := reports[0].Configs[0].Error; !strings.HasPrefix(got, `onError: "…" `) || !strings.Contains(got, "allow") {
		t.Errorf("the error lacks its setting or its advice: %s", got)
	}
}

func TestAStoredErrorHasNoValueThatTheParserHasReworded(t *testing.T) {
	for _, c := range []struct{ setting, value, keeps string }{
		{"key", "hunter-two", "is not a source"},
		{"costs", "my  hunter\tis two and three", "is not one cost"},
		{"priorities", "my  hunter is two and three", "is not one priority"},
		{"onError", "alow", `(did you mean "allow"?)`},
		{"reddis", "hunter", `did you mean "redis"?`},
	} {
		config := Config{"zone": "api", "redis": "redis://127.0.0.1:1", "capacity": "auto", c.setting: c.value}
		if got := loadMiddleware(config).mistake; strings.Contains(got, "hunter") || !strings.Contains(got, c.keeps) {
			t.Errorf("%s: the stored error is %s", c.setting, got)
		}
	}
}
