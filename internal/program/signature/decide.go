package signature

import (
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/hook"
)

// locate finds both accounts of each parameter, and returns the result's place.
func (fn *function) locate() location {
	types := &fn.file.types
	caller := newCaller(fn.file.arch, fn.symbol.Go)
	passing := slices.Clone(caller.integers)
	returned := caller.returned(types.shape(fn.typ()))
	if fn.isRust() {
		caller = newCaller(fn.file.arch, false)
		caller.returned(fn.rustResult())
	}
	for _, p := range fn.parameters {
		s := types.shape(p.typ)
		if fn.isRust() {
			p.usual = caller.pass(fn.rustParameter(p.typ, len(caller.integers)))
		} else {
			p.usual = caller.pass(s)
		}
		if p.instance == nil {
			continue
		}
		fn.readStated(p, s.size)
		// A register that no call uses is one that the prologue moves the value to.
		movedLater := !p.exact && slices.ContainsFunc(p.stated.parts, func(part hook.Part) bool {
			return !slices.ContainsFunc(passing, func(n uint64) bool { r, _ := fn.file.arch.Register(n); return r == part.Register })
		})
		// Go may give a slot that it spills to later, or the last word of a value for the whole.
		goSlot := fn.symbol.Go && p.stated.kind == onStack
		if movedLater || goSlot || p.stated.kind == inRegisters && !covers(p.stated.parts, s) || p.stated.kind == constant && s.aggregate {
			p.stated = location{kind: unclear}
		}
	}
	fn.conventional = fn.followsConvention()
	fn.contradicted = fn.conventional && slices.ContainsFunc(fn.parameters, (*parameter).conflicts)
	fn.findDisplaced(passing)
	return returned
}

// findDisplaced marks the parameters that DWARF puts in one place, or out of order. If a
// function starts with b = a, which takes no code, LLVM says only that b is where a is.
// An optimiser drops and splits parameters, but hands out registers and stack in order.
func (fn *function) findDisplaced(passing []uint64) {
	const noCall = 3 // LLVM's mark on a function whose parameters it has changed
	ordered := !fn.unusualCalls() || fn.number(dwarf.AttrCalling) == noCall
	rank := func(part hook.Part) int {
		return slices.IndexFunc(passing, func(n uint64) bool { r, _ := fn.file.arch.Register(n); return r == part.Register })
	}
	clash := func(early, late location) bool {
		if early.kind == onStack && late.kind == onStack {
			return early.offset == late.offset || ordered && early.offset > late.offset
		}
		return slices.ContainsFunc(early.parts, func(a hook.Part) bool {
			return slices.ContainsFunc(late.parts, func(b hook.Part) bool {
				return a.Register == b.Register || ordered && rank(b) >= 0 && rank(a) > rank(b)
			})
		})
	}
	for i, early := range fn.parameters {
		for _, late := range fn.parameters[i+1:] {
			if clash(early.stated, late.stated) {
				early.displaced, late.displaced = true, true
			}
		}
	}
}

// mayBeLeftOut reports whether clang's callers may not have passed all of a parameter
// that has no stated place. They skip each word that the function does not read.
func (fn *function) mayBeLeftOut(p *parameter) bool {
	s := fn.file.types.shape(p.typ)
	switch {
	case !fn.byClang():
		return false
	case !s.aggregate || p.usual.kind == onStack && s.size <= 8:
		return p.exact
	case p.usual.kind != inRegisters:
		return false
	}
	inFrame := !p.exact && (!fn.optimised() || len(p.expression) > 0 && p.expression[0] == opFbreg)
	read := fn.registersIn(p.expression)
	return !inFrame && slices.ContainsFunc(p.usual.parts, func(part hook.Part) bool { return !slices.Contains(read, part.Register) })
}

func (p *parameter) conflicts() bool {
	return p.stated.definite() && p.usual.definite() && !p.stated.agrees(p.usual)
}

// covers reports whether parts hold every byte of a value but its padding.
func covers(parts []hook.Part, s shape) bool {
	if len(s.leaves) == mostLeaves {
		return false
	}
	for _, l := range s.leaves {
		for at := l.at; at < l.at+l.size; at++ {
			if !slices.ContainsFunc(parts, func(p hook.Part) bool { return p.At <= at && at < p.At+int64(p.Size) }) {
				return false
			}
		}
	}
	return true
}

