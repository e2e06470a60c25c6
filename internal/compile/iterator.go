package compile

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// A probe on an iterator writes one byte of the pass's text for each object, and EndOfPass after the last. The kernel
// pauses the pass once it has as many as were asked for, so the script can take the probe's output before that overflows.
const (
	visited   = 0
	EndOfPass = 1
)

// beginElement starts a probe on an iterator.
func beginElement(t *typer) {
	element, err := t.target.Argument(hook.ElementArgument)
	t.check(err)
	meta, err := t.target.Argument(hook.MetaArgument)
	t.emit(&beginElementOp{Element: element.Place.Offset, Meta: meta.Place.Offset, Paced: err == nil && t.elsewhere == nil})
}

// beginElementOp ends the run that follows the last object.
type beginElementOp struct {
	Element, Meta int64
	Paced         bool
}

func (op *beginElementOp) generate(g *generator) {
	g.Unless(g.LoadPointer(g.Context().Plus(op.Element)), asm.JNE, ir.Imm(0), func() {
		op.write(g, EndOfPass)
		g.Jump(g.exit)
	})
	op.write(g, visited)
}

func (op *beginElementOp) write(g *generator, mark int64) {
	if !op.Paced {
		return
	}
	text := newBuffer(1)
	g.Store(text, 1, ir.Imm(mark))
	file := g.LoadPointer(g.LoadPointer(g.Context().Plus(op.Meta))) // the first member of bpf_iter_meta
	g.Call(asm.FnSeqWrite, file, text, ir.Imm(1))
}
