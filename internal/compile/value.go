package compile

import (
	"fmt"
	"math/bits"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// A value is what typing knows of an expression. Every value is a pointer, and
// once made it stands for the same thing: assignment binds a name to another.
type value interface {
	// describe names the type for a message, with its article.
	describe() string
}

// What a value can do beyond being passed around.
type (
	// A deferred value is worked out only if it is used.
	deferred   interface{ resolve(*typer) value }
	attributed interface {
		attribute(t *typer, name string) value
	}
	indexed interface {
		index(t *typer, key value) value
	}
	callable interface {
		call(t *typer, args arguments) value
	}
)

// constant is known when the probe is compiled.
type constant struct{ starlark.Value }

var none = &constant{starlark.None}

func (c *constant) describe() string {
	if c.Value == starlark.None {
		return "None"
	}
	return withArticle(c.Type())
}

func withArticle(noun string) string {
	if noun != "" && (noun[0] == 'a' || noun[0] == 'e' || noun[0] == 'i' || noun[0] == 'o') {
		return "an " + noun
	}
	return "a " + noun
}

// constantOf returns v's Starlark value if it is a constant of type T.
func constantOf[T starlark.Value](v value) (result T, ok bool) {
	if c, isConstant := v.(*constant); isConstant {
		result, ok = c.Value.(T)
	}
	return result, ok
}

// scalarType is the type of a value that fits a register. An int's width
// bounds its values, which says how to compare it and which checks it needs.
type scalarType struct {
	signed  bool
	bits    int
	boolean bool
	pointee btf.Type // nil unless it is a pointer
}

var (
	signed64   = scalarType{signed: true, bits: 64}
	unsigned64 = scalarType{bits: 64}
	// natural values mean the same as signed or as unsigned.
	natural  = scalarType{bits: 63}
	boolType = scalarType{bits: 1, boolean: true}
)

func unsigned(bits int) scalarType { return scalarType{bits: min(bits, 64)} }
func signed(bits int) scalarType   { return scalarType{signed: true, bits: min(bits, 64)} }

func pointerTo(target btf.Type) scalarType { return scalarType{bits: 64, pointee: target} }

// huge reports whether a value may be 2^63 or more.
func (s scalarType) huge() bool { return !s.signed && s.bits == 64 }

// signedBits is how wide a signed int must be to hold every value.
func (s scalarType) signedBits() int {
	if s.signed {
		return s.bits
	}
	return s.bits + 1
}

func (s scalarType) holds(other scalarType) bool {
	if s.signed {
		return other.signedBits() <= s.bits
	}
	return !other.signed && other.bits <= s.bits
}

// union is the narrowest int type for the values of both, short of holding
// negative and huge values at once.
func (s scalarType) union(other scalarType) scalarType {
	if s.signed || other.signed {
		return signed(max(s.signedBits(), other.signedBits()))
	}
	return unsigned(max(s.bits, other.bits))
}

// scalar is an int, a bool or a pointer.
type scalar struct {
	scalarType
	operand ir.Operand // set by generation, unless it is a literal
	literal bool
	// trusted marks a value that the verifier may know as a typed pointer:
	// kfuncs want it as it is, and arithmetic must not see it so.
	trusted bool
	// argument marks a trusted pointer from the context. The verifier takes most
	// of those for never NULL, rightly or not, and removes a test of one.
	argument bool
	// kernel says that a pointer is surely not a user address.
	kernel bool
	// address marks a pointer plus or minus some bytes.
	address bool
	// inverted marks ~x and -x, which as masks clear bits and keep all the high ones.
	inverted bool
}

func (s *scalar) describe() string {
	switch {
	case s.boolean:
		return "a bool"
	case s.pointee != nil:
		return "a pointer (" + btfbuilder.Name(&btf.Pointer{Target: s.pointee}) + ")"
	}
	return "an int"
}

func (s *scalar) evaluate(*generator) ir.Operand { return s.operand }

func literal(n int64) *scalar {
	typ := unsigned(bits.Len64(uint64(n)))
	if n < 0 {
		typ = signed(bits.Len64(uint64(^n)) + 1)
	}
	return &scalar{scalarType: typ, operand: ir.Imm(n), literal: true}
}

// tuple is a tuple or list with at least one item that is not a constant. With
// names it is a record, made by struct() or a dict.
type tuple struct {
	items []value
	names []string
	// reading marks a perf counter's reading, whose .scaled may have no value.
	reading bool
}

func (v *tuple) describe() string {
	if v.names != nil {
		return "a struct"
	}
	return fmt.Sprintf("a tuple of %d", len(v.items))
}

// function is something callable that the compiler implements.
type function func(t *typer, args arguments) value

func method(f function) value { return &f }

func (f *function) describe() string                    { return "a function" }
func (f *function) call(t *typer, args arguments) value { return (*f)(t, args) }
