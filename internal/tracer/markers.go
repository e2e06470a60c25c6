package tracer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// Code that uses libbpf's usdt.bpf.h finds a marker's arguments in this array, under the site's cookie.
const markerSpecsMap = "__bpf_usdt_specs"

// markerSpec is struct __bpf_usdt_spec.
type markerSpec struct {
	Arguments [12]markerArgument
	Cookie    uint64
	Count     int16
	_         [6]byte
}

type markerArgument struct {
	Value    int64 // a constant, or what is added to the register
	Kind     uint32
	Register int16 // its offset in the context
	Signed   bool
	Unused   uint8 // how many of 64 bits
}

// The kinds of markerArgument.
const (
	markerConstant = iota
	markerRegister
	markerMemory
)

// describeMarkers gives such code an array of its own, with a row for each of the part's sites.
func (part *CodePart) describeMarkers(call *api.Call) error {
	isSpecs := func(ins assemble.Instruction) bool {
		return ins.Map != nil && assemble.MapName(ins.Map) == markerSpecsMap
	}
	if len(part.Hooks) == 0 || part.Hooks[0].Kind != hook.USDT || part.Hooks[0].IsBare() {
		return nil
	}
	code := assemble.Flatten(part.Main)
	if !slices.ContainsFunc(code, isSpecs) {
		return nil
	}
	runtime := &CompiledRuntime{state: call.State, counters: new(privateMap)}
	call.IfFails(func() error { return call.Release(runtime) })
	specs := runtime.newMap(ebpf.Array, markerSpecsMap, binary.Size(markerSpec{}), len(part.Hooks))
	for _, h := range part.Hooks {
		context, err := Attacher(call.State).Context(h)
		if err != nil {
			return err
		}
		var spec markerSpec
		for i, arg := range context.Named[:min(len(context.Named), len(spec.Arguments))] {
			if spec.Arguments[i], err = describeMarkerArgument(arg); err != nil {
				return fmt.Errorf("%s: usdt.bpf.h cannot read %s: %w", h, arg.Name, err)
			}
			spec.Count++
		}
		row, _ := binary.Append(nil, binary.NativeEndian, spec)
		specs.rows = append(specs.rows, row)
	}
	for i := range code {
		if isSpecs(code[i]) {
			code[i].Map = specs
		}
	}
	part.Main, part.runtime = assemble.Split(part.Main.Name, code, part.Main.At), runtime
	return nil
}

func describeMarkerArgument(arg hook.Argument) (markerArgument, error) {
	size, _ := btf.Sizeof(arg.Type)
	integer, _ := btf.As[*btf.Int](arg.Type)
	at := arg.Place
	if at.Size != 0 {
		size = at.Size
	}
	described := markerArgument{Signed: integer != nil && integer.Encoding == btf.Signed, Unused: uint8(64 - 8*size)}
	switch {
	case arg.Unavailable != "":
		return described, errors.New(arg.Unavailable)
	case at.Form == hook.Constant:
		described.Kind, described.Value = markerConstant, at.Offset
	case at.Form == hook.Direct && len(at.Through) == 0:
		described.Kind, described.Register = markerRegister, int16(at.Offset)
	case at.Form == hook.Direct && len(at.Through) == 1:
		described.Kind, described.Register, described.Value = markerMemory, int16(at.Offset), at.Through[0]
	case at.Form == hook.AtSum && len(at.Terms) == 1 && at.Terms[0].Scale == 1:
		described.Kind, described.Register, described.Value = markerMemory, int16(at.Terms[0].Register), at.Offset
	default:
		return described, errors.New("its address is not one register and an offset; attach a function, which can read it")
	}
	return described, nil
}
