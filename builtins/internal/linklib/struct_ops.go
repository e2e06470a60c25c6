package linklib

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/asmlib"
	"github.com/bpfsh/bpfsh/builtins/internal/kernellib"
	"github.com/bpfsh/bpfsh/builtins/internal/programlib"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/kernel/structops"
	"github.com/bpfsh/bpfsh/internal/kernel/watcher"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const exampleStructOps = `ten = [asm.mov(R0, 10), asm.exit()]
link = struct_ops("tcp_congestion_ops", {"name": "fixed", "ssthresh": ten, "undo_cwnd": ten, "cong_avoid": ten})
`

var structOpsClass = api.NewClass[*structOpsValue](api.Doc{
	Signature: "struct_ops_link",
	Text:      "A registered table of operations. It stays until `detach()` or the end of the script.",
	Example:   exampleStructOps + "print(link)",
	Test:      "guest",
})

type structOpsValue struct {
	api.Object
	table        *structops.Table
	registration *structops.Registration
	note         *watcher.Note // nil where the kernel itself ends the table with bpfsh
	hooks        []hook.Hook
	programs     []*tracer.Program
}

var _ script.Producer = (*structOpsValue)(nil)

func (s *structOpsValue) Stop() error { return s.registration.Close() }

func (s *structOpsValue) Close() error { return errors.Join(s.Stop(), s.note.Close()) }

func (s *structOpsValue) String() string {
	return fmt.Sprintf("<link struct_ops:%s, id %d>", s.table.Type.Name, s.registration.ID)
}

func declareStructOps(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "struct_ops(type_name, members=None)",
		Text: "Registers a kernel table of operations, such as \"tcp_congestion_ops\", and returns a link. `members` maps each function " +
			"member to code, whose context holds the arguments as 64-bit words, and each other member to its value. " +
			"A table from an object's `.struct_ops` takes the place of both.",
		Example: exampleStructOps + "print(link.hooks)",
		Test:    "guest",
	}, registerStructOps)
	attr := func(name, text string, get func(*structOpsValue) (starlark.Value, error)) {
		structOpsClass.Attr(api.Doc{Signature: name, Text: text}, get)
	}
	attr("id", "The number by which `bpftool struct_ops` knows it.", func(s *structOpsValue) (starlark.Value, error) {
		return starlark.MakeUint(uint(s.registration.ID)), nil
	})
	attr("hooks", "Its function members, each as `struct_ops:TYPE:MEMBER`.", func(s *structOpsValue) (starlark.Value, error) {
		return kernellib.HookNames(s.hooks), nil
	})
	attr("program", "The program of its first function member, or None.", func(s *structOpsValue) (starlark.Value, error) {
		if len(s.programs) == 0 {
			return starlark.None, nil
		}
		return programlib.Of(s.programs[0]), nil
	})
	attr("programs", "Its programs, in the order of `.hooks`.", func(s *structOpsValue) (starlark.Value, error) {
		var programs []starlark.Value
		for _, p := range s.programs {
			programs = append(programs, programlib.Of(p))
		}
		return starlark.NewList(programs), nil
	})
	attr("errors", "Its compiled functions' failed reads and the like, by source line.", func(s *structOpsValue) (starlark.Value, error) {
		return tracer.ErrorsByLine(s.programs...)
	})
	attr("missed", "How many calls the kernel skipped to avoid recursion.", func(s *structOpsValue) (starlark.Value, error) {
		var missed uint64
		for _, p := range s.programs {
			stats, err := p.KernelStats()
			if err != nil {
				return nil, err
			}
			missed += stats.RecursionMisses
		}
		return starlark.MakeUint64(missed), nil
	})
	structOpsClass.Method(api.Doc{
		Signature: "detach()",
		Text:      "Unregisters the table. What uses it already, such as an open socket, goes on using it.",
		Example:   exampleStructOps + "link.detach()",
		Test:      "guest",
	}, func(s *structOpsValue, call *api.Call) (starlark.Value, error) {
		if err := call.Unpack(); err != nil {
			return nil, err
		}
		return nil, call.Release(s)
	})
}

// An objectTable is a table that an object file defines.
type objectTable interface {
	Operations() (typeName string, members *starlark.Dict, err error)
}

