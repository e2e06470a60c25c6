package compile

import (
	"encoding/binary"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// At tracepoints and trampolines the kernel walks the stack from inside the probe,
// so it starts with frames that differ from one probe to the next, and even for
// one probe as others attach. They are cut off here, before the stack is a key.

// mostProbeFrames allows for a stack that is taken inside the deepest loops.
const mostProbeFrames = 24

// The roles of a frame at the inner end of a stack.
const (
	tracedFrame    = iota // where the stack starts
	probeFrame            // the probe, or code that leads from the hook to it
	lastProbeFrame        // what follows is traced, whatever its name
)

// frameRoles go by how a function's name starts. The kernel writes an address
// in place of the name of generated code if net.core.bpf_jit_kallsyms is 0.
var frameRoles = []struct {
	prefix string
	role   int64
}{
	{"bpf_trampoline_", lastProbeFrame},
	{"0x", probeFrame},
	{"bpf_prog_", probeFrame},
	{"bpf_loop", probeFrame},
	{"bpf_get_stack", probeFrame},
	{"bpf_trace_run", probeFrame},
	{"__bpf_trace_", probeFrame},
	{"__traceiter_", probeFrame},
	{"perf_trace_", probeFrame},
	{"do_perf_trace_", probeFrame},
	{"perf_syscall_", probeFrame},
	{"perf_call_bpf_", probeFrame},
}

// frameNameSize has room for the longest prefix and a NUL.
const frameNameSize = 16

// withoutProbe fills frames with what take writes, less the probe's own frames.
func (g *generator) withoutProbe(frames ir.Operand, take func(into ir.Operand)) {
	const size = 8 * KernelFrames
	if g.frameRoles == nil {
		g.frameRoles, g.nameFormat = g.kernel.FrameRoles(), g.kernel.Text("%ps")
	}
	taken, skipped := newBuffer(size+8*mostProbeFrames), newBuffer(8)
	take(taken)
	g.zero(taken.Plus(size), 8*mostProbeFrames)
	frame := func(index ir.Operand) ir.Operand { return g.Element(taken, g.Clamp(index, mostProbeFrames), 8) }

	var found ir.Label
	g.Store(skipped, 8, ir.Imm(0))
	g.Loop(ir.Imm(mostProbeFrames), func(index ir.Operand) {
		address := g.Load(frame(index), 8)
		g.Branch(address, asm.JEq, ir.Imm(0), &found)
		role := g.roleOf(address)
		g.Branch(role, asm.JEq, ir.Imm(tracedFrame), &found)
		g.Store(skipped, 8, g.op(asm.Add, index, 1))
		g.Branch(role, asm.JEq, ir.Imm(lastProbeFrame), &found)
	})
	g.Place(&found)
	g.copy(frames, frame(g.Load(skipped, 8)), size)
}

// startAtEntry makes the first frame the address of the traced function. Each
// way to hook its entry would leave another of its first few bytes there.
func (g *generator) startAtEntry(frames ir.Operand) {
	const entrySize = 16
	entry := g.Call(asm.FnGetFuncIp, g.Context()) // 0 for a kprobe at an offset
	g.Unless(g.ALU(asm.Sub, g.Load(frames, 8), entry), asm.JGE, ir.Imm(entrySize), func() { g.Store(frames, 8, entry) })
}

// roleOf has the kernel name an address, which is slow, and remembers the outcome.
func (g *generator) roleOf(address ir.Operand) ir.Operand {
	key, name, role := newBuffer(8), newBuffer(frameNameSize), newBuffer(8)
	g.Store(key, 8, address)
	known := g.CallPointer(asm.FnMapLookupElem, ir.MapRef(g.frameRoles), key)
	var done, decided ir.Label
	g.Unless(known, asm.JEq, ir.Imm(0), func() {
		g.Store(role, 8, g.Load(known, 8))
		g.Jump(&done)
	})

	g.Store(role, 8, ir.Imm(tracedFrame))
	g.zero(name, frameNameSize)
	length := g.Call(asm.FnSnprintf, name, ir.Imm(frameNameSize), ir.MapValue(g.nameFormat), key, ir.Imm(8))
	g.Unless(length, asm.JSGT, ir.Imm(0), func() {
		g.increment(g.counter("a stack may start with frames of the probe: the kernel was too busy to name them"))
		g.Jump(&done)
	})
	for _, candidate := range frameRoles {
		g.Unless(g.prefixDifferences(name, candidate.prefix), asm.JNE, ir.Imm(0), func() {
			g.Store(role, 8, ir.Imm(candidate.role))
			g.Jump(&decided)
		})
	}
	g.Place(&decided)
	g.Call(asm.FnMapUpdateElem, ir.MapRef(g.frameRoles), key, role, ir.Imm(int64(ebpf.UpdateNoExist)))
	g.Place(&done)
	return g.Load(role, 8)
}

// prefixDifferences is zero if the frameNameSize bytes at name start with prefix.
func (g *generator) prefixDifferences(name ir.Operand, prefix string) ir.Operand {
	var wanted, mask [frameNameSize]byte
	copy(wanted[:], prefix)
	copy(mask[:], strings.Repeat("\xff", len(prefix)))
	differences := ir.Imm(0)
	for at := 0; at < len(prefix); at += 8 {
		word := g.op(asm.Xor, g.Load(name.Plus(int64(at)), 8), int64(binary.NativeEndian.Uint64(wanted[at:])))
		differences = g.ALU(asm.Or, differences, g.op(asm.And, word, int64(binary.NativeEndian.Uint64(mask[at:]))))
	}
	return differences
}
