package ir

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/source"
)

func link(t *testing.T, scratch Scratch, write func(*Builder)) *assemble.Program {
	t.Helper()
	b := NewBuilder(source.Location{})
	write(b)
	main, err := b.Finish("main", scratch)
	if err != nil {
		t.Fatal(err)
	}
	program, err := assemble.Link(main)
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func TestPasses(t *testing.T) {
	for name, test := range map[string]struct {
		write func(b *Builder, x Operand)
		want  string
	}{
		"constants fold, and what nothing reads goes": {
			func(b *Builder, x Operand) {
				b.ALU(asm.Mul, x, x)
				b.Store(Address(NewBuffer(8)), 8, x)
				b.Return(b.ALU(asm.Sub, b.ALU(asm.LSh, Imm(3), Imm(4)), Imm(6)))
			},
			"r0 = 42; exit",
		},
		"identities vanish and powers of two become shifts": {
			func(b *Builder, x Operand) {
				b.Return(b.ALU(asm.Mod, b.ALU(asm.Mul, Imm(8), b.ALU(asm.Add, x, Imm(0))), Imm(64)))
			},
			"r1 = *(u64 *)(r1 +0); r1 <<= 3; r1 &= 63; r0 = r1; exit",
		},
		"a decided branch takes its dead arm with it": {
			func(b *Builder, x Operand) {
				result := b.NewReg()
				done := new(Label)
				b.Unless(Imm(1), asm.JSLT, Imm(2), func() {
					b.Set(result, b.Call(asm.FnKtimeGetNs))
					b.Jump(done)
				})
				b.Set(result, Imm(7))
				b.Place(done)
				b.Return(b.ALU(asm.Add, result, Imm(1)))
			},
			"r0 = 8; exit",
		},
		"a branch over a jump is turned around": {
			func(b *Builder, x Operand) {
				out := new(Label)
				b.Unless(x, asm.JLT, Imm(5), func() { b.Jump(out) })
				b.Return(Imm(1))
				b.Place(out)
				b.Return(Imm(2))
			},
			"r1 = *(u64 *)(r1 +0); if r1 >= 0x5 goto pc+2; r0 = 1; exit; r0 = 2; exit",
		},
	} {
		listing := link(t, Scratch{}, func(b *Builder) { test.write(b, b.Load(b.Context(), 8)) }).Listing()
		var got []string
		for line := range strings.Lines(listing) {
			if _, instruction, ok := strings.Cut(line, ") "); ok && !strings.HasPrefix(line, ";") && strings.Contains(line, ": (") {
				got = append(got, strings.TrimSpace(instruction))
			}
		}
		if diff := cmp.Diff(test.want, strings.Join(got, "; ")); diff != "" {
			t.Errorf("%s: %s\n%s", name, diff, listing)
		}
	}
}

func TestBuffersThatNeverMeetShareTheStack(t *testing.T) {
	link(t, Scratch{Map: func(int) assemble.Map {
		t.Fatal("the program asked for scratch space")
		return nil
	}}, func(b *Builder) {
		for range 10 {
			b.Call(asm.FnGetCurrentComm, Address(NewBuffer(400)), Imm(400))
		}
		b.Return(Imm(0))
	})
}

type liveMap struct{ *ebpf.Map }

func (m liveMap) Handle() (*ebpf.Map, error) { return m.Map, nil }

func newMap(t *testing.T, kind ebpf.MapType, size, slots int) liveMap {
	m, err := ebpf.NewMap(&ebpf.MapSpec{Type: kind, KeySize: 4, ValueSize: uint32(size), MaxEntries: uint32(slots)})
	if errors.Is(err, os.ErrPermission) {
		t.Skip("needs root:", err)
	}
	must(t, err)
	t.Cleanup(func() { m.Close() })
	return liveMap{m}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A slot that is marked as held stands for a run that was interrupted.
func TestARunLeavesHeldScratchSlotsAlone(t *testing.T) {
	const size, held, marker = 1000, 1, 77
	type slot [1 + size/8]uint64
	scratch, busy := newMap(t, ebpf.PerCPUArray, scratchHeader+size, ScratchSlots), newMap(t, ebpf.Array, 8, 1)
	linked := link(t, Scratch{Map: func(int) assemble.Map { return scratch }, Busy: MapValue(busy)}, func(b *Builder) {
		buffer := Address(NewBuffer(size))
		b.Store(buffer, 8, Imm(marker))
		b.Return(b.Load(buffer, 8))
	})
	instructions, err := linked.Encode(nil)
	must(t, err)
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.RawTracepoint, License: "GPL", Instructions: instructions})
	must(t, err)
	defer program.Close()

	everyCPU := make([]slot, ebpf.MustPossibleCPU())
	for free := range uint32(ScratchSlots) {
		result, err := program.Run(&ebpf.RunOptions{Flags: 1}) // on CPU 0
		must(t, err)
		must(t, scratch.Lookup(free, &everyCPU))
		if result != marker || everyCPU[0] != (slot{0, marker}) {
			t.Fatalf("with %d slots held, the run gave %d and left the next slot as %v", free, result, everyCPU[0][:2])
		}
		everyCPU[0] = slot{held}
		must(t, scratch.Put(free, everyCPU))
	}
	result, err := program.Run(&ebpf.RunOptions{Flags: 1})
	must(t, err)
	var refused uint64
	must(t, busy.Lookup(uint32(0), &refused))
	must(t, scratch.Lookup(uint32(0), &everyCPU))
	if result != 0 || refused != 1 || everyCPU[0] != (slot{held}) {
		t.Errorf("with every slot held, the run gave %d, counted %d and left slot 0 as %v", result, refused, everyCPU[0][:2])
	}
}
