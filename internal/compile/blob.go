package compile

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// blobs compares and measures strings, bytes and stacks, a word at a time.
type blobs struct{ *builder }

type blobClass uint8

const (
	text       blobClass = iota // up to length characters, then zeros
	fixedBytes                  // exactly length bytes
	sizedBytes                  // a word that counts them, then up to length bytes
	kernelStack
	userStack
)

type blobShape struct {
	class  blobClass
	length int
}

// size is how much memory the value takes, in whole words.
func (s blobShape) size() int {
	if s.class == sizedBytes {
		return 8 + wholeWords(s.length)
	}
	return wholeWords(s.length)
}

func (s blobShape) union(other blobShape) (blobShape, bool) {
	ok := s == other || s.class == other.class && s.class != fixedBytes
	return blobShape{s.class, max(s.length, other.length)}, ok
}

// blob is a string, bytes or a stack. It is zero from the end of its contents
// to the end of its last word, so equal values are equal memory.
type blob struct {
	blobShape
	address ir.Operand
	literal []byte  // in place of an address, for a constant
	array   *object // the char array that it was read from, for cast and bytes
	members *object // the Go interface that it names the type of
	isComm  bool
	// printed joins the parts of x + y in the script, which escapes only those that came from the kernel.
	printed *formatted
}

func (b *blob) describe() string {
	return [...]string{"a string", fmt.Sprintf("%d bytes", b.length), "bytes", "a kernel stack", "a user stack"}[b.class]
}

// newBlob leaves room for the NUL that the kernel's helpers write after a string.
func newBlob(shape blobShape) *blob {
	size := shape.size()
	if shape.class == text {
		size = shape.length + 1
	}
	return &blob{blobShape: shape, address: newBuffer(size)}
}

func blobOf(v value) (*blob, bool) {
	if s, ok := constantOf[starlark.String](v); ok {
		return &blob{blobShape: blobShape{text, len(s)}, literal: append([]byte{}, s...)}, true
	}
	if b, ok := constantOf[starlark.Bytes](v); ok {
		return &blob{blobShape: blobShape{fixedBytes, len(b)}, literal: append([]byte{}, b...)}, true
	}
	b, ok := v.(*blob)
	return b, ok
}

func shapeOfBlob(v value) (blobShape, bool) {
	if b, ok := blobOf(v); ok {
		return b.blobShape, true
	}
	return blobShape{}, false
}

func (b *blob) isProbeString() bool { return b.class == text && !slices.Contains(b.literal, 0) }

// asBlob is blobOf for a value that is known to be one.
func (bl *blobs) asBlob(v value) *blob {
	b, _ := blobOf(v)
	if b.class == text && !b.isProbeString() {
		bl.refuse("a string in a probe ends at its first NUL; use bytes")
	}
	return b
}

// word gives the i'th word of a blob, and zero past its end.
func (g *generator) word(b *blob, i int) ir.Operand {
	switch {
	case 8*i >= b.size():
		return ir.Imm(0)
	case b.literal == nil:
		return g.Load(b.address.Plus(8*int64(i)), 8)
	}
	var word [8]byte
	copy(word[:], b.literal[8*i:])
	return ir.Imm(int64(binary.LittleEndian.Uint64(word[:])))
}

// copyBlob fills size bytes from src, cutting it short or padding it with zeros.
func (g *generator) copyBlob(dst ir.Operand, size int, src *blob) {
	if src.literal != nil {
		pieces(size, dst.Imm, func(offset int64, width int) {
			g.Store(dst.Plus(offset), width, g.op(asm.RSh, g.word(src, int(offset/8)), offset%8*8))
		})
		return
	}
	n := min(size, src.size())
	g.copy(dst, src.address, n)
	g.zero(dst.Plus(int64(n)), size-n)
}

// firstWord is zero exactly when the blob is empty.
func (bl *blobs) firstWord(b *blob) *scalar {
	if b.class == fixedBytes {
		return literal(int64(b.length))
	}
	return bl.compute(unsigned64, &blobWordOp{Of: b})
}

// blobWordOp is the first word of a blob.
type blobWordOp struct{ Of *blob }

func (op *blobWordOp) evaluate(g *generator) ir.Operand {
	return g.word(op.Of, 0)
}

