package aggmap

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/aggregate"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

var check = testenv.Check

// slowAdder adds 1 to the unkeyed cell, to key 7 and to the lost count, long
// after it has read the epoch, so that a drain that did not wait would miss it.
func slowAdder(t *testing.T, a *Aggregation) *ebpf.Program {
	fd := func(m *bpfmap.Map, err error) int {
		check(t, err)
		handle, err := m.Handle()
		check(t, err)
		return handle.FD()
	}
	halves, err := a.Keyed(&btf.Int{Name: "u32", Size: 4})
	check(t, err)
	keyOnStack := asm.Instructions{asm.Mov.Reg(asm.R1, asm.R8), asm.Mov.Reg(asm.R2, asm.R10), asm.Add.Imm(asm.R2, -4)}
	var code asm.Instructions
	add := func(more ...asm.Instruction) { code = append(code, more...) }
	increment := func() {
		add(keyOnStack...)
		add(asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, "out"), asm.StoreXAdd(asm.R0, asm.R9, asm.DWord))
	}
	add(asm.LoadMapValue(asm.R6, fd(a.Control()), 0), asm.LoadMem(asm.R7, asm.R6, aggregate.EpochOffset, asm.DWord), asm.Mov.Imm(asm.R9, 1))
	add(asm.Add.Imm(asm.R6, aggregate.LostOffset), asm.StoreXAdd(asm.R6, asm.R9, asm.DWord))
	for range 2000 {
		add(asm.FnKtimeGetNs.Call())
	}
	add(asm.StoreMem(asm.R10, -4, asm.R7, asm.Word), asm.LoadMapPtr(asm.R8, fd(a.Unkeyed())))
	increment()
	add(asm.LoadMapPtr(asm.R8, fd(halves[0], nil)), asm.JEq.Imm(asm.R7, 0, "chosen"), asm.LoadMapPtr(asm.R8, fd(halves[1], nil)))
	add(asm.StoreImm(asm.R10, -4, 7, asm.Word).WithSymbol("chosen"))
	add(keyOnStack...)
	add(asm.LoadMapValue(asm.R3, fd(a.Zero()), 0), asm.Mov.Imm(asm.R4, int32(ebpf.UpdateNoExist)), asm.FnMapUpdateElem.Call())
	increment()
	add(asm.Mov.Imm(asm.R0, 0).WithSymbol("out"), asm.Return())
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.RawTracepoint, License: "GPL", Instructions: code})
	check(t, err)
	t.Cleanup(func() { program.Close() })
	return program
}

func TestDrainsUnderLoadAddUp(t *testing.T) {
	a := New(aggregate.Layout{Kind: aggregate.Counter}, "", 8)
	defer a.Close()
	program := slowAdder(t, a)
	var produced atomic.Int64
	var stop atomic.Bool
	var workers sync.WaitGroup
	for range 2 {
		workers.Go(func() {
			for more := true; more; more = !stop.Load() {
				if _, err := program.Run(&ebpf.RunOptions{}); err != nil {
					t.Error(err)
					return
				}
				produced.Add(1)
			}
		})
	}
	sums := map[int]int64{} // by the length of the key
	drain := func() {
		entries, err := a.Drain()
		if err != nil {
			t.Error(err)
		}
		each := map[int]int64{}
		for _, e := range entries {
			each[len(e.Key)], _ = e.Sum.Int64()
			sums[len(e.Key)] += each[len(e.Key)]
		}
		if each[0] != each[4] {
			t.Errorf("a drain split a run of the program: %v", each)
		}
	}
	for range 40 {
		for before := produced.Load(); produced.Load() < before+3 && !t.Failed(); {
			time.Sleep(100 * time.Microsecond)
		}
		drain()
	}
	stop.Store(true)
	workers.Wait()
	drain()
	lost, err := a.Lost()
	check(t, err)
	if want := produced.Load(); sums[0] != want || sums[4] != want || int64(lost) != want {
		t.Errorf("drained %v and counted %d as lost, want %d each", sums, lost, want)
	}
}

func TestGuestDrainsUnderLoadAddUp(t *testing.T) {
	testenv.RequireGuest(t)
	TestDrainsUnderLoadAddUp(t)
}

func TestDefaultCapacity(t *testing.T) {
	hist := aggregate.Layout{Kind: aggregate.Hist}.CellSize()
	for _, test := range [][4]int{{8, 8, 2, 10240}, {8, 8, 512, 10240}, {8, hist, 2, 1856}, {8, hist, 128, 448}, {1024, 8, 2, 4096}, {8, 30000, 256, 64}} {
		if got := defaultEntries(test[0], test[1], test[2], false); int(got) != test[3] {
			t.Errorf("key, cell, CPUs and capacity are %v; got %d", test, got)
		}
	}
}
