package compile

import (
	"math"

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
		if c.Layout().Kind == aggregate.Counter && len(args.all()) == 0 {
			args.positional = []value{literal(1)}
		}
		parameter := "v"
		if c.Layout().Kind == aggregate.Counter {
			parameter = "n"
		}
		c.add(t, t.integer(t.unpack("add", args, parameter)[0], "what is added"))
		return none
	})
}

func (c *cell) set(t *typer, _ value) {
	t.refuse("an aggregation is kept in parts, one on each CPU, so it cannot be assigned; use += or .add(), or a maps.hash()")
}

func (c *cell) update(t *typer, op syntax.Token, v value) {
	if c.Layout().Kind != aggregate.Counter || op != syntax.PLUS && op != syntax.MINUS {
		t.refuse("a counter takes += and -=, and statistics and histograms take .add(value)")
	}
	amount := t.integer(v, "what is added")
	if op == syntax.MINUS {
		amount = t.arithmetic(op, literal(0), amount)
	}
	c.add(t, amount)
}

func (c *cell) add(t *typer, v *scalar) {
	var keyType btf.Type
	var key ir.Operand
	var misfit, done point
	if c.key != nil {
		if keyType = c.Key(); keyType == nil {
			keyType = t.infer(&t.slotOf(c.Aggregation).key, t.storedType(c.key))
		}
		key = encoder{t, "the key of this aggregation", &misfit}.encode(keyType, c.key)
	}
	var cells Cells
	t.then(func(g *generator) {
		var err error
		cells, err = c.Storage(keyType)
		t.check(err)
		if v.signed {
			t.check(c.CheckSignable())
		}
		c.NoteAmount(v.signed)
		var lost, recorded ir.Label
		if found := g.findCell(cells, key, &lost); c.Layout().Kind == aggregate.Counter {
			g.addToCounter(cells, found.Plus(aggregate.ValueOffset), v)
		} else {
			g.record(c.Layout(), found, v)
		}
		g.Jump(&recorded)
		g.Place(&lost)
		g.increment(ir.MapValue(cells.Control).Plus(aggregate.LostOffset))
		g.Place(&recorded)
	})
	t.jump(&done, nil)
	if t.arrive(&misfit); t.reachable() {
		t.then(func(g *generator) {
			g.increment(ir.MapValue(cells.Control).Plus(aggregate.LostOffset))
			g.increment(g.counter(misfitKey))
		})
	}
	t.fallInto(&done, nil)
}

