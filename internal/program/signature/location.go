package signature

import (
	"debug/dwarf"
	"slices"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// A location is where a value is as its function starts, or at a site.
type location struct {
	kind locationKind
	// parts are the general registers that hold it.
	parts []hook.Part
	// offset is from the stack pointer, or from the pointer in parts, or is the constant.
	offset int64
	// terms are what a sum adds to offset.
	terms []hook.Term
}

type locationKind int

const (
	absent      locationKind = iota // DWARF gives it no place anywhere in the function
	unclear                         // its place is filled later, is computed, or is beyond what is known here
	inRegisters                     // all of it is in general registers
	inFloats                        // some of it is in floating-point or vector registers
	onStack
	behindPointer // the caller passes the address of a copy
	constant
	atSum // these two are found only at sites
	isSum
)

func (l location) definite() bool { return l.kind >= inRegisters && l.kind <= behindPointer }

// agrees reports whether two definite locations are the same, apart from padding.
func (l location) agrees(other location) bool {
	return l.kind == other.kind && l.offset == other.offset &&
		slices.EqualFunc(l.parts, other.parts, func(a, b hook.Part) bool { return a.Register == b.Register && a.At == b.At })
}

// readStated finds where DWARF puts a parameter at the function's entry. Unless that
// is exact, it is the one location given, which need hold only after the prologue.
func (fn *function) readStated(p *parameter, size int64) {
	if n, ok := p.instance.Val(dwarf.AttrConstValue).(int64); ok {
		p.stated, p.exact = location{kind: constant, offset: n}, true
		return
	}
	switch value := p.instance.Val(dwarf.AttrLocation).(type) {
	case nil:
		return
	case []byte:
		if p.expression = value; len(value) > 0 {
			p.stated = fn.evaluate(value, size, false)
		}
		return
	}
	p.expression = fn.atEntry(p.instance)
	p.stated, p.exact = fn.evaluate(p.expression, size, true), true
}

// atEntry returns the first expression of a list that holds at the function's
// entry. An empty range there counts: that is how gcc gives the value that was
// passed, if the function's first statement changes it without any code.
func (fn *function) atEntry(e *entry) []byte {
	for l := range e.Locations(dwarf.AttrLocation) {
		if l.Start == fn.address || l.Start < fn.address && fn.address < l.End {
			return l.Expression
		}
	}
	return nil
}

func readExpression(expression []byte) *objfile.Cursor {
	return &objfile.Cursor{Data: expression, Section: "a location expression"}
}

// Operations of DWARF expressions.
const (
	opAddr          = 0x03
	opDeref         = 0x06
	opConst1u       = 0x08
	opConst8s       = 0x0f
	opConstu        = 0x10
	opConsts        = 0x11
	opDup           = 0x12
	opPick          = 0x15
	opAnd           = 0x1a
	opMinus         = 0x1c
	opMul           = 0x1e
	opNeg           = 0x1f
	opPlus          = 0x22
	opPlusUconst    = 0x23
	opShl           = 0x24
	opXor           = 0x27
	opLit0          = 0x30
	opReg0          = 0x50
	opBreg0         = 0x70
	opRegx          = 0x90
	opFbreg         = 0x91
	opPiece         = 0x93
	opCallFrameCFA  = 0x9c
	opStackValue    = 0x9f
	opAddrx         = 0xa1
	opEntryValue    = 0xa3
	opConvert       = 0xa8
	opGNUEntryValue = 0xf3
	opGNUAddrIndex  = 0xfb
)

func (fn *function) evaluate(expression []byte, size int64, exact bool) location {
	return evaluatePieces(expression, size, func(c *objfile.Cursor) location { return fn.place(c, exact) })
}

// evaluatePieces reads an expression for a value of size bytes: one place, or pieces.
func evaluatePieces(expression []byte, size int64, place func(*objfile.Cursor) location) location {
	c := readExpression(expression)
	var whole location
	for at := int64(0); c.More(); {
		piece, length := place(c), size
		if c.More() {
			if piece.kind == unclear || c.Fixed(1) != opPiece {
				return location{kind: unclear}
			}
			length = int64(c.ULEB())
		}
		switch {
		case length < 0 || length > size-at:
			return location{kind: unclear}
		case piece.kind == inFloats:
			return piece
		case piece.kind == absent: // padding, if the rest covers every member
		case piece.kind == inRegisters && length <= 8 && (whole.kind == absent || whole.kind == inRegisters):
			whole.kind, whole.parts = inRegisters, append(whole.parts, hook.Part{Register: piece.parts[0].Register, At: at, Size: int(length)})
		case piece.kind != inRegisters && length == size:
			whole = piece
		default:
			return location{kind: unclear}
		}
		at += length
	}
	if whole.kind == absent {
		whole.kind = unclear
	}
	return whole
}

// place reads the location of one piece.
func (fn *function) place(c *objfile.Cursor, exact bool) location {
	if c.Data[c.Pos] == opPiece {
		return location{}
	}
	arch, register := fn.file.arch, fn.file.inRegister
	// Only the caller's part of the stack holds anything yet.
	stack := func(offset int64) location {
		if offset < arch.ReturnAddressSize() {
			return location{kind: unclear}
		}
		return location{kind: onStack, offset: offset}
	}
	computed := func(l location) location {
		if !c.More() || c.Fixed(1) != opStackValue {
			return location{kind: unclear}
		}
		return l
	}
	switch op := c.Fixed(1); {
	case op >= opReg0 && op < opBreg0:
		return register(op - opReg0)
	case op == opRegx:
		return register(c.ULEB())
	case op == opFbreg:
		if base, _ := fn.Val(dwarf.AttrFrameBase).([]byte); slices.Equal(base, []byte{opCallFrameCFA}) {
			return stack(arch.ReturnAddressSize() + c.SLEB())
		} else if ebp := byte(opReg0 + 5); arch == hook.I386 && slices.Equal(base, []byte{ebp}) {
			return stack(c.SLEB() - 4) // the prologue pushes it first
		}
	case op == opCallFrameCFA:
		return stack(arch.ReturnAddressSize())
	case op >= opBreg0 && op < opRegx && exact:
		pointer := register(op - opBreg0)
		if pointer.kind == inRegisters && pointer.parts[0].Register == arch.StackPointer() {
			return stack(c.SLEB())
		} else if pointer.kind == inRegisters {
			return location{kind: behindPointer, parts: pointer.parts, offset: c.SLEB()}
		}
	case op == opEntryValue || op == opGNUEntryValue:
		if inner := c.Take(c.ULEB()); len(inner) == 1 && inner[0] >= opReg0 && inner[0] < opBreg0 {
			return computed(register(uint64(inner[0] - opReg0)))
		}
	default:
		if n, ok := readConstant(op, c); ok {
			return computed(location{kind: constant, offset: n})
		}
	}
	return location{kind: unclear}
}

func (f *File) inRegister(number uint64) location {
	if offset, ok := f.arch.Register(number); ok {
		return location{kind: inRegisters, parts: []hook.Part{{Register: offset}}}
	}
	return location{kind: inFloats}
}

// readConstant reads the operand of an operation that pushes a constant.
func readConstant(op uint64, c *objfile.Cursor) (n int64, ok bool) {
	switch {
	case op >= opLit0 && op < opReg0:
		return int64(op - opLit0), true
	case op == opConstu:
		return int64(c.ULEB()), true
	case op == opConsts:
		return c.SLEB(), true
	case op >= opConst1u && op <= opConst8s:
		size := 1 << ((op - opConst1u) / 2)
		n = int64(c.Fixed(uint8(size)))
		if signed, spare := op%2 == 1, 64-8*size; signed {
			n = n << spare >> spare
		}
		return n, true
	}
	return 0, false
}

// registersIn lists the general registers that an expression computes from, up to
// the first operation that LLVM does not use to take a register apart.
func (fn *function) registersIn(expression []byte) (registers []int64) {
	for c := readExpression(expression); c.More(); {
		switch op := c.Fixed(1); {
		case op >= opReg0 && op < opRegx:
			if register, ok := fn.file.arch.Register((op - opReg0) % (opBreg0 - opReg0)); ok {
				registers = append(registers, register)
			}
			if op >= opBreg0 {
				c.SLEB()
			}
		case slices.Contains([]uint64{opConstu, opConsts, opPlusUconst, opPiece, opConvert, opEntryValue, opGNUEntryValue}, op):
			c.ULEB()
		case op >= opDup && op <= opXor && op != opPick, op >= opLit0 && op < opReg0, op == opDeref, op == opStackValue:
		default:
			return registers
		}
	}
	return registers
}
