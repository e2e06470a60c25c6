package programlib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/asmlib"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/object"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// An objectProgram is a program in an object file, not loaded.
type objectProgram interface {
	starlark.Value
	Origin() (file *object.Object, name string)
}

// SectionOf returns the hook that code names for itself, if it does.
func SectionOf(code starlark.Value) (string, bool) {
	switch p := code.(type) {
	case *Program:
		return p.Section, p.Section != ""
	case objectProgram:
		file, name := p.Origin()
		return file.Section(name), true
	}
	return "", false
}

// CodeOf reads the code argument of attach, program or struct_ops.
func CodeOf(call *api.Call, value starlark.Value) (tracer.Code, error) {
	switch value := value.(type) {
	case *starlark.Function:
		return tracer.Code{Function: value}, nil
	case *starlark.List, starlark.Tuple:
		flat, err := asmlib.FlattenInstructions(value)
		if err != nil {
			return tracer.Code{}, err
		}
		return tracer.Code{Assembly: assemble.Split("main", flat, call.Caller())}, nil
	case *asmlib.Func:
		return tracer.Code{Assembly: value.Code}, nil
	case *Program:
		return tracer.Code{Loaded: value.Program}, nil
	case objectProgram:
		_, name := value.Origin()
		return tracer.Code{}, fmt.Errorf("program %s is not loaded; take it from the result of the object's create(), or give its .instructions", name)
	}
	return tracer.Code{}, fmt.Errorf("code is a %s; give a function, a list of instructions, an asm.func or a loaded program", value.Type())
}

// CodeParts reads a code argument, and returns the programs that hooks of one kind need.
func CodeParts(call *api.Call, value starlark.Value, hooks []hook.Hook) ([]tracer.CodePart, error) {
	code, err := CodeOf(call, value)
	if err != nil {
		return nil, err
	}
	return code.Parts(call, hooks)
}
