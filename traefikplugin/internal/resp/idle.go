package resp

import (
	"errors"
	"os"
	"time"
)

// A server hangs up on idle connections when it restarts or has a timeout set.
// A call written to one cannot be sent again, since it looks just like a call
// that ran. Compiled clients peek at the socket first; Yaegi has no syscall
// package, so here a lookout reads from a link while nobody else does. A busy
// link has none, and pays for no hand-off.

// idleAfter is how long a link must go unused, at least, to get a lookout. It is well
// over the gaps between a busy lane's calls, as posting and recalling one is dear.
const idleAfter = 25 * time.Millisecond

func (l *link) startTimer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = time.AfterFunc(idleAfter, func() { keepLookout(l) })
}

// keepLookout runs on the timer's goroutine, until recall or the server stirs.
func keepLookout(l *link) {
	report := post(l)
	if report == nil {
		return
	}
	// Redis never speaks first, so data is as bad a sign as an end.
	_, err := l.in.Peek(1)
	report <- errors.Is(err, os.ErrDeadlineExceeded)
}

// post makes its caller the lookout if the link is idle, and else tries later.
func post(l *link) chan bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.used {
		l.used = false
		l.timer.Reset(idleAfter)
		return nil
	}
	_ = l.socket.SetReadDeadline(time.Time{})
	l.lookout = make(chan bool, 1)
	return l.lookout
}

// recall ends the lookout, and reports whether the link is sound.
func (l *link) recall() bool {
	_ = l.socket.SetReadDeadline(time.Unix(1, 0))
	sound := <-l.lookout
	l.lookout = nil
	l.timer.Reset(idleAfter)
	return sound
}
