package zones

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/peakquota/peakquota/internal/cli/display"
	"github.com/peakquota/peakquota/internal/cli/live"
)

// Capacity is the size and use of a zone's capacity, over all live replicas.
type Capacity struct {
	Size     int            `json:"size"` // 0 if there is no bound
	Auto     bool           `json:"auto"`
	State    string         `json:"state,omitempty"` // of auto: open or holding
	Evidence string         `json:"evidence,omitempty"`
	Routes   []string       `json:"routes,omitempty"`
	Workers  int            `json:"workers,omitempty"`
	Demand   float64        `json:"demand"` // in workers
	InFlight int            `json:"in_flight"`
	Waiting  int            `json:"waiting"`
	Replicas []replicaShare `json:"replicas"`
}

type replicaShare struct {
	Replica  string `json:"replica"`
	Share    int    `json:"share"`
	InFlight int    `json:"in_flight"`
	Waiting  int    `json:"waiting"`
}

// ReadCapacity returns nil unless a live replica of the zone has a capacity.
func ReadCapacity(redis *live.Redis, z *live.Zone) (*Capacity, error) {
	if !slices.ContainsFunc(z.Variants, func(v *live.Variant) bool { return v.Policy.Capacity != nil }) {
		return nil, nil
	}
	shared, err := redis.Usage.Capacity(z.Name)
	if shared == nil || err != nil {
		return nil, err
	}
	total := &Capacity{
		Size: shared.Size, Auto: shared.Auto, Evidence: shared.Evidence, Routes: shared.Routes, Workers: shared.Workers,
		Demand: math.Round(10*shared.Demand) / 10,
	}
	if shared.Holding {
		total.State = "holding"
	} else if shared.Auto {
		total.State = "open"
	}
	for _, r := range shared.Replicas {
		total.Replicas = append(total.Replicas, replicaShare{Replica: r.Process, Share: r.Places, InFlight: r.InFlight, Waiting: r.Waiting})
		total.InFlight += r.InFlight
		total.Waiting += r.Waiting
	}
	return total, nil
}

func number(n int) string { return display.Number(int64(n)) }

// Text implements display.Result.
func (c *Capacity) Text() string {
	table := display.NewTable(display.Left("REPLICA"), display.Right("SHARE"), display.Right("IN FLIGHT"), display.Right("WAITING"))
	for _, r := range c.Replicas {
		share := number(r.Share)
		if r.Share == 0 {
			share = "-"
		}
		table.Add(r.Replica, share, number(r.InFlight), number(r.Waiting))
	}
	text := c.demandText() + fmt.Sprintf("Capacity %s: %s in flight, %s waiting\n", c.sizeText(), number(c.InFlight), number(c.Waiting))
	if c.Evidence != "" {
		text += fmt.Sprintf("Evidence: %s, on %s\n", c.Evidence, strings.Join(c.Routes, ", "))
	}
	return text + table.String()
}

// demandText goes first, because a size says little about how busy the backend is.
func (c *Capacity) demandText() string {
	text := fmt.Sprintf("Demand: %g workers", c.Demand)
	if c.Workers > 0 {
		text += fmt.Sprintf(", which is %.0f%% of the %s that the backend had when it was last full", 100*c.Demand/float64(c.Workers), number(c.Workers))
	}
	return text + "\n"
}

func (c *Capacity) sizeText() string {
	switch {
	case !c.Auto:
		return number(c.Size)
	case c.Size == 0:
		return "auto, " + c.State
	case c.State == "open":
		return "auto, open up to " + number(c.Size)
	}
	return "auto, holding at " + number(c.Size)
}
