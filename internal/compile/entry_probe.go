package compile

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/source"
)

// A return probe that reads its call's parameters, or ctx.elapsed, gets a second program for the
// call's entry. That saves a record under a key which names the call, and the return probe begins by taking it.

// callRecord is what a return probe reads of its call's entry.
type callRecord struct {
	// used is set by any read of it. at is the first.
	used    bool
	at      *source.Location
	saved   []savedArgument
	elapsed *scalar
	paired  *scalar // 0 if the entry was not seen
	table   assemble.Map
	// chained is set for a user function, which may jump back to itself under the same key.
	// The key's record is then the newest call's, and has the number of those beneath it after its time.
	chained bool
}

// A savedArgument has a buffer in the return probe, and an offset in the record, which starts with a time.
type savedArgument struct {
	hook.Argument
	buffer       *object
	offset, size int
}

const (
	callKeyWords = 5
	chainPlace   = 8 * (callKeyWords - 1) // the word of the key that is 0 for the newest call
	chainLength  = 32                     // as many calls as one return can end
)

func (r *callRecord) size() int {
	if len(r.saved) == 0 {
		return 16
	}
	last := r.saved[len(r.saved)-1]
	return last.offset + wholeWords(last.size)
}

func (r *callRecord) noteUse(t *typer) {
	if !r.used {
		r.used, r.at, r.elapsed, r.paired = true, t.at, &scalar{scalarType: natural}, &scalar{scalarType: natural}
		r.chained = t.target.Kind().IsUserFunction()
	}
	t.emit(&needEntryOp{Paired: r.paired})
}

// needEntryOp ends the run, and counts it, if the call's entry was not seen. It stands
// at each read, so that a return which the probe passes over is not called missed.
type needEntryOp struct{ Paired *scalar }

func (op *needEntryOp) generate(g *generator) {
	g.Unless(op.Paired.operand, asm.JNE, ir.Imm(0), func() {
		g.increment(ir.MapValue(g.kernel.Unpaired()))
		g.Jump(g.exit)
	})
}

func (r *callRecord) readElapsed(t *typer) value {
	r.noteUse(t)
	return t.compute(natural, &numberOp{X: r.elapsed})
}

func (r *callRecord) read(t *typer, arg hook.Argument) value {
	r.noteUse(t)
	i := slices.IndexFunc(r.saved, func(s savedArgument) bool { return s.Name == arg.Name })
	if i < 0 {
		i = len(r.saved)
		r.saved = append(r.saved, savedArgument{arg, t.memory.newObject(arg.Type), r.size(), t.sizeof(arg.Type)})
	}
	return t.memory.load(r.saved[i].buffer, false)
}

// callKey is the same at the entry and at the return of one call.
func callKey(t *typer) ir.Operand {
	var words []value
	if t.target.Kind().IsUserFunction() {
		words = currentCall(t, invocation{}).(*tuple).items
	} else {
		mark, err := t.target.Argument(hook.CallArgument)
		t.check(err)
		words = []value{t.compute(unsigned64, &helperOp{Helper: asm.FnGetCurrentTask}), readArgument(t, mark), literal(0)}
	}
	op := &callKeyOp{Into: newBuffer(8 * callKeyWords), WithCookie: t.target.Kind().HasCookie()}
	for _, word := range words {
		op.Words = append(op.Words, word.(*scalar))
	}
	t.emit(op)
	return op.Into
}

// callKeyOp ends the key with the hook's cookie, as a tail call has the stack pointer of its caller.
type callKeyOp struct {
	Into       ir.Operand
	Words      []*scalar
	WithCookie bool
}

func (op *callKeyOp) generate(g *generator) {
	for i, word := range op.Words {
		g.Store(op.Into.Plus(8*int64(i)), 8, word.operand)
	}
	cookie := ir.Imm(0)
	if op.WithCookie {
		cookie = g.Call(asm.FnGetAttachCookie, g.Context())
	}
	g.Store(op.Into.Plus(8*int64(len(op.Words))), 8, cookie)
	g.Store(op.Into.Plus(chainPlace), 8, ir.Imm(0))
}

// placeBeneath is where the record waits that has this many calls beneath it.
func (g *generator) placeBeneath(calls ir.Operand) ir.Operand {
	return g.op(asm.Add, g.op(asm.And, calls, chainLength-1), 1)
}

// pushChain moves aside the record that the key has, and gives the number of calls that then wait.
func (g *generator) pushChain(table, key ir.Operand) ir.Operand {
	waiting, newest := g.NewReg(), g.CallPointer(asm.FnMapLookupElem, table, key)
	g.Set(waiting, ir.Imm(0))
	g.Unless(newest, asm.JEq, ir.Imm(0), func() {
		beneath := g.Load(newest.Plus(8), 8)
		g.Store(key.Plus(chainPlace), 8, g.placeBeneath(beneath))
		g.Call(asm.FnMapUpdateElem, table, key, newest, ir.Imm(int64(ebpf.UpdateAny)))
		g.Store(key.Plus(chainPlace), 8, ir.Imm(0))
		g.Set(waiting, g.op(asm.Add, beneath, 1))
	})
	return waiting
}

