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
	next  *joinBlock
	done  joinBlock
	depth int // of loops that run in the kernel
}

func (w *walker) forLoop(s *syntax.ForStmt) {
	sequence := w.eval(s.X)
	w.moveTo(s.For)
	outer, unrolled := w.loop, w.unrolled
	defer func() { w.loop, w.unrolled = outer, unrolled }()
	w.loop = &loopTargets{}
	if outer != nil {
		w.loop.depth = outer.depth
	}
	if r, ok := constantOf[starlark.Indexable](sequence); ok && r.Type() == "range" && r.Len() > max(1, maxUnrolled/unrolled) {
		sequence = w.constantSpan(r)
	}
	if r, ok := sequence.(*span); ok {
		w.rangeLoop(s, r)
		return
	}
	if view, ok := viewOf(sequence); ok {
		w.mapLoop(s, view)
		return
	}
	items := w.constants.elements(sequence)
	w.unrolled *= max(len(items), 1)
	for _, item := range items {
		if w.reachable() {
			w.iteration(s, item)
		}
	}
	w.fallInto(&w.loop.done, nil)
}

func (w *walker) constantSpan(r starlark.Indexable) *span {
	item := func(i int) *scalar { return w.ints.integer(&constant{r.Index(i)}, "a range") }
	if r.Len() > ir.MaxLoop {
		w.refuse("the kernel gives one loop at most %d iterations; nest two loops", ir.MaxLoop)
	}
	first, last := item(0), item(r.Len()-1)
	return &span{first, literal(int64(r.Len())), item(1).operand.Imm - first.operand.Imm, first.union(last.scalarType)}
}

func (w *walker) iteration(s *syntax.ForStmt, item value) {
	next := new(joinBlock)
	w.loop.next = next
	w.bind(s.Vars, item)
	w.block(s.Body)
	w.fallInto(next, nil)
}

// carried is a variable that a loop changes.
type carried struct {
	variable
	assigned syntax.Position // last, in the loop
	initial  value
	storage  value
	grown    bool  // its storage has been widened
	problem  error // why it cannot be read from one iteration to the next
}

// unreadable is a variable that has no one type.
type unreadable struct{ problem error }

func (u *unreadable) describe() string     { return "a variable" }
func (u *unreadable) resolve(*typer) value { panic(refusal{u.problem}) }

func (w *walker) rangeLoop(s *syntax.ForStmt, r *span) {
	index := &scalar{scalarType: natural}
	w.kernelLoop(s, func() value { return w.compute(r.item, &rangeItemOp{Start: r.start, Index: index, Step: r.step}) },
		func(body []step) operation { return &loopOp{Index: index, Count: r.count, Body: body} })
}

func (w *walker) mapLoop(s *syntax.ForStmt, view *mapView) {
	key, content := view.entry(w.typer)
	outer := w.iterated
	defer func() { w.iterated = outer }()
	w.iterated = append(outer, view.owner.Map)
	w.kernelLoop(s, func() value { return view.item(w.typer, key, content) },
		func(body []step) operation {
			return &forEachOp{Map: view.owner, Key: key.base, Value: content.base, Body: body}
		})
}

// kernelLoop types a loop's body again until its variables' types hold for
// every iteration.
func (w *walker) kernelLoop(s *syntax.ForStmt, item func() value, loop func(body []step) operation) {
	w.loop.depth++
	if w.loop.depth > maxLoopDepth {
		w.refuse("loops with run-time bounds nest at most %d deep", maxLoopDepth)
	}
	changed := w.carriedBy(s)
	before, returns := w.variables, len(w.frame.done.edges)
	var body []step
	for settled := false; !settled; {
		body, w.loop.done.edges, w.frame.done.edges = nil, nil, w.frame.done.edges[:returns]
		w.variables = maps.Clone(before)
		w.moveTo(s.For)
		w.collect(&body, func() {
			w.readCarried(changed)
			w.iteration(s, item())
			settled = w.writeCarried(changed)
		})
	}
	w.moveTo(s.For)
	for _, c := range changed {
		if c.problem == nil {
			w.unifier.assign(c.storage, c.initial)
		}
	}
	w.emit(loop(body))
	w.variables = before
	w.readCarried(changed)
	w.fallInto(&w.loop.done, nil)
}

// loopOp runs its body Count times, as a callback of bpf_loop.
type loopOp struct {
	Index, Count *scalar
	Body         []step
}

func (op *loopOp) generate(g *generator) {
	most := ir.Imm(ir.MaxLoop)
	g.Loop(g.pick(op.Count.operand, asm.JLE, most, op.Count.operand, most), func(index ir.Operand) {
		op.Index.operand = index
		g.run(op.Body)
	})
	g.require(op.Count.operand, asm.JLE, most, fmt.Sprintf("a loop reached the kernel's limit of %d iterations", ir.MaxLoop))
}

// carriedBy finds the variables that a loop assigns.
func (w *walker) carriedBy(s *syntax.ForStmt) []*carried {
	var found []*carried
	seen := map[variable]*carried{}
	bound := func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.IndexExpr, *syntax.DotExpr:
			return false
		case *syntax.Ident:
			v := variable{w.frame, node.Binding.(*resolve.Binding).First}
			if seen[v] == nil {
				w.moveTo(node.NamePos)
				seen[v] = w.carry(v)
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

func (w *walker) carry(v variable) *carried {
	c := &carried{variable: v}
	c.problem = w.attempt(func() {
		if w.variables[v] == nil {
			w.refuse("%s is read where the loop may not have assigned it; give it a value before the loop", v.name.Name)
		}
		c.initial = w.force(w.variables[v])
		if same(c.initial, none) {
			w.refuse(`%s is None before the loop, but a value in a probe has one type; use 0 or "" in place of None`, v.name.Name)
		}
		c.storage = widen(w.unifier.storageFor(v.name.Name, []value{c.initial}))
	})
	return c
}

// readCarried copies each variable from its storage, so that an iteration can write
// the storage while it still needs the old values.
func (w *walker) readCarried(changed []*carried) {
	for _, c := range changed {
		if c.problem != nil {
			w.variables[c.variable] = &unreadable{c.problem}
			continue
		}
		w.variables[c.variable] = w.unifier.storageFor(c.name.Name, []value{c.storage})
		w.unifier.assign(w.variables[c.variable], c.storage)
	}
}

// writeCarried ends an iteration. It reports whether every value fitted its storage,
// and widens the storage if not.
func (w *walker) writeCarried(changed []*carried) (settled bool) {
	settled = true
	for _, c := range changed {
		if c.problem != nil || !w.reachable() {
			continue
		}
		var next, wider value
		w.moveTo(c.assigned)
		c.problem = w.attempt(func() {
			next = w.force(w.variables[c.variable])
			wider = widen(w.unifier.storageFor(c.name.Name, []value{c.storage, next}))
		})
		if c.problem == nil && sameStorage(c.storage, wider) {
			w.unifier.assign(c.storage, next)
		} else {
			if c.grown {
				wider = lengthen(c.storage, wider)
			}
			c.storage, c.grown, settled = wider, true, false
		}
	}
	return settled
}
