package usage

import (
	"math"

	"github.com/peakquota/peakquota/core/internal/capacity"
)

// Capacity is how the replicas of a zone share the places at its backend.
type Capacity struct {
	Size int  // over all replicas; 0 while auto is open, unless it has a max
	Auto bool // the size follows the backend

	// While auto holds requests back, these say why.
	Holding  bool
	Evidence string
	Routes   []string

	Demand   float64 // the workers that the traffic needs
	Workers  int     // that auto has found; 0 if it has not seen the backend full
	Replicas []Share
}

// A Share is one replica's part of a zone's capacity. InFlight and Waiting are
// averages over the last fraction of a second.
type Share struct {
	Process                   string // "<host>/<pid>"
	Places, InFlight, Waiting int    // Places is 0 if there is no bound
}

// Capacity returns the capacity of a zone, with its oldest replica first. It returns
// nil if no live replica has one.
func (r *Reader) Capacity(zone string) (*Capacity, error) {
	roster, err := capacity.Read(r.conn, capacity.Key(r.config.Prefix, zone), r.config.Timeout)
	if err != nil || len(roster.Reports) == 0 {
		return nil, err
	}
	leader := roster.Reports[0]
	c := &Capacity{Size: places(leader.Size), Auto: leader.Auto}
	if leader.Auto {
		verdict := capacity.VerdictOf(leader)
		c.Holding, c.Workers = verdict.Phase != capacity.Open, round(verdict.Workers)
		c.Evidence, c.Routes = verdict.Why()
	}
	for _, report := range roster.Reports {
		c.Demand += report.Needed
		c.Replicas = append(c.Replicas, Share{
			Process: report.Process, Places: places(float64(report.Share)), InFlight: round(report.Held), Waiting: round(report.Waiting),
		})
	}
	return c, nil
}

func places(size float64) int {
	if size > capacity.MaxSize {
		return 0
	}
	return round(size)
}

func round(x float64) int { return int(math.Round(x)) }
