package usage_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/peakquota/peakquota/core/admin/usage"
	"github.com/peakquota/peakquota/core/redisconn"
)

type emptyRedis struct{ redisconn.Conn }

func (emptyRedis) Run(_ time.Time, calls []redisconn.Call) []redisconn.Reply {
	return make([]redisconn.Reply, len(calls))
}

// To see what is new, top --watch reads the period of its last refresh again.
func TestTwoHoursAreReadByTheMinuteEvenARefreshLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := usage.NewReader(&redisconn.Config{}, emptyRedis{})
		time.Sleep(7*time.Minute + 58*time.Second)
		from := time.Now().Add(-usage.MinuteRetention)
		for _, later := range []struct{ wait, step time.Duration }{{0, time.Minute}, {5 * time.Second, time.Minute}, {time.Minute, time.Hour}} {
			time.Sleep(later.wait)
			ranking, err := reader.Ranking("api", from, time.Now())
			if err != nil {
				t.Fatal(err)
			}
			if want := from.Truncate(later.step); !ranking.From.Equal(want) {
				t.Errorf("at %v, the period starts at %v, want %v", time.Now(), ranking.From, want)
			}
		}
	})
}
