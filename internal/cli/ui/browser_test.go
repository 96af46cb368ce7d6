package ui_test

import (
	"strings"
	"testing"
	"time"

	"github.com/peakquota/peakquota/internal/cli/support"
	"github.com/peakquota/peakquota/internal/cli/traffic"
	"github.com/peakquota/peakquota/internal/testbed/browsertest"
)

func openTab(t *testing.T, url string) *browsertest.Tab {
	tab := browsertest.NewTab(t)
	tab.Emulate(1280, 600, "light")
	tab.Open(strings.Replace(url, "127.0.0.1", "ui.localhost", 1))
	return tab
}

func TestAPhoneShowsASizeOnOneLine(t *testing.T) {
	t.Parallel()
	shop := sampleShop()
	shop.overrides.Rows[1].Limit, shop.overrides.Rows[1].Size = "minute", 300000
	tab := openTab(t, serve(t, newSource(shop)))
	tab.Emulate(390, 700, "light")
	tab.AwaitText("minute=300000")
	if lines := tab.Eval(`{
		const range = new Range()
		range.selectNodeContents(document.querySelector(".overrides tbody tr:last-child td:nth-child(2)"))
		range.getClientRects().length
	}`).Int(); lines != 1 {
		t.Errorf("the size takes %d lines", lines)
	}

	// A long path and a further column must not widen the page.
	shop = sampleShop()
	shop.overrides.Rows[0].Path, shop.load.Clients[0].Unexplained = "/"+strings.Repeat("long", 30), 100
	tab.Open(strings.Replace(serve(t, newSource(shop)), "127.0.0.1", "ui.localhost", 1))
	tab.AwaitText("longlong")
	expectText(t, tab.Text(), "Refused or shed", "2,650 47 4,610 100")
	if width := tab.Eval(`document.documentElement.scrollWidth`).Int(); width > 390 {
		t.Errorf("the page is %d pixels wide", width)
	}
}

func TestARefreshKeepsTheSelectionAndTheCharts(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="document.title=1"></td><script>alert(1)</script>`
	shop := sampleShop()
	shop.load.Routes[0].Route = markup
	shop.overrides.Rows = []support.OverrideRow{{Client: markup, Path: markup, Block: true, Note: markup, Expires: now.Add(time.Hour)}}
	source := newSource(shop, sampleLogin())
	l, stop := serveAt(t, "127.0.0.1:0", source)
	tab := openTab(t, l.URL())
	tab.Await(`document.querySelector("canvas")`)
	expectText(t, tab.Text(), "the heaviest route is "+markup, markup+" "+markup+" closed", "(1h) "+markup)
	tab.Eval(`window.canvas = document.querySelector("#zone-shop canvas")
		window.list = document.querySelector("#zone-login .clients")
		list.scrollIntoView()
		window.listTop = list.getBoundingClientRect().top
		getSelection().selectAllChildren(list.querySelector("code"))`)

	// The list with the selection gets other clients, and the verdict above it grows.
	login := sampleLogin().count(0, 100, 5000, 0)
	login.load.Clients = []traffic.Client{{Client: markup, Note: markup, Refused: 5000}}
	login.load.Refusals, login.load.MostRefused = 5000, login.load.Clients[0]
	source.put(login)
	tab.AwaitText("Many refusals")
	if moved := tab.Eval(`list.getBoundingClientRect().top - listTop`).Num; tab.Eval(`scrollY`).Num == 0 || moved < -30 || moved > 30 {
		t.Errorf("the list moved by %v pixels in the window", moved)
	}

	// The zones change places.
	source.put(sampleZone(newZone("shop", `"capacity": "auto"`), 100, now.Add(time.Hour)))
	tab.Await(`document.querySelector(".zone").id === "zone-login"`)
	if selected := tab.Eval(`getSelection().toString()`).Str; selected != "ip:198.51.100.23" {
		t.Errorf("the selection is now %q", selected)
	}
	if !tab.Eval(`canvas.isConnected && list.matches(".paused")`).Bool() {
		t.Error("a chart was replaced, or the list with the selection does not say that it is paused")
	}

	// Without a selection the list catches up, and what looks like markup is text.
	tab.Eval(`getSelection().removeAllRanges()`)
	tab.Await(`!list.matches(".paused")`)
	expectText(t, tab.Eval(`list.innerText`).Str, markup+" "+markup)

	stop()
	tab.AwaitText("The page cannot reach peakquota ui. The figures below are old")
	serveAt(t, l.Addr().String(), source)
	tab.Await(`!document.body.innerText.includes("cannot reach") && !document.querySelector(".old")`)
}