// decide says where a parameter is, or else why that is not known.
func (fn *function) decide(p *parameter) (where location, refusal string) {
	switch {
	case fn.conventional && p.conflicts():
		refusal = "DWARF and the calling convention disagree on where it is at the function's entry"
	case p.displaced && (!fn.conventional || !p.usual.definite()):
		refusal = "DWARF may give it the place of another parameter, as it does if the function starts by assigning one to the other"
	// Elsewhere a single location may be a register that the prologue fills.
	case p.stated.definite() && (p.exact || p.usual.definite() && fn.conventional || fn.tracked()):
		return p.stated, ""
	case p.stated.kind == onStack && fn.file.arch == hook.I386:
		return p.stated, ""
	case p.stated.kind == constant && fn.constantsWerePassed():
		return p.stated, ""
	case p.stated.kind == constant:
		refusal = fmt.Sprintf("it is optimised away; DWARF gives it the value %d, which need not be what was passed", p.stated.offset)
	// Go passes even unused parameters. LLVM leaves their registers as they were.
	case p.stated.kind == absent && !fn.symbol.Go && (p.instance == nil || fn.optimised()):
		refusal = "it is optimised away"
	// LLVM may do so too if only a later assignment, or only a part, has a location.
	case fn.mayBeLeftOut(p):
		refusal = "DWARF does not place all of it at the function's entry, so it may be optimised away"
	case fn.conventional && !fn.contradicted && p.usual.definite():
		return p.usual, ""
	case fn.conventional && !fn.contradicted:
		refusal = "DWARF gives it no place at the function's entry, nor says how it, an earlier parameter or the result is passed"
	default:
		refusal = "DWARF gives it no place at the entry of this function, which need not follow the calling convention"
	}
	return location{}, refusal + useRaw
}

// doubtResult says why the result may not be where the convention puts it.
func (fn *function) doubtResult(where location) string {
	const firstClangToSaySo = 15
	switch {
	case fn.typ().underlying() == nil:
		return fn.symbol.Name + " returns nothing"
	case !where.definite() || !fn.isC() && fn.file.types.shape(fn.typ()).aggregate:
		return "DWARF does not say how its type is returned"
	case fn.contradicted && fn.file.types.shape(fn.typ()).aggregate, fn.unusualCalls():
		return "the function does not follow the calling convention"
	case strings.Contains(fn.symbol.Name, ".isra"), strings.Contains(fn.symbol.Name, ".part"),
		fn.byClang() && !fn.conventional && fn.clangVersion() < firstClangToSaySo:
		return "the compiler was free to drop this local function's result, and DWARF does not say whether it did"
	}
	return ""
}

// followsConvention rules out the functions whose parameters a compiler may have changed.
func (fn *function) followsConvention() bool {
	if fn.symbol.Go {
		// Generic code takes a dictionary that DWARF may not list.
		return strings.Contains(fn.producer(), "regabi") && !strings.Contains(fn.symbol.Name, "[")
	}
	if fn.isRust() {
		return fn.isRustDebugBuild()
	}
	_, suffix, _ := strings.Cut(fn.symbol.Name, ".")
	if strings.HasPrefix(suffix, "lto_priv") && strings.Count(suffix, ".") == 1 || suffix == "localalias" {
		suffix = ""
	}
	// gcc renames a function that it changes. LLVM does not, but must leave a global one alone.
	return fn.isC() && fn.symbol.Name != "" && suffix == "" && !fn.unusualCalls() && (fn.byGCC() || fn.symbol.Global || !fn.optimised())
}

func (fn *function) unusualCalls() bool {
	const normal, program = 1, 2
	convention := fn.number(dwarf.AttrCalling)
	return convention != 0 && convention != normal && convention != program
}

// isC includes C++. Link-time optimisation by gcc gives its units the language too.
func (fn *function) isC() bool {
	language, _ := fn.unit.Val(dwarf.AttrLanguage).(int64)
	return slices.Contains([]int64{0x01, 0x02, 0x04, 0x0c, 0x19, 0x1a, 0x1d, 0x21, 0x2a, 0x2b, 0x2c}, language)
}

func (fn *function) producer() string { return fn.unit.producer }

func (fn *function) byGCC() bool   { return fn.unit.byGCC() }
func (fn *function) byClang() bool { return strings.Contains(fn.producer(), "clang version") }

func (fn *function) clangVersion() (major int) {
	_, version, _ := strings.Cut(fn.producer(), "clang version ")
	_, _ = fmt.Sscanf(version, "%d", &major)
	return major
}

// constantsWerePassed reports whether this is a copy that gcc made for constant arguments.
// Elsewhere a constant may be what the first statement assigns, and here too unless gcc
// describes the value before that, which needs views and is lost at link time.
func (fn *function) constantsWerePassed() bool {
	return fn.byGCC() && strings.Contains(fn.symbol.Name, ".constprop") && fn.unit.views && !strings.HasPrefix(fn.producer(), "GNU GIMPLE")
}

// tracked reports whether a single location holds for the whole function.
func (fn *function) tracked() bool {
	return fn.optimised() && !slices.Contains(strings.Fields(fn.producer()), "-fno-var-tracking")
}

// optimised goes by the compiler's options, or else by what only optimised code has:
// LLVM's promise to describe every call, or a parameter that has no frame slot.
func (fn *function) optimised() bool {
	if fn.byGCC() && strings.Contains(fn.producer(), " -g") { // it lists its options
		return fn.unit.optimised()
	}
	if !fn.byGCC() && (fn.flag(dwarf.AttrCallAllCalls) || fn.flag(attrGNUAllCallSites)) {
		return true
	}
	if fn.byClang() && fn.Unit.Version < 4 { // which has no such promise, so assume the worst
		return true
	}
	return slices.ContainsFunc(fn.parameters, func(p *parameter) bool {
		return p.exact || p.stated.kind == absent && p.name != "" || p.stated.kind == inRegisters
	})
}
