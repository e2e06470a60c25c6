package ir

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/source"
)

// emitter writes the BPF of one function.
type emitter struct {
	*layout
	frame
	source *function
	out    *assemble.Func
	at     source.Location
	labels map[*Label]string
	isLoop bool
	loops  int
}

var (
	signedWord  = &btf.Int{Name: "long", Size: 8, Encoding: btf.Signed}
	voidPointer = &btf.Pointer{Target: &btf.Void{}}
)

func newEmitter(plan *layout, f *function, name string, params ...btf.FuncParam) *emitter {
	isLoop := params != nil
	if !isLoop {
		params = []btf.FuncParam{{Name: "ctx", Type: voidPointer}}
	}
	at := *f.code[0].at
	signature := &btf.Func{Name: name, Type: &btf.FuncProto{Return: signedWord, Params: params}}
	return &emitter{
		layout: plan, frame: plan.frames[f], source: f, at: at, isLoop: isLoop,
		out: &assemble.Func{Name: name, Signature: signature, At: at}, labels: map[*Label]string{},
	}
}

func (e *emitter) add(instructions ...assemble.Instruction) {
	e.out.Body = append(e.out.Body, instructions...)
}

func (e *emitter) op(raws ...asm.Instruction) {
	for _, raw := range raws {
		e.add(assemble.Op(raw, e.at))
	}
}

func (e *emitter) name(label *Label) string {
	if e.labels[label] == "" {
		e.labels[label] = "L" + strconv.Itoa(len(e.labels))
	}
	return e.labels[label]
}

func (e *emitter) place(label *Label) { e.add(assemble.Label(e.name(label), e.at)) }

func (e *emitter) function() *assemble.Func {
	context := asm.R1
	switch {
	case e.source.overMap:
		context = asm.R5
		e.op(asm.LoadMem(scratchRegister, asm.R4, 0, asm.DWord),
			asm.LoadMem(context, asm.R4, 8, asm.DWord),
			asm.Mov.Reg(asm.R4, asm.R2), asm.Mov.Reg(asm.R0, asm.R3))
	case e.isLoop:
		context = asm.R5
		e.op(asm.Mov.Reg(asm.R4, asm.R1),
			asm.LoadMem(scratchRegister, asm.R2, 0, asm.DWord),
			asm.LoadMem(context, asm.R2, 8, asm.DWord))
	}
	for i := range e.source.code {
		in := &e.source.code[i]
		e.at = *in.at
		if in.op == opContext {
			e.assign(in.dst, context)
		} else {
			e.instruction(in)
		}
	}
	e.out.Body = slices.Clone(e.out.Body) // it lasts as long as its link, so it keeps no spare room
	return e.out
}

func (e *emitter) instruction(in *instruction) {
	dst := e.destination(in.dst)
	switch in.op {
	case opLabel:
		e.place(in.label)
	case opJump:
		e.op(asm.Ja.Label(e.name(in.label)))
	case opBranch:
		e.branch(e.read(in.args[0], asm.R4), in.cond, in.args[1], in.label)
	case opReturn:
		e.copyTo(asm.R0, in.args[0])
		if !e.isLoop && e.scratchSize > 0 {
			e.op(storeImm(scratchRegister, 0, 0, 8))
		}
		e.op(asm.Return())
	case opIndex:
		dst = asm.R4
	case opEntry:
		dst = asm.R0
	case opMove:
		dst = e.read(in.args[0], dst)
	case opALU:
		dst = e.alu(dst, in)
	case opOpaque:
		e.copyTo(dst, in.args[0])
		e.op(asm.HostTo(asm.LE, dst, asm.DWord)) // no machine code on little-endian
	case opClamp:
		within := new(Label)
		e.copyTo(dst, in.args[0])
		e.branch(dst, asm.JLE, in.args[1], within)
		e.copyTo(dst, in.args[1])
		e.place(within)
	case opLoad:
		base, offset := e.address(in.args[0], asm.R4)
		e.op(asm.LoadMem(dst, base, offset, sizes[in.size]))
		e.relocateLast(in.fact)
	case opRelocated:
		e.relocated(dst, in.fact)
	case opAssume:
		e.assume(in.assumption)
	case opStore:
		e.store(in)
	case opAtomic:
		dst = e.atomic(in)
	case opAtomicMax:
		e.atomicMax(in)
	case opCall:
		e.pass(in.args)
		if in.kfunc != "" {
			e.add(assemble.Call(in.kfunc, e.at))
		} else {
			e.op(in.helper.Call())
		}
		dst = asm.R0
	case opLoop:
		e.loop(in)
		dst = asm.R0
	}
	if in.dst != 0 {
		e.assign(in.dst, dst)
	}
}

func (e *emitter) branch(x asm.Register, cond asm.JumpOp, y Operand, label *Label) {
	if isImmediate(y) {
		e.op(cond.Imm(x, int32(y.Imm), e.name(label)))
	} else {
		e.op(cond.Reg(x, e.read(y, asm.R5), e.name(label)))
	}
}

