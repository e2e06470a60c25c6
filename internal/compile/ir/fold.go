package ir

import (
	"math"
	"math/bits"

	"github.com/cilium/ebpf/asm"
)

// fold propagates constants and copies through the registers that are assigned
// once, and simplifies what that allows. It reports whether it changed f.
func fold(f *function) bool {
	assignments := map[Reg]int{}
	for i := range f.code {
		assignments[f.code[i].dst]++
	}
	changed := false
	known := map[Reg]Operand{}
	kept := f.code[:0]
	for _, in := range f.code {
		for i, arg := range in.args {
			if value, ok := known[arg.Reg]; ok {
				in.args[i], changed = value.Plus(arg.Imm), true
			}
		}
		switch in.op {
		case opALU, opOpaque, opClamp:
			if value, ok := simplify(&in); ok {
				in.op, in.args, changed = opMove, []Operand{value}, true
			}
		case opBranch:
			if x, y := in.args[0], in.args[1]; x.IsConstant() && y.IsConstant() {
				changed = true
				if !holds(x.Imm, in.cond, y.Imm) {
					continue
				}
				in.op, in.args = opJump, nil
			}
		}
		if in.op == opMove && assignments[in.dst] == 1 && (in.args[0].Reg == 0 || assignments[in.args[0].Reg] == 1) {
			known[in.dst] = in.args[0]
		}
		kept = append(kept, in)
	}
	f.code = kept
	return changed
}

// simplify returns the operand that the instruction merely copies, if there is
// one. Otherwise it may make the operation a cheaper one.
func simplify(in *instruction) (Operand, bool) {
	x := in.args[0]
	if in.op == opOpaque {
		return x, x.IsConstant()
	}
	y := in.args[1]
	if in.op == opClamp {
		return Imm(int64(min(uint64(x.Imm), uint64(y.Imm)))), x.IsConstant()
	}
	if x.IsConstant() && y.IsConstant() {
		return Imm(evaluate(in.alu, x.Imm, y.Imm)), true
	}
	if x.IsConstant() && commutes(in.alu) {
		x, y = y, x
		in.args[0], in.args[1] = x, y
	}
	if !y.IsConstant() {
		return Operand{}, false
	}
	n := y.Imm
	if isShift(in.alu) {
		n &= 63
		in.args[1].Imm = n
	}
	switch op := in.alu; {
	case n == 0 && (op == asm.And || op == asm.Mul || op == asm.Div), n == 1 && op == asm.Mod:
		return Imm(0), true
	case op == asm.Add && x.Buffer != nil: // in a register, it could be spilled where the verifier forgets it
		return x.Plus(n), true
	case n == 0, n == 1 && (op == asm.Mul || op == asm.Div), n == -1 && op == asm.And:
		return x, true
	case bits.OnesCount64(uint64(n)) == 1:
		shift := Imm(int64(bits.TrailingZeros64(uint64(n))))
		switch op {
		case asm.Mul:
			in.alu, in.args[1] = asm.LSh, shift
		case asm.Div:
			in.alu, in.args[1] = asm.RSh, shift
		case asm.Mod:
			in.alu, in.args[1] = asm.And, Imm(n-1)
		}
	}
	return Operand{}, false
}

func commutes(op asm.ALUOp) bool {
	return op == asm.Add || op == asm.Mul || op == asm.And || op == asm.Or || op == asm.Xor
}

func isShift(op asm.ALUOp) bool { return op == asm.LSh || op == asm.RSh || op == asm.ArSh }

func evaluate(op asm.ALUOp, x, y int64) int64 {
	switch op {
	case asm.Add:
		return x + y
	case asm.Sub:
		return x - y
	case asm.Mul:
		return x * y
	case asm.Div:
		if y == 0 {
			return 0
		}
		return int64(uint64(x) / uint64(y))
	case asm.Mod:
		if y == 0 {
			return x
		}
		return int64(uint64(x) % uint64(y))
	case asm.And:
		return x & y
	case asm.Or:
		return x | y
	case asm.Xor:
		return x ^ y
	case asm.LSh:
		return x << (y & 63)
	case asm.RSh:
		return int64(uint64(x) >> (y & 63))
	case asm.ArSh:
		return x >> (y & 63)
	}
	panic("ir: unknown operation " + op.String())
}

func holds(x int64, cond asm.JumpOp, y int64) bool {
	switch cond {
	case asm.JEq:
		return x == y
	case asm.JSet:
		return x&y != 0
	case asm.JSLT:
		return x < y
	case asm.JSGT:
		return x > y
	case asm.JLT:
		return x^math.MinInt64 < y^math.MinInt64
	case asm.JGT:
		return x^math.MinInt64 > y^math.MinInt64
	}
	return !holds(x, opposite[cond], y)
}

// opposite gives the condition that holds exactly when another does not.
var opposite = map[asm.JumpOp]asm.JumpOp{
	asm.JEq: asm.JNE, asm.JNE: asm.JEq,
	asm.JLT: asm.JGE, asm.JGE: asm.JLT, asm.JGT: asm.JLE, asm.JLE: asm.JGT,
	asm.JSLT: asm.JSGE, asm.JSGE: asm.JSLT, asm.JSGT: asm.JSLE, asm.JSLE: asm.JSGT,
}
