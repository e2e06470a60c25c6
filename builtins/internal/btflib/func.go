package btflib

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// btfLinkages is in the order of BTF's numbers for them.
var btfLinkages = []string{"static", "global", "extern"}

func MakeProto(params NamedValuesArg, returns btf.Type) (*btf.FuncProto, error) {
	switch btf.UnderlyingType(returns).(type) {
	case *btf.Array, *btf.FuncProto:
		return nil, fmt.Errorf("a function cannot return %s; use a pointer", btfbuilder.Name(returns))
	}
	proto := &btf.FuncProto{Return: returns}
	seen := map[string]bool{}
	for i, param := range params.Items {
		var t DataTypeArg
		if err := t.Unpack(param.value); err != nil {
			return nil, fmt.Errorf("parameter %s: %w", cmp.Or(param.name, fmt.Sprint(i+1)), err)
		}
		_, void := btf.As[*btf.Void](t.Type)
		if _, plain := t.Type.(*btf.Void); void && (!plain || param.name != "" || i != len(params.Items)-1) {
			return nil, errors.New(`only the last parameter can be void, with the name "", which means "..."`)
		}
		if seen[param.name] {
			return nil, fmt.Errorf("two parameters are named %s", param.name)
		}
		seen[param.name] = param.name != ""
		proto.Params = append(proto.Params, btf.FuncParam{Name: param.name, Type: t.Type})
	}
	return proto, nil
}

func makeFunc(call *api.Call) (btf.Type, error) {
	var name CNameArg
	var params NamedValuesArg
	var tags declTagsArg
	returns, linkage := DataTypeArg{btfbuilder.Void}, "static"
	if err := call.Unpack(&name, &params, &returns, &linkage, &tags); err != nil {
		return nil, err
	}
	index, err := Choice("linkage", linkage, btfLinkages...)
	if err != nil {
		return nil, err
	}
	proto, err := MakeProto(params, returns.Type)
	if err != nil {
		return nil, err
	}
	fn := &btf.Func{Name: string(name), Type: proto, Linkage: btf.FuncLinkage(index), Tags: tags[""]}
	for i, param := range proto.Params {
		if _, variadic := param.Type.(*btf.Void); param.Name == "" && !variadic {
			return nil, fmt.Errorf("parameter %d needs a name", i+1)
		}
		if len(tags) > 0 {
			fn.ParamTags = append(fn.ParamTags, tags.of(param.Name))
		}
	}
	return fn, tags.checkNames(params.Items)
}

func makeVar(call *api.Call) (btf.Type, error) {
	var name CNameArg
	var t DataTypeArg
	var tags declTagsArg
	linkage := "global"
	if err := call.Unpack(&name, &t, &linkage, &tags); err != nil {
		return nil, err
	}
	index, err := Choice("linkage", linkage, btfLinkages...)
	if err != nil {
		return nil, err
	}
	if _, err := btfbuilder.Sizeof(t.Type); err != nil && linkage != "extern" {
		return nil, err
	}
	return &btf.Var{Name: string(name), Type: t.Type, Linkage: btf.VarLinkage(index), Tags: tags[""]}, tags.checkNames(nil)
}

func makeDatasec(call *api.Call) (btf.Type, error) {
	var name btfTextArg
	var list starlark.Iterable
	if err := call.Unpack(&name, &list); err != nil {
		return nil, err
	}
	var vars []*btf.Var
	for item := range starlark.Elements(list) {
		t, _ := item.(*Type)
		v, ok := t.BTF().(*btf.Var)
		if !ok {
			return nil, fmt.Errorf("vars[%d] is %.60s, want the result of btf.var", len(vars), item.String())
		}
		vars = append(vars, v)
	}
	return btfbuilder.Datasec(string(name), vars...)
}

func declareFunc() {
	declareConstructor(api.Doc{
		Signature: "proto(params={}, returns=btf.void)",
		Text:      `The type of a function. params is a dict of types, or a list of (name, type) pairs; a last "": btf.void means "...".`,
		Example:   `print(btf.pointer(btf.proto({"n": btf.u32}, btf.bool)))`,
	}, func(call *api.Call) (btf.Type, error) {
		var params NamedValuesArg
		returns := DataTypeArg{btfbuilder.Void}
		if err := call.Unpack(&params, &returns); err != nil {
			return nil, err
		}
		return MakeProto(params, returns.Type)
	})
	declareConstructor(api.Doc{
		Signature: `func(name, params={}, returns=btf.void, linkage="static", tags=None)`,
		Text: `A function with named parameters. linkage is "static", "global" or "extern". ` +
			`tags is a list of declaration tags, or a dict of such lists by parameter, with "" for the function itself.`,
		Example: `print(btf.func("twice", {"x": btf.s64}, btf.s64))`,
	}, makeFunc)
	declareConstructor(api.Doc{
		Signature: `var(name, t, linkage="global", tags=None)`,
		Text:      `A variable. linkage is "static", "global" or "extern".`,
		Example:   `print(btf.var("hits", btf.u64))`,
	}, makeVar)
	declareConstructor(api.Doc{
		Signature: "datasec(name, vars)",
		Text:      "A data section that holds a list of variables, in order. It packs and unpacks as a struct of them does.",
		Example:   `print(btf.datasec(".data", [btf.var("on", btf.bool), btf.var("hits", btf.u64)]).offsetof("hits"))`,
	}, makeDatasec)
}
