package compile

import (
	"fmt"
	"math"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// Positions in strings are worked out without branches, each of which would double the verifier's paths.

func omitted(v value) bool { return v == nil || same(v, none) }

// sliceBound turns a bound of a slice into a position from 0 to length, or
// from -1 to length - 1 if the slice runs backwards.
func sliceBound(t *typer, bound value, length, otherwise *scalar, backwards bool) *scalar {
	if omitted(bound) {
		return otherwise
	}
	return t.compute(signed64, &sliceBoundOp{Bound: t.ints.integer(bound, "a position in a string"), Length: length, Backwards: backwards})
}

// sliceBoundOp counts a negative bound from the end, and brings any within the string.
type sliceBoundOp struct {
	Bound, Length *scalar
	Backwards     bool
}

func (op *sliceBoundOp) evaluate(g *generator) ir.Operand {
	at, last := g.number(op.Bound), op.Length.operand
	switch {
	case op.Bound.huge():
		at = g.op(asm.And, g.ALU(asm.Or, at, g.op(asm.ArSh, at, 63)), math.MaxInt64)
	case op.Bound.signed:
		at = g.ALU(asm.Add, at, g.ALU(asm.And, g.op(asm.ArSh, at, 63), last))
	}
	if op.Backwards {
		at, last = g.ALU(asm.Or, at, g.op(asm.ArSh, at, 63)), g.op(asm.Sub, last, 1)
	} else {
		at = g.orZero(at)
	}
	spare := g.ALU(asm.Sub, last, at)
	return g.ALU(asm.Add, at, g.ALU(asm.And, spare, g.op(asm.ArSh, spare, 63)))
}

// orZero is max(n, 0).
func (g *generator) orZero(n ir.Operand) ir.Operand {
	return g.ALU(asm.And, n, g.op(asm.Xor, g.op(asm.ArSh, n, 63), -1))
}

func distance(t *typer, from, to *scalar) *scalar {
	return t.compute(natural, &distanceOp{From: from, To: to})
}

// distanceOp is how far one position lies after another, or zero if it does not.
type distanceOp struct{ From, To *scalar }

func (op *distanceOp) evaluate(g *generator) ir.Operand {
	return g.orZero(g.ALU(asm.Sub, g.number(op.To), g.number(op.From)))
}

// constantBound gives a bound that is known now, as far as it matters to a string.
func constantBound(t *typer, bound value) (n int, ok bool) {
	s, ok := t.ints.asScalar(bound)
	if !ok || !s.literal || s.huge() {
		return 0, false
	}
	return int(max(min(s.operand.Imm, math.MaxInt32), math.MinInt32)), true
}

// sliceRoom is the most characters that s[low:high] can have, so that a short slice makes a short key.
func sliceRoom(t *typer, s *blob, low, high value) int {
	start, knowsStart := constantBound(t, low)
	end, knowsEnd := constantBound(t, high)
	room := s.length
	if knowsEnd && end >= 0 {
		room = min(room, end)
	}
	switch {
	case knowsStart && start < 0:
		return min(room, -start)
	case knowsStart:
		return max(room-start, 0)
	}
	return room
}

// endsWithin reports whether [low:high] depends on only the first n characters of a string.
func endsWithin(t *typer, low, high value, n int) bool {
	start, isInt := t.ints.asScalar(low)
	end, knowsEnd := constantBound(t, high)
	return (omitted(low) || isInt && !start.signed) && knowsEnd && end >= 0 && end <= n
}

// sliceString is s[low:high:step].
func sliceString(t *typer, s *blob, low, high, step value) *blob {
	stride := 1
	if !omitted(step) {
		t.ints.integer(step, "the step of a slice")
		if stride, _ = constantBound(t, step); stride == 0 {
			t.refuse("the step of a slice must be a constant other than 0")
		}
	}
	length, room := t.blobs.lengthOf(s), s.length
	var start, covered *scalar
	if stride > 0 {
		start, room = sliceBound(t, low, length, literal(0), false), sliceRoom(t, s, low, high)
		covered = distance(t, start, sliceBound(t, high, length, length, false))
	} else {
		start = sliceBound(t, low, length, t.ints.alu(signed64, asm.Sub, length, literal(1)), true)
		covered = distance(t, sliceBound(t, high, length, literal(-1), true), start)
	}
	if stride == 1 {
		return substring(t, s, start, covered, room)
	}
	gap := max(stride, -stride)
	count := t.ints.alu(natural, asm.Div, t.ints.alu(natural, asm.Add, covered, literal(int64(gap-1))), literal(int64(gap)))
	result := newBlob(blobShape{text, max((room+gap-1)/gap, 1)})
	t.spend(room / 64)
	t.emit(&strideOp{Into: result, From: inMemory(t, s), Start: start, Count: count, Step: stride})
	return result
}

// strideOp makes a string of Count characters that lie Step apart.
type strideOp struct {
	Into, From   *blob
	Start, Count *scalar
	Step         int
}

func (op *strideOp) generate(g *generator) {
	g.zero(op.Into.address, wholeWords(op.Into.length+1))
	g.Loop(op.Count.operand, func(index ir.Operand) {
		at := g.ALU(asm.Add, op.Start.operand, g.op(asm.Mul, index, int64(op.Step)))
		char := g.Load(g.Element(op.From.address, g.Clamp(at, op.From.length), 1), 1)
		g.Store(g.Element(op.Into.address, g.Clamp(index, op.Into.length), 1), 1, char)
	})
}

// inMemory gives a constant string an address.
func inMemory(t *typer, s *blob) *blob {
	if s.literal == nil {
		return s
	}
	own := newBlob(s.blobShape)
	t.spend(s.length / 64)
	t.emit(&copyBlobOp{To: localPlace(own.address), Size: wholeWords(s.length + 1), From: s})
	return own
}

// substring copies count characters of s from start on. There are at most room of them.
func substring(t *typer, s *blob, start, count *scalar, room int) *blob {
	from := localPlace(inMemory(t, s).address)
	from.indexes, from.extent = []subscript{{start, s.length + 1, 1}}, count
	return t.memory.readString(from, max(room, 1), false)
}

// concatenate is x + y. It fails unless both are strings that the probe can hold.
func concatenate(t *typer, x, y value) (*blob, bool) {
	left, isBlob := blobOf(x)
	right, bothBlobs := blobOf(y)
	if !isBlob || !bothBlobs || !left.isProbeString() || !right.isProbeString() {
		return nil, false
	}
	length := left.length + right.length
	// Right is written in whole words, wherever left ends.
	result := &blob{blobShape: blobShape{text, min(length, maxString)}, address: newBuffer(left.size() + right.size() + 8)}
	t.spend(length / 64)
	t.emit(&concatenateOp{Into: result, X: left, Y: right})
	return result, true
}

// concatenateOp joins two strings. It leaves no code if the result is only printed.
type concatenateOp struct{ Into, X, Y *blob }

func (op *concatenateOp) generate(g *generator) {
	to := op.Into.address
	g.Fill(to.Buffer, func() {
		g.copyBlob(to, wholeWords(op.X.length+op.Y.length+1), op.X)
		end := g.Element(to, g.Clamp((&stringLengthOp{Of: op.X}).evaluate(g), op.X.length), 1)
		for i := range op.Y.size() / 8 {
			g.Store(end.Plus(8*int64(i)), 8, g.word(op.Y, i))
		}
		if op.X.length+op.Y.length > maxString {
			g.expect(g.Load(to.Plus(maxString), 1), asm.JEq, ir.Imm(0), fmt.Sprintf("a string was truncated to %d bytes, the most that + gives", maxString))
			g.Store(to.Plus(maxString), 8, ir.Imm(0))
		}
	})
}
