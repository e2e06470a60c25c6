package compile

import (
	"math"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// walker types the syntax tree of a probe and of the functions that it calls.
type walker struct {
	*typer
	globals  map[*starlark.Function]starlark.StringDict
	frame    *frame
	loop     *loopTargets
	unrolled int // how many copies of the present statement there will be
}

func newWalker(t *typer) *walker {
	return &walker{typer: t, globals: map[*starlark.Function]starlark.StringDict{}, unrolled: 1}
}

// probe types the function that the kernel calls.
func (w *walker) probe(fn *starlark.Function) {
	w.moveTo(fn.Position())
	var args arguments
	if fn.NumParams() > 0 {
		args.positional = []value{&context{}}
	}
	if w.target.Kind().IsIterator() {
		beginElement(w.typer)
	}
	result := w.inline(w.scriptClosure(fn), args)
	if w.target.Kind().Result() != hook.ResultIgnored {
		s, _ := w.ints.asScalar(w.force(w.asResult(result, map[*phi]value{})))
		if w.target.Kind().Result() == hook.ResultIsErrno {
			w.emit(&returnErrnoOp{X: s})
		} else {
			w.emit(&returnOp{X: s})
		}
	}
}

// asResult gives the bits of each path's result, and the neutral one for what is not
// a number, so that some paths may return an int and others None.
func (w *walker) asResult(result value, seen map[*phi]value) value {
	if m, ok := result.(*phi); ok {
		if seen[m] == nil {
			results := map[*edge]value{}
			for _, e := range m.edges {
				w.collect(&e.moves, func() { results[e] = w.asResult(m.of(e), seen) })
			}
			seen[m] = &phi{name: m.name, edges: m.edges, of: func(e *edge) value { return results[e] }}
		}
		return seen[m]
	}
	if result == nil {
		return nil
	}
	if w.target.Kind().Result() == hook.ResultIsErrno {
		return asErrno(w.typer, w.force(result))
	}
	if s, ok := w.ints.asScalar(w.force(result)); ok {
		if w.target.Kind().Result() == hook.ResultCutTo32Bits && !signed(32).holds(s.scalarType) {
			w.emit(&keepWideResultOp{X: s})
		}
		return w.compute(signed64, &numberOp{X: s})
	}
	return literal(int64(w.target.Kind().NeutralResult()))
}

// keepWideResultOp stores a result that the kernel would cut, for program.run to find.
type keepWideResultOp struct{ X *scalar }

func (op *keepWideResultOp) generate(g *generator) {
	result := g.wordOf(op.X)
	biased, span := result.Operand, int64(math.MaxInt32)
	if result.signed {
		biased, span = g.op(asm.Sub, biased, math.MinInt32), math.MaxUint32
	}
	g.Unless(biased, asm.JLE, ir.Imm(span), func() {
		kept := ir.MapValue(g.kernel.WideResult())
		g.Store(kept, 8, result.Operand)
		g.Store(kept.Plus(8), 8, g.highWord(result))
	})
}

func (w *walker) lookup(id *syntax.Ident) value {
	binding, fn := id.Binding.(*resolve.Binding), w.frame.script
	var found starlark.Value
	switch binding.Scope {
	case resolve.Local, resolve.Cell, resolve.Free:
		for f := w.frame; f != nil; f = f.parent {
			if v := w.variables[variable{f, binding.First}]; v != nil {
				return v
			}
		}
		if binding.Scope != resolve.Free {
			w.refuse("%s is read before it is assigned; a probe's locals start afresh on each run, so keep a running value in maps.var() or a map", id.Name)
		}
		for i := range fn.NumFreeVars() {
			if free, v := fn.FreeVar(i); free.Name == id.Name {
				found = v
			}
		}
	case resolve.Global:
		if w.globals[fn] == nil {
			w.globals[fn] = fn.Globals()
		}
		found = w.globals[fn][id.Name]
	default:
		found, _ = w.script.Predeclared(fn, id.Name)
		if found == nil {
			found = starlark.Universe[id.Name]
		}
	}
	if found == nil {
		w.refuse("%s is not defined; a probe takes the values of the names around it when it is attached, so define it before then", id.Name)
	}
	if err := render.CheckDepth(found); err != nil {
		w.refuse("%s: %v", id.Name, err)
	}
	return w.constants.capture(found)
}
