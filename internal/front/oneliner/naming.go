package oneliner

import (
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/codec"
)

// namers give what a probe can print but not store. For a key, the script applies one as it prints.
var namers = strings.Fields("hex chr kernel.symbol names.errno names.signal names.syscall names.syscall32 names.capability names.user names.cgroup names.ip names.mac")

// usualNamers are for the members of current whose numbers mean nothing to a reader.
var usualNamers = map[string]string{"current.task": "hex", "current.cgroup": "names.cgroup"}

// keyPart gives what a probe stores for a part of a key, and the function that names it, if any.
func (r *rewriter) keyPart(s span) (stored text, namer string) {
	if call, ok := s.node.(*syntax.CallExpr); ok {
		if namer, number := r.naming(call); number != nil {
			return number, namer
		}
	}
	stored = r.rewritten(s)
	name, isField := strings.CutPrefix(stored.String(), "ctx.")
	if namer, ok := usualNamers[stored.String()]; ok {
		return stored, namer
	} else if _, bare := isFree(s.node); !isField || !bare {
		return stored, ""
	}
	fields := r.fieldsNamed(name)
	pointsTo := func(test func(btf.Type) bool) bool {
		return fields != nil && !slices.ContainsFunc(fields, func(t btf.Type) bool {
			pointer, ok := btf.As[*btf.Pointer](t)
			return !ok || !test(pointer.Target)
		})
	}
	switch {
	case pointsTo(codec.IsChar) && !strings.Contains(name, "buf"): // as it would print
		return stored.between("str(", ")", stored[0].from), ""
	case pointsTo(func(btf.Type) bool { return true }):
		return stored, "hex"
	}
	return stored, ""
}

// naming splits a call such as names.errno(ret). The number is nil for any other call.
func (r *rewriter) naming(call *syntax.CallExpr) (namer string, number text) {
	namer = r.spelling(span{r.offset(syntax.Start(call)), r.offset(call.Lparen), call.Fn})
	if !slices.Contains(namers, namer) || len(call.Args) != 1 {
		return "", nil
	}
	positional, _ := r.arguments(call)
	if len(positional) != 1 {
		return "", nil
	}
	number, at := r.rewritten(positional[0]), r.place(call)
	onAll := func(test func(hook.Hook) bool) bool {
		return !slices.ContainsFunc(r.hooks, func(h hook.Hook) bool { return !test(h) })
	}
	switch typed := namer + " " + number.String(); {
	case typed == "names.errno ctx.ret" && onAll(func(h hook.Hook) bool { return !h.Kind.IsUser() }):
		// The kernel's positive results are no errors.
		return namer, number.between("min(cast(", ", btf.s64), 0)", at)
	case typed == "names.syscall ctx.id":
		// A 32-bit program's calls have numbers of their own.
		r.loads["numbered_call"], r.loads["call_name"] = true, true
		return "call_name", number.between("numbered_call(", ")", at)
	}
	return namer, number
}

// printedName gives the code for a namer's call outside a key, and nil for any other call.
func (r *rewriter) printedName(call *syntax.CallExpr) text {
	namer, number := r.naming(call)
	if number == nil {
		return nil
	} else if namer == "call_name" {
		return number.between("in_text(call_name, ", ")", r.place(call))
	}
	return number.between(namer+"(", ")", r.place(call))
}
