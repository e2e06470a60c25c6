package oneliner

import (
	"slices"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// loadable are the functions of the library that an expression can call, by their files.
var loadable = map[string]string{
	"ntohs": "net", "ntohl": "net", "htons": "net", "htonl": "net", "as_struct": "pointers",
	"numbered_call": "syscalls", "call_name": "syscalls",
}

// bpftraceNames are what people type for a bare name.
var bpftraceNames = map[string]string{
	"retval": "ret", "curtask": "task", "probe": "hook", "func": "hook", "nsecs": "nsecs()", "args": "a field's name alone, such as fd",
}

// membersOfCurrent tells for each whether it is called.
func membersOfCurrent() map[string]bool {
	members := map[string]bool{}
	for _, doc := range compile.Help(compile.Current) {
		members[doc.Name()] = doc.Name() != doc.Signature
	}
	return members
}

// ownerOfValue gives what goes before a free name that is not called.
func (r *rewriter) ownerOfValue(name string) string {
	if slices.Contains([]string{"ctx", "current", "True", "False", "None"}, name) {
		return ""
	}
	if _, isMember := r.members[name]; !isMember {
		return "ctx."
	}
	if r.fieldsNamed(name) == nil {
		return "current."
	}
	r.note(name + " is the hook's own field here; for the running task, write current." + name)
	return "ctx."
}

// fieldsNamed gives the type of a field on each hook, or nil if some hook lacks it, so that a name has one meaning.
// A hook that cannot be read has no fields; attach will say what is wrong with it.
func (r *rewriter) fieldsNamed(name string) (types []btf.Type) {
	for _, h := range r.hooks {
		matches := starlark.NewList([]starlark.Value{starlark.String(h.String())})
		if hook.IsPattern(h.String()) {
			if matches, _ = r.askKernel("hooks", starlark.String(h.String())).(*starlark.List); matches == nil {
				return nil
			}
		}
		for match := range matches.Elements() {
			fields, ok := r.askKernel("fields", match).(*starlark.Dict)
			if !ok {
				return nil
			}
			field, found, _ := fields.Get(starlark.String(name))
			if !found {
				return nil
			}
			var typ btf.Type = &btf.Void{} // for the several results of a Go function
			if typed, ok := field.(interface{ BTF() btf.Type }); ok {
				typ = typed.BTF()
			}
			types = append(types, typ)
		}
	}
	return types
}

func (r *rewriter) askKernel(function string, argument starlark.Value) starlark.Value {
	answer, _ := starlark.Call(r.thread, r.attribute("kernel", function), starlark.Tuple{argument}, nil)
	return answer
}

// attribute gives nil unless the library has such a module, with such a member.
func (s *Script) attribute(module, name string) starlark.Value {
	owner, ok := s.globals[module].(starlark.HasAttrs)
	if !ok || !slices.Contains(owner.AttrNames(), name) {
		return nil
	}
	value, _ := owner.Attr(name)
	return value
}

// isLibrary tells user.symbol from a member of a field named user.
func (s *Script) isLibrary(dot *syntax.DotExpr) bool {
	name, free := isFree(dot.X)
	owner, isModule := s.globals[name].(starlark.HasAttrs)
	return free && isModule && (name == string(compile.BPF) || slices.Contains(owner.AttrNames(), dot.Name.Name))
}

// adviceOnField is for a bare name that proved to be no field of the hook.
func (s *Script) adviceOnField(name string) string {
	if meant, ok := bpftraceNames[name]; ok {
		return "For bpftrace's " + name + ", write " + meant + "."
	}
	var members []string
	for member := range s.members {
		members = append(members, member)
	}
	slices.Sort(members)
	if near := fault.Near(name, members); len(near) > 0 {
		return "For the running task, there is " + near[0] + "."
	}
	return ""
}
