package debuginfod

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// progress keeps a line on the terminal up to date while a download lasts.
// A nil progress shows nothing.
type progress struct {
	name  string
	timer *time.Timer

	mu           sync.Mutex
	done, size   int64
	shown, ended bool
}

const (
	refresh   = 200 * time.Millisecond
	clearLine = "\r\x1b[K"
)

func newProgress(name string) *progress {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil
	}
	p := &progress{name: fmt.Sprintf("%.24q", name)}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(refresh, p.show)
	return p
}

func (p *progress) update(done, size int64) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done, p.size = done, size
}

func (p *progress) show() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return
	}
	amount := fmt.Sprintf("%.1f", float64(p.done)/1e6)
	if p.size > 0 {
		amount += fmt.Sprintf(" of %.1f", float64(p.size)/1e6)
	}
	fmt.Fprintf(os.Stderr, "%sdownloading debug data for %s: %s MB", clearLine, p.name, amount)
	p.shown = true
	p.timer.Reset(refresh)
}

// end removes the line, or leaves the reason for a failure in its place.
func (p *progress) end(err error) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended = true; p.shown {
		fmt.Fprint(os.Stderr, clearLine)
	}
	if err != nil && !errors.Is(err, errNotFound) {
		fmt.Fprintf(os.Stderr, "warning: no debug data for %s from debuginfod: %v\n", p.name, err)
	}
}