// blobDifferences is zero if x and y are equal. It fails unless they are
// blobs of one class.
func (bl *blobs) blobDifferences(x, y value) (*scalar, bool) {
	a, ok := shapeOfBlob(x)
	b, bothBlobs := shapeOfBlob(y)
	if _, alike := a.union(b); !ok || !bothBlobs || !alike {
		return nil, false
	}
	left, right := bl.asBlob(x), bl.asBlob(y)
	bl.checkComm(left, right)
	bl.checkComm(right, left)
	words := max(a.size(), b.size()) / 8
	if a.class == text { // the shorter one's NUL settles it
		words = min(a.length, b.length)/8 + 1
	}
	return bl.compute(unsigned64, &differencesOp{X: left, Y: right, Words: words}), true
}

// differencesOp is zero if the first words of two blobs are equal.
type differencesOp struct {
	X, Y  *blob
	Words int
}

func (op *differencesOp) evaluate(g *generator) ir.Operand {
	differences := ir.Imm(0)
	for i := range op.Words {
		differences = g.ALU(asm.Or, differences, g.ALU(asm.Xor, g.word(op.X, i), g.word(op.Y, i)))
	}
	return differences
}

// checkComm refuses to look in a task's name for more than the kernel keeps.
func (bl *blobs) checkComm(s, wanted *blob) {
	if kept := s.length - 1; s.isComm && len(wanted.literal) > kept {
		bl.refuse("the kernel keeps %d bytes of a task's name, so %q never matches; use %q", kept, wanted.literal, wanted.literal[:kept])
	}
}

const lowBitOfEachByte = 0x0101010101010101

// nonzeroBytes has a one in each byte in which word is not zero.
func (g *generator) nonzeroBytes(word ir.Operand) ir.Operand {
	const lowSeven = 0x7f * lowBitOfEachByte
	carried := g.op(asm.Add, g.op(asm.And, word, lowSeven), lowSeven)
	return g.op(asm.And, g.op(asm.RSh, g.ALU(asm.Or, carried, word), 7), lowBitOfEachByte)
}

func (bl *blobs) lengthOf(b *blob) *scalar {
	typ := literal(int64(b.length)).scalarType
	switch {
	case b.class == fixedBytes, b.literal != nil:
		return literal(int64(b.length))
	case b.class == sizedBytes:
		return bl.compute(typ, &blobWordOp{Of: b})
	case b.class != text:
		bl.refuse("a probe cannot look inside a stack; use it as a key or emit it")
	}
	return bl.compute(typ, &stringLengthOp{Of: b})
}

// stringLengthOp counts the bytes of a string that are not zero.
type stringLengthOp struct{ Of *blob }

func (op *stringLengthOp) evaluate(g *generator) ir.Operand {
	length := ir.Imm(0)
	for i := range op.Of.size() / 8 {
		inWord := g.op(asm.RSh, g.op(asm.Mul, g.nonzeroBytes(g.word(op.Of, i)), lowBitOfEachByte), 56)
		length = g.ALU(asm.Add, length, inWord)
	}
	return length
}

func (b *blob) attribute(t *typer, name string) value {
	code := stringMethods[name]
	if b.members != nil && code == nil {
		return b.members.attribute(t, name)
	}
	if b.class != text || code == nil {
		return t.noAttribute(b.describe(), name, slices.Sorted(maps.Keys(stringMethods))...)
	}
	return method(func(t *typer, args arguments) value { return code(t, b, args) })
}

// index gives one character of a string, or one of some bytes as an int.
func (b *blob) index(t *typer, key value) value {
	if b.class == text {
		return substring(t, b, t.ints.positionBelow(t.ints.integer(key, "an index"), t.blobs.lengthOf(b)), literal(1), 1)
	}
	if b.class != fixedBytes {
		t.refuse("%s cannot be indexed in a probe; bytes(pointer, n) with a constant n can", b.describe())
	}
	return t.memory.view(b, byteArray(b.length)).index(t, key)
}

// pick gives the bytes at some constant indexes of a fixed number of them.
func (bl *blobs) pick(b *blob, indexes []value) value {
	if len(indexes) == 0 {
		return &constant{starlark.Bytes("")}
	}
	op := &pickBytesOp{Into: newBlob(blobShape{fixedBytes, len(indexes)}), From: b}
	for _, index := range indexes {
		number, _ := constantOf[starlark.Int](index)
		offset, _ := number.Int64()
		op.offsets = append(op.offsets, offset)
	}
	bl.emit(op)
	return op.Into
}

// pickBytesOp copies some bytes of one blob to another.
type pickBytesOp struct {
	Into, From *blob
	offsets    []int64
}

func (op *pickBytesOp) generate(g *generator) {
	g.zero(op.Into.address, op.Into.size())
	for i, offset := range op.offsets {
		g.Store(op.Into.address.Plus(int64(i)), 1, g.op(asm.RSh, g.word(op.From, int(offset/8)), offset%8*8))
	}
}
