package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// cell is an aggregation, or the value of one of its keys.
type cell struct {
	Aggregation
	key value
}

func (c *cell) describe() string {
	return withArticle(c.Layout().Kind.String()) + " (a probe can only add to one; to read a value back, keep it in a maps.hash())"
}

func (c *cell) index(t *typer, key value) value {
	if c.key != nil {
		t.refuse("an aggregation has one key; for several parts, write a[x, y]")
	}
	return &cell{c.Aggregation, key}
}

func (c *cell) attribute(t *typer, name string) value {
	if name != "add" {
		return t.noAttribute(c.describe(), name, "add")
	}
	return method(func(t *typer, args arguments) value {
		emitter := emitters[c.Layout().Kind]
		if emitter.counts && len(args.all()) == 0 {
			args.positional = []value{literal(1)}
		}
		c.add(t, t.ints.integer(unpack(t, "add", args, emitter.parameter)[0], "what is added"))
		return none
	})
}

func (c *cell) set(t *typer, _ value) {
	t.refuse("an aggregation is kept in parts, one on each CPU, so it cannot be assigned; use += or .add(), or a maps.hash()")
}

func (c *cell) update(t *typer, op syntax.Token, v value) {
	if !emitters[c.Layout().Kind].counts || op != syntax.PLUS && op != syntax.MINUS {
		t.refuse("a counter takes += and -=, and statistics and histograms take .add(value)")
	}
	amount := t.ints.integer(v, "what is added")
	if op == syntax.MINUS {
		amount = t.ints.arithmetic(op, literal(0), amount)
	}
	c.add(t, amount)
}

func (c *cell) add(t *typer, amount *scalar) {
	op := &aggregateOp{To: c.Aggregation, Amount: amount}
	var misfit, done joinBlock
	if c.key != nil {
		op.keyType = c.Key()
		if op.keyType == nil {
			op.keyType = t.types.keyType(c.Aggregation, storedType(t, c.key))
		}
		op.Key = encoder{t, "the key of this aggregation", &misfit}.encode(op.keyType, c.key)
	}
	t.emit(op)
	t.jump(&done, nil)
	t.enter(&misfit)
	if t.reachable() {
		t.emit(&dropUpdateOp{update: op})
	}
	t.fallInto(&done, nil)
}

// aggregateOp adds an amount to this CPU's cell for a key, if there is a key.
type aggregateOp struct {
	To      Aggregation
	Key     ir.Operand
	Amount  *scalar
	keyType btf.Type
	cells   Cells // set by generation
}

func (op *aggregateOp) generate(g *generator) {
	var err error
	op.cells, err = op.To.Storage(final(op.keyType))
	g.check(err)
	if op.Amount.signed {
		g.check(op.To.CheckSignable())
	}
	op.To.NoteAmount(op.Amount.signed)

	var lost, recorded ir.Label
	layout := op.To.Layout()
	address := g.findCell(op.cells, op.Key, &lost)
	emitters[layout.Kind].update(g, foundCell{layout, address, op.cells.Control}, op.Amount)
	g.Jump(&recorded)
	g.Place(&lost)
	g.increment(ir.MapValue(op.cells.Control).Plus(aggregate.LostOffset))
	g.Place(&recorded)
}

// dropUpdateOp counts an update whose key does not fit the aggregation's type.
type dropUpdateOp struct{ update *aggregateOp }

func (op *dropUpdateOp) generate(g *generator) {
	g.increment(ir.MapValue(op.update.cells.Control).Plus(aggregate.LostOffset))
	g.increment(g.counter(misfitKey))
}

// findCell gives the address of this CPU's cell in the present epoch.
func (g *generator) findCell(cells Cells, key ir.Operand, lost *ir.Label) ir.Operand {
	epoch := g.Load(ir.MapValue(cells.Control).Plus(aggregate.EpochOffset), 8)
	if cells.Unkeyed != nil {
		slot := newBuffer(4)
		g.Store(slot, 4, epoch)
		found := g.CallPointer(asm.FnMapLookupElem, ir.MapRef(cells.Unkeyed), slot)
		g.Branch(found, asm.JEq, ir.Imm(0), lost)
		return found
	}
	// A call for each half lets the kernel inline the look-up.
	found := g.NewReg()
	inHalf := func(half int) func() {
		return func() {
			g.Set(found, g.findOrInsert(ir.MapRef(cells.Halves[half]), key, func() ir.Operand { return ir.MapValue(cells.Zero) }, lost))
		}
	}
	g.either(epoch, asm.JEq, ir.Imm(0), inHalf(0), inHalf(1))
	return found
}
