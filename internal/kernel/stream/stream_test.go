package stream

import (
	"os"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

var check = testenv.Check

// open returns a one-page stream, and a function that sends 8 bytes, which perf takes for the time, from a
// program that counts its failures.
func open(t *testing.T, kind Kind, wakeFlag int32, wake func()) (*Stream, func()) {
	s, err := New(Options{Kind: kind, Size: 1, Wake: wake})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	events, _ := s.Handle()
	failures, err := s.Failures()
	check(t, err)
	counter, _ := failures.Handle()
	code := asm.Instructions{asm.Mov.Imm(asm.R7, 1), asm.StoreMem(asm.R10, -8, asm.R7, asm.DWord), asm.Mov.Reg(asm.R6, asm.R10), asm.Add.Imm(asm.R6, -8)}
	if kind == RingBuf {
		code = append(code, asm.LoadMapPtr(asm.R1, events.FD()), asm.Mov.Reg(asm.R2, asm.R6), asm.Mov.Imm(asm.R3, 8),
			asm.Mov.Imm(asm.R4, wakeFlag), asm.FnRingbufOutput.Call())
	} else {
		code = append(code, asm.LoadMapPtr(asm.R2, events.FD()), asm.Mov.Imm32(asm.R3, -1), asm.Mov.Reg(asm.R4, asm.R6),
			asm.Mov.Imm(asm.R5, 8), asm.FnPerfEventOutput.Call())
	}
	code = append(code, asm.JEq.Imm(asm.R0, 0, "out"), asm.LoadMapValue(asm.R1, counter.FD(), 0), asm.StoreXAdd(asm.R1, asm.R7, asm.DWord),
		asm.Mov.Imm(asm.R0, 0).WithSymbol("out"), asm.Return())
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.RawTracepoint, License: "GPL", Instructions: code})
	check(t, err)
	t.Cleanup(func() { program.Close() })
	online, err := cpus.Online()
	check(t, err)
	return s, func() {
		_, err := program.Run(&ebpf.RunOptions{Flags: unix.BPF_F_TEST_RUN_ON_CPU, CPU: uint32(online[len(online)-1])})
		check(t, err)
	}
}

func TestStreams(t *testing.T) {
	for _, kind := range []Kind{RingBuf, Perf} {
		t.Run(string(kind)+" counts each drop once", func(t *testing.T) {
			s, send := open(t, kind, 0, nil)
			produced, delivered := 0, 0
			for range 3 {
				for range os.Getpagesize() / 8 {
					send()
					produced++
				}
				check(t, s.Read(func([]byte) error { delivered++; return nil }))
				if lost, err := s.Lost(); err != nil || lost == 0 || delivered+int(lost) != produced {
					t.Fatalf("delivered %d and lost %d of %d: %v", delivered, lost, produced, err)
				}
			}
		})
		t.Run(string(kind)+" ends a read while more comes", func(t *testing.T) {
			s, send := open(t, kind, 0, nil)
			send()
			send()
			visits := 0
			check(t, s.Read(func([]byte) error { send(); visits++; return nil }))
			if visits != 2 {
				t.Errorf("read %d records, want 2", visits)
			}
		})
		t.Run(string(kind)+" wakes the reader", func(t *testing.T) {
			woken := make(chan struct{}, os.Getpagesize())
			s, send := open(t, kind, unix.BPF_RB_FORCE_WAKEUP, func() { woken <- struct{}{} })
			<-woken // once at the start
			for range s.WakeThreshold() / 16 {
				send()
			}
			select {
			case <-woken:
			case <-time.After(time.Minute):
				t.Error("never woken")
			}
		})
	}
}

func TestARingThatStaysFullWakesTheReaderAgain(t *testing.T) {
	woken := make(chan struct{}, os.Getpagesize())
	s, send := open(t, RingBuf, unix.BPF_RB_NO_WAKEUP, func() { woken <- struct{}{} })
	<-woken // once at the start
	for range s.WakeThreshold() / 16 {
		send()
	}
	check(t, s.Read(func([]byte) error { send(); return nil }))
	if len(woken) == 0 {
		t.Error("a quarter of the ring waits, and nothing says so")
	}
}

func TestGuestStreams(t *testing.T) {
	testenv.RequireGuest(t)
	TestStreams(t)
}
