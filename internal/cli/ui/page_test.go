package ui_test

import (
	"fmt"
	"html"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/cli/traffic"
	"github.com/peakquota/peakquota/internal/cli/zones"
)

func chartsOf(t *testing.T, z *zone) (charts []gjson.Result) {
	for _, text := range all(`data-chart="([^"]*)"`, get(t, serve(t, newSource(z)))) {
		charts = append(charts, gjson.Parse(html.UnescapeString(text)))
	}
	return charts
}

func TestChartsAreInTheZonesTimezoneAndMarkThePeak(t *testing.T) {
	z := newZone("api").count(119, 1, 0, 0).count(10, 700, 200, 100).count(9, 900, 0, 0)
	z.week.Points[166].Served = 5000
	charts := chartsOf(t, z)
	for _, c := range []struct {
		chart      int
		path, want string
	}{
		{0, `[times.#,times.0,times.119]`, `[120,"10:42","12:41, so far"]`},
		{0, `series.#.values.109`, `[700,200,100]`},
		{0, `highest`, `{"at":109,"text":"1,000 at 12:31"}`},
		{0, `peaks`, `[[78,120]]`},
		{0, `ticks.0`, `{"at":3,"text":"10:45"}`},
		{1, `[times.#,highest.text]`, `[168,"5,000 at Thu 4 Mar 11:00"]`},
		{1, `[peaks.#,peaks.0,peaks.1,peaks.7]`, `[8,[0,1],[23,25],[167,168]]`},
		{1, `ticks.0`, `{"at":11,"text":"Fri 26"}`},
	} {
		if got := charts[c.chart].Get(c.path).Raw; got != c.want {
			t.Errorf("%s of chart %d is %s, want %s", c.path, c.chart, got, c.want)
		}
	}
}

func TestSteadyTrafficShowsNoDropAtAnySecond(t *testing.T) {
	for _, second := range []int{0, 2, 5, 20, 59} {
		z := newZone("api").count(2, 600, 0, 0)
		z.Now = now.Truncate(time.Minute).Add(time.Duration(second) * time.Second)
		reported := int64(10 * (second - 5)) // of the running minute, by replicas that report every 10 seconds
		z.count(1, min(600, 600+reported), 0, 0).count(0, max(0, reported), 0, 0)
		chart := chartsOf(t, z)[0]
		for _, i := range []int64{chart.Get("times.#").Int() - 2, chart.Get("times.#").Int() - 1} {
			if bar := chart.Get(fmt.Sprintf("series.0.[values.%d,expected.%[1]d]", i)); bar.Get("0").Num+bar.Get("1").Num != 600 {
				t.Errorf("at second %d, bar %d is %s, want 600 in all", second, i, bar)
			}
		}
	}
}

func TestTheRunningMinuteIsDrawnWithItsOwnOutcomes(t *testing.T) {
	chart := chartsOf(t, newZone("api").count(119, 1, 0, 0).count(1, 200, 0, 400).count(0, 75, 25, 0))[0]
	if got, want := chart.Get("[running,series.#.expected.119]").Raw, "[119,[225,75,0]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheFiguresOfAZone(t *testing.T) {
	z := withCapacity(zones.Capacity{Auto: true, State: "holding", Size: 10, Workers: 8, Demand: 20, InFlight: 10, Waiting: 3}).count(1, 1500, 100, 400)
	z.load.Clients[0].Note, z.load.Clients[0].Refused, z.load.Clients[0].Shed = "Acme\u202e", 50, 30
	z.load.Routes = slices.Repeat(z.load.Routes, 7)
	z.load.ClientsCut = true
	z.overrides = support.InForce{More: true, Rows: []support.OverrideRow{
		{Client: "all", Path: "/search*", Block: true, Expires: now.Add(90 * time.Minute), Note: "Incident"},
		{Client: "key:expired", Block: true, Expires: now.Add(-time.Second)},
	}}
	text := textOf(get(t, serve(t, newSource(z))))
	expectText(t, text, "2 replicas · in its peak until Thu 14:00 · times in Europe/Berlin",
		"Served 1,500 75.0% since 12:40 Refused 100 5.0% since 12:40 Shed 400 20.0% since 12:40",
		"Demand now 20 of 8 workers", "Holding at 10 10 in flight, 3 waiting", "last two hours, none before 12:40",
		`key:acme Acme\u202e 75.0% 10 20 30`, "The list is cut: there were more clients than Redis keeps",
		"GET /search 80.0% 20 4,000 ms These are the first 6",
		"all /search* closed Thu 14:11 (1h30m) Incident The list is cut at 20")
	if strings.Contains(text, "key:expired") {
		t.Error("an override is shown after it has expired")
	}

	plain := newZone("api").count(0, 40, 0, 0)
	plain.load.Requests, plain.load.Clients = 40, []traffic.Client{{Client: "key:busy", Allowed: 30}}
	text = textOf(get(t, serve(t, newSource(plain))))
	expectText(t, text, "Heaviest clients by requests", "key:busy 75.0% 30 0 0", "Overrides in force None.")
	if strings.Contains(text, "Demand") {
		t.Error("a zone without capacity shows a demand")
	}
}
