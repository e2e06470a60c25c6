package cfi

import (
	"bytes"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// The instructions DW_CFA_*. The first three keep an operand in their low six bits.
const (
	opAdvance          = 0x40
	opOffset           = 0x80
	opRestore          = 0xc0
	opNop              = 0x00
	opSetLocation      = 0x01
	opAdvance1         = 0x02
	opAdvance2         = 0x03
	opAdvance4         = 0x04
	opOffsetExtended   = 0x05
	opRestoreExtended  = 0x06
	opUndefined        = 0x07
	opSameValue        = 0x08
	opRegister         = 0x09
	opRememberState    = 0x0a
	opRestoreState     = 0x0b
	opCFA              = 0x0c
	opCFARegister      = 0x0d
	opCFAOffset        = 0x0e
	opCFAExpression    = 0x0f
	opExpression       = 0x10
	opOffsetSigned     = 0x11
	opCFASigned        = 0x12
	opCFAOffsetSigned  = 0x13
	opValueOffset      = 0x14
	opValueSigned      = 0x15
	opValueExpression  = 0x16
	opSignReturnWithPC = 0x2c
	opSignReturn       = 0x2d
	opArgumentsSize    = 0x2e
)

// The operations DW_OP_* that compilers use in frames.
const (
	exprDeref        = 0x06
	exprPlusConstant = 0x23
	exprLiteral0     = 0x30
	exprRegister0    = 0x70
	exprRegister31   = 0x8f
)

// state is a row of DWARF's table, as far as a Rule needs it.
type state struct {
	Rule
	sp                Place
	oddCFA, outermost bool
	// pushedAt, in a PLT, is the place in each entry from which a word has been pushed.
	pushedAt uint64
}

// interpreter runs the instructions of a CIE, or of an FDE that covers address to end.
type interpreter struct {
	*section
	cie *cie
	state
	remembered   []state
	address, end uint64
}

func (in *interpreter) run(c *objfile.Cursor) {
	code := func(n uint64) uint64 { return in.address + n*in.cie.codeUnit }
	data := func(n int64) int32 { return int32(n * in.cie.dataUnit) }
	for c.More() {
		op := c.Fixed(1)
		low := op & 0x3f
		if op != low {
			op -= low
		}
		switch op {
		case opAdvance:
			in.advance(code(low))
		case opAdvance1, opAdvance2, opAdvance4:
			in.advance(code(c.Fixed(1 << (op - opAdvance1))))
		case opSetLocation:
			in.advance(in.pointer(c, in.cie.encoding))
		case opOffset:
			in.set(low, Place{AtCFA, data(int64(c.ULEB()))})
		case opOffsetExtended:
			in.set(c.ULEB(), Place{AtCFA, data(int64(c.ULEB()))})
		case opOffsetSigned:
			in.set(c.ULEB(), Place{AtCFA, data(c.SLEB())})
		case opRestore:
			in.restore(low)
		case opRestoreExtended:
			in.restore(c.ULEB())
		case opUndefined:
			register := c.ULEB()
			in.set(register, Place{Where: Lost})
			in.outermost = in.outermost || register == in.cie.returnColumn
		case opSameValue:
			register := c.ULEB()
			in.set(register, Place{InRegister, int32(register)})
		case opRegister:
			in.set(c.ULEB(), Place{InRegister, int32(min(c.ULEB(), 0xff))})
		case opExpression:
			in.set(c.ULEB(), in.placeOf(c.Take(c.ULEB())))
		case opValueOffset, opValueSigned:
			in.set(c.ULEB(), Place{Where: Lost})
			c.ULEB()
		case opValueExpression:
			in.set(c.ULEB(), Place{Where: Lost})
			c.Take(c.ULEB())
		case opRememberState:
			in.remembered = append(in.remembered, in.state)
		case opRestoreState:
			if last := len(in.remembered) - 1; last >= 0 {
				in.state, in.remembered = in.remembered[last], in.remembered[:last]
			}
		case opCFA:
			in.setCFA(c.ULEB(), int32(c.ULEB()))
		case opCFASigned:
			in.setCFA(c.ULEB(), data(c.SLEB()))
		case opCFARegister:
			in.setCFA(c.ULEB(), in.Offset)
		case opCFAOffset:
			in.Offset = int32(c.ULEB())
		case opCFAOffsetSigned:
			in.Offset = data(c.SLEB())
		case opCFAExpression:
			in.setCFAExpression(c.Take(c.ULEB()))
		case opArgumentsSize:
			c.ULEB()
		case opNop, opSignReturn, opSignReturnWithPC: // the unwinder strips every signature
		default: // whose operands are of unknown length
			in.oddCFA = true
			return
		}
	}
}

// advance ends the present row at an address, and returns its rule.
func (in *interpreter) advance(to uint64) Rule {
	const entrySize = 16
	rule := in.rule()
	if to = min(to, in.end); to <= in.address {
		return rule
	}
	if in.pushedAt == 0 {
		in.add(in.address, rule)
	} else {
		pushed := rule
		pushed.Offset += 8
		for entry := in.address &^ (entrySize - 1); entry < to; entry += entrySize {
			in.add(max(entry, in.address), rule)
			in.add(min(max(entry+in.pushedAt, in.address), to), pushed)
		}
	}
	in.address = to
	return rule
}

func (in *interpreter) rule() Rule {
	switch {
	case in.outermost:
		return Rule{Kind: Outermost}
	case in.oddCFA, in.sp.Where != Unchanged, in.PC.Where == Lost:
		return Rule{Kind: Unsupported}
	}
	return in.Rule
}

// column is where a state keeps a register, or nil for one that is not followed.
func (in *interpreter) column(s *state, register uint64) *Place {
	switch register {
	case in.cie.returnColumn:
		return &s.PC
	case uint64(in.Machine.FP):
		return &s.FP
	case uint64(in.Machine.Spare):
		return &s.Spare
	case uint64(in.SP):
		return &s.sp
	}
	return nil
}

func (in *interpreter) set(register uint64, place Place) {
	switch {
	case place.Where != InRegister:
	case place.Offset > int32(in.Machine.PC):
		place = Place{Where: Lost}
	case uint64(place.Offset) == register && register != in.cie.returnColumn:
		place = Place{}
	}
	if column := in.column(&in.state, register); column != nil {
		*column = place
	}
	in.outermost = in.outermost && register != in.cie.returnColumn
}

func (in *interpreter) restore(register uint64) {
	if column := in.column(&in.cie.initial, register); column != nil {
		in.set(register, *column)
	}
}

func (in *interpreter) setCFA(register uint64, offset int32) {
	in.Base, in.Offset, in.Indirect, in.Extra = uint8(register), offset, false, 0
	in.oddCFA, in.pushedAt = register >= uint64(in.Machine.PC), 0
}

// registerPlus reads an expression's first operation, if that is a register plus an offset.
func registerPlus(expression []byte) (register uint64, offset int32, rest []byte, ok bool) {
	if len(expression) == 0 || expression[0] < exprRegister0 || expression[0] > exprRegister31 {
		return 0, 0, nil, false
	}
	c := objfile.Cursor{Data: expression, Pos: 1}
	offset = int32(c.SLEB())
	return uint64(expression[0] - exprRegister0), offset, expression[c.Pos:], true
}

func (in *interpreter) placeOf(expression []byte) Place {
	if register, offset, rest, ok := registerPlus(expression); ok && len(rest) == 0 && register == uint64(in.Machine.FP) {
		return Place{AtFP, offset}
	}
	return Place{Where: Lost}
}

// A PLT adds ((rip & 15) >= N) << 3 to its CFA. These are the operations before and after N.
var pltBefore, pltAfter = []byte("\x80\x00\x3f\x1a"), []byte("\x2a\x33\x24\x22")

func (in *interpreter) setCFAExpression(expression []byte) {
	register, offset, rest, ok := registerPlus(expression)
	in.setCFA(register, offset)
	switch {
	case !ok:
		in.oddCFA = true
	case len(rest) == 0:
	case len(rest) == 1 && rest[0] == exprDeref:
		in.Indirect = true
	case len(rest) > 2 && rest[0] == exprDeref && rest[1] == exprPlusConstant:
		c := objfile.Cursor{Data: rest, Pos: 2}
		in.Indirect, in.Extra = true, int32(c.ULEB())
		in.oddCFA = in.oddCFA || c.More()
	case len(rest) == len(pltBefore)+1+len(pltAfter) && bytes.HasPrefix(rest, pltBefore) && bytes.HasSuffix(rest, pltAfter):
		in.pushedAt = uint64(rest[len(pltBefore)]-exprLiteral0) & 15
	default:
		in.oddCFA = true
	}
}
