// Package runtime runs bpfsh scripts. A Session holds a script's variables and
// owns everything that the script makes, until it is closed.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"sync"
	"sync/atomic"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/emulator"
	"github.com/bpfsh/bpfsh/internal/kernel/memlock"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// Library is what scripts can use beyond plain Starlark. Package builtins has
// the standard one.
type Library struct {
	// Names returns the predeclared names. It is called once for each session,
	// with a thread of that session.
	Names func(*starlark.Thread) (starlark.StringDict, error)
	// Modules holds the files that load("@bpfsh/NAME.star") finds.
	Modules fs.FS
}

// Options configure a Session. Each may be left out.
type Options struct {
	Library Library
	// Stdout and Stderr get the output of the script and of its children, one
	// write at a time but from any goroutine. By default it is discarded.
	Stdout, Stderr io.Writer
	// Stdin is what the script's children read. By default they get no input.
	Stdin *os.File
	// Argv is the script's name followed by its arguments.
	Argv []string
	// KernelBTF names a file to take the kernel's types from.
	KernelBTF string
}

// Session runs files and cells that share their globals. Only Interrupt may be
// called while another method runs. Errors from script code are of type *Error.
type Session struct {
	state    *script.State
	builtins starlark.StringDict
	main     *scope
	loader
	cancel  atomic.Pointer[context.CancelCauseFunc] // of the running code
	closing sync.Mutex
}

// New starts a session, which the caller must close.
func New(options Options) (*Session, error) {
	emulator.AvoidPageFaults()
	_ = memlock.Raise()
	state := script.New(cmp.Or(options.Stdout, io.Discard), cmp.Or(options.Stderr, io.Discard))
	state.Stdin, state.Argv, state.KernelBTF = options.Stdin, options.Argv, options.KernelBTF
	if len(state.Argv) == 0 {
		state.Argv = []string{""}
	}
	state.Predeclared = func(fn *starlark.Function, name string) (starlark.Value, bool) {
		value, ok := fn.Module().Predeclared()[name]
		return value, ok
	}
	s := &Session{state: state, builtins: guardedUniverse(state)}
	s.loader = loader{embedded: options.Library.Modules, loaded: map[string]*scope{}}
	state.BufferOutput(func(err error) { s.cancelWith(outputError{err}) })
	if options.Library.Names != nil {
		names, err := options.Library.Names(s.newThread(context.Background()))
		if err != nil {
			return nil, err
		}
		maps.Copy(s.builtins, names)
	}
	state.Builtins = s.builtins
	s.main = newScope(s.builtins)
	return s, nil
}

// ExecFile runs a script to its first error. A name that the script never
// defines is refused before anything runs. Paths in load are relative to name.
func (s *Session) ExecFile(ctx context.Context, name string, text []byte) error {
	return s.run(ctx, func(thread *starlark.Thread) error {
		defer s.enter(name)()
		_, err := s.exec(thread, s.main, Cell{Name: name, Code: string(text)}, false)
		return err
	})
}

// Cell is a piece of an interactive session.
type Cell struct {
	Name string // the file name in messages; give each cell its own, or a later Line
	Line int    // the number of its first line, if not 1
	Code string
}

// ExecCell runs a cell, whose functions may name globals that later cells
// define. If the cell ends in an expression, it returns that value, and keeps it
// as the global _ unless it is None. Otherwise it returns None.
func (s *Session) ExecCell(ctx context.Context, cell Cell) (starlark.Value, error) {
	defer s.state.ReleaseUnheld()
	var value starlark.Value
	err := s.run(ctx, func(thread *starlark.Thread) (err error) {
		value, err = s.exec(thread, s.main, cell, true)
		return err
	})
	if err != nil {
		return nil, err
	}
	if value != starlark.None {
		s.main.values["_"] = value
	}
	return value, nil
}

func (s *Session) exec(thread *starlark.Thread, in *scope, cell Cell, open bool) (starlark.Value, error) {
	file, err := s.state.Sources.ParseAt(cell.Name, max(cell.Line, 1), []byte(cell.Code))
	if err != nil {
		return nil, err
	}
	s.state.Foresee(file, open)
	program, err := in.compile(file, open)
	if err != nil {
		return nil, suggestNames(err, in)
	}
	defer s.state.Sources.KeepWhile(file, program)()
	globals, err := program.Init(thread, in.values)
	if value, ok := globals[resultName]; ok {
		return value, err
	}
	return starlark.None, err
}

// Do runs Go code that uses the session's values, as a cell would be run: with
// cancellation, and with a panic turned into an error.
func (s *Session) Do(ctx context.Context, code func(*starlark.Thread) error) error {
	return s.run(ctx, code)
}

// Globals returns a copy of the names that the next cell can use, builtins too.
func (s *Session) Globals() starlark.StringDict {
	globals := starlark.StringDict{}
	for _, name := range s.main.AttrNames() {
		globals[name] = s.main.values[name]
	}
	return globals
}

// Interrupt does what Ctrl-C does: it ends the script's wait() or every() if it
// is in one, and else cancels the running code. It reports whether it was a wait
// that ended.
func (s *Session) Interrupt() (waitEnded bool) {
	if s.state.Interrupt() {
		return true
	}
	s.cancelWith(context.Canceled)
	return false
}

func (s *Session) cancelWith(cause error) {
	if cancel := s.cancel.Load(); cancel != nil {
		(*cancel)(cause)
	}
}

// Close stops the session's probes and children, delivers the events still
// queued unless ctx has ended, warns of unseen losses and releases everything.
func (s *Session) Close(ctx context.Context) error {
	s.closing.Lock()
	defer s.closing.Unlock()
	var err error
	if ctx.Err() == nil {
		err = s.run(ctx, func(thread *starlark.Thread) error { return s.state.ReleaseSince(thread, 0) })
	}
	return errors.Join(err, s.state.ReleaseSince(nil, 0))
}

func (s *Session) newThread(ctx context.Context) *starlark.Thread {
	thread := &starlark.Thread{
		Load: s.load,
		Print: func(_ *starlark.Thread, text string) {
			_, _ = io.WriteString(s.state.Stdout, render.EscapeLines(text)+"\n")
		},
	}
	s.state.Bind(ctx, thread)
	return thread
}

// run gives code a fresh thread, since a cancelled one stays so.
func (s *Session) run(ctx context.Context, code func(*starlark.Thread) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.cancel.Store(s.cancel.Swap(&cancel))
	if err := s.state.Flush(); err != nil {
		cancel(outputError{err})
	}
	if ctx.Err() != nil {
		return s.explain(nil, context.Cause(ctx))
	}
	thread := s.newThread(ctx)
	defer context.AfterFunc(ctx, func() { thread.Cancel("interrupted") })()

	err := guarded(thread, code)
	s.state.NoteOutcome(err)
	flushErr := s.state.Flush()
	failure := script.Failure(thread)
	switch {
	case flushErr != nil:
		return s.explain(nil, outputError{flushErr})
	case err == nil && failure == nil:
		return nil
	case ctx.Err() != nil:
		return s.explain(err, context.Cause(ctx))
	case failure != nil:
		return s.explain(err, failure)
	}
	return s.explain(err, err)
}

func guarded(thread *starlark.Thread, code func(*starlark.Thread) error) (err error) {
	defer fault.Recover(&err)
	return code(thread)
}
