package maplib

import (
	"fmt"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/modules"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const mapVarExample = "threshold = maps.var(100)\nthreshold.value = 200\nprint(threshold.value)"

var mapVarClass = api.NewClass[*mapVarValue](api.Doc{
	Signature: "var",
	Text:      "One value that probes and the script both read and write.",
	Example:   mapVarExample,
})

func declareVar() {
	modules.Maps.Func(api.Doc{
		Signature: "var(initial)",
		Text: "One value that both sides read and write as `.value`, to retune a live probe. `initial` fixes its type: " +
			"a bool, a string of up to 63 bytes, or a 64-bit int, which is signed unless `initial` is 2^63 or more.",
		Example: mapVarExample,
	}, newMapVar)
	mapVarClass.Attr(api.Doc{
		Signature: "value",
		Text:      "The value now. Assigning to it changes what probes see.",
		Example:   mapVarExample,
	}, (*mapVarValue).Plain)
}

type mapVarValue struct {
	api.Object
	global *bpfmap.Global
	codec  *codec.Codec
}

func newMapVar(call *api.Call) (starlark.Value, error) {
	var initial starlark.Value
	if err := call.Unpack(&initial); err != nil {
		return nil, err
	}
	t, err := inferMapType(initial)
	if _, isTuple := initial.(starlark.Tuple); isTuple || err != nil {
		return nil, fmt.Errorf("got %s, want an int, a bool or a string", initial.Type())
	}
	v := &mapVarValue{}
	v.Object = mapVarClass.Of(v)
	if v.codec, err = tracer.Codec(call.State, t); err != nil {
		return nil, err
	}
	if v.global, err = bpfmap.NewGlobal("var", t, 0); err != nil {
		return nil, err
	}
	script.OwnWhileHeld(call.State, v.global, v)
	return v, v.SetField("value", initial)
}

// Kernel returns the *bpfmap.Global, for the compiler.
func (v *mapVarValue) Kernel() any { return v.global }

// Handle makes the variable an operand of asm.map_value.
func (v *mapVarValue) Handle() (*ebpf.Map, error) { return v.global.Handle() }

// Plain returns the value now.
func (v *mapVarValue) Plain() (starlark.Value, error) {
	data, err := v.global.Get()
	if err != nil {
		return nil, err
	}
	return v.codec.Decode(data)
}

func (v *mapVarValue) SetField(name string, value starlark.Value) error {
	if name != "value" {
		return starlark.NoSuchAttrError(fmt.Sprintf("a var has no .%s to assign to", name))
	}
	data := make([]byte, v.codec.Size())
	if err := v.codec.Encode(value, data); err != nil {
		return err
	}
	return v.global.Set(data)
}

func (v *mapVarValue) String() string {
	value, err := v.Plain()
	if err != nil {
		return "<closed var>"
	}
	return "<var " + value.String() + ">"
}
