package compile

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// stringBuiltins are the methods of strings, constant or not.
var stringBuiltins = []builtin{
	{signature: "string.startswith(*args)", pure: true, code: onConstant(startsWith)},
	{signature: "string.endswith(*args)", pure: true, code: onConstant(endsWith)},
	{signature: "string.find(*args)", pure: true, code: onConstant(findFirst)},
	{signature: "string.rfind(*args)", pure: true, code: onConstant(findLast)},
}

type stringMethod func(t *typer, s *blob, args arguments) value

var stringMethods = map[string]stringMethod{"startswith": startsWith, "endswith": endsWith, "find": findFirst, "rfind": findLast}

func onConstant(code stringMethod) func(*typer, invocation) value {
	return func(t *typer, in invocation) value {
		return code(t, t.blobs.asBlob(&constant{in.receiver}), in.written)
	}
}

// wantedIn returns v as a string to look for in s.
func wantedIn(t *typer, s *blob, v value, what string) *blob {
	if shape, ok := shapeOfBlob(v); !ok || shape.class != text {
		t.refuse("%s must be a string, not %s", what, v.describe())
	}
	wanted := t.blobs.asBlob(v)
	t.blobs.checkComm(s, wanted)
	return wanted
}

func startsWith(t *typer, s *blob, args arguments) value {
	return hasAffix(t, "startswith", s, args, func(s, prefix *blob) *scalar {
		return t.compute(unsigned64, &prefixDifferencesOp{Of: s, Prefix: prefix})
	})
}

func endsWith(t *typer, s *blob, args arguments) value {
	return hasAffix(t, "endswith", s, args, func(s, suffix *blob) *scalar {
		length, wanted := t.blobs.lengthOf(s), t.blobs.lengthOf(suffix)
		start := distance(t, wanted, length)
		differences, _ := t.blobs.blobDifferences(substring(t, s, start, distance(t, start, length), min(s.length, suffix.length)), suffix)
		return differences
	})
}

// hasAffix tests s against a string, or against each of a tuple of them.
func hasAffix(t *typer, name string, s *blob, args arguments, differences func(s, affix *blob) *scalar) value {
	got := unpack(t, name, args, "x", "start?", "end?")
	affixes, part := got[:1], s
	if several, ok := t.constants.asTuple(got[0]); ok {
		affixes = several.items
	}
	if got[1] != nil || got[2] != nil {
		part = sliceString(t, s, got[1], got[2], nil)
	}
	return t.boolean(func(yes, no *joinBlock) {
		for _, affix := range affixes {
			t.jumpIf(is(differences(part, wantedIn(t, s, affix, "the argument of "+name)), asm.JEq, 0), yes)
		}
		t.jump(no, nil)
	})
}

// prefixDifferencesOp is zero if a string starts with a prefix.
type prefixDifferencesOp struct{ Of, Prefix *blob }

func (op *prefixDifferencesOp) evaluate(g *generator) ir.Operand {
	differences := ir.Imm(0)
	for i := range op.Prefix.size() / 8 {
		want := g.word(op.Prefix, i)
		mask := g.op(asm.Mul, g.nonzeroBytes(want), 0xff)
		differences = g.ALU(asm.Or, differences, g.ALU(asm.And, g.ALU(asm.Xor, g.word(op.Of, i), want), mask))
	}
	return differences
}

func findFirst(t *typer, s *blob, args arguments) value { return find(t, "find", s, args) }

func findLast(t *typer, s *blob, args arguments) value { return find(t, "rfind", s, args) }

func find(t *typer, name string, s *blob, args arguments) *scalar {
	got := unpack(t, name, args, "sub", "start?", "end?")
	wanted := wantedIn(t, s, got[0], "what is looked for in a string")
	length := t.blobs.lengthOf(s)
	start := sliceBound(t, got[1], length, literal(0), false)
	within := distance(t, start, sliceBound(t, got[2], length, length, false))
	places := distance(t, t.blobs.lengthOf(wanted), t.ints.alu(natural, asm.Add, within, literal(1)))
	t.spend((s.length + wanted.length) / 16)
	return t.compute(signed(length.signedBits()), &findOp{In: s, Wanted: wanted, Start: start, Places: places, Last: name == "rfind"})
}

// findOp tries some places in a string, from Start on, and gives the first or the last that matches, or -1.
type findOp struct {
	In, Wanted    *blob
	Start, Places *scalar
	Last          bool
}

func (op *findOp) evaluate(g *generator) ir.Operand {
	// The words that are compared reach past the end of the string.
	padded := newBuffer(op.In.size() + op.Wanted.size())
	g.copyBlob(padded, op.In.size(), op.In)
	first, step := op.Start.operand, asm.Add
	if op.Last {
		first, step = g.op(asm.Sub, g.ALU(asm.Add, first, op.Places.operand), 1), asm.Sub
	}
	result, done := g.NewReg(), new(ir.Label)
	g.Loop(op.Places.operand, func(index ir.Operand) {
		at, next := g.ALU(step, first, index), new(ir.Label)
		here := g.Element(padded, g.Clamp(at, op.In.length), 1)
		for i := range op.Wanted.size() / 8 {
			want := g.word(op.Wanted, i)
			mask := g.op(asm.Mul, g.nonzeroBytes(want), 0xff)
			g.Branch(g.ALU(asm.And, g.Load(here.Plus(8*int64(i)), 8), mask), asm.JNE, want, next)
		}
		g.Set(result, at)
		g.Jump(done)
		g.Place(next)
	})
	g.Set(result, ir.Imm(-1))
	g.Place(done)
	return result
}
