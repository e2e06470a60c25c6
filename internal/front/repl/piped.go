package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/runtime"
)

// Piped runs each statement of input as soon as it is complete, and goes on
// after an error. If there was one, it ends with fault.Exit(1).
func Piped(ctx context.Context, session *runtime.Session, input io.Reader) error {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	c, err := newConsole(ctx, session, starlark.Value.String)
	if err != nil {
		return err
	}
	lines := readLines(ctx, input, source.MaxSize)
	var split splitter
	for ended := false; !ended; {
		line, err := c.await(ctx, lines)
		var cells []runtime.Cell
		switch ended = errors.Is(err, io.EOF) && line.err != nil; {
		case ended:
			cells = split.flush()
		case err != nil:
			return err
		case line.tooLong:
			// What follows may be the inside of a string, so it must not run.
			return fmt.Errorf("%s:%d: %w", inputName, split.lines+1, source.ErrTooLarge)
		default:
			for text := range strings.SplitSeq(line.text, "\r") { // as Starlark, end a line there too
				cells = append(cells, split.add(text)...)
			}
		}
		for _, cell := range cells {
			if err := c.report(ctx, c.run(ctx, cell)); err != nil {
				return err
			}
		}
	}
	if c.failed {
		return fault.Exit(fault.StatusFailed)
	}
	return nil
}

// await delivers events until the next line comes.
func (c *console) await(ctx context.Context, lines <-chan inputLine) (inputLine, error) {
	idle := time.NewTicker(idleInterval)
	defer idle.Stop()
	for {
		select {
		case line := <-lines:
			return line, line.err
		case <-ctx.Done():
			return inputLine{}, context.Cause(ctx)
		case <-idle.C:
			if err := c.report(ctx, c.deliver(ctx)); err != nil {
				return inputLine{}, err
			}
		}
	}
}