// popChain gives the key back to the newest of the calls that wait.
func (g *generator) popChain(table, key, waiting ir.Operand) {
	g.Unless(waiting, asm.JEq, ir.Imm(0), func() {
		place := g.placeBeneath(g.op(asm.Sub, waiting, 1))
		g.Store(key.Plus(chainPlace), 8, place)
		next := g.CallPointer(asm.FnMapLookupElem, table, key)
		g.Unless(next, asm.JEq, ir.Imm(0), func() {
			g.Store(key.Plus(chainPlace), 8, ir.Imm(0))
			g.Call(asm.FnMapUpdateElem, table, key, next, ir.Imm(int64(ebpf.UpdateAny)))
			g.Store(key.Plus(chainPlace), 8, place)
			g.Call(asm.FnMapDeleteElem, table, key)
		})
	})
}

// beginWithTaking puts the steps that take the record before those of the probe.
func (r *callRecord) beginWithTaking(t *typer) {
	var first []step
	t.at, t.variables = r.at, variables{}
	t.collect(&first, func() { t.emit(&takeCallOp{Key: callKey(t), record: r}) })
	*t.steps = append(first, *t.steps...)
}

// takeCallOp moves the call's record out of the table, if it is there.
type takeCallOp struct {
	Key    ir.Operand
	record *callRecord
}

func (op *takeCallOp) generate(g *generator) {
	r, now := op.record, g.Call(asm.FnKtimeGetNs)
	found := g.CallPointer(asm.FnMapLookupElem, ir.MapRef(r.table), op.Key)
	r.paired.operand, r.elapsed.operand = g.NewReg(), g.NewReg()
	g.either(found, asm.JNE, ir.Imm(0), func() {
		// The fast clock may run back by a few nanoseconds while the kernel adjusts it.
		elapsed := g.ALU(asm.Sub, now, g.Load(found, 8))
		g.Set(r.elapsed.operand, g.pick(elapsed, asm.JSLT, ir.Imm(0), ir.Imm(0), elapsed))
		for _, s := range r.saved {
			g.copy(s.buffer.base.operand, found.Plus(int64(s.offset)), s.size)
		}
		waiting := g.Load(found.Plus(8), 8)
		g.Call(asm.FnMapDeleteElem, ir.MapRef(r.table), op.Key)
		if r.chained {
			g.popChain(ir.MapRef(r.table), op.Key, waiting)
		}
		g.Set(r.paired.operand, ir.Imm(1))
	}, func() {
		for _, s := range r.saved {
			g.zero(s.buffer.base.operand, wholeWords(s.size))
		}
		g.Set(r.elapsed.operand, ir.Imm(0))
		g.Set(r.paired.operand, ir.Imm(0))
	})
}

// typeEntry gives the steps of the program for the call's entry.
func (r *callRecord) typeEntry(env environment) (steps []step, err error) {
	t := newTyper(env, &inference{pointees: env.script.Pointees})
	t.at = r.at
	err = t.attempt(func() {
		record := t.memory.zeroObject(byteArray(r.size()))
		for _, s := range r.saved {
			to := record.place
			to.offset = int64(s.offset)
			copyArgument(t, to, s)
		}
		t.emit(&saveCallOp{Key: callKey(t), From: record.base.operand, record: r})
	})
	return *t.steps, err
}

// copyArgument copies an argument's own bytes, so that what a pointer or a Go string leads to is read at the return.
func copyArgument(t *typer, to place, s savedArgument) {
	arg := s.Argument
	arg.Place.AtEntry = false
	if _, _, isScalar := scalarTypeOf(arg.Type); !isScalar {
		t.memory.copyObject(to, argumentObject(t, arg))
		return
	}
	t.emit(&saveWordOp{To: to, X: readArgument(t, arg).(*scalar), Size: s.size})
}

// saveWordOp stores a scalar in the record.
type saveWordOp struct {
	To   place
	X    *scalar
	Size int
}

func (op *saveWordOp) generate(g *generator) { g.Store(g.address(op.To), op.Size, g.number(op.X)) }

// saveCallOp stamps the record and stores it. If that fails, the return is counted as one without an entry.
type saveCallOp struct {
	Key, From ir.Operand
	record    *callRecord
}

func (op *saveCallOp) generate(g *generator) {
	if op.record.chained {
		g.Store(op.From.Plus(8), 8, g.pushChain(ir.MapRef(op.record.table), op.Key))
	}
	g.Store(op.From, 8, g.Call(asm.FnKtimeGetNs))
	g.Call(asm.FnMapUpdateElem, ir.MapRef(op.record.table), op.Key, op.From, ir.Imm(int64(ebpf.UpdateAny)))
}

// generateEntry makes the program for the call's entry. It counts its faults among those of the probe that g will generate.
func (r *callRecord) generateEntry(g *generator, name string) *assemble.Func {
	env := g.environment
	env.target = env.target.Entry()
	steps, err := r.typeEntry(env)
	if err != nil {
		panic(refusal{err})
	}
	r.table = g.kernel.Calls(8*callKeyWords, r.size())
	entry := newGenerator(env, *r.at)
	entry.counters = g.counters
	entry.program(steps)
	main := entry.lower(name + "_entry")
	g.faults, g.numbers = entry.faults, entry.numbers
	return main
}
