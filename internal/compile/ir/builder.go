package ir

import (
	"cmp"
	"slices"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/source"
)

// MaxLoop is the most iterations that the kernel gives one loop.
const MaxLoop = 1 << 23

// Builder writes one program.
type Builder struct {
	// At is the source of the instructions that are added next.
	At *source.Location

	main, current *function
	lastReg       Reg
	elements      map[Reg]interior
	sources       map[Reg][]Source
	isAside       bool
	filling       *Buffer
}

// NewBuilder starts a program that is defined at the given place.
func NewBuilder(at source.Location) *Builder {
	b := &Builder{At: &at, elements: map[Reg]interior{}, sources: map[Reg][]Source{}}
	b.main = b.begin()
	return b
}

func (b *Builder) begin() *function {
	b.current = &function{}
	b.current.context = b.define(instruction{op: opContext, pointer: true}).Reg
	return b.current
}

func (b *Builder) add(in instruction) {
	in.at, in.aside, in.fills = b.At, b.isAside, b.filling
	b.current.code = append(b.current.code, in)
}

func (b *Builder) define(in instruction) Operand {
	in.dst = b.NewReg().Reg
	b.add(in)
	return Operand{Reg: in.dst}
}

// NewReg returns a register for Set to assign.
func (b *Builder) NewReg() Operand {
	b.lastReg++
	return Operand{Reg: b.lastReg}
}

// Context is the program's context.
func (b *Builder) Context() Operand { return Operand{Reg: b.current.context} }

// Set assigns a register from NewReg.
func (b *Builder) Set(dst, src Operand) {
	b.add(instruction{op: opMove, dst: dst.Reg, args: []Operand{src}})
}

// ALU is a 64-bit operation with BPF's meaning: division is unsigned and gives
// zero for a zero divisor, and shifts count modulo 64.
func (b *Builder) ALU(op asm.ALUOp, x, y Operand) Operand {
	return b.define(instruction{op: opALU, alu: op, args: []Operand{x, y}})
}

// Opaque turns what the verifier knows as a pointer into a plain number.
func (b *Builder) Opaque(x Operand) Operand {
	return b.define(instruction{op: opOpaque, args: []Operand{x}})
}

// Clamp is the unsigned minimum of x and limit, in a form that lets the
// verifier accept the result as an offset or a size.
func (b *Builder) Clamp(x Operand, limit int) Operand {
	return b.define(instruction{op: opClamp, args: []Operand{x, Imm(int64(limit))}, pointer: true})
}

// Load reads size bytes and extends them with zeros.
func (b *Builder) Load(address Operand, size int) Operand {
	return b.define(instruction{op: opLoad, size: size, args: []Operand{b.aligned(address, size)}})
}

// LoadPointer reads a word to which the verifier may give a pointer type.
func (b *Builder) LoadPointer(address Operand) Operand {
	return b.define(instruction{op: opLoad, size: 8, args: []Operand{address}, pointer: true})
}

// Store writes the low size bytes of value.
func (b *Builder) Store(address Operand, size int, value Operand) {
	b.add(instruction{op: opStore, size: size, args: []Operand{b.aligned(address, size), value}})
}

// Element is the address first + index*stride, for an index from Clamp.
func (b *Builder) Element(first, index Operand, stride int) Operand {
	address := b.ALU(asm.Add, first, b.ALU(asm.Mul, index, Imm(int64(stride))))
	within := b.within(first)
	within.offsets |= int64(stride)
	b.elements[address.Reg] = within
	return address
}

// interior says which buffer an address lies in, if any.
type interior struct {
	buffer  *Buffer
	offsets int64 // the parts of its offset, or-ed to show their alignment
}

func (b *Builder) within(address Operand) interior {
	within := b.elements[address.Reg]
	return interior{cmp.Or(address.Buffer, within.buffer), within.offsets | address.Imm}
}

// aligned takes a buffer off the stack if an access to it may be misaligned.
func (b *Builder) aligned(address Operand, size int) Operand {
	if within := b.within(address); within.buffer != nil && within.offsets%int64(size) != 0 {
		within.buffer.offStack = true
	}
	return address
}

// Atomic applies Add, And, Or or Xor to memory, and gives the value before.
func (b *Builder) Atomic(op asm.ALUOp, address Operand, size int, value Operand) Operand {
	return b.define(instruction{op: opAtomic, alu: op, size: size, args: []Operand{address, value}})
}