func structOpsArguments(call *api.Call) (typeName string, members *starlark.Dict, err error) {
	var first starlark.Value
	if err := call.Unpack(&first, &members); err != nil {
		return "", nil, err
	}
	if table, ok := first.(objectTable); ok && members == nil {
		return table.Operations()
	}
	if typeName, ok := starlark.AsString(first); ok && members != nil {
		return typeName, members, nil
	}
	return "", nil, errors.New("give the name of a type and a dict of its members, or only a table from an object's .struct_ops")
}

func registerStructOps(call *api.Call) (starlark.Value, error) {
	typeName, members, err := structOpsArguments(call)
	if err != nil {
		return nil, err
	}
	table, err := structops.Find(tracer.KernelTypes(call.State), typeName)
	if err != nil {
		return nil, err
	}
	s := &structOpsValue{table: table}
	s.Object = structOpsClass.Of(s)
	if err := s.register(call, members); err != nil {
		for _, p := range s.programs {
			err = errors.Join(err, call.Release(p))
		}
		return nil, errors.Join(err, s.note.Close())
	}
	call.Own(s)
	return s, nil
}

func (s *structOpsValue) register(call *api.Call, members *starlark.Dict) (err error) {
	ops, name := make([]byte, s.table.Type.Size), s.table.Type.Name
	for _, item := range members.Items() {
		key, ok := starlark.AsString(item[0])
		if !ok {
			return fmt.Errorf("members has the key %s, want a member's name", item[0])
		}
		member, proto, err := s.table.Member(key)
		if err != nil {
			return err
		}
		if place := ops[member.Offset.Bytes():]; proto != nil {
			err = s.setFunction(call, member, proto, item[1], place)
		} else {
			err = setStructOpsValue(call, member, item[1], place)
		}
		if err != nil {
			return fmt.Errorf("%s.%s: %w", s.table.Type.Name, key, err)
		}
		if text, ok := starlark.AsString(item[1]); ok && key == "name" {
			name = text
		}
	}
	s.registration, err = s.table.Register(assemble.Identifier(name), ops, func(id uint32) (err error) {
		if err = tracer.KeepWatcher(call.State); err == nil {
			s.note, err = watcher.NoteTable(id)
		}
		return err
	})
	return err
}

func (s *structOpsValue) setFunction(call *api.Call, member btf.Member, proto *btf.FuncProto, code starlark.Value, place []byte) error {
	h := hook.Hook{Kind: hook.StructOps, Scope: s.table.Type.Name, Name: member.Name}
	parts, err := programlib.CodeParts(call, code, []hook.Hook{h})
	if err != nil {
		return err
	}
	if fn, ok := code.(*asmlib.Func); ok {
		if err := checkStructOpsSignature(fn.Code.Signature, proto); err != nil {
			return err
		}
	}
	p, err := tracer.LoadPart(call, parts[0], loader.Target{Type: ebpf.StructOps, AttachTo: h.AttachTo()}, member.Name)
	if err != nil {
		return err
	}
	s.hooks, s.programs = append(s.hooks, h), append(s.programs, p)
	binary.NativeEndian.PutUint64(place, uint64(p.BPF.FD()))
	return nil
}

// checkStructOpsSignature refuses an asm.func that declares the member's own
// parameters, or others, when the kernel passes it only a context.
func checkStructOpsSignature(declared *btf.Func, member *btf.FuncProto) error {
	params := declared.Type.(*btf.FuncProto).Params
	isPointer := true
	if len(params) == 1 {
		_, isPointer = btf.As[*btf.Pointer](params[0].Type)
	}
	if len(params) > 1 || !isPointer {
		return fmt.Errorf("%s must take only a context pointer in R1, which holds the member's %d arguments as 64-bit words", declared.Name, len(member.Params))
	}
	return nil
}

func setStructOpsValue(call *api.Call, member btf.Member, value starlark.Value, place []byte) error {
	if _, isPointer := btf.As[*btf.Pointer](member.Type); isPointer || member.BitfieldSize != 0 {
		return errors.New("the kernel lets no script set a pointer to data or a bitfield; leave it out")
	}
	codec, err := tracer.Codec(call.State, member.Type)
	if err != nil {
		return err
	}
	if text, ok := starlark.AsString(value); ok && len(text) == codec.Size() && member.Name == "name" {
		return fmt.Errorf("%q is too long; it takes at most %d bytes", text, codec.Size()-1)
	}
	if err := codec.Encode(value, place[:codec.Size()]); err != nil {
		return fmt.Errorf("it is a value of type %s: %w", btfbuilder.Name(member.Type), err)
	}
	return nil
}
