package tracer

import (
	"encoding/binary"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
)

// wideResultSize holds a 128-bit int, low word first.
const wideResultSize = 16

func (k probeKernel) WideResult() assemble.Map {
	if k.runtime.wideResult == nil {
		k.runtime.wideResult = k.runtime.newMap(ebpf.Array, "probe_result", wideResultSize, 1)
	}
	return k.runtime.wideResult
}

// wholeResult calls run, and restores the bits that the kernel cut from its result.
func (r *CompiledRuntime) wholeResult(run func() (int32, error)) (starlark.Int, error) {
	if r.wideResult == nil || r.wideResult.made == nil {
		result, err := run()
		return starlark.MakeInt(int(result)), err
	}
	kept, slot := r.wideResult.made, bpfmap.Slot(0)
	if err := kept.Update(slot, make([]byte, wideResultSize)); err != nil {
		return starlark.Int{}, err
	}
	result, err := run()
	if err != nil {
		return starlark.Int{}, err
	}
	words, err := kept.Lookup(slot)
	if err != nil {
		return starlark.Int{}, err
	}
	switch low, high := binary.NativeEndian.Uint64(words), binary.NativeEndian.Uint64(words[8:]); {
	case int32(low) != result: // the result fitted, and nothing was kept
		return starlark.MakeInt(int(result)), nil
	case high != 0:
		return starlark.MakeInt64(int64(low)), nil
	default:
		return starlark.MakeUint64(low), nil
	}
}
