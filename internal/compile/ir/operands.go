package ir

import (
	"math"
	"slices"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
)

var sizes = map[int]asm.Size{1: asm.Byte, 2: asm.Half, 4: asm.Word, 8: asm.DWord}

func isImmediate(o Operand) bool { return o.IsConstant() && o.Imm == int64(int32(o.Imm)) }

// storeImm is asm.StoreImm, which refuses 8 bytes.
func storeImm(base asm.Register, offset int16, value int32, size int) asm.Instruction {
	return asm.Instruction{OpCode: asm.StoreImmOp(sizes[size]), Dst: base, Offset: offset, Constant: int64(value)}
}

// isIn reports whether the operand is read from machine register r.
func (e *emitter) isIn(o Operand, r asm.Register) bool {
	return e.homes[o.Reg] == home{inRegister, int(r)}
}

// slot is the address of a spilled register.
func (e *emitter) slot(h home) (asm.Register, int16) {
	if h.area == inScratch {
		return scratchRegister, int16(e.scratchSpills + 8*h.n)
	}
	return asm.RFP, int16(-e.stackSpills - 8*(h.n+1))
}

// destination is where to compute the value of r.
func (e *emitter) destination(r Reg) asm.Register {
	if h := e.homes[r]; h.area == inRegister {
		return asm.Register(h.n)
	}
	return asm.R0
}

// assign moves a computed value to the home of r.
func (e *emitter) assign(r Reg, value asm.Register) {
	if h := e.homes[r]; h.area != inRegister {
		base, offset := e.slot(h)
		e.op(asm.StoreMem(base, offset, value, asm.DWord))
	} else if asm.Register(h.n) != value {
		e.op(asm.Mov.Reg(asm.Register(h.n), value))
	}
}

// base returns a register and a constant whose sum is the operand. It uses
// spare if the operand is in no register.
func (e *emitter) base(o Operand, spare asm.Register) (asm.Register, int64) {
	switch h := e.homes[o.Reg]; {
	case h.area == inRegister:
		return asm.Register(h.n), o.Imm
	case o.Reg != 0:
		base, offset := e.slot(h)
		e.op(asm.LoadMem(spare, base, offset, asm.DWord))
		return spare, o.Imm
	case o.Buffer != nil && e.buffers[o.Buffer].area == inScratch:
		return scratchRegister, int64(e.buffers[o.Buffer].n) + o.Imm
	case o.Buffer != nil:
		return asm.RFP, int64(e.buffers[o.Buffer].n) + o.Imm
	case o.IsValue:
		e.add(assemble.MapValue(spare, o.Map, uint32(o.Imm), e.at))
	case o.Map != nil:
		e.add(assemble.MapPointer(spare, o.Map, e.at))
	case isImmediate(o):
		e.op(asm.Mov.Imm(spare, int32(o.Imm)))
	default:
		e.op(asm.LoadImm(spare, o.Imm, asm.DWord))
	}
	return spare, 0
}

// sum puts base+n in dst. An offset is always far below 2^31.
func (e *emitter) sum(dst, base asm.Register, n int64) asm.Register {
	if dst != base {
		e.op(asm.Mov.Reg(dst, base))
	}
	if n != 0 {
		add := asm.Add.Imm(dst, 0)
		add.Constant = n // so that the assembler refuses it rather than cut it
		e.op(add)
	}
	return dst
}

// read returns a register that holds the operand: its own, or spare.
func (e *emitter) read(o Operand, spare asm.Register) asm.Register {
	base, n := e.base(o, spare)
	if n == 0 {
		return base
	}
	return e.sum(spare, base, n)
}

func (e *emitter) copyTo(dst asm.Register, o Operand) {
	base, n := e.base(o, dst)
	e.sum(dst, base, n)
}

// address returns the operand as a load or a store takes it.
func (e *emitter) address(o Operand, spare asm.Register) (asm.Register, int16) {
	base, n := e.base(o, spare)
	if n < math.MinInt16 || n > math.MaxInt16 {
		return e.sum(spare, base, n), 0
	}
	return base, int16(n)
}

// pass moves arguments into R1 and up without overwriting one that is still to
// be read.
func (e *emitter) pass(args []Operand) {
	type move struct {
		to, from asm.Register
		plus     int64
	}
	var moves []move
	var others []int
	for i, arg := range args {
		if h := e.homes[arg.Reg]; h.area == inRegister {
			moves = append(moves, move{asm.R1 + asm.Register(i), asm.Register(h.n), arg.Imm})
		} else {
			others = append(others, i)
		}
	}
	for len(moves) > 0 {
		ready := slices.IndexFunc(moves, func(m move) bool {
			return !slices.ContainsFunc(moves, func(other move) bool { return other.from == m.to && other.to != m.to })
		})
		if ready < 0 { // a cycle: set aside what the first move would overwrite
			ready = 0
			e.op(asm.Mov.Reg(asm.R0, moves[0].to))
			for i := range moves {
				if moves[i].from == moves[0].to {
					moves[i].from = asm.R0
				}
			}
		}
		e.sum(moves[ready].to, moves[ready].from, moves[ready].plus)
		moves = slices.Delete(moves, ready, ready+1)
	}
	for _, i := range others {
		e.copyTo(asm.R1+asm.Register(i), args[i])
	}
}