// findCell gives the address of this CPU's cell in the present epoch.
func (g *generator) findCell(cells Cells, key ir.Operand, lost *ir.Label) ir.Operand {
	epoch := g.Load(ir.MapValue(cells.Control).Plus(aggregate.EpochOffset), 8)
	if cells.Unkeyed != nil {
		slot := newBuffer(4)
		g.Store(slot, 4, epoch)
		found := g.CallPointer("map_lookup_elem", ir.MapRef(cells.Unkeyed), slot)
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

// record updates a cell. The cell is this CPU's, but an interrupt or another
// task can still come between a load and a store, so every update is atomic.
func (g *generator) record(layout aggregate.Layout, cell ir.Operand, v *scalar) {
	n := g.number(v)
	switch layout.Kind {
	case aggregate.Stats:
		g.increment(cell.Plus(aggregate.CountOffset))
	case aggregate.Hist:
		bucket := g.Clamp(g.bucket(layout, v), layout.Buckets()-1)
		g.increment(g.ALU(asm.Add, cell, g.op(asm.LSh, bucket, 3)).Plus(aggregate.BucketsOffset))
	}

	before := g.Atomic(asm.Add, cell.Plus(aggregate.SumOffset), 8, n)
	g.Unless(g.signedOverflow(before, n), asm.JSGE, ir.Imm(0), func() {
		g.Atomic(asm.Add, cell.Plus(aggregate.WrapsOffset), 8, g.op(asm.Or, g.sign(n, true), 1))
	})

	ordinary := func() {
		g.AtomicMax(cell.Plus(aggregate.MinOffset), g.op(asm.Xor, n, math.MaxInt64))
		g.AtomicMax(cell.Plus(aggregate.MaxOffset), g.op(asm.Xor, n, math.MinInt64))
	}
	if !v.huge() {
		ordinary()
		return
	}
	g.either(n, asm.JSGE, ir.Imm(0), ordinary, func() {
		g.increment(cell.Plus(aggregate.WrapsOffset)) // the sum took it for a negative
		g.AtomicMax(cell.Plus(aggregate.HugeMinOffset), g.op(asm.Xor, n, -1))
		g.AtomicMax(cell.Plus(aggregate.HugeMaxOffset), n)
	})
}

// signedOverflow is negative if x+y is beyond 64 signed bits.
func (g *generator) signedOverflow(x, y ir.Operand) ir.Operand {
	sum := g.ALU(asm.Add, x, y)
	return g.ALU(asm.And, g.ALU(asm.Xor, x, sum), g.ALU(asm.Xor, y, sum))
}

const wrapped = "a total went beyond its 64 bits and wrapped; maps.stats() keeps a sum of any size"

// addToCounter is addWord for a total that is unsigned only until some probe,
// perhaps one that is compiled later, may subtract from it.
func (g *generator) addToCounter(cells Cells, address ir.Operand, amount *scalar) {
	if amount.signed {
		g.addWord(address, amount, true)
		return
	}
	n := g.number(amount)
	before := g.Atomic(asm.Add, address, 8, n)
	after := g.ALU(asm.Add, before, n)
	topBitMoved := g.ALU(asm.Xor, before, after)
	if amount.huge() { // which can take it there and back
		topBitMoved = g.ALU(asm.Or, topBitMoved, n)
	}
	g.Unless(topBitMoved, asm.JSGE, ir.Imm(0), func() {
		g.either(g.Load(ir.MapValue(cells.Control).Plus(aggregate.SignedOffset), 8), asm.JEq, ir.Imm(0),
			func() { g.expect(after, asm.JGE, before, wrapped) },
			func() { g.expect(after, asm.JSGE, before, wrapped) })
	})
}

// addWord adds to a total, and counts a fault if that wraps.
func (g *generator) addWord(address ir.Operand, amount *scalar, signedTotal bool) {
	n := g.number(amount)
	before := g.Atomic(asm.Add, address, 8, n)
	carries := func() { g.expect(g.ALU(asm.Add, before, n), asm.JGE, before, wrapped) }
	switch {
	case !signedTotal && amount.signed:
		g.either(n, asm.JSGE, ir.Imm(0), carries, func() {
			g.expect(before, asm.JGE, g.ALU(asm.Sub, ir.Imm(0), n), "an unsigned value went below zero and wrapped; declare it as btf.s64")
		})
	case !signedTotal:
		carries()
	case amount.signed:
		g.expect(g.signedOverflow(before, n), asm.JSGE, ir.Imm(0), wrapped)
	default:
		g.expect(g.ALU(asm.Add, before, n), asm.JSGE, before, wrapped)
	}
}

// bucket is aggregate.Layout.Index in BPF.
func (g *generator) bucket(layout aggregate.Layout, v *scalar) ir.Operand {
	n := g.number(v)
	if layout.Linear() {
		step := g.op(asm.Add, g.op(asm.Div, g.op(asm.Sub, n, layout.Low), layout.Step), 1)
		index := g.pickBy(compareInts(syntax.LT, v, literal(layout.High)), step, ir.Imm(int64(layout.Buckets()-1)))
		return g.pickBy(compareInts(syntax.LT, v, literal(layout.Low)), ir.Imm(0), index)
	}
	sign, precision := g.sign(n, v.signed), int64(layout.Precision)
	magnitude := g.ALU(asm.Xor, n, sign)
	dropped := g.log2(g.op(asm.RSh, magnitude, precision))
	index := g.ALU(asm.Add, g.op(asm.LSh, dropped, precision), g.ALU(asm.RSh, magnitude, dropped))
	return g.ALU(asm.Add, index, g.op(asm.And, sign, int64(layout.NegativeBase())))
}
