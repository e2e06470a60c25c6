package compile

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// fromRegisters puts together a struct that was passed in registers.
func (t *typer) fromRegisters(arg hook.Argument) *object {
	o := t.zeroObject(arg.Type)
	t.then(func(g *generator) {
		for _, part := range arg.Place.Parts {
			word := g.Load(g.Context().Plus(part.Register), 8)
			pieces(part.Size, part.At, func(offset int64, width int) {
				g.Store(o.base.operand.Plus(part.At+offset), width, g.op(asm.RSh, word, 8*offset))
			})
		}
	})
	return o
}

// atSum is the memory whose address is a sum of registers.
func (t *typer) atSum(arg hook.Argument) *object {
	base := t.compute(unsigned64, func(g *generator) ir.Operand {
		sum := ir.Imm(arg.Place.Offset)
		for _, term := range arg.Place.Terms {
			sum = g.ALU(asm.Add, g.op(asm.Mul, g.Load(g.Context().Plus(term.Register), 8), term.Scale), sum)
		}
		return sum
	})
	return &object{typ: arg.Type, place: place{base: base}}
}

// goString reads o if it is a Go string, which has a length and no NUL.
func (t *typer) goString(o *object) (*blob, bool) {
	header, ok := btf.UnderlyingType(o.typ).(*btf.Struct)
	if !ok || header.Name != "string" || header.Size != 16 || len(header.Members) != 2 ||
		header.Members[0].Name != "str" || header.Members[1].Name != "len" {
		return nil, false
	}
	// A C struct may look the same, but no int of C's has 8 bytes.
	if count, ok := header.Members[1].Type.(*btf.Int); !ok || count.Name != "int" || count.Size != 8 {
		return nil, false
	}
	start := t.loadScalar(o.at(header.Members[0]), unsigned64, 8)
	length := t.loadScalar(o.at(header.Members[1]), unsigned64, 8)
	s := newBlob(blobShape{text, defaultString})
	t.then(func(g *generator) {
		n := g.number(length)
		g.expect(n, asm.JLE, ir.Imm(defaultString), fmt.Sprintf("a Go string was truncated to %d bytes", defaultString))
		g.zero(s.address, wholeWords(defaultString+1))
		g.Unless(n, asm.JEq, ir.Imm(0), func() {
			// The second copy stops at a NUL, as a probe's strings must.
			n, whole := g.Clamp(n, defaultString), newBuffer(defaultString+1)
			g.zero(whole, wholeWords(defaultString+1))
			status := g.Call("probe_read_user", whole, n, g.number(start))
			g.expect(status, asm.JSGE, ir.Imm(0), failedRead)
			g.Unless(status, asm.JSLT, ir.Imm(0), func() {
				copied := g.probeRead("_str", s.address, ir.Imm(defaultString+1), localPlace(whole))
				g.expect(copied, asm.JGT, n, "a Go string was truncated at a NUL")
			})
		})
	})
	return s, true
}
