//go:build !race

package capacity_test

import (
	"flag"
	"math"
	"testing"
	"time"
)

var (
	seeds = flag.Uint64("seeds", 2, "how many seeds to simulate each scenario with")
	first = flag.Uint64("first", 0, "the first seed")
	full  = flag.Bool("full", false, "simulate the whole hour or day, and the largest backends of the range")
	trace = flag.Bool("trace", false, "print the state at each tick")
)

// A trial keeps the worst value of each figure over all seeds.
type trial struct {
	names []string
	worst map[string]figure
}

type figure struct {
	got, want float64
	sign      float64 // 1 if more is better
	seed      uint64
	misses    int
}

type scene struct {
	*world
	trial *trial
}

func (s scene) atLeast(name string, got, want float64) {
	s.note(name, figure{got: got, want: want, sign: 1})
}

func (s scene) atMost(name string, got, want float64) {
	s.note(name, figure{got: got, want: want, sign: -1})
}

func (s scene) note(name string, f figure) {
	worst, known := s.trial.worst[name]
	if !known {
		s.trial.names = append(s.trial.names, name)
	}
	if !known || math.IsNaN(f.got) || f.sign*f.got < f.sign*worst.got {
		f.seed, f.misses = s.seed, worst.misses
		worst = f
	}
	if math.IsNaN(f.got) || f.sign*f.got < f.sign*f.want {
		worst.misses++
	}
	s.trial.worst[name] = worst
}

// between draws a parameter, evenly on a logarithmic scale. Seed 0 gives the example.
func (s scene) between(low, example, high float64) float64 {
	if s.seed == 0 {
		return example
	}
	return low * math.Pow(high/low, s.rand.Float64())
}

func (s scene) lasting(low, example, high time.Duration) time.Duration {
	return time.Duration(s.between(float64(low), float64(example), float64(high)))
}

// replicas starts from one to eight proxies.
func (s scene) replicas() { s.startProxies(int(s.between(1, 2, 9))) }

func simulate(t *testing.T, name string, play func(scene)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		tr := &trial{worst: map[string]figure{}}
		for seed := range *seeds {
			if seed > 0 && testing.Short() {
				break
			}
			w := newWorld(*first + seed)
			w.trace = *trace
			play(scene{w, tr})
		}
		for _, name := range tr.names {
			f := tr.worst[name]
			if f.misses > 0 {
				t.Errorf("%s is %.3f with seed %d, want %g (missed %d times)", name, f.got, f.seed, f.want, f.misses)
			} else if *seeds > 2 || *full {
				t.Logf("%s is %.3f at worst, want %g", name, f.got, f.want)
			}
		}
	})
}
