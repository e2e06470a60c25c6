package signature

import (
	"debug/dwarf"
	"fmt"
	"slices"

	"github.com/bpfsh/bpfsh/internal/hook"
)

// A location is where a value is as its function starts.
type location struct {
	kind locationKind
	// parts are the general registers that hold it.
	parts []hook.Part
	// offset is from the stack pointer, or from the pointer in parts, or is the constant.
	offset int64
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
	field := p.instance.AttrField(dwarf.AttrLocation)
	if field == nil {
		return
	}
	var list uint64
	switch value := field.Val.(type) {
	case []byte:
		if p.expression = value; len(value) > 0 {
			p.stated = fn.evaluate(value, size, false)
		}
		return
	case int64:
		list = uint64(value)
	case uint64: // an index
		base, _ := fn.unit.Val(dwarf.AttrLoclistsBase).(int64)
		list = uint64(base) + fn.file.sectionAt("loclists", uint64(base)+value*uint64(fn.unit.offsetSize)).fixed(fn.unit.offsetSize)
	}
	p.expression = fn.atEntry(list)
	p.stated, p.exact = fn.evaluate(p.expression, size, true), true
}

// The kinds of entry in a DWARF 5 location list.
const (
	listEnd = iota
	listBaseIndex
	listIndexPair
	listIndexLength
	listOffsetPair
	listDefault
	listBase
	listPair
	listLength
	listViews
)

// atEntry returns the first expression of a list that holds at the function's
// entry. An empty range there counts: that is how gcc gives the value that was
// passed, if the function's first statement changes it without any code.
func (fn *function) atEntry(list uint64) []byte {
	base, _ := fn.unit.Val(dwarf.AttrLowpc).(uint64)
	holds := func(start, end uint64) bool { return start == fn.address || start < fn.address && fn.address < end }
	if fn.unit.version < 5 {
		for c := fn.file.sectionAt("loc", list); ; {
			switch start, end := c.fixed(8), c.fixed(8); {
			case start == 0 && end == 0:
				return nil
			case start == 1<<64-1:
				base = end
			default:
				if expression := c.take(c.fixed(2)); holds(base+start, base+end) {
					return expression
				}
			}
		}
	}
	c := fn.file.sectionAt("loclists", list)
	indexed := func() uint64 {
		table, _ := fn.unit.Val(dwarf.AttrAddrBase).(int64)
		return fn.file.sectionAt("addr", uint64(table)+8*c.uleb()).fixed(8)
	}
	for {
		var start, end uint64
		switch kind := c.fixed(1); kind {
		case listEnd:
			return nil
		case listBaseIndex:
			base = indexed()
			continue
		case listBase:
			base = c.fixed(8)
			continue
		case listViews:
			_, _ = c.uleb(), c.uleb()
			continue
		case listIndexPair:
			start, end = indexed(), indexed()
		case listIndexLength:
			start = indexed()
			end = start + c.uleb()
		case listOffsetPair:
			start, end = base+c.uleb(), base+c.uleb()
		case listPair:
			start, end = c.fixed(8), c.fixed(8)
		case listLength:
			start = c.fixed(8)
			end = start + c.uleb()
		case listDefault:
		default:
			panic(damage{fmt.Errorf("the location list at %#x has an entry of kind %d", list, kind)})
		}
		if expression := c.take(c.uleb()); holds(start, end) {
			return expression
		}
	}
}

// Operations of DWARF expressions.
const (
	opDeref         = 0x06
	opConst1u       = 0x08
	opConst8s       = 0x0f
	opConstu        = 0x10
	opConsts        = 0x11
	opDup           = 0x12
	opPick          = 0x15
	opPlusUconst    = 0x23
	opXor           = 0x27
	opLit0          = 0x30
	opReg0          = 0x50
	opBreg0         = 0x70
	opRegx          = 0x90
	opFbreg         = 0x91
	opPiece         = 0x93
	opCallFrameCFA  = 0x9c
	opStackValue    = 0x9f
	opEntryValue    = 0xa3
	opConvert       = 0xa8
	opGNUEntryValue = 0xf3
)

