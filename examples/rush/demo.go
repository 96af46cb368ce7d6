package main

import (
	"context"
	"io"
	"time"

	"github.com/peakquota/peakquota/core/redisconn"
	"github.com/peakquota/peakquota/internal/testbed/rush"
)

// A demo has two overloads: heavy users who join light ones, and a crowd of equal users.
type demo struct {
	out          io.Writer
	heavy, crowd rush.Scenario
	redis        *redisconn.Config // nil unless the page is served
}

// crowdLoad is how many times the API's capacity the crowd asks for.
const crowdLoad = 3

func newDemo(out io.Writer, calm, heavy, crowd time.Duration) demo {
	return demo{
		out: out,
		heavy: rush.Scenario{Seed: 1, Phases: []rush.Phase{
			{Name: "calm", Length: calm, Backend: rush.Standard, Groups: []rush.Group{rush.Light}},
			{Name: "rush", Length: heavy, Backend: rush.Standard, Groups: []rush.Group{rush.Light, rush.Heavy}},
		}},
		crowd: rush.Scenario{Seed: 1, Phases: []rush.Phase{
			{Length: crowd, Backend: rush.Standard, Groups: []rush.Group{rush.Users(crowdLoad)}},
		}},
	}
}

// A result is how the users and the backend fared in a rush.
type result struct {
	rush.Score
	rush.Usage
}

// An outcome is how one zone did in both overloads.
type outcome struct{ heavy, crowd result }

func (d demo) show(ctx context.Context) (err error) {
	var before, after outcome
	d.printIntroduction()
	if before.heavy, err = d.showHeavy(ctx, "1. With rate limits only", limitsOnly); err != nil {
		return err
	}
	if after.heavy, err = d.showHeavy(ctx, "2. The same requests, with `capacity auto`", withCapacity); err != nil {
		return err
	}
	if before.crowd, after.crowd, err = d.showCrowd(ctx); err != nil {
		return err
	}
	d.printComparison(before, after)
	return nil
}

// showHeavy plays the heavy users' rush through a zone with the given config, and prints a line each second.
func (d demo) showHeavy(ctx context.Context, title, config string) (result, error) {
	s, err := d.start(ctx, d.heavy, config)
	if err != nil {
		return result{}, err
	}
	defer s.close()

	d.printHeading(title)
	for i, phase := range d.heavy.Phases {
		from, to := d.heavy.Span(i)
		for end := from + time.Second; end <= to && s.run.SleepUntil(ctx, end); end += time.Second {
			d.printSecond(end, phase.Name, s.result(end-time.Second, end))
		}
	}
	return s.result(scored(d.heavy)), ctx.Err()
}

// showCrowd plays the crowd through both zones at once, each with a backend of its own.
func (d demo) showCrowd(ctx context.Context) (before, after result, err error) {
	left, err := d.start(ctx, d.crowd, limitsOnly)
	if err != nil {
		return before, after, err
	}
	defer left.close()
	right, err := d.start(ctx, d.crowd, withCapacity)
	if err != nil {
		return before, after, err
	}
	defer right.close()

	const step = 2 * time.Second
	d.printCrowdHeading()
	for end := step; end <= d.crowd.Length() && right.run.SleepUntil(ctx, end); end += step {
		d.printTasks(end, left.result(end-step, end), right.result(end-step, end))
	}
	return left.result(scored(d.crowd)), right.result(scored(d.crowd)), ctx.Err()
}

// scored returns the part of a scenario that the comparison covers: the last two thirds of its last phase.
func scored(s rush.Scenario) (from, to time.Duration) {
	from, to = s.Span(len(s.Phases) - 1)
	return from + (to-from)/3, to
}
