package ir

import "github.com/cilium/ebpf/asm"

// A register holds the low 64 bits of an int that may have been larger. This
// file finds the registers whose higher bits would have mattered, so that only
// those are tested for overflow.

// AllBits stands for any number of bits beyond a register's 64.
const AllBits = 65

// Source is an operand of which a result may need only the low bits.
type Source struct {
	Operand
	// The low n bits of the result depend on the low min(n+Extra, Most) bits of the source.
	Extra, Most int
}

// Derive adds code that computes a new register from the sources. Any other
// instruction but a move is taken to need all the bits of what it reads.
func (b *Builder) Derive(code func() Operand, sources ...Source) (result Operand) {
	b.aside(func() { result = code() })
	b.sources[result.Reg] = sources
	return result
}

// LowBits is a copy of x that needs no more than its low bits to be right.
func (b *Builder) LowBits(x Operand, bits int) Operand {
	if x.Reg == 0 {
		return x
	}
	return b.Derive(func() Operand { return b.define(instruction{op: opMove, args: []Operand{x}}) }, Source{x, 0, bits})
}

// IfExact adds code that is kept only if something needs all the bits of x.
func (b *Builder) IfExact(x Operand, code func()) {
	b.aside(func() {
		b.Unless(b.define(instruction{op: opExact, args: []Operand{x}}), asm.JEq, Imm(0), code)
	})
}

// aside adds code whose reads do not count as needs.
func (b *Builder) aside(code func()) {
	outer := b.isAside
	b.isAside = true
	code()
	b.isAside = outer
}

// decideExact turns each opExact into a constant.
func (b *Builder) decideExact() {
	needed := b.neededBits()
	b.main.walk(func(f *function) {
		for i := range f.code {
			if in := &f.code[i]; in.op == opExact {
				in.op, in.args[0] = opMove, Imm(int64(needed[in.args[0].Reg]/AllBits))
			}
		}
	})
}

// neededBits gives, for each register, how many low bits affect what the program does.
func (b *Builder) neededBits() []int {
	needed := make([]int, b.lastReg+1)
	var raised []Reg
	need := func(r Reg, bits int) {
		if r != 0 && bits > needed[r] {
			needed[r], raised = bits, append(raised, r)
		}
	}
	definitions := make([][]*instruction, b.lastReg+1)
	b.main.walk(func(f *function) {
		for i := range f.code {
			switch in := &f.code[i]; {
			case in.aside:
			case in.pure():
				definitions[in.dst] = append(definitions[in.dst], in)
			default:
				in.reads(func(r Reg) { need(r, AllBits) })
			}
		}
	})
	for len(raised) > 0 {
		r := raised[len(raised)-1]
		raised = raised[:len(raised)-1]
		for _, source := range b.sources[r] {
			need(source.Reg, min(needed[r]+source.Extra, source.Most))
		}
		for _, in := range definitions[r] {
			bits := AllBits
			if in.op == opMove {
				bits = needed[r]
			}
			in.reads(func(source Reg) { need(source, bits) })
		}
	}
	return needed
}
