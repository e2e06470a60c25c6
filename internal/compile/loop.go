package compile

import (
	"fmt"
	"maps"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

const (
	// maxUnrolled is how many copies of a statement constant ranges may make
	// before one becomes a loop in the kernel.
	maxUnrolled = 64
	// maxLoopDepth keeps within the kernel's eight call frames.
	maxLoopDepth = 6
)

type loopTargets struct {
	next  *point
	done  point
	depth int // of loops that run in the kernel
}

// span is a range whose bounds are known only at run time.
type span struct {
	start, count *scalar
	step         int64
	item         scalarType
}

func (s *span) describe() string { return "a range with run-time bounds" }

func builtinRange(t *typer, args arguments) value {
	if len(args.positional) == 1 {
		args.positional = []value{literal(0), args.positional[0]}
	}
	got := t.unpack("range", args, "start", "stop", "step?")
	start, stop, step := t.integer(got[0], "the start of a range"), t.integer(got[1], "the end of a range"), literal(1)
	if got[2] != nil {
		step = t.integer(got[2], "the step of a range")
	}
	if !step.literal || step.operand.Imm == 0 || step.huge() {
		t.refuse("the step of a range must be a constant other than 0; multiply the loop's variable instead")
	}
	result := &span{start: start, step: step.operand.Imm, item: start.union(stop.scalarType)}
	low, high, stride := start, stop, result.step
	if stride < 0 {
		low, high, stride = stop, start, -stride
	} else if !start.signed {
		result.item = unsigned(max(start.bits, stop.bits))
	}
	less := compareInts(syntax.LT, low, high)
	result.count = t.compute(unsigned64, func(g *generator) ir.Operand {
		if low.signed && high.huge() {
			g.expect(g.number(high), asm.JSGE, ir.Imm(0), "a range overflowed 64 bits, as one bound was signed and the other 2^63 or more; cast() both to one type")
		}
		last := g.op(asm.Sub, g.ALU(asm.Sub, g.number(high), g.number(low)), 1)
		return g.pickBy(less, g.op(asm.Add, g.op(asm.Div, last, stride), 1), ir.Imm(0))
	})
	return result
}

func (t *typer) forLoop(s *syntax.ForStmt) {
	sequence := t.eval(s.X)
	t.moveTo(s.For)
	outer, unrolled := t.loop, t.unrolled
	defer func() { t.loop, t.unrolled = outer, unrolled }()
	t.loop = &loopTargets{}
	if outer != nil {
		t.loop.depth = outer.depth
	}
	if r, ok := constantOf[starlark.Indexable](sequence); ok && r.Type() == "range" && r.Len() > max(1, maxUnrolled/unrolled) {
		sequence = t.constantSpan(r)
	}
	if r, ok := sequence.(*span); ok {
		t.kernelLoop(s, r)
		return
	}
	items := t.elements(sequence)
	t.unrolled *= max(len(items), 1)
	for _, item := range items {
		if t.reachable() {
			t.turn(s, item)
		}
	}
	t.fallInto(&t.loop.done, nil)
}

func (t *typer) constantSpan(r starlark.Indexable) *span {
	item := func(i int) *scalar { return t.integer(&constant{r.Index(i)}, "a range") }
	if r.Len() > ir.MaxLoop {
		t.refuse("the kernel gives one loop at most %d turns; nest two loops", ir.MaxLoop)
	}
	first, last := item(0), item(r.Len()-1)
	return &span{first, literal(int64(r.Len())), item(1).operand.Imm - first.operand.Imm, first.union(last.scalarType)}
}

func (t *typer) turn(s *syntax.ForStmt, item value) {
	next := new(point)
	t.loop.next = next
	t.bind(s.Vars, item)
	t.block(s.Body)
	t.fallInto(next, nil)
}

// carried is a variable that a loop changes.
type carried struct {
	variable
	assigned syntax.Position // last, in the loop
	initial  value
	storage  value
	problem  error // why it cannot be read from one turn to the next
}

// unreadable is a variable that has no one type.
type unreadable struct{ problem error }

func (u *unreadable) describe() string     { return "a variable" }
func (u *unreadable) resolve(*typer) value { panic(refusal{u.problem}) }

// kernelLoop types a loop's body again until its variables' types hold for
// every turn.
func (t *typer) kernelLoop(s *syntax.ForStmt, r *span) {
	if t.loop.depth++; t.loop.depth > maxLoopDepth {
		t.refuse("loops with run-time bounds nest at most %d deep", maxLoopDepth)
	}
	changed := t.carriedBy(s)
	before, returns := t.variables, len(t.frame.done.edges)
	index := &scalar{scalarType: natural}
	var body []step
	for settled := false; !settled; {
		body, t.loop.done.edges, t.frame.done.edges = nil, nil, t.frame.done.edges[:returns]
		t.variables = maps.Clone(before)
		t.moveTo(s.For)
		t.collect(&body, func() {
			t.readCarried(changed)
			t.turn(s, t.compute(r.item, func(g *generator) ir.Operand {
				return g.ALU(asm.Add, g.op(asm.Mul, index.operand, r.step), g.number(r.start))
			}))
			settled = t.writeCarried(changed)
		})
	}
	t.moveTo(s.For)
	for _, c := range changed {
		if c.problem == nil {
			t.assign(c.storage, c.initial)
		}
	}
	t.then(func(g *generator) {
		most := ir.Imm(ir.MaxLoop)
		g.Loop(g.pick(r.count.operand, asm.JLE, most, r.count.operand, most), func(turn ir.Operand) {
			index.operand = turn
			g.run(body)
		})
		g.require(r.count.operand, asm.JLE, most, fmt.Sprintf("a loop reached the kernel's limit of %d turns", ir.MaxLoop))
	})
	t.variables = before
	t.readCarried(changed)
	t.fallInto(&t.loop.done, nil)
}

// carriedBy finds the variables that a loop assigns.
func (t *typer) carriedBy(s *syntax.ForStmt) []*carried {
	var found []*carried
	seen := map[variable]*carried{}
	bound := func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.IndexExpr, *syntax.DotExpr:
			return false
		case *syntax.Ident:
			v := variable{t.frame, node.Binding.(*resolve.Binding).First}
			if seen[v] == nil {
				t.moveTo(node.NamePos)
				seen[v] = t.carry(v)
				found = append(found, seen[v])
			}
			seen[v].assigned = node.NamePos
		}
		return true
	}
	syntax.Walk(s, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.AssignStmt:
			syntax.Walk(node.LHS, bound)
		case *syntax.ForStmt:
			syntax.Walk(node.Vars, bound)
		case *syntax.DefStmt:
			bound(node.Name)
			return false
		}
		return true
	})
	return found
}

