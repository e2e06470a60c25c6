package tracer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
)

// elsewhere answers the compiler and the assembler for a program that is being saved.
type elsewhere struct {
	types   *ktypes.Kernel
	hook    hook.Hook
	context hook.Context
	// function is the kernel function that the hook is on, as BTF names it, and prototype is set once the probe depends on that.
	function  string
	prototype *btf.Func
	record    btf.Type // of a tracepoint, once found
}

func (e *elsewhere) IsKernelType(typ btf.Type) bool {
	typ = btf.UnderlyingType(typ)
	switch typ := typ.(type) {
	case *btf.Array:
		return e.IsKernelType(typ.Type)
	case *btf.Struct, *btf.Union, *btf.Enum:
	default:
		return false
	}
	if e.types.Owns(typ) {
		return true
	}
	// The script may have opened the kernel's BTF as a file.
	if typ.TypeName() == "" || e.hook.Kind.IsUser() {
		return false
	}
	namesake, err := e.types.Lookup(btfbuilder.Name(typ))
	return err == nil && typegraph.Equal(typ, namesake)
}

func (e *elsewhere) Anchor(arg hook.Argument) (anchor compile.Anchor, err error) {
	named := func(a hook.Argument) bool { return a.Name == arg.Name }
	isPositional := slices.ContainsFunc(e.context.Raw, named)
	isResult := arg.Name == "ret" && e.context.Return != nil
	switch kind := e.hook.Kind; {
	case arg.Place.AtEntry, arg.Place.Form == hook.Elapsed:
		return anchor, errors.New("it needs a second probe at the call's entry; write that one too, and pass the value in a map")
	case kind.IsUser():
		if arg.Name != "regs" && arg.Name != "ip" && (kind == hook.USDT || !isPositional && !isResult) {
			return anchor, errors.New("its place belongs to this build of " + e.hook.Scope + "; ctx.regs, and on a uprobe ctx.arg0 and so on, do not")
		}
	case e.hook.IsBare(), !isPositional && !isResult && !slices.ContainsFunc(e.context.Named, named):
	case kind == hook.Tracepoint:
		if e.hook.Scope != "syscalls" { // whose records follow the system calls themselves
			return e.tracepointField(arg)
		}
	case kind == hook.RawTracepoint, kind == hook.BTFTracepoint:
		if _, untyped := arg.Type.(*btf.Int); !isPositional || !untyped {
			anchor.Present, err = e.types.Lookup("btf_trace_" + e.hook.Name)
		}
	case kind.IsIterator(), kind.ProgramType() == ebpf.PerfEvent, kind.TakesPacket():
	case isPositional, len(arg.Place.Through) > 0: // the latter are a system call's own
	default:
		if e.prototype, err = e.types.Func(e.function); isResult && !kind.Targeted() {
			err = nil // it is a register
		}
	}
	return anchor, err
}

// Context implements assemble.Origins. A size of 0 asks only whether what lies there can move.
func (e *elsewhere) Context(offset int16, size int) (pointee btf.Type, member *assemble.Relocation, err error) {
	if e.hook.Kind == hook.Tracepoint && !e.hook.IsBare() && e.hook.Scope != "syscalls" && offset != 0 {
		if e.record == nil {
			if e.record, err = e.findRecord(); err != nil {
				return nil, nil, err
			}
		}
		if member = assemble.MemberAt(e.record, int(offset), max(size, 1)); member == nil {
			err = fmt.Errorf("this load cannot be saved: it is not of one whole field of %s, so it has no relocation", e.hook)
		}
		return nil, member, err
	}
	if e.hook.Kind.IsUser() || e.hook.Kind == hook.Tracepoint {
		return nil, nil, nil // their pointers lead to a process's memory
	}
	for _, arg := range e.context.Fields() {
		if at := arg.Place; at.Form == hook.Direct && at.Offset == int64(offset) && at.Through == nil && !at.AtEntry && arg.Unavailable == "" {
			if pointee = assemble.PointeeOf(arg.Type); pointee != nil {
				_, err = e.Anchor(arg)
				break
			}
		}
	}
	return pointee, nil, err
}

// Result implements assemble.Origins.
func (e *elsewhere) Result(call *assemble.Instruction) btf.Type {
	helper, isHelper := assemble.HelperNamed(call.CallName())
	if helper.Number == asm.FnGetCurrentTask {
		helper.Pointee = "task_struct"
	}
	if isHelper {
		if helper.Pointee == "" || helper.Pointee == "pt_regs" || strings.HasPrefix(helper.Pointee, "bpf_") { // no kernel moves their members
			return nil
		}
		typ, _ := e.types.Lookup("struct " + helper.Pointee)
		return typ
	}
	for _, prefix := range []string{"bpf_", ""} {
		if fn, err := e.types.Func(prefix + call.CallName()); err == nil {
			return assemble.PointeeOf(fn.Type.(*btf.FuncProto).Return)
		}
	}
	return nil
}

// tracepointField finds a field in the struct that BTF has for the tracepoint's records.
func (e *elsewhere) tracepointField(arg hook.Argument) (anchor compile.Anchor, err error) {
	if e.record == nil {
		if e.record, err = e.findRecord(); err != nil {
			return anchor, err
		}
	}
	if arg.Place.Form == hook.RelLoc {
		return anchor, errors.New("a __rel_loc field has no relocation")
	}
	anchor = compile.Anchor{Record: e.record, Member: recordMember(arg)}
	if own := recordPrefix + e.hook.Name; own != e.record.TypeName() { // a later kernel may take the event out of its class
		anchor.Absent = &btf.Struct{Name: own}
	}
	return anchor, nil
}

const recordPrefix = "trace_event_raw_"

func recordMember(arg hook.Argument) string {
	return map[hook.Form]string{hook.DataLoc: "__data_loc_", hook.RelLoc: "__rel_loc_"}[arg.Place.Form] + arg.Name
}

// findRecord goes by the fields, as the struct is named after the event's class and nothing says which that is.
func (e *elsewhere) findRecord() (btf.Type, error) {
	fits := func(typ btf.Type) bool {
		members, _ := btfbuilder.Members(typ)
		const others = 2 // ent and __data
		return len(members) == len(e.context.Named)+others && !slices.ContainsFunc(e.context.Named, func(field hook.Argument) bool {
			member, err := btfbuilder.Member(typ, recordMember(field))
			return err != nil || int64(member.Offset.Bytes()) != field.Place.Offset
		})
	}
	if own, err := e.types.Lookup("struct " + recordPrefix + e.hook.Name); err == nil && fits(own) {
		return own, nil
	}
	specs, err := e.types.All()
	if err != nil {
		return nil, err
	}
	var best []btf.Type
	longest := -1
	for _, spec := range specs {
		for typ, err := range spec.Graph().All() {
			if err != nil {
				return nil, err
			}
			class, isRecord := strings.CutPrefix(typ.TypeName(), recordPrefix)
			if !isRecord || !fits(typ) {
				continue
			}
			shared := 0
			for shared < min(len(class), len(e.hook.Name)) && class[shared] == e.hook.Name[shared] {
				shared++
			}
			if shared > longest {
				best, longest = nil, shared
			}
			if shared == longest {
				best = append(best, typ)
			}
		}
	}
	if len(best) != 1 {
		return nil, fmt.Errorf("%d structs in the kernel's BTF fit this tracepoint's fields, so no relocation can name it; use rawtracepoint:%s", len(best), e.hook.Name)
	}
	return best[0], nil
}
