package asmlib

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf/asm"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
)

func declareMemory() {
	declareInstruction(api.Doc{
		Signature: "ldx(dst, base, offset, size=8, signed=False)",
		Text:      "Loads from `base + offset`. `signed=True` extends the sign, and needs Linux 6.6.",
	}, "R0, R10, -4, size = 4", loadInstruction)
	declareInstruction(api.Doc{
		Signature: "stx(base, offset, src, size=8)",
		Text:      "Stores a register or a constant at `base + offset`.",
	}, "R10, -8, R1", storeInstruction)
	declareInstruction(api.Doc{
		Signature: "atomic(op, base, offset, src, size=8, fetch=False)",
		Text: "Changes memory atomically. `op` is \"add\", \"and\", \"or\", \"xor\", \"xchg\" or \"cmpxchg\". With `fetch`, and always " +
			"for \"xchg\", `src` gets the old value. \"cmpxchg\" stores only if the old value equals R0, and leaves it in R0.",
	}, `"add", R0, 0, R1`, atomicInstruction)
	declareInstruction(api.Doc{
		Signature: "load_acquire(dst, base, offset, size=8)",
		Text:      "A load that no later access can pass. Needs Linux 6.15.",
	}, "R0, R1, 0", func(call *api.Call) (assemble.Instruction, error) {
		var dst, base registerArg
		var offset displacementArg
		size := accessSizeArg{asm.DWord}
		err := call.Unpack(&dst, &base, &offset, &size)
		return assemble.Instruction{Raw: asm.LoadAcquire(dst.Register, base.Register, size.Size, int16(offset))}, err
	})
	declareInstruction(api.Doc{
		Signature: "store_release(base, offset, src, size=8)",
		Text:      "A store of a register that passes no earlier access. Needs Linux 6.15.",
	}, "R1, 0, R2", func(call *api.Call) (assemble.Instruction, error) {
		var base, src registerArg
		var offset displacementArg
		size := accessSizeArg{asm.DWord}
		err := call.Unpack(&base, &offset, &src, &size)
		return assemble.Instruction{Raw: asm.StoreRelease(base.Register, src.Register, size.Size, int16(offset))}, err
	})
	declareInstruction(api.Doc{
		Signature: "map(dst, m)",
		Text:      "Loads a map, as helpers take it.",
		Example:   `print(asm.map(R1, maps.array(value = btf.u64, max_entries = 1, name = "hits")))`,
	}, "", func(call *api.Call) (assemble.Instruction, error) {
		var dst registerArg
		var m mapOperand
		err := call.Unpack(&dst, &m)
		return assemble.MapPointer(dst.Register, m, source.Location{}), err
	})
	declareInstruction(api.Doc{
		Signature: "map_value(dst, m, offset=0)",
		Text:      "Loads the address of the value of an array that has one slot, plus `offset`. It needs no look-up.",
		Example:   `print(asm.map_value(R1, maps.array(value = btf.u64, max_entries = 1, name = "total")))`,
	}, "", func(call *api.Call) (assemble.Instruction, error) {
		var dst registerArg
		var m mapOperand
		var offset uint32
		err := call.Unpack(&dst, &m, &offset)
		return assemble.MapValue(dst.Register, m, offset, source.Location{}), err
	})
}

func loadInstruction(call *api.Call) (ins assemble.Instruction, err error) {
	var dst, base registerArg
	var offset displacementArg
	var signed bool
	size := accessSizeArg{asm.DWord}
	err = call.Unpack(&dst, &base, &offset, &size, &signed)
	ins.Raw = asm.LoadMem(dst.Register, base.Register, int16(offset), size.Size)
	if signed && size.Size != asm.DWord {
		ins.Raw.OpCode = asm.LoadMemSXOp(size.Size)
	}
	return ins, err
}

func storeInstruction(call *api.Call) (ins assemble.Instruction, err error) {
	var base registerArg
	var offset displacementArg
	var src operandArg
	size := accessSizeArg{asm.DWord}
	if err := call.Unpack(&base, &offset, &src, &size); err != nil {
		return ins, err
	}
	op := asm.StoreMemOp(size.Size)
	if src.source == asm.ImmSource {
		op = asm.StoreImmOp(size.Size)
	}
	return src.into(asm.Instruction{OpCode: op, Dst: base.Register, Offset: int16(offset)}, size.Size == asm.DWord)
}

// atomicOps holds each operation without and with fetch.
var atomicOps = map[string][2]asm.AtomicOp{
	"add": {asm.AddAtomic, asm.FetchAdd}, "and": {asm.AndAtomic, asm.FetchAnd},
	"or": {asm.OrAtomic, asm.FetchOr}, "xor": {asm.XorAtomic, asm.FetchXor},
	"xchg": {asm.Xchg, asm.Xchg}, "cmpxchg": {asm.CmpXchg, asm.CmpXchg},
}

func atomicInstruction(call *api.Call) (ins assemble.Instruction, err error) {
	var name string
	var base, src registerArg
	var offset displacementArg
	var fetch bool
	size := accessSizeArg{asm.DWord}
	if err := call.Unpack(&name, &base, &offset, &src, &size, &fetch); err != nil {
		return ins, err
	}
	forms, ok := atomicOps[name]
	if !ok {
		return ins, fmt.Errorf(`unknown operation %q; use "add", "and", "or", "xor", "xchg" or "cmpxchg"`, name)
	}
	if size.Sizeof() < 4 {
		return ins, errors.New("size must be 4 or 8")
	}
	op := forms[0]
	if fetch {
		op = forms[1]
	}
	return assemble.Instruction{Raw: op.Mem(base.Register, src.Register, size.Size, int16(offset))}, nil
}

// mapOperand is any value with a kernel map behind it. Listings show its name,
// where printing the value itself would show its contents.
type mapOperand struct {
	assemble.Map
	name string
}

func (m mapOperand) String() string { return m.name }

// Kernel is the kernel's side of the script's value, or nil.
func (m mapOperand) Kernel() any {
	if owner, ok := m.Map.(interface{ Kernel() any }); ok {
		return owner.Kernel()
	}
	return nil
}

func (m *mapOperand) Unpack(value starlark.Value) error {
	handle, ok := value.(assemble.Map)
	if !ok {
		return fmt.Errorf("got %s, want a map", value.Type())
	}
	m.Map, m.name = handle, value.Type()
	if object, ok := value.(starlark.HasAttrs); ok {
		if attr, _ := object.Attr("name"); attr != nil && attr.Truth() {
			m.name, _ = starlark.AsString(attr)
		}
	}
	return nil
}
