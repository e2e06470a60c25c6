package bench

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

// roundProgress is a line on the terminal, for a run that has turned out long.
type roundProgress struct {
	terminal    io.Writer // nil if there is none
	start, last time.Time
}

func newRoundProgress(call *api.Call) *roundProgress {
	p := &roundProgress{start: time.Now()}
	_, stderr := call.ChildOutput()
	if file, ok := stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.terminal = file
	}
	return p
}

func (p *roundProgress) show(done, rounds int) {
	spent := time.Since(p.start)
	if p.terminal == nil || done == 0 || spent < time.Second || time.Since(p.last) < time.Second/4 {
		return
	}
	p.last = time.Now()
	left := spent / time.Duration(done) * time.Duration(rounds-done)
	fmt.Fprintf(p.terminal, "round %d of %d, about %s left\x1b[K\r", done+1, rounds, left.Round(time.Second))
}

func (p *roundProgress) clear() {
	if !p.last.IsZero() {
		fmt.Fprint(p.terminal, "\x1b[K")
	}
}
