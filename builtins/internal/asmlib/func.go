package asmlib

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

const exampleAsmFunc = `double = asm.func("double_it", [asm.mov(R0, R1), asm.add(R0, R0), asm.exit()], params = {"x": btf.s64})` + "\n"

var asmFuncClass = api.NewClass[*Func](api.Doc{
	Signature: "asm.function",
	Text:      "A BPF function from `asm.func`: a program's entry, a callee or a callback.",
	Example:   exampleAsmFunc + `print(double)`,
})

type Func struct {
	api.Object
	Code *assemble.Func
}

func (v *Func) String() string { return "<asm.func " + v.Code.Name + ">" }

func declareFunc() {
	asmModule.Func(api.Doc{
		Signature: `func(name, body, params={}, returns=btf.s64, linkage="static")`,
		Text: "A BPF function, whose signature reaches the kernel as func info. `params` maps up to five names to types. " +
			"The verifier checks a \"global\" function once, by its signature, and a \"static\" one at each call.",
		Example: exampleAsmFunc + `print(program([asm.mov(R1, 21), asm.call(double), asm.exit()], "rawtracepoint").run())`,
	}, newAsmFunc)
	asmFuncClass.Attr(api.Doc{Signature: "name", Text: "Its name.", Example: exampleAsmFunc + "print(double.name)"},
		func(v *Func) (starlark.Value, error) { return starlark.String(v.Code.Name), nil })
	DeclareCodeMembers(asmFuncClass, exampleAsmFunc, "double", func(v *Func) (*assemble.Func, error) { return v.Code, nil })
}

const InstructionsHelp = "Its code and that of the functions it calls, as a new list to edit and load again. " +
	"Jumps go to labels, and each function starts with a label whose `.func` is its signature."

// DeclareCodeMembers gives a class that holds unloaded code its listing and its instructions.
func DeclareCodeMembers[T any](class api.Class[T], setUp, name string, code func(T) (*assemble.Func, error)) {
	class.Attr(api.Doc{Signature: "instructions", Text: InstructionsHelp, Example: setUp + "print(" + name + ".instructions)"},
		func(self T) (starlark.Value, error) {
			main, err := code(self)
			if err != nil {
				return nil, err
			}
			return InstructionList(main), nil
		})
	class.Method(api.Doc{
		Signature: "disassemble()",
		Text:      "Its listing in the kernel's syntax, with source lines. It needs no privileges.",
		Example:   setUp + "print(" + name + ".disassemble())",
	}, func(self T, call *api.Call) (starlark.Value, error) {
		main, err := code(self)
		if err = errors.Join(err, call.Unpack()); err != nil {
			return nil, err
		}
		linked, err := assemble.Link(main)
		if err != nil {
			return nil, err
		}
		return starlark.String(linked.Listing()), nil
	})
}

func newAsmFunc(call *api.Call) (starlark.Value, error) {
	var cName btflib.CNameArg
	var body starlark.Value
	var params btflib.NamedValuesArg
	returns, linkageName := btflib.DataTypeArg{Type: btfbuilder.S64}, "static"
	if err := call.Unpack(&cName, &body, &params, &returns, &linkageName); err != nil {
		return nil, err
	}
	name := string(cName)
	linkage, err := btflib.Choice("linkage", linkageName, "static", "global")
	if err != nil {
		return nil, err
	}
	const mostParams = 5
	if len(params.Items) > mostParams {
		return nil, fmt.Errorf("%s has %d parameters, and BPF passes at most %d; pass a pointer to the rest", name, len(params.Items), mostParams)
	}
	proto, err := btflib.MakeProto(params, returns.Type)
	if err != nil {
		return nil, err
	}
	if name == "" || slices.ContainsFunc(proto.Params, func(p btf.FuncParam) bool { return p.Name == "" }) {
		return nil, errors.New("the function and each of its parameters need a name")
	}
	flat, err := FlattenInstructions(body)
	if err != nil {
		return nil, err
	}
	fn := assemble.Split(name, flat, call.Caller())
	fn.Name, fn.Signature = name, &btf.Func{Name: name, Type: proto, Linkage: btf.FuncLinkage(linkage)}
	v := &Func{Code: fn}
	v.Object = asmFuncClass.Of(v)
	return v, nil
}

// InstructionList is a whole program as a script edits it.
func InstructionList(main *assemble.Func) *starlark.List { return listOf(assemble.Flatten(main)) }

func listOf(code []assemble.Instruction) *starlark.List {
	var values []starlark.Value
	for _, ins := range code {
		values = append(values, newInstructionValue(ins))
	}
	return starlark.NewList(values)
}

// FlattenInstructions takes lists and tuples of instructions, nested to any sane depth.
func FlattenInstructions(code starlark.Value) ([]assemble.Instruction, error) {
	const deepest, mostItems = 1000, 4 * loader.MostInstructions
	var found []*instructionValue // a copy is large, so none is made of code that is refused
	var walk func(value starlark.Value, depth int) error
	items, instructions := 0, 0
	walk = func(value starlark.Value, depth int) error {
		if items++; items > mostItems || instructions > loader.MostInstructions {
			return loader.ErrTooLong
		}
		switch value := value.(type) {
		case *instructionValue:
			if found = append(found, value); !value.ins.IsLabel() {
				instructions++
			}
			return nil
		case *starlark.List, starlark.Tuple:
			if depth == deepest {
				return errors.New("the list of instructions contains itself")
			}
			for item := range starlark.Elements(value.(starlark.Iterable)) {
				if err := walk(item, depth+1); err != nil {
					return err
				}
			}
			return nil
		}
		return notAnInstruction(value, found)
	}
	if err := walk(code, 0); err != nil {
		return nil, err
	}
	flat := make([]assemble.Instruction, len(found))
	for i, value := range found {
		flat[i] = value.ins
	}
	return flat, nil
}

func notAnInstruction(value starlark.Value, before []*instructionValue) error {
	place, hint := "at the start", ""
	if len(before) > 0 {
		place = "after the instruction at " + before[len(before)-1].ins.At.String()
	}
	switch value := value.(type) {
	case starlark.NoneType:
		hint = "; does a macro lack its return?"
	case starlark.Callable:
		hint = "; call it: " + value.Name() + "(...)"
	case *Func:
		hint = "; call it with asm.call"
	case starlark.String:
		hint = "; write a label as asm.label(" + value.String() + "), and give text to asm.parse"
	}
	return fmt.Errorf("got %s %s, want an instruction or a list of them%s", value.Type(), place, hint)
}
