package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/peterh/liner"
	"go.starlark.net/starlark"
	"golang.org/x/term"

	"github.com/bpfsh/bpfsh/runtime"
)

const firstPrompt, nextPrompt = ">>> ", "... "

// OnTerminal reports whether stdin and stdout are both terminals, as Terminal needs.
func OnTerminal() bool {
	return term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout)
}

type terminal struct {
	*console
	editor  *editor
	history history
	split   splitter
	// jobs brings completion from the editor's goroutine to the one that runs Starlark.
	jobs chan func()
}

// Terminal runs the REPL until Ctrl-D, exit() or the end of ctx. It leaves the
// terminal as it found it.
func Terminal(ctx context.Context, session *runtime.Session) error {
	c, err := newConsole(ctx, session, func(value starlark.Value) string {
		if width := terminalWidth(); width >= narrowest {
			return pretty(value, width-1)
		}
		return value.String()
	})
	if err != nil {
		return err
	}
	t := &terminal{console: c, jobs: make(chan func())}
	if t.editor, err = newEditor(); err != nil {
		return fmt.Errorf("cannot use the terminal: %w", err)
	}
	defer t.editor.close()
	// This also restores the terminal if a callback is stuck during a prompt.
	defer context.AfterFunc(ctx, t.editor.abort)()
	c.state.RouteOutput(t.editor.write)
	defer c.state.RouteOutput(nil)
	t.editor.liner.SetWordCompleter(func(line string, cursor int) (string, []string, string) {
		runes := []rune(line)
		kept, choices := t.complete(ctx, string(runes[:cursor]))
		return kept, choices, string(runes[cursor:])
	})
	t.openHistory()
	defer t.history.close()
	return t.loop(ctx)
}

func (t *terminal) openHistory() {
	lines, err := t.history.open()
	if err != nil && !errors.Is(err, syscall.EROFS) { // a guest's files are read-only
		t.state.Warnf("history will not be saved: %s", err)
	}
	for _, line := range lines {
		t.editor.liner.AppendHistory(line)
	}
}

func (t *terminal) loop(ctx context.Context) error {
	for {
		line, err := t.readLine(ctx)
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			t.split.flush()
			continue
		case errors.Is(err, io.EOF):
			fmt.Println()
			if !t.split.pending() {
				return nil
			}
			err = t.runAll(ctx, t.split.flush())
		case err == nil:
			err = t.enter(ctx, line)
		}
		if err != nil {
			return err
		}
	}
}

func (t *terminal) enter(ctx context.Context, line string) error {
	cells := t.split.add(line)
	if strings.TrimSpace(line) != "" {
		line = strings.ReplaceAll(line, "\t", pastedTab)
		t.editor.liner.AppendHistory(line)
		t.history.add(line)
	} else if t.split.pending() && !t.split.continues() && !t.editor.keys.hasMoreCode() {
		// A typed blank line ends a block, but a pasted one does not.
		cells = t.split.flush()
	}
	return t.runAll(ctx, cells)
}

func (t *terminal) runAll(ctx context.Context, cells []runtime.Cell) error {
	for _, cell := range cells {
		err := t.run(ctx, cell)
		if errors.Is(err, context.Canceled) {
			// Ctrl-C also drops the rest of a paste.
			t.editor.keys.pending = nil
			t.split.flush()
			return t.report(ctx, err)
		}
		if err := t.report(ctx, err); err != nil {
			return err
		}
	}
	return nil
}

// readLine prompts, and delivers events until the line is entered.
func (t *terminal) readLine(ctx context.Context) (string, error) {
	prompt := firstPrompt
	if t.split.pending() {
		prompt = nextPrompt
	}
	// Ctrl-C is only a key here, so the prompt's end must cancel a slow callback.
	callbacks, cancelCallbacks := context.WithCancel(ctx)
	defer cancelCallbacks()
	entered := make(chan inputLine, 1)
	go func() {
		text, err := t.editor.prompt(prompt)
		if errors.Is(err, liner.ErrPromptAborted) {
			cancelCallbacks()
		}
		entered <- inputLine{text: text, err: err}
	}()
	idle := time.NewTicker(idleInterval)
	defer idle.Stop()
	var fatal error
	for {
		select {
		case line := <-entered:
			if fatal == nil {
				fatal = context.Cause(ctx)
			}
			if fatal != nil {
				fmt.Println()
				return "", fatal
			}
			return line.text, line.err
		case job := <-t.jobs:
			job()
		case <-idle.C:
			if fatal != nil || callbacks.Err() != nil {
				continue
			}
			if fatal = t.report(ctx, t.deliver(callbacks)); fatal != nil {
				t.editor.abort()
			}
		}
	}
}

// complete is called on the editor's goroutine.
func (t *terminal) complete(ctx context.Context, head string) (kept string, choices []string) {
	done := make(chan struct{})
	job := func() {
		defer close(done)
		// An error leaves no choices, which is all there is to say at a prompt.
		_ = t.session.Do(ctx, func(thread *starlark.Thread) error {
			kept, choices = complete(thread, t.session.Globals(), head)
			return nil
		})
	}
	select {
	case t.jobs <- job:
		<-done
	case <-time.After(time.Second): // a callback is running; keep the keys working
	}
	return kept, choices
}
