package tailcall

import (
	"math"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/flow"
)

// A row is a step as the kernel reads it. One program serves all steps, since each program costs a link.
type row struct {
	Hook, Index, OnGoroutine, Arrival uint64
	// Taken is 0 where there is no departure.
	Taken, Register, Marks uint64
	Masks                  [5]uint64
	To                     int64
	Computed, InMemory     uint64
	AddressMask            uint64
	Offset                 int64
	Terms                  [2]hook.Term
	Within                 [2]flow.Span
}

const rowSize = uint32(unsafe.Sizeof(row{}))

func word(yes bool) uint64 {
	if yes {
		return 1
	}
	return 0
}

func newRow(cookie uint64, index int, step flow.Step, onGoroutine bool) row {
	r := row{Hook: cookie, Index: uint64(index), OnGoroutine: word(onGoroutine), Arrival: uint64(step.Arrival)}
	d := step.Departure
	if d == nil {
		return r
	}
	r.Taken, r.Register, r.Masks = uint64(d.If.Taken), uint64(d.If.Register), d.If.Masks
	r.Marks, r.To = word(d.Marks), int64(d.To)
	if c := d.Computed; c != nil {
		r.Computed, r.InMemory, r.Offset, r.Terms, r.Within = 1, word(c.InMemory), c.Offset, c.Terms, c.Within
		if r.AddressMask = math.MaxUint64; c.Narrow {
			r.AddressMask = math.MaxUint32
		}
	}
	return r
}

// The step program also keeps its row, and a sum, in registers.
const step, sum = asm.R8, asm.R9

// layout is only for the offsets of its fields.
var layout row

func fromRow(dst asm.Register, offset uintptr) asm.Instruction { return load(dst, step, int16(offset)) }

func (f *Follower) stepCode(table *ebpf.Map) asm.Instructions {
	return slices.Concat(
		code(asm.Mov.Reg(context, asm.R1), asm.FnGetAttachCookie.Call(), asm.StoreMem(asm.RFP, scratchAt, asm.R0, asm.Word)),
		callOn(asm.FnMapLookupElem, table, scratchAt),
		code(asm.JEq.Imm(asm.R0, 0, "done"), asm.Mov.Reg(step, asm.R0)),
		code(fromRow(asm.R0, unsafe.Offsetof(layout.Hook)), asm.StoreMem(asm.RFP, keyHook, asm.R0, asm.Word)),
		keyOnThread(0),
		code(fromRow(asm.R0, unsafe.Offsetof(layout.OnGoroutine)), asm.JEq.Imm(asm.R0, 0, "keyed")),
		keyOnGoroutine(),
		label("keyed"), f.findMark(),
		f.arrive(), unlessTaken(), unlessLeaving(), f.depart(), done(),
	)
}

// arrive ends at "arrived", with the mark that belongs to this call, or none.
func (f *Follower) arrive() asm.Instructions {
	return slices.Concat(
		code(fromRow(sum, unsafe.Offsetof(layout.Arrival)), asm.JEq.Imm(found, 0, "unmarked")),
		code(load(asm.R0, found, markLeft), asm.JEq.Imm(asm.R0, 0, "inside")),
		code(load(asm.R0, found, markTo), fromRow(asm.R1, unsafe.Offsetof(layout.Index)), asm.JNE.Reg(asm.R0, asm.R1, "astray")),
		code(asm.Mov.Imm(asm.R0, 0), store(found, markLeft, asm.R0), asm.JNE.Imm(sum, int32(flow.Enters), "arrived")),
		code(load(asm.R0, found, markCalls), asm.Add.Imm(asm.R0, 1), store(found, markCalls, asm.R0), asm.Ja.Label("arrived")),

		label("astray"), f.loseMark(), code(asm.Ja.Label("unmarked")),

		label("inside"), code(asm.JLT.Imm(sum, int32(flow.Begins), "arrived")), f.dropMark(),

		label("unmarked"), code(asm.JNE.Imm(sum, int32(flow.Enters), "arrived")), f.newMark("arrived"),
		label("arrived"),
	)
}

// newMark goes on at next with a mark for one call. If there is no room, the call is lost.
func (f *Follower) newMark(next string) asm.Instructions {
	return slices.Concat(
		code(asm.Mov.Imm(asm.R0, 0), store(asm.RFP, newMarkAt+markLeft, asm.R0), store(asm.RFP, newMarkAt+markTo, asm.R0)),
		code(asm.Mov.Imm(asm.R0, 1), store(asm.RFP, newMarkAt+markCalls, asm.R0)),
		pointAt(asm.R3, newMarkAt), code(asm.Mov.Imm(asm.R4, int32(ebpf.UpdateAny))), callOn(asm.FnMapUpdateElem, f.marks, keyAt),
		f.findMark(), code(asm.JNE.Imm(found, 0, next)),
		code(asm.Mov.Imm(asm.R2, 1)), f.countLost(), code(asm.Ja.Label("done")),
	)
}

