package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// comparer turns truth, equality and searches among constants into jumps.
type comparer struct {
	*builder
	constants *constants
	ints      *ints
	blobs     *blobs
	memory    *memory
	unifier   *unifier
}

var yesValue, noValue = &constant{starlark.True}, &constant{starlark.False}

// comparisons gives the unsigned and the signed jump of each operator.
var comparisons = map[syntax.Token]struct{ unsigned, signed asm.JumpOp }{
	syntax.EQL: {asm.JEq, asm.JEq}, syntax.NEQ: {asm.JNE, asm.JNE},
	syntax.LT: {asm.JLT, asm.JSLT}, syntax.LE: {asm.JLE, asm.JSLE},
	syntax.GT: {asm.JGT, asm.JSGT}, syntax.GE: {asm.JGE, asm.JSGE},
}

func isComparison(op syntax.Token) bool {
	_, ok := comparisons[op]
	return ok || op == syntax.IN || op == syntax.NOT_IN
}

func (c *comparer) truth(v value, yes, no *joinBlock) {
	switch v := v.(type) {
	case *constant:
		c.decide(bool(v.Truth()), yes, no)
	case *scalar:
		if v.argument {
			c.jumpIf(compareInts(syntax.EQL, v, literal(0)), no)
		}
		c.split(is(v, asm.JNE, 0), yes, no) // as it is, so that the verifier sees a check for NULL
	case *blob:
		c.split(is(c.blobs.firstWord(v), asm.JNE, 0), yes, no)
	case *tuple:
		c.decide(len(v.items) > 0, yes, no)
	case *closure, *function:
		c.jump(yes, nil)
	default:
		c.refuse("%s is neither true nor false in a probe; test a member, or whether a key is in a map", v.describe())
	}
}

// comparison is a test of two ints by value, even of a negative one with a huge one.
type comparison struct {
	op   syntax.Token
	x, y *scalar
}

func compareInts(op syntax.Token, x, y *scalar) test { return comparison{op, x, y} }

func (c comparison) branch(g *generator, label *ir.Label) {
	op, x, y := c.op, c.x, c.y
	a, b := g.number(x), g.number(y)
	if !x.huge() && !y.huge() {
		g.Branch(a, comparisons[op].signed, b, label)
		return
	}
	skip := new(ir.Label)
	whenNegative := func(n ir.Operand, holds bool) {
		if holds {
			g.Branch(n, asm.JSLT, ir.Imm(0), label)
		} else {
			g.Branch(n, asm.JSLT, ir.Imm(0), skip)
		}
	}
	if x.signed {
		whenNegative(a, op == syntax.LT || op == syntax.LE)
	} else if y.signed {
		whenNegative(b, op == syntax.GT || op == syntax.GE)
	}
	g.Branch(a, comparisons[op].unsigned, b, label)
	g.Place(skip)
}

// pickBy gives yes if the test holds, and otherwise no.
func (g *generator) pickBy(holds test, yes, no ir.Operand) ir.Operand {
	result, held, done := g.NewReg(), new(ir.Label), new(ir.Label)
	holds.branch(g, held)
	g.Set(result, no)
	g.Jump(done)
	g.Place(held)
	g.Set(result, yes)
	g.Place(done)
	return result
}

// equal refuses to compare values that can never be equal, where Starlark
// would say False: in a probe that is a filter that silently matches nothing.
func (c *comparer) equal(x, y value, yes, no *joinBlock) {
	if !c.reachable() {
		return
	}
	if allConstant(x, y) {
		equal, err := starlark.Equal(x.(*constant).Value, y.(*constant).Value)
		c.check(err)
		c.decide(equal, yes, no)
		return
	}
	if same(x, none) {
		x, y = y, x
	}
	if same(y, none) && c.unifier.zeroForNone[x] {
		c.refuse("in a probe, get and pop give zero for a missing key, never None; test `key in m`, or write `if not x:`")
	}
	a, isScalar := c.ints.asScalar(x)
	if same(y, none) && (!isScalar || a.pointee == nil) {
		c.jump(no, nil) // as for a parameter whose default is None
		return
	}
	if b, ok := c.ints.asScalar(y); ok && isScalar && a.boolean == b.boolean {
		if a.literal {
			a, b = b, a
		}
		if b.literal && b.operand.Imm == 0 {
			c.truth(a, no, yes)
		} else {
			c.split(compareInts(syntax.EQL, a, b), yes, no)
		}
		return
	}
	first, second := c.contents(x), c.contents(y)
	if differences, ok := c.blobs.blobDifferences(first, second); ok {
		c.split(is(differences, asm.JEq, 0), yes, no)
		return
	}
	left, alike := c.constants.asTuple(first)
	var right []value
	if alike {
		right, alike = c.constants.itemsLike(left, second)
	}
	if !alike {
		c.refuse("%s is never equal to %s; %s", x.describe(), y.describe(), equalityAdvice(x, y))
	}
	for i := range left.items {
		var next joinBlock
		c.equal(left.items[i], right[i], &next, no)
		c.enter(&next)
	}
	c.jump(yes, nil)
}