// AtomicMax raises a per-CPU word to value, comparing them as unsigned.
func (b *Builder) AtomicMax(address, value Operand) {
	b.add(instruction{op: opAtomicMax, size: 8, args: []Operand{address, value}})
}

// Call calls a helper that returns a number or nothing.
func (b *Builder) Call(helper asm.BuiltinFunc, args ...Operand) Operand {
	return b.define(instruction{op: opCall, helper: helper, args: args})
}

// CallPointer calls a helper that returns a pointer.
func (b *Builder) CallPointer(helper asm.BuiltinFunc, args ...Operand) Operand {
	return b.define(instruction{op: opCall, helper: helper, args: args, pointer: true})
}

// CallKfunc calls a kfunc, which is found by its name when the program is loaded.
func (b *Builder) CallKfunc(name string, returnsPointer bool, args ...Operand) Operand {
	return b.define(instruction{op: opCall, kfunc: name, args: args, pointer: returnsPointer})
}

// Place puts a label here.
func (b *Builder) Place(label *Label) {
	label.in = b.current
	b.add(instruction{op: opLabel, label: label})
}

// Jump goes to a label that is placed later.
func (b *Builder) Jump(label *Label) { b.add(instruction{op: opJump, label: label}) }

// Branch jumps if the condition holds.
func (b *Builder) Branch(x Operand, cond asm.JumpOp, y Operand, label *Label) {
	b.add(instruction{op: opBranch, cond: cond, args: []Operand{x, y}, label: label})
}

// Unless adds code that runs only if the condition is false.
func (b *Builder) Unless(x Operand, cond asm.JumpOp, y Operand, code func()) {
	skip := new(Label)
	b.Branch(x, cond, y, skip)
	code()
	b.Place(skip)
}

// Fill adds code that is kept only if later code uses the buffer.
func (b *Builder) Fill(buffer *Buffer, code func()) {
	b.filling = buffer
	code()
	b.filling = nil
}

// Return ends the program. Inside a loop, jump out of the loop first.
func (b *Builder) Return(value Operand) { b.add(instruction{op: opReturn, args: []Operand{value}}) }

// Loop runs body count times, which must be at most MaxLoop. The body may use
// any register, and may jump to labels after the loop.
func (b *Builder) Loop(count Operand, body func(index Operand)) {
	b.callback(func() { body(b.define(instruction{op: opIndex})) }, func(inner *function) {
		// Where Linux 6.12 can tell that the count is zero, it deletes the body as
		// dead code, and then trips over the reference to it unless that is dead too.
		b.Unless(count, asm.JEq, Imm(0), func() {
			b.add(instruction{op: opLoop, body: inner, args: []Operand{count, b.Context()}})
		})
	})
}

// ForEach is Loop over the entries of a map, and gives how many it visited. A loop
// inside the body cannot use the addresses that the body is given.
func (b *Builder) ForEach(m assemble.Map, body func(key, value Operand)) (visited Operand) {
	b.callback(func() {
		body(b.define(instruction{op: opIndex, pointer: true}), b.define(instruction{op: opEntry, pointer: true}))
	}, func(inner *function) {
		inner.overMap = true
		visited = b.define(instruction{op: opLoop, body: inner, args: []Operand{MapRef(m), b.Context()}})
	})
	return visited
}

// callback makes a function of body, has call add the code that runs it, and follows the jumps out of it.
func (b *Builder) callback(body func(), call func(*function)) {
	at, outer := b.At, b.current
	leftBy := b.NewReg()
	b.Set(leftBy, Imm(0))

	inner := b.begin()
	body()
	b.At = at
	b.Return(Imm(0))
	exits := b.redirectExits(inner, leftBy)

	b.current = outer
	call(inner)
	for i, exit := range exits {
		b.Branch(leftBy, asm.JEq, Imm(int64(i+1)), exit)
	}
}

// redirectExits makes each jump out of a loop's body record its number in
// leftBy and stop the loop. It returns the labels, numbered from 1.
func (b *Builder) redirectExits(body *function, leftBy Operand) []*Label {
	var exits, stubs []*Label
	for i := range body.code {
		in := &body.code[i]
		if in.label == nil || in.label.in == body {
			continue
		}
		if !slices.Contains(exits, in.label) {
			exits, stubs = append(exits, in.label), append(stubs, new(Label))
		}
		in.label = stubs[slices.Index(exits, in.label)]
	}
	for i, stub := range stubs {
		b.Place(stub)
		b.Set(leftBy, Imm(int64(i+1)))
		b.Return(Imm(1))
	}
	return exits
}
