package main

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/testbed"
)

func TestThePageShowsTheDemoWhileItPlays(t *testing.T) {
	redisServer := testbed.Program(t, "redis-server")
	var out testbed.Log
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- newDemo(&out, time.Second, time.Second, time.Second).showWithPage(ctx, "", redisServer)
	}()

	address := regexp.MustCompile(`Watch it at (\S+),`)
	testbed.Eventually(t, 30*time.Second, "the page's address", func() bool { return address.MatchString(out.String()) })
	testbed.Eventually(t, 30*time.Second, "the first zone on the page", func() bool {
		response, err := http.Get(address.FindStringSubmatch(out.String())[1])
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		return strings.Contains(string(page), "<h2>before</h2>")
	})
	interrupt()
	<-ended
}
