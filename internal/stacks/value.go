package stacks

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
)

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

type Stack struct {
	api.Object
	names  *stackNames
	User   bool
	raw    string      // as the probe stored it, less the words of padding
	since  images.Time // it was taken after this
	readAt images.Time // and before this
	named  []symbolize.Frame
	// headerSize is the bytes of raw that come before the frames.
	headerSize int
}

// Codec reads and writes user or kernel stacks that were taken after since.
func Codec(state *script.State, user bool, since images.Time) codec.Custom {
	typedef := compile.KernelStackType
	if user {
		typedef = compile.UserStackType
	}
	return codec.Custom{
		Typedef: typedef,
		Decode: func(data []byte) (starlark.Value, error) {
			return newStackValue(NamesOf(state), data, user, since)
		},
		Encode: func(value starlark.Value, data []byte) error {
			stack, ok := value.(*Stack)
			if !ok || stack.User != user || len(data) != stack.headerSize+8*compile.StackFrames {
				return fmt.Errorf("got %s, want a stack of the kind that the probe took", value.Type())
			}
			copy(data, stack.raw)
			return nil
		},
	}
}

// Declare adds the class of stacks to the library.
func Declare(globals *api.Module) {
	globals.AddClasses(stackClass.Kind)
	stackClass.Attr(api.Doc{Signature: "addresses", Text: "Its frames' addresses, innermost first.", Example: exampleStack + "print(stack.addresses)"},
		func(s *Stack) (starlark.Value, error) {
			return s.list(func(f symbolize.Frame) starlark.Value { return starlark.MakeUint64(f.Address) }), nil
		})
	stackClass.Attr(api.Doc{
		Signature: "symbols",
		Text:      "Its frames' functions, innermost first. An unknown one is `FILE+0xOFFSET`, or else its address in hex.",
		Example:   exampleStack + "print(stack.symbols)",
	}, (*Stack).Plain)
}

func newStackValue(names *stackNames, data []byte, user bool, since images.Time) (*Stack, error) {
	s := &Stack{names: names, User: user, since: since, readAt: images.Now()}
	s.headerSize = len(data) - 8*compile.StackFrames
	// A kernel stack in a map that an earlier release pinned starts with one word, a time.
	if user && s.headerSize != 8*compile.UserHeaderWords || !user && s.headerSize != 0 && s.headerSize != 8 {
		return nil, fmt.Errorf("a stack of %d bytes is not one that bpfsh took", len(data))
	}
	for len(data) > s.headerSize && binary.NativeEndian.Uint64(data[len(data)-8:]) == 0 {
		data = data[:len(data)-8]
	}
	s.Object, s.raw = stackClass.Of(s), string(data)
	return s, nil
}

// Frames names the stack on first use, innermost first.
func (s *Stack) Frames() []symbolize.Frame {
	if s.named != nil || !s.Truth() {
		return s.named
	}
	var words []uint64
	for word := range slices.Chunk([]byte(s.raw), 8) {
		words = append(words, binary.NativeEndian.Uint64(word))
	}
	addresses := words[s.headerSize/8:]
	if s.User {
		s.named = s.names.symbolizer.User(int(words[0]), images.Time(words[1]), addresses)
		return s.named
	}
	frames, err := s.names.symbolizer.Kernel(s.since, s.readAt, addresses)
	s.names.warn(err)
	s.named = frames
	return s.named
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

func (s *Stack) Truth() starlark.Bool { return len(s.raw) > s.headerSize }

func (s *Stack) CompareSameType(op syntax.Token, other starlark.Value, depth int) (bool, error) {
	return starlark.String(s.raw).CompareSameType(op, starlark.String(other.(*Stack).raw), depth)
}
