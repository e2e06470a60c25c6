// Package repl holds the three front ends that feed cells to a session: the
// terminal, piped statements and the JSON protocol.
package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/runtime"
)

// idleInterval is how often events are delivered while input is awaited.
const idleInterval = 50 * time.Millisecond

// A console runs statements, and shows their values and errors as text.
type console struct {
	session *runtime.Session
	state   *script.State
	format  func(starlark.Value) string
	failed  bool // some error was reported
	// paused is set when a callback fails between statements, or it would fail
	// again and again. The next statement clears it.
	paused bool
}

func newConsole(ctx context.Context, session *runtime.Session, format func(starlark.Value) string) (*console, error) {
	c := &console{session: session, format: format}
	return c, session.Do(ctx, func(thread *starlark.Thread) error {
		c.state = script.Of(thread)
		return nil
	})
}

// run runs one statement and prints its value.
func (c *console) run(ctx context.Context, cell runtime.Cell) error {
	c.paused = false
	value, err := c.session.ExecCell(ctx, cell)
	if err != nil || value == starlark.None {
		return err
	}
	return c.session.Do(ctx, func(*starlark.Thread) error {
		if err := render.CheckPrintable(value); err != nil {
			return err
		}
		_, err := io.WriteString(c.state.Stdout, withNewline(render.EscapeLines(c.format(value))))
		return err
	})
}

// deliver runs the callbacks of the events that have come since the last statement.
func (c *console) deliver(ctx context.Context) error {
	if c.paused {
		return nil
	}
	err := c.session.Do(ctx, c.state.Deliver)
	c.paused = err != nil
	return err
}

// report prints an error that the session survives, and returns any other.
func (c *console) report(ctx context.Context, err error) error {
	if err == nil || endsSession(ctx, err) {
		return err
	}
	c.failed = true
	fmt.Fprintln(c.state.Stderr, err)
	return nil
}

func endsSession(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.As(err, new(fault.Exit)) || errors.Is(err, fault.ErrOutput)
}

func withNewline(text string) string {
	if text != "" && text[len(text)-1] == '\n' {
		return text
	}
	return text + "\n"
}
