// Package api declares builtins. One declaration gives a builtin its argument
// names, its help, its completion and its entry in the reference.
package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Doc is the help of one name.
type Doc struct {
	// Signature is `name(a, b=None)` for something callable, else `name`.
	Signature string
	Text      string
	// Example is a script that runs on its own; the tests run it.
	Example string
	// Test says how: "guest", "brief" or "fails", as manual.Example explains.
	Test string
	// AnyDepth spares a walk over each argument, for a builtin that never looks deep into one.
	AnyDepth bool
	// Pure says that a call has no effects, and gives the same result for the same
	// arguments. Only such a builtin is run, on constants, while a probe compiles.
	Pure bool
}

// Name is the signature without its parameters.
func (d Doc) Name() string {
	name, _, _ := strings.Cut(d.Signature, "(")
	return name
}

// Parameters lists the signature's names as starlark.UnpackArgs spells them.
func (d Doc) Parameters() []string {
	_, list, _ := strings.Cut(strings.TrimSuffix(d.Signature, ")"), "(")
	var names []string
	add := func(parameter string) {
		name, value, optional := strings.Cut(strings.TrimSpace(parameter), "=")
		switch {
		case name == "":
		case value == "None":
			names = append(names, name+"??")
		case optional:
			names = append(names, name+"?")
		default:
			names = append(names, name)
		}
	}
	depth, start := 0, 0
	for i, char := range list {
		switch {
		case strings.ContainsRune("([{", char):
			depth++
		case strings.ContainsRune(")]}", char):
			depth--
		case char == ',' && depth == 0:
			add(list[start:i])
			start = i + 1
		}
	}
	add(list[start:])
	return names
}

// Function is a builtin function, or a method bound to its receiver.
type Function struct {
	*declaration
	run func(*Call) (starlark.Value, error)
}

type declaration struct {
	doc   Doc
	owner string // the module or class, or ""
	parse sync.Once
	names []string
}

var _ starlark.Callable = (*Function)(nil)

// Doc returns the function's help.
func (f *Function) Doc() Doc { return f.doc }

// IsPure reports whether the compiler may run the function, as Doc.Pure says.
func (f *Function) IsPure() bool { return f.doc.Pure }

// Name is the name with its module or class, such as "maps.hash".
func (f *Function) Name() string {
	if f.owner == "" {
		return f.doc.Name()
	}
	return f.owner + "." + f.doc.Name()
}

func (f *Function) String() string        { return "<built-in function " + f.Name() + ">" }
func (f *Function) Type() string          { return "builtin_function_or_method" }
func (f *Function) Freeze()               {}
func (f *Function) Truth() starlark.Bool  { return true }
func (f *Function) Hash() (uint32, error) { return starlark.String(f.Name()).Hash() }

// CallInternal runs the builtin. A nil result is None, and an error gains the
// builtin's name unless it already has a place of its own.
func (f *Function) CallInternal(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	state := script.Of(thread)
	if state == nil {
		return nil, fmt.Errorf("%s: must be called in a bpfsh session", f.Name())
	}
	value, err := f.guarded(&Call{State: state, Thread: thread, Args: args, Kwargs: kwargs, function: f})
	var inner *starlark.EvalError
	var placed *source.Error
	switch {
	case err == nil && value == nil:
		return starlark.None, nil
	case err == nil:
		return value, nil
	case errors.As(err, &inner), errors.As(err, &placed), strings.HasPrefix(err.Error(), f.Name()+":"):
		return nil, err
	}
	return nil, fmt.Errorf("%s: %w", f.Name(), err)
}

// guarded turns a panic into an error, so that the session and its probes survive.
func (f *Function) guarded(call *Call) (_ starlark.Value, err error) {
	defer func() {
		if err != nil {
			err = call.undo(err)
		}
	}()
	defer fault.Recover(&err)
	if !f.doc.AnyDepth {
		if err := checkDepths(call); err != nil {
			return nil, err
		}
	}
	return f.run(call)
}

// checkDepths lets a builtin print or hash its arguments without overflowing the stack.
func checkDepths(call *Call) (err error) {
	for _, arg := range call.Args {
		err = cmp.Or(err, render.CheckDepth(arg))
	}
	for _, pair := range call.Kwargs {
		err = cmp.Or(err, render.CheckDepth(pair[1]))
	}
	return err
}

// Call is one call of a builtin.
type Call struct {
	*script.State
	Thread   *starlark.Thread
	Args     starlark.Tuple
	Kwargs   []starlark.Tuple
	function *Function
	refusal  error // of the last starlark.Unpacker
	undoers  []func() error
}

// IfFails has undo run if the builtin fails, before those that were given earlier.
func (c *Call) IfFails(undo func() error) { c.undoers = append(c.undoers, undo) }

func (c *Call) undo(cause error) error {
	for _, undo := range slices.Backward(c.undoers) {
		if err := undo(); err != nil {
			cause = errors.Join(cause, err)
		}
	}
	return cause
}

// Unpack stores the arguments, one pointer for each parameter of the
// signature, as starlark.UnpackArgs does. An argument that is left out, or is
// None where that is its default, leaves its variable as it was.
func (c *Call) Unpack(pointers ...any) error {
	f := c.function
	f.parse.Do(func() { f.names = f.doc.Parameters() })
	if len(f.names) != len(pointers) {
		return fmt.Errorf("internal error: %d variables for %s", len(pointers), f.doc.Signature)
	}
	pairs := make([]any, 0, 2*len(pointers))
	for i, pointer := range pointers {
		if unpacker, ok := pointer.(starlark.Unpacker); ok {
			pointer = watchedUnpacker{unpacker, c}
		}
		pairs = append(pairs, f.names[i], pointer)
	}
	err := starlark.UnpackArgs(f.Name(), c.Args, c.Kwargs, pairs...)
	if err != nil && errors.Is(c.refusal, fault.ErrUnsupported) {
		return fault.Unsupportedf("%w", err)
	}
	return err
}

// watchedUnpacker keeps an error of which starlark.UnpackArgs keeps only the text.
type watchedUnpacker struct {
	unpacker starlark.Unpacker
	call     *Call
}

func (w watchedUnpacker) Unpack(value starlark.Value) error {
	w.call.refusal = w.unpacker.Unpack(value)
	return w.call.refusal
}

// Context ends when the running statement is cancelled.
func (c *Call) Context() context.Context { return script.Context(c.Thread) }

// Caller is the script line that made this call.
func (c *Call) Caller() source.Location {
	for depth := 1; depth < c.Thread.CallStackDepth(); depth++ {
		if pos := c.Thread.CallFrame(depth).Pos; pos.Line > 0 {
			return c.Sources.Locate(pos)
		}
	}
	return source.Location{}
}