func (t *typer) carry(v variable) *carried {
	c := &carried{variable: v}
	c.problem = t.attempt(func() {
		if t.variables[v] == nil {
			t.refuse("%s is read where the loop may not have assigned it; give it a value before the loop", v.name.Name)
		}
		if c.initial = t.force(t.variables[v]); same(c.initial, none) {
			t.refuse(`%s is None before the loop, but a value in a probe has one type; use 0 or "" in place of None`, v.name.Name)
		}
		c.storage = widen(t.storageFor(v.name.Name, []value{c.initial}))
	})
	return c
}

// readCarried copies each variable from its storage, so that a turn can write
// the storage while it still needs the old values.
func (t *typer) readCarried(changed []*carried) {
	for _, c := range changed {
		if c.problem != nil {
			t.variables[c.variable] = &unreadable{c.problem}
			continue
		}
		t.variables[c.variable] = t.storageFor(c.name.Name, []value{c.storage})
		t.assign(t.variables[c.variable], c.storage)
	}
}

// writeCarried ends a turn. It reports whether every value fitted its storage,
// and widens the storage if not.
func (t *typer) writeCarried(changed []*carried) (settled bool) {
	settled = true
	for _, c := range changed {
		if c.problem != nil || !t.reachable() {
			continue
		}
		var next, wider value
		t.moveTo(c.assigned)
		c.problem = t.attempt(func() {
			next = t.force(t.variables[c.variable])
			wider = widen(t.storageFor(c.name.Name, []value{c.storage, next}))
		})
		if c.problem == nil && sameStorage(c.storage, wider) {
			t.assign(c.storage, next)
		} else {
			c.storage, settled = wider, false
		}
	}
	return settled
}
