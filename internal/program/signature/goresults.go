package signature

import (
	"debug/dwarf"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// goResults describes the result, or the tuple of several, as ret, and then each result by its own name and, if there are several, as ret0, ret1 and so on.
func (fn *function) goResults() []hook.Argument {
	results := fn.readGoResults()
	if len(results) == 0 {
		return []hook.Argument{fn.argument(&parameter{name: "ret"}, location{}, fn.symbol.Name+" returns nothing")}
	}
	// Results take the registers anew, and the stack after the parameters.
	types := &fn.file.types
	passed, returned := newCaller(fn.file.arch, true), newCaller(fn.file.arch, true)
	for _, p := range fn.parameters {
		passed.pass(types.shape(p.typ))
	}
	returned.stack = roundUp(passed.stack, 8)

	all, together := make([]hook.Argument, 1), hook.Argument{Type: btfbuilder.Void}
	for i, p := range results {
		where, refusal := returned.pass(types.shape(p.typ)), ""
		switch {
		case !strings.Contains(fn.producer(), "regabi"), where.kind == unclear:
			refusal = "DWARF does not say how it is returned"
		case where.kind == onStack && (passed.lost || !fn.conventional):
			refusal = "it is on the stack, after parameters whose sizes DWARF does not give"
		}
		result := fn.argument(p, where, refusal)
		as := func(name string) {
			result.Name = name
			all = append(all, result)
		}
		all[0], together.Items = result, append(together.Items, result)
		if result.Unavailable != "" {
			together.Unavailable = fmt.Sprintf("ret%d is one of its results, and %s; read the others as ctx.ret0, ctx.ret1 and so on", i, result.Unavailable)
		}
		if len(results) > 1 {
			as("ret" + strconv.Itoa(i))
		}
		if p.name != "" && p.name != "_" && p.name[0] != '~' {
			as(p.name)
		}
	}
	if len(results) > 1 {
		all[0] = together
	}
	all[0].Name = "ret"
	return all
}

func (fn *function) readGoResults() (results []*parameter) {
	for _, child := range fn.children() {
		if child.Tag != dwarf.TagFormalParameter || !child.flag(dwarf.AttrVarParam) {
			continue
		}
		p := &parameter{name: child.name(), typ: child.typ()}
		if name, moved := strings.CutPrefix(p.name, "&"); moved && p.typ.underlying() != nil {
			p = &parameter{name: name, typ: p.typ.underlying().typ()}
		}
		// Go lists a result twice in some functions that defer.
		if p.name == "_" || !slices.ContainsFunc(results, func(other *parameter) bool { return other.name == p.name }) {
			results = append(results, p)
		}
	}
	return results
}