// readRegister leaves in R0 the register whose place in the context is at an offset in the row.
func readRegister(offset uintptr) asm.Instructions {
	const pastRegisters = 512
	return append(
		code(fromRow(asm.R0, offset), asm.And.Imm(asm.R0, pastRegisters-1), asm.Mov.Reg(asm.R3, context), asm.Add.Reg(asm.R3, asm.R0)),
		read(asm.FnProbeReadKernel)...,
	)
}

// unlessTaken ends the program if there is no jump here, or its condition fails.
func unlessTaken() asm.Instructions {
	test := slices.Concat(
		code(fromRow(sum, unsafe.Offsetof(layout.Taken)), asm.JEq.Imm(sum, 0, "done")),
		readRegister(unsafe.Offsetof(layout.Register)),
	)
	for bit := range layout.Masks {
		// R1 becomes 1 if it is not 0, without a branch for the verifier to follow.
		test = append(test,
			fromRow(asm.R1, unsafe.Offsetof(layout.Masks)+8*uintptr(bit)), asm.And.Reg(asm.R1, asm.R0),
			asm.Mov.Imm(asm.R2, 0), asm.Sub.Reg(asm.R2, asm.R1), asm.Or.Reg(asm.R1, asm.R2), asm.RSh.Imm(asm.R1, 63),
			asm.LSh.Imm(asm.R1, int32(bit)), asm.RSh.Reg(sum, asm.R1),
		)
	}
	return append(test, asm.And.Imm(sum, 1), asm.JEq.Imm(sum, 0, "done"))
}

// unlessLeaving ends the program if a computed jump stays in its function.
func unlessLeaving() asm.Instructions {
	test := code(fromRow(asm.R0, unsafe.Offsetof(layout.Computed)), asm.JEq.Imm(asm.R0, 0, "leaving"), fromRow(sum, unsafe.Offsetof(layout.Offset)))
	for i := range layout.Terms {
		term := unsafe.Offsetof(layout.Terms) + uintptr(i)*unsafe.Sizeof(layout.Terms[0])
		test = slices.Concat(test, readRegister(term+unsafe.Offsetof(layout.Terms[0].Register)), code(
			fromRow(asm.R1, term+unsafe.Offsetof(layout.Terms[0].Scale)), asm.Mul.Reg(asm.R0, asm.R1), asm.Add.Reg(sum, asm.R0),
		))
	}
	narrow := code(fromRow(asm.R0, unsafe.Offsetof(layout.AddressMask)), asm.And.Reg(sum, asm.R0))
	test = slices.Concat(test, narrow,
		code(fromRow(asm.R0, unsafe.Offsetof(layout.InMemory)), asm.JEq.Imm(asm.R0, 0, "computed"), asm.Mov.Reg(asm.R3, sum)),
		read(asm.FnProbeReadUser), code(asm.Mov.Reg(sum, asm.R0)), narrow,
		label("computed"), code(load(asm.R0, context, int16(hook.Native().InstructionPointer())), asm.Sub.Reg(sum, asm.R0)),
	)
	for i := range layout.Within {
		span := unsafe.Offsetof(layout.Within) + uintptr(i)*unsafe.Sizeof(layout.Within[0])
		test = append(test,
			asm.Mov.Reg(asm.R0, sum), fromRow(asm.R1, span+unsafe.Offsetof(layout.Within[0].Start)), asm.Sub.Reg(asm.R0, asm.R1),
			fromRow(asm.R1, span+unsafe.Offsetof(layout.Within[0].Size)), asm.JLT.Reg(asm.R0, asm.R1, "done"),
		)
	}
	return append(test, label("leaving")...)
}

func (f *Follower) depart() asm.Instructions {
	return slices.Concat(
		code(fromRow(asm.R0, unsafe.Offsetof(layout.Marks)), asm.JNE.Imm(asm.R0, 0, "own"), asm.JEq.Imm(found, 0, "done"), asm.Ja.Label("marked")),
		label("own"), f.newMark("marked"),
		label("marked"), code(fromRow(asm.R0, unsafe.Offsetof(layout.To)), asm.JNE.Imm(asm.R0, flow.Unknown, "known")),
		f.loseMark(), code(asm.Ja.Label("done")),
		label("known"), code(store(found, markTo, asm.R0), asm.FnKtimeGetNs.Call(), store(found, markLeft, asm.R0)),
	)
}
