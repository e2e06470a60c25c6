package signature

import (
	"debug/dwarf"
	"math"
	"slices"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// afterAllViews is the view of a site that is at an instruction, and not at a mark before it.
const afterAllViews = math.MaxInt

const attrGNULocviews dwarf.Attr = 0x2137

// locate finds where DWARF puts a variable or a parameter at the site.
func (s Site) locate(variable *entry, layout shape) location {
	unit := s.host.definition.unit
	if n, ok := variable.inherited(dwarf.AttrConstValue).(int64); ok && !layout.aggregate {
		// Without views, gcc may give a parameter the value that the first statement assigns.
		if s.line == 0 && !unit.views && unit.byGCC() && unit.optimised() {
			return location{kind: unclear}
		}
		return location{kind: constant, offset: n}
	}
	expression, single := variable.inherited(dwarf.AttrLocation).([]byte)
	holder := variable.holderOf(dwarf.AttrLocation)
	if !single {
		expression = s.fromList(variable)
	}
	if len(expression) == 0 {
		return location{}
	}
	where := evaluatePieces(expression, layout.size, func(c *objfile.Cursor) location { return s.place(c, holder.Unit, layout.size) })
	switch {
	case where.kind == inRegisters && !covers(where.parts, layout), (where.kind == constant || where.kind == isSum) && layout.aggregate:
		return location{kind: unclear}
	// A frame is not filled before the function's body, and Go lists a slot before it spills to it.
	case where.kind == atSum && expression[0] != opAddr && (single && s.inPrologue() || !single && unit.byGo() && s.line == 0):
		return location{kind: unclear}
	}
	return where
}

func (s Site) inPrologue() bool {
	return s.host.Start() <= s.described && s.described < s.host.bodyStart()
}

// fromList returns the expression that holds at the site. gcc's views order the changes that come between two instructions.
func (s Site) fromList(variable *entry) []byte {
	var views *objfile.Cursor
	if offset, ok := variable.Val(attrGNULocviews).(int64); ok {
		kind, base := variable.Unit.Bases().List(variable.Unit.Version, true, false)
		c := variable.Unit.CursorAt(kind, base+uint64(offset))
		views = &c
	}
	for l := range variable.Locations(dwarf.AttrLocation) {
		var first, end uint64
		if views != nil {
			first, end = views.ULEB(), views.ULEB()
		}
		begun := l.Start < s.described || l.Start == s.described && first <= uint64(s.view)
		if begun && (s.described < l.End || s.described == l.End && uint64(s.view) < end) {
			return l.Expression
		}
	}
	return nil
}

// A sum is a constant plus multiples of registers. It is all of DWARF's arithmetic that a probe does.
type sum struct {
	offset int64
	terms  []hook.Term
}

func (a sum) plus(b sum) sum { return sum{a.offset + b.offset, slices.Concat(a.terms, b.terms)} }

func (a sum) times(n int64) sum {
	product := sum{offset: a.offset * n}
	for _, term := range a.terms {
		product.terms = append(product.terms, hook.Term{Register: term.Register, Scale: term.Scale * n})
	}
	return product
}

// place reads the location of one piece, for a value of size bytes.
func (s Site) place(c *objfile.Cursor, unit *objfile.Unit, size int64) location {
	switch op := uint64(c.Data[c.Pos]); {
	case op == opPiece:
		return location{}
	case op >= opReg0 && op < opBreg0:
		return s.host.definition.file.inRegister(c.Fixed(1) - opReg0)
	case op == opRegx:
		c.Pos++
		return s.host.definition.file.inRegister(c.ULEB())
	}
	var stack []sum
	masked := false
	for c.More() && c.Data[c.Pos] != opPiece {
		op, top := c.Fixed(1), len(stack)-1
		if value, ok := s.operand(op, c, unit); ok {
			stack = append(stack, value)
			continue
		}
		byConstant := top >= 1 && len(stack[top].terms) == 0
		switch {
		case top < 0:
			return location{kind: unclear}
		case op == opStackValue && len(stack[top].terms) == 0:
			return location{kind: constant, offset: stack[top].offset}
		case op == opStackValue && size <= 8:
			return location{kind: isSum, offset: stack[top].offset, terms: stack[top].terms}
		case op == opPlusUconst:
			stack[top].offset += int64(c.ULEB())
		case op == opNeg:
			stack[top] = stack[top].times(-1)
		case op == opPlus && top >= 1:
			stack = append(stack[:top-1], stack[top-1].plus(stack[top]))
		case op == opMinus && top >= 1:
			stack = append(stack[:top-1], stack[top-1].plus(stack[top].times(-1)))
		case op == opMul && byConstant:
			stack = append(stack[:top-1], stack[top-1].times(stack[top].offset))
		case op == opShl && byConstant:
			stack = append(stack[:top-1], stack[top-1].times(1<<uint64(stack[top].offset)))
		case op == opAnd && byConstant && size < 8 && ^stack[top].offset&(1<<(8*size)-1) == 0: // it keeps every bit that is read
			stack, masked = stack[:top], true
		default:
			return location{kind: unclear}
		}
	}
	if len(stack) != 1 || masked {
		return location{kind: unclear}
	}
	return location{kind: atSum, offset: stack[0].offset, terms: stack[0].terms}
}

// operand reads an operation that only pushes a value.
func (s Site) operand(op uint64, c *objfile.Cursor, unit *objfile.Unit) (sum, bool) {
	switch {
	case op >= opBreg0 && op < opRegx:
		return s.register(op-opBreg0, c.SLEB())
	case op == opFbreg:
		base, ok := s.frameBase()
		return base.plus(sum{offset: c.SLEB()}), ok
	case op == opCallFrameCFA:
		return s.frameAddress()
	case op == opAddr:
		return s.loaded(c.Fixed(unit.AddressSize))
	case op == opAddrx || op == opGNUAddrIndex:
		return s.loaded(unit.Address(c.ULEB()))
	}
	n, ok := readConstant(op, c)
	return sum{offset: n}, ok
}

func (s Site) register(number uint64, offset int64) (sum, bool) {
	register, ok := s.host.definition.file.arch.Register(number)
	return sum{offset, []hook.Term{{Register: register, Scale: 1}}}, ok
}

// loaded is where a linker's address is in the process, which is as far from the site as it is in the file.
func (s Site) loaded(address uint64) (sum, bool) {
	ip := hook.Term{Register: s.host.definition.file.arch.InstructionPointer(), Scale: 1}
	return sum{int64(address - s.Address), []hook.Term{ip}}, address != 0
}

func (s Site) frameAddress() (sum, bool) {
	if number, offset, ok := s.host.code.FrameAt(s.described); ok {
		return s.register(number, offset)
	}
	return sum{}, false
}

// frameBase knows gcc's and Go's, which is the frame address, and LLVM's, which is a register once the prologue has run.
func (s Site) frameBase() (sum, bool) {
	switch base, _ := s.host.Val(dwarf.AttrFrameBase).([]byte); {
	case len(base) != 1:
	case base[0] == opCallFrameCFA:
		return s.frameAddress()
	case base[0] >= opReg0 && base[0] < opBreg0 && !s.inPrologue():
		return s.register(uint64(base[0]-opReg0), 0)
	}
	return sum{}, false
}
