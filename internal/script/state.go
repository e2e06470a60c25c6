// Package script is what a running script shares with its builtins: output,
// ownership of what it made, and event delivery. Package runtime drives it.
package script

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
)

// State belongs to one session. Only Wake and Interrupt, and writes to Stdout
// and Stderr, may come from another goroutine than the one that runs Starlark.
type State struct {
	Stdout, Stderr io.Writer
	Stdin          *os.File // what children read; nil gives them no input
	Argv           []string // the script's name, then its arguments
	KernelBTF      string   // the file given with --btf, or ""
	Sources        source.Set
	// Builtins are the names that every module starts with.
	Builtins starlark.StringDict
	// Predeclared finds a name that is not a global of fn's own module: a
	// builtin, or a variable of the REPL.
	Predeclared func(fn *starlark.Function, name string) (starlark.Value, bool)

	output  *output
	running *starlark.Thread
	thread  *starlark.Thread
	// owning guards resources, which the command releases from another
	// goroutine as a last resort when a builtin will not return.
	owning    sync.Mutex
	resources []*owned
	shared    map[any]any

	releaseWatchers  []*func(io.Closer)
	divertedWarnings atomic.Pointer[func(string)]
	waiting
}

// New returns the state of a session that has made nothing yet.
func New(stdout, stderr io.Writer) *State {
	s := &State{Stdout: stdout, Stderr: stderr, shared: map[any]any{}}
	s.wake = make(chan struct{}, 1)
	return s
}

const stateKey, contextKey, failureKey = "bpfsh.state", "bpfsh.context", "bpfsh.failure"

// Bind makes thread run in this session until ctx ends.
func (s *State) Bind(ctx context.Context, thread *starlark.Thread) {
	s.thread = thread
	thread.SetLocal(stateKey, s)
	thread.SetLocal(contextKey, ctx)
	s.running = thread
}

// Running returns the thread last bound, for an operator, which is given none.
func (s *State) Running() *starlark.Thread { return s.running }

// Of returns the state that thread is bound to, or nil.
func Of(thread *starlark.Thread) *State {
	s, _ := thread.Local(stateKey).(*State)
	return s
}

// Context ends when the statement running on thread is cancelled.
func Context(thread *starlark.Thread) context.Context {
	return thread.Local(contextKey).(context.Context)
}

// Fail ends the statement running on thread with err. It is for an iterator,
// which has no other way to report an error.
func Fail(thread *starlark.Thread, err error) {
	if Failure(thread) == nil {
		thread.SetLocal(failureKey, err)
	}
	thread.Cancel(err.Error())
}

// Failure returns the error first given to Fail, or nil.
func Failure(thread *starlark.Thread) error {
	err, _ := thread.Local(failureKey).(error)
	return err
}

// Warnf writes a warning to the session's stderr, as one inert line.
func (s *State) Warnf(format string, args ...any) {
	warning := render.Escape(fmt.Sprintf(format, args...))
	if divert := s.divertedWarnings.Load(); divert != nil {
		(*divert)(warning)
		return
	}
	fmt.Fprintln(s.Stderr, "warning:", warning)
}

// DivertWarnings gives warnings to divert instead, until restore is called.
func (s *State) DivertWarnings(divert func(warning string)) (restore func()) {
	before := s.divertedWarnings.Swap(&divert)
	return func() { s.divertedWarnings.Store(before) }
}

// Shared returns the session's one value of type T, made on first use.
func Shared[T any](s *State, create func() T) T {
	key := (*T)(nil)
	if value, ok := s.shared[key]; ok {
		return value.(T)
	}
	value := create()
	s.shared[key] = value
	return value
}

// IfShared is Shared for a value that need not be made.
func IfShared[T any](s *State) (value T, ok bool) {
	value, ok = s.shared[(*T)(nil)].(T)
	return value, ok
}