// alu returns the register that holds the result: dst, unless the right
// operand is there.
func (e *emitter) alu(dst asm.Register, in *instruction) asm.Register {
	x, y := in.args[0], in.args[1]
	if e.isIn(y, dst) && commutes(in.alu) {
		x, y = y, x
	}
	if e.isIn(y, dst) {
		dst = asm.R0
	}
	e.copyTo(dst, x)
	if isImmediate(y) && (y.Imm > 0 || in.alu != asm.Div && in.alu != asm.Mod) {
		e.op(in.alu.Imm(dst, int32(y.Imm)))
	} else {
		e.op(in.alu.Reg(dst, e.read(y, asm.R5)))
	}
	return dst
}

func (e *emitter) store(in *instruction) {
	base, offset := e.address(in.args[0], asm.R4)
	value := in.args[1]
	if value.IsConstant() && in.size < 8 {
		unused := 64 - 8*in.size
		value.Imm = value.Imm << unused >> unused
	}
	// Before Linux 6.7 the verifier takes a negative immediate that is stored
	// on the stack for an unsigned 32-bit one.
	if isImmediate(value) && value.Imm >= 0 {
		e.op(storeImm(base, offset, int32(value.Imm), in.size))
	} else {
		e.op(asm.StoreMem(base, offset, e.read(value, asm.R5), sizes[in.size]))
	}
}

var atomics = map[asm.ALUOp]struct{ plain, fetch asm.AtomicOp }{
	asm.Add: {asm.AddAtomic, asm.FetchAdd},
	asm.And: {asm.AndAtomic, asm.FetchAnd},
	asm.Or:  {asm.OrAtomic, asm.FetchOr},
	asm.Xor: {asm.XorAtomic, asm.FetchXor},
}

func (e *emitter) atomic(in *instruction) asm.Register {
	base, offset := e.address(in.args[0], asm.R4)
	if in.dst == 0 {
		e.op(atomics[in.alu].plain.Mem(base, e.read(in.args[1], asm.R5), sizes[in.size], offset))
	} else {
		e.copyTo(asm.R5, in.args[1])
		e.op(atomics[in.alu].fetch.Mem(base, asm.R5, sizes[in.size], offset))
	}
	return asm.R5
}

// atomicMax tries a fixed number of times, since the verifier wants an end.
// The word is per-CPU, so a try fails only if another probe interrupts these
// very instructions and raises the word, but not as far.
func (e *emitter) atomicMax(in *instruction) {
	const tries = 3
	base, offset := e.address(in.args[0], asm.R4)
	value, done := e.read(in.args[1], asm.R5), new(Label)
	for range tries {
		e.op(asm.LoadMem(asm.R0, base, offset, asm.DWord),
			asm.JGE.Reg(asm.R0, value, e.name(done)),
			asm.CmpXchg.Mem(base, value, asm.DWord, offset))
	}
	e.place(done)
}

func (e *emitter) loop(in *instruction) {
	e.loops++
	helper, params := asm.FnLoop, []btf.FuncParam{{Name: "index", Type: signedWord}}
	if in.body.overMap {
		helper = asm.FnForEachMapElem
		params = []btf.FuncParam{{Name: "map", Type: voidPointer}, {Name: "key", Type: voidPointer}, {Name: "value", Type: voidPointer}}
	}
	params = append(params, btf.FuncParam{Name: "frame", Type: voidPointer})
	body := newEmitter(e.layout, in.body, fmt.Sprintf("%s_loop%d", e.out.Name, e.loops), params...)
	e.op(asm.StoreMem(asm.RFP, -loopFrame, scratchRegister, asm.DWord))
	e.op(asm.StoreMem(asm.RFP, -loopFrame+8, e.read(in.args[1], asm.R5), asm.DWord))
	e.copyTo(asm.R1, in.args[0])
	e.add(assemble.FuncRef(asm.R2, body.function(), e.at))
	e.op(asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, -loopFrame), asm.Mov.Imm(asm.R4, 0), helper.Call())
}

// claimScratch takes the first of this CPU's slots that no interrupted or
// preempted run holds. A program stays on its CPU, and frees the slot as it
// returns.
func (e *emitter) claimScratch(scratch Scratch) {
	const context, slot = asm.R6, asm.R7
	try, next, claimed := new(Label), new(Label), new(Label)
	e.op(asm.Mov.Reg(context, asm.R1), asm.Mov.Imm(slot, 0))
	e.place(try)
	e.op(asm.StoreMem(asm.RFP, -4, slot, asm.Word))
	e.copyTo(asm.R1, MapRef(scratch.Map(e.scratchSize)))
	e.op(asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, -4), asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, e.name(next)),
		asm.Mov.Imm(asm.R1, 1), asm.Xchg.Mem(asm.R0, asm.R1, asm.DWord, 0),
		asm.JEq.Imm(asm.R1, 0, e.name(claimed)))
	e.place(next)
	e.op(asm.Add.Imm(slot, 1), asm.JLT.Imm(slot, ScratchSlots, e.name(try)))
	e.atomic(&instruction{alu: asm.Add, size: 8, args: []Operand{scratch.Busy, Imm(1)}})
	e.op(asm.Mov.Imm(asm.R0, scratch.Result), asm.Return())
	e.place(claimed)
	e.op(asm.Mov.Reg(scratchRegister, asm.R0), asm.Mov.Reg(asm.R1, context))
}
