package stacks

import (
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
	"github.com/bpfsh/bpfsh/internal/stacks/unwind"
)

// Example starts the examples that need stacks.
const Example = `stacks = maps.counter()
program(lambda ctx: stacks[current.ustack].add(), "rawtracepoint").run()
`

const exampleStack = Example + "stack = stacks.keys()[0]\n"

var stackClass = api.NewClass[*Stack](api.Doc{
	Signature: "stack",
	Text: "What `current.kstack` or `current.ustack` took. It prints a frame a line, innermost first, and as JSON is its `symbols`. " +
		"Two are equal if their addresses are, and for user stacks their process and its program.",
	Example: exampleStack + "print(stack)",
})

// Stack is a kernel or a user stack in a script.
type Stack struct {
	api.Object
	User    bool
	session *Session
	raw     string // as a map holds it
	// stored is nil for a stack without frames, and for one whose frames are in raw.
	stored *unwind.Stack
	inline []unwind.Frame

	pid    int
	image  images.Time // when the process ran the program
	since  images.Time // it was taken after this
	readAt images.Time // and before this
	named  []symbolize.Frame
}

// Declare adds the class of stacks to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(stackClass.Kind)
	stackClass.Attr(api.Doc{
		Signature: "addresses",
		Text:      "Its frames' addresses, innermost first. An inlined call has that of its caller. A Python function, and the mark of a broken stack, have 0.",
		Example:   exampleStack + "print(stack.addresses)",
	}, func(s *Stack) (starlark.Value, error) {
		return s.list(func(f symbolize.Frame) starlark.Value { return starlark.MakeUint64(f.Address) }), nil
	})
	stackClass.Attr(api.Doc{
		Signature: "symbols",
		Text: "Its frames' functions, innermost first, with inlined and Python ones. An unknown one is `FILE+0xOFFSET`, or else its address in hex. " +
			"A broken stack ends in `[broken: REASON]`.",
		Example: exampleStack + "print(stack.symbols)",
	}, (*Stack).Plain)
	stackClass.Attr(api.Doc{
		Signature: "lines",
		Text:      "Its frames' places in the source, as `FILE:LINE`, or None for a frame without debug data.",
		Example:   exampleStack + "print(stack.lines)",
	}, func(s *Stack) (starlark.Value, error) {
		return s.list(func(f symbolize.Frame) starlark.Value {
			if place := f.Place(); place != "" {
				return starlark.String(place)
			}
			return starlark.None
		}), nil
	})
	stackClass.Attr(api.Doc{
		Signature: "broken",
		Text:      "Why its outer frames are missing, or None if it is whole.",
		Example:   exampleStack + "print(stack.broken)",
	}, func(s *Stack) (starlark.Value, error) {
		if _, reason := s.words(); reason != 0 {
			return starlark.String(reason.String()), nil
		}
		return starlark.None, nil
	})
}

// words returns the frames without the mark, and the mark's reason or 0.
func (s *Stack) words() ([]unwind.Frame, unwind.Reason) {
	words := s.inline
	if s.stored != nil {
		words = s.stored.Words()
	}
	if last := len(words) - 1; last >= 0 && words[last].Broken() != 0 {
		return words[:last], words[last].Broken()
	}
	return words, 0
}

// Frames names the stack on first use, innermost first.
func (s *Stack) Frames() []symbolize.Frame {
	if s.named != nil || !s.Truth() {
		return s.named
	}
	words, reason := s.words()
	if s.User {
		s.named = s.userFrames(words)
	} else {
		s.named = s.kernelFrames(words)
	}
	if reason != 0 {
		mark := symbolize.Mark(reason.String())
		mark.Kernel = !s.User
		s.named = append(s.named, mark)
	}
	return s.named
}

func (s *Stack) kernelFrames(words []unwind.Frame) []symbolize.Frame {
	addresses := make([]uint64, len(words))
	for i, word := range words {
		addresses[i] = uint64(word)
	}
	frames, err := s.session.symbolizer.Kernel(&s.session.resolver, s.since, s.readAt, addresses)
	s.session.warn(err)
	return frames
}

func (s *Stack) list(convert func(symbolize.Frame) starlark.Value) *starlark.List {
	var values []starlark.Value
	for _, frame := range s.Frames() {
		values = append(values, convert(frame))
	}
	return starlark.NewList(values)
}

// Plain returns the symbols.
func (s *Stack) Plain() (starlark.Value, error) {
	return s.list(func(f symbolize.Frame) starlark.Value { return starlark.String(f.Name()) }), nil
}

func (s *Stack) Join(separator string) string {
	var lines []string
	for _, frame := range s.Frames() {
		lines = append(lines, render.Escape(frame.String()))
	}
	if lines == nil {
		return "(no frames)"
	}
	return strings.Join(lines, separator)
}

func (s *Stack) String() string { return s.Join("\n") }

// OneLine is the stack in a cell of a table.
func (s *Stack) OneLine() string { return s.Join(" < ") }

func (s *Stack) Hash() (uint32, error) { return starlark.String(s.raw).Hash() }

func (s *Stack) Truth() starlark.Bool { return s.stored != nil || s.inline != nil }

func (s *Stack) CompareSameType(op syntax.Token, other starlark.Value, depth int) (bool, error) {
	return starlark.String(s.raw).CompareSameType(op, starlark.String(other.(*Stack).raw), depth)
}