// evaluate reads an expression for a value of size bytes: one place, or pieces.
func (fn *function) evaluate(expression []byte, size int64, exact bool) location {
	c := &cursor{expression}
	var whole location
	for at := int64(0); len(c.data) > 0; {
		piece, length := fn.place(c, exact), size
		if len(c.data) > 0 {
			if piece.kind == unclear || c.fixed(1) != opPiece {
				return location{kind: unclear}
			}
			length = int64(c.uleb())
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
func (fn *function) place(c *cursor, exact bool) location {
	if c.data[0] == opPiece {
		return location{}
	}
	arch := fn.file.arch
	register := func(number uint64) location {
		if offset, ok := arch.Register(number); ok {
			return location{kind: inRegisters, parts: []hook.Part{{Register: offset}}}
		}
		return location{kind: inFloats}
	}
	// Only the caller's part of the stack holds anything yet.
	stack := func(offset int64) location {
		if offset < returnAddressSize(arch) {
			return location{kind: unclear}
		}
		return location{kind: onStack, offset: offset}
	}
	computed := func(l location) location {
		if len(c.data) == 0 || c.fixed(1) != opStackValue {
			return location{kind: unclear}
		}
		return l
	}
	switch op := c.fixed(1); {
	case op >= opReg0 && op < opBreg0:
		return register(op - opReg0)
	case op == opRegx:
		return register(c.uleb())
	case op == opFbreg:
		if base, _ := fn.Val(dwarf.AttrFrameBase).([]byte); slices.Equal(base, []byte{opCallFrameCFA}) {
			return stack(returnAddressSize(arch) + c.sleb())
		}
	case op == opCallFrameCFA:
		return stack(returnAddressSize(arch))
	case op >= opBreg0 && op < opRegx && exact:
		pointer := register(op - opBreg0)
		if pointer.kind == inRegisters && pointer.parts[0].Register == arch.StackPointer() {
			return stack(c.sleb())
		} else if pointer.kind == inRegisters {
			return location{kind: behindPointer, parts: pointer.parts, offset: c.sleb()}
		}
	case op == opEntryValue || op == opGNUEntryValue:
		if inner := c.take(c.uleb()); len(inner) == 1 && inner[0] >= opReg0 && inner[0] < opBreg0 {
			return computed(register(uint64(inner[0] - opReg0)))
		}
	case op >= opLit0 && op < opReg0:
		return computed(location{kind: constant, offset: int64(op - opLit0)})
	case op == opConstu:
		return computed(location{kind: constant, offset: int64(c.uleb())})
	case op == opConsts:
		return computed(location{kind: constant, offset: c.sleb()})
	case op >= opConst1u && op <= opConst8s:
		size := 1 << ((op - opConst1u) / 2)
		n := int64(c.fixed(size))
		if signed, spare := op%2 == 1, 64-8*size; signed {
			n = n << spare >> spare
		}
		return computed(location{kind: constant, offset: n})
	}
	return location{kind: unclear}
}

// registersIn lists the general registers that an expression computes from, up to
// the first operation that LLVM does not use to take a register apart.
func (fn *function) registersIn(expression []byte) (registers []int64) {
	for c := (&cursor{expression}); len(c.data) > 0; {
		switch op := c.fixed(1); {
		case op >= opReg0 && op < opRegx:
			if register, ok := fn.file.arch.Register((op - opReg0) % (opBreg0 - opReg0)); ok {
				registers = append(registers, register)
			}
			if op >= opBreg0 {
				c.sleb()
			}
		case slices.Contains([]uint64{opConstu, opConsts, opPlusUconst, opPiece, opConvert, opEntryValue, opGNUEntryValue}, op):
			c.uleb()
		case op >= opDup && op <= opXor && op != opPick, op >= opLit0 && op < opReg0, op == opDeref, op == opStackValue:
		default:
			return registers
		}
	}
	return registers
}

// returnAddressSize is how much a call instruction pushes.
func returnAddressSize(arch hook.Arch) int64 {
	if arch == hook.ARM64 {
		return 0
	}
	return 8
}
