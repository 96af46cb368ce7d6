package browsertest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/peakquota/peakquota/internal/testbed"
)

// A Tab is a tab in a Chromium of its own, driven through the DevTools protocol. If a page throws
// an exception or breaks its Content Security Policy, the test fails.
type Tab struct {
	t                 testing.TB
	commands, replies *os.File
	reader            *bufio.Reader
	session           string
	lastID            int
}

type params = map[string]any

// NewTab starts Chromium with an empty tab, until the test ends.
func NewTab(t testing.TB) *Tab {
	t.Helper()
	cmd := chromium(t, "--remote-debugging-pipe", "--hide-scrollbars", "about:blank")
	theirCommands, commands := pipe(t)
	replies, theirReplies := pipe(t)
	cmd.ExtraFiles = []*os.File{theirCommands, theirReplies}
	testbed.Start(t, cmd)

	tab := &Tab{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	target := tab.call("Target.createTarget", params{"url": "about:blank"}).Get("targetId").String()
	tab.session = tab.call("Target.attachToTarget", params{"targetId": target, "flatten": true}).Get("sessionId").String()
	tab.call("Runtime.enable", nil)
	tab.call("Log.enable", nil)
	return tab
}

func pipe(t testing.TB) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// call sends a command and returns its result. Each message is JSON, and ends with a zero byte.
func (tab *Tab) call(method string, arguments params) gjson.Result {
	tab.t.Helper()
	tab.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{tab.lastID, tab.session, method, arguments})
	if err == nil {
		_, err = tab.commands.Write(append(command, 0))
	}
	_ = tab.replies.SetReadDeadline(time.Now().Add(timeout))
	for err == nil {
		var text string
		text, err = tab.reader.ReadString(0)
		switch message := gjson.Parse(text); {
		case message.Get("method").Str == "Runtime.exceptionThrown", message.Get("params.entry.source").Str == "security":
			tab.t.Errorf("the page reports %s", message.Get("params"))
		case message.Get("error").Exists():
			err = fmt.Errorf("%s", message.Get("error"))
		case int(message.Get("id").Int()) == tab.lastID:
			return message.Get("result")
		}
	}
	tab.t.Fatalf("%s: %v", method, err)
	return gjson.Result{}
}

// Open shows a URL, and waits until it has loaded.
func (tab *Tab) Open(url string) {
	tab.t.Helper()
	if failure := tab.call("Page.navigate", params{"url": url}).Get("errorText"); failure.Exists() {
		tab.t.Fatalf("cannot open %s: %s", url, failure)
	}
	tab.Await(`document.readyState === "complete"`)
}

// Emulate sets the window's size in CSS pixels, and the colour scheme, which is light or dark.
func (tab *Tab) Emulate(width, height int, scheme string) {
	tab.t.Helper()
	tab.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
	tab.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}})
	tab.Eval(`new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))`)
}

// Point moves the mouse to a place in the window.
func (tab *Tab) Point(x, y float64) {
	tab.t.Helper()
	tab.call("Input.dispatchMouseEvent", params{"type": "mouseMoved", "x": x, "y": y})
}

// Eval returns the value of some JavaScript, or what its promise resolves to.
func (tab *Tab) Eval(script string) gjson.Result {
	tab.t.Helper()
	result := tab.call("Runtime.evaluate", params{"expression": script, "returnByValue": true, "awaitPromise": true})
	if exception := result.Get("exceptionDetails"); exception.Exists() {
		tab.t.Fatalf("%s: %s", script, exception)
	}
	return result.Get("result.value")
}

// Text returns the text that the page shows, with one space between words.
func (tab *Tab) Text() string {
	tab.t.Helper()
	return strings.Join(strings.Fields(tab.Eval(`document.body.innerText`).Str), " ")
}

// Await waits until a JavaScript condition holds.
func (tab *Tab) Await(condition string) {
	tab.t.Helper()
	tab.await(condition, func() bool { return tab.Eval("Boolean(" + condition + ")").Bool() })
}

// AwaitText waits until the page shows a text.
func (tab *Tab) AwaitText(text string) {
	tab.t.Helper()
	tab.await(text, func() bool { return strings.Contains(tab.Text(), text) })
}

func (tab *Tab) await(what string, ok func() bool) {
	tab.t.Helper()
	for deadline := time.Now().Add(timeout / 2); !ok(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			tab.t.Fatalf("timed out waiting for %s; the page shows: %s", what, tab.Text())
		}
	}
}

// Screenshot saves the window as a PNG file.
func (tab *Tab) Screenshot(path string) {
	tab.t.Helper()
	var shot struct{ Data []byte }
	err := json.Unmarshal([]byte(tab.call("Page.captureScreenshot", nil).Raw), &shot)
	if err == nil {
		err = os.WriteFile(path, shot.Data, 0o600)
	}
	if err != nil {
		tab.t.Fatal(err)
	}
}
