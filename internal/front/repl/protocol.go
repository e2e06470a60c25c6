package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/runtime"
)

// Serve answers each request of input until it ends. The session must write to
// p.Stdout and p.Stderr.
func (p *Protocol) Serve(ctx context.Context, session *runtime.Session, input io.Reader) error {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	var state *script.State
	if err := session.Do(ctx, func(thread *starlark.Thread) error { state = script.Of(thread); return nil }); err != nil {
		return err
	}
	requests := p.readRequests(ctx, session, input)
	for cells := 0; ; {
		var next *request
		select {
		case next = <-requests:
		case <-state.Woken():
			if err := session.Do(ctx, func(*starlark.Thread) error { state.Serve(ctx); return nil }); err != nil {
				return err
			}
			continue
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if errors.Is(next.end, io.EOF) {
			return nil
		} else if next.end != nil {
			return next.end
		}
		p.begin(next.id)
		err := next.malformed
		if err == nil {
			cells++
			err = p.run(next.ctx, session, runtime.Cell{Name: fmt.Sprintf("<cell %d>", cells), Code: next.code})
		}
		next.cancel()
		exit := fault.Exit(0)
		exited := errors.As(err, &exit)
		if err != nil && (!exited || exit != 0) {
			p.reply(newErrorReply(err))
		}
		if writeErr := p.done(err == nil || exited && exit == 0); writeErr != nil {
			return writeErr
		}
		if err != nil && endsSession(ctx, err) {
			return err
		}
	}
}

func (p *Protocol) run(ctx context.Context, session *runtime.Session, cell runtime.Cell) error {
	value, err := session.ExecCell(ctx, cell)
	if err != nil {
		return err
	}
	result := &resultReply{header: header{Type: "result"}, Data: map[string]string{"text/plain": ""}}
	if value != starlark.None {
		err = session.Do(ctx, func(thread *starlark.Thread) error { return result.describe(script.Of(thread), value) })
	}
	if err == nil {
		p.reply(result)
	}
	return err
}

func (r *resultReply) describe(state *script.State, value starlark.Value) error {
	if err := render.CheckPrintable(value); err != nil {
		return err
	}
	r.Data["text/plain"] = render.EscapeLines(value.String())
	if rich, ok := value.(api.Rich); ok {
		forms, err := rich.Rich()
		if err != nil {
			return err
		}
		maps.Copy(r.Data, forms)
	}
	if _, callable := value.(starlark.Callable); callable {
		return nil
	}
	encoded, err := render.JSON(value)
	if err != nil {
		state.Warnf("the cell's value is sent as null: %s", err)
		encoded = nil
	}
	r.Value = encoded
	return nil
}

func newErrorReply(err error) *errorReply {
	reply := &errorReply{header: header{Type: "error"}, Message: err.Error(), Backtrace: err.Error()}
	if placed := (*runtime.Error)(nil); errors.As(err, &placed) {
		reply.Message = render.EscapeLines(placed.Message)
		reply.File, reply.Line, reply.Column = placed.File, placed.Line, placed.Column
	}
	return reply
}