// contents reads a struct or an array as the script sees it, so that padding and
// what follows a NUL do not count. It leaves any other value as it is.
func (c *comparer) contents(v value) value {
	o, ok := v.(*object)
	if !ok {
		return v
	}
	array, isArray := btf.UnderlyingType(o.typ).(*btf.Array)
	members, err := btfbuilder.Members(o.typ)
	if !isArray && err != nil {
		return v
	}
	if isArray && (array.Nelems == 0 || o.extent != nil) {
		c.refuse("the length of %s is not known; compare its elements, or read it with str() or bytes()", o.describe())
	}
	o = c.memory.pin(o)
	if shape, ok := blobShapeOf(o.typ); ok && shape.class == text {
		return c.memory.readString(o.place, shape.length, false)
	} else if ok && shape.class == fixedBytes {
		b := newBlob(shape)
		c.emit(&readBytesOp{Into: b, From: o.place})
		return b
	}
	if !o.local { // one read, in place of one for each part
		own := c.memory.newObject(o.typ)
		c.memory.copyObject(own.place, o)
		o = own
	}
	parts := new(tuple)
	add := func(part *object) {
		c.spend(1)
		if c.sizeof(part.typ) == 0 {
			parts.items = append(parts.items, none)
		} else {
			parts.items = append(parts.items, c.memory.load(part, false))
		}
	}
	for _, member := range members {
		parts.names = append(parts.names, member.Name)
		add(o.at(member))
	}
	for i := int64(0); isArray && i < int64(array.Nelems); i++ {
		add(o.part(c.memory, literal(i)))
	}
	return parts
}

func equalityAdvice(x, y value) string {
	s, isScalar := x.(*scalar)
	_, isString := constantOf[starlark.String](y)
	switch {
	case isScalar && isString && s.huge():
		return "read the string with str(pointer)"
	case isScalar && isString:
		return "a char is an int, so compare it with ord()"
	case isScalar && (s.boolean || s.pointee != nil):
		return "test it on its own, as in `if x:` or `if not x:`"
	}
	return "compare values of one type"
}

// inRange tests for membership in a constant range of two items or more.
func (c *comparer) inRange(x *scalar, r starlark.Indexable, yes, no *joinBlock) {
	item := func(i int) *scalar { return c.ints.integer(&constant{r.Index(i)}, "a range") }
	low, high, stride := item(0), item(r.Len()-1), item(1).operand.Imm-item(0).operand.Imm
	if high.operand.Imm < low.operand.Imm {
		low, high, stride = high, low, -stride
	}
	c.jumpIf(compareInts(syntax.LT, x, low), no)
	c.jumpIf(compareInts(syntax.GT, x, high), no)
	c.split(is(c.ints.alu(unsigned64, asm.Mod, c.ints.alu(unsigned64, asm.Sub, x, low), literal(stride)), asm.JEq, 0), yes, no)
}

// maxChoices bounds a constant that is searched at run time, entry by entry.
const maxChoices = 1024

// search gives the value that goes with the first key equal to wanted.
func (c *comparer) search(wanted value, keys, values []value, otherwise func() value) value {
	if len(keys) > maxChoices {
		c.refuse("a probe searches at most %d constants, and this has %d; put them in a maps.hash()", maxChoices, len(keys))
	}
	var done joinBlock
	for i, key := range keys {
		var found, next joinBlock
		c.equal(wanted, key, &found, &next)
		c.enter(&found)
		c.jump(&done, values[i])
		c.enter(&next)
	}
	if c.reachable() {
		c.jump(&done, otherwise())
	}
	return c.enter(&done)
}

func (c *comparer) searchDict(dict *starlark.Dict, key value, otherwise func(values []value) value) value {
	var keys, values []value
	for k, v := range dict.Entries() {
		keys, values = append(keys, c.constants.capture(k)), append(values, c.constants.capture(v))
	}
	return c.search(key, keys, values, func() value { return otherwise(values) })
}

func (c *comparer) itemAt(items []value, key value) value {
	position := c.ints.position(key, len(items))
	if position.literal {
		return items[position.operand.Imm]
	}
	keys := make([]value, len(items)-1)
	for i := range keys {
		keys[i] = literal(int64(i))
	}
	return c.search(position, keys, items, func() value { return items[len(keys)] })
}

// firstThatIs goes to found if any item has the given truth.
func (c *comparer) firstThatIs(truth bool, items []value, found, notFound *joinBlock) {
	for _, item := range items {
		var next joinBlock
		if truth {
			c.truth(item, found, &next)
		} else {
			c.truth(item, &next, found)
		}
		c.enter(&next)
	}
	c.jump(notFound, nil)
}
