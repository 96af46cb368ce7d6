//go:build bench

package bench

import (
	"github.com/peakquota/peakquota/internal/testbed/rush"
)

// headline is the rush of the README.
var headline = auto("workers", "", calm,
	rushFor(20*sec).named("8 workers").wants(survived...),
	rushFor(20*sec).named("4 workers").on(workers(4)).wants(goodput(0.85), served(rush.Light, 97)),
	rushFor(20*sec).named("16 workers").on(workers(16)).wants(goodput(0.85), served(rush.Light, 97)),
).with(aLimit).with(againstPeers)

// headlineTasks is the README's crowd of users.
var headlineTasks = crowded("tasks", "", tasks(rush.Users(3), 0.8).named("Tasks finished")).with(aLimit).with(againstPeers)

func harderCases() []row {
	const seventyPercent = 0.7 * 105 / 460
	equal := rush.Group{Name: "equal", Clients: 3000, PerSecond: 600}
	large, largeAndSlow := workers(500), rush.Model{Workers: 500, Service: 4 * rush.Standard.Service}
	free, pro := rush.Group{Name: "free", Clients: 20, PerSecond: 230}, rush.Group{Name: "pro", Clients: 20, PerSecond: 230}

	searches := rush.Group{Name: "searches", Clients: 1, PerSecond: 20, Path: "/search", Slow: 1}

	uneven := rushFor(15 * sec).wants(goodput(0.85))
	uneven.FirstShare = 0.8
	survivor := rushFor(15 * sec).wants(goodput(0.85))
	survivor.FirstShare, survivor.fault = 1, func(d *deployment) { d.proxies[1].Stop() }
	withoutRedis := rushFor(15 * sec).wants(goodput(0.85))
	withoutRedis.fault = func(d *deployment) { d.redis.Kill() }

	return []row{
		auto("cold-start", "The proxies start in the middle of the rush", rushFor(15*sec).wants(goodput(0.85), served(rush.Light, 97))),
		auto("second-rush", "A second rush, after 20 quiet seconds; from its third second", calm, rushFor(8*sec), lasting(20*sec, rush.Light),
			rushFor(10*sec).after(2*sec).wants(goodput(0.90), served(rush.Light, 99))),
		auto("equal-clients", "3,000 equal clients send 600 a second", calm, lasting(15*sec, equal).wants(goodput(0.90))),
		auto("mixed", "One request in ten takes ten times as long, at half the rates", lasting(5*sec, mixed(rush.Light, 0.5)),
			lasting(25*sec, mixed(rush.Light, 0.5), mixed(rush.Heavy, 0.5)).after(firstRush).wants(goodput(0.80), served(rush.Light, 95))),
		auto("mixed-with-room", "That mix at 70% load",
			lasting(30*sec, mixed(rush.Light, seventyPercent), mixed(rush.Heavy, seventyPercent)).wants(allServed(99))),
		auto("slow-searches", "One client's searches take ten times as long, and need twice the 4 workers", lasting(5*sec, at(40, rush.Light)).on(workers(4)),
			lasting(40*sec, at(40, rush.Light), searches).on(workers(4)).after(15*sec).wants(goodput(0.80), served(rush.Light, 98))).with(patience(10 * sec)),
		auto("slower", "500 workers, and the service time rises fourfold",
			rushFor(5*sec).on(large), rushFor(10*sec).on(largeAndSlow).after(0).wants(allServed(99))),
		auto("busier", "500 workers, and the traffic rises tenfold", calm.on(large), lasting(10*sec, at(600, rush.Light)).on(large).after(0).wants(allServed(99))),
		auto("weights", "`weights free=1,pro=4`, with 20 clients and 230 a second each", lasting(15*sec, free, pro).wants(servedRatio(pro, free, 2.5, 6))).
			with(func(r *row) {
				r.zone.Settings["plans"], r.zone.Settings["plan"] = "free,pro", "header:"+rush.GroupHeader
				r.zone.Capacity["weights"] = "free=1,pro=4"
			}),

		halfRush("full-503", "The backend answers 503 when its workers are busy", rush.Answer503, goodput(0.85), served(rush.Light, 95)),
		halfRush("full-429", "It answers 429", rush.Answer429, goodput(0.85), served(rush.Light, 95)),
		halfRush("full-reset", "It resets the connection", rush.Reset, goodput(0.85), served(rush.Light, 95)),
		halfRush("thrashing", "It thrashes: throughput falls to 60% with 16 inside, and to 25% with 36", rush.Thrash, goodput(0.75)),
		halfRush("postgres-overloaded", "PostgreSQL behind a pool of 8 connections", rush.Queue, goodput(0.90), served(rush.Light, 99)).with(onPostgres),

		auto("uneven", "One replica gets 90% of the traffic", calm, uneven),
		auto("replica-dies", "One replica is killed", calm, rushFor(5*sec), survivor),
		auto("redis-dies", "Redis is killed", calm, rushFor(5*sec), withoutRedis).with(aLimit),
		outage("errors", "15 s after the backend answered only 500s for 10 s", rush.Model{Workers: 8, Service: rush.Standard.Service, Failing: true}),
		outage("silence", "15 s after it answered nothing for 10 s", workers(0)),

		stalled(rush.Upload, "The light clients, and one client with 100 stalled uploads"),
		stalled(rush.Download, "The same with unread downloads"),
		stalled(rush.WebSocket, "The same with WebSockets"),
		stalled(rush.EventStream, "The same with event streams"),
		auto("hang-ups", "`capacity 4`, and clients hang up after 5 ms", rushFor(5*sec).after(0).wants(backendPeak(8))).
			with(patience(5 * ms)).with(func(r *row) { r.zone.Capacity["size"] = "4" }),
	}
}

// firstRush is how long a zone has to adapt to a kind of overload that shows slowly.
const firstRush = 8 * sec

// mixed returns the group at a share of its rate, with one request in ten slow.
// The standard backend can then answer 105 requests a second.
func mixed(g rush.Group, share float64) rush.Group {
	g.PerSecond *= share
	g.Slow = 0.1
	return g
}

// halfRush plays the rush at half its rates, on the small backend with some kind of overflow.
func halfRush(id, title string, full rush.Overflow, measures ...measure) row {
	backend := small
	backend.Full = full
	light, heavy := at(30, rush.Light), rush.Group{Name: "heavy", Clients: 20, PerSecond: 200}
	return auto(id, title, lasting(5*sec, light).on(backend), lasting(23*sec, light, heavy).on(backend).after(firstRush).wants(measures...)).
		with(patience(2 * sec))
}

// outage breaks the backend for 10 s in a rush.
func outage(id, title string, broken rush.Model) row {
	return auto(id, title, calm, rushFor(5*sec), rushFor(10*sec).on(broken), rushFor(22*sec).after(15*sec).wants(survived...))
}

func stalled(stall rush.Stall, title string) row {
	stalling := lasting(10*sec, rush.Light).after(0).wants(served(rush.Light, 99))
	stalling.Stall = stall
	return auto(string(stall), title, calm, stalling)
}
