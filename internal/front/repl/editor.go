package repl

import (
	"io"
	"os"
	"strings"
	"sync"

	"github.com/peterh/liner"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	markPastes, plainPastes = "\x1b[?2004h", "\x1b[?2004l"
	eraseLine               = "\r\x1b[K"
	// narrowest is the least width at which liner edits lines.
	narrowest = 14
)

// An editor reads lines from the terminal. The terminal is in its editing mode
// only during a prompt, so statements and children find it as it was.
type editor struct {
	liner           *liner.State
	keys            *keyboard
	pipe            *os.File // from keys to liner
	normal, editing *unix.Termios

	mu       sync.Mutex
	atPrompt bool
	midLine  bool // the latest output did not end its line
}

func newEditor() (*editor, error) {
	e := &editor{keys: &keyboard{fd: unix.Stdin}}
	var err error
	if e.normal, err = unix.IoctlGetTermios(unix.Stdin, unix.TCGETS); err != nil {
		return nil, err
	}
	if e.keys.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return nil, err
	}
	if e.pipe, e.keys.editor, err = os.Pipe(); err != nil {
		return nil, err
	}
	// liner takes its keys from what os.Stdin is now, and its modes from descriptor 0.
	stdin := os.Stdin
	os.Stdin = e.pipe
	e.liner = liner.NewLiner()
	os.Stdin = stdin
	e.liner.SetCtrlCAborts(true)
	e.liner.SetTabCompletionStyle(liner.TabPrints)
	if e.editing, err = unix.IoctlGetTermios(unix.Stdin, unix.TCGETS); err != nil {
		e.close()
		return nil, err
	}
	if liner.TerminalSupported() {
		e.editing.Lflag &^= unix.ISIG
	}
	setMode(e.normal)
	return e, nil
}

func setMode(mode *unix.Termios) {
	_ = unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, mode) // fails only if the terminal has gone
}

func terminalWidth() int {
	width, _, _ := term.GetSize(unix.Stdout)
	return width
}

func canEdit() bool { return liner.TerminalSupported() && terminalWidth() >= narrowest }

// prompt reads one line. Another goroutine may end it with abort.
func (e *editor) prompt(prompt string) (string, error) {
	e.mu.Lock()
	e.endLine()
	if e.atPrompt = canEdit(); e.atPrompt {
		setMode(e.editing)
		os.Stdout.WriteString(markPastes)
	}
	e.mu.Unlock()
	defer e.restore()

	done := make(chan struct{})
	var feeding sync.WaitGroup
	feeding.Go(func() { e.keys.feed(done) })
	line, err := e.liner.Prompt(prompt)
	close(done)
	e.keys.interrupt()
	feeding.Wait()
	return strings.ReplaceAll(line, pastedTab, "\t"), err
}

// abort ends this prompt and all later ones.
func (e *editor) abort() { e.keys.editor.Close() }

// restore puts the terminal back as it was found. Any goroutine may call it.
func (e *editor) restore() {
	setMode(e.normal)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.atPrompt {
		os.Stdout.WriteString(plainPastes)
	}
	e.atPrompt = false
}

// endLine keeps the prompt from overwriting output. The caller holds the lock.
func (e *editor) endLine() {
	if e.midLine {
		os.Stdout.WriteString("\n")
	}
	e.midLine = false
}

// write is how the session's output reaches the terminal. During a prompt it
// goes above the line being edited, which is then drawn again.
func (e *editor) write(to io.Writer, text []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.atPrompt {
		os.Stdout.WriteString(eraseLine)
	}
	n, err := to.Write(text)
	if n > 0 {
		e.midLine = text[n-1] != '\n'
	}
	if e.atPrompt {
		e.endLine()
		_ = unix.Kill(os.Getpid(), unix.SIGWINCH) // the one way to have liner redraw
	}
	return n, err
}

func (e *editor) close() {
	e.abort()
	e.liner.Close()
	e.restore()
	e.pipe.Close()
	unix.Close(e.keys.wake)
}
