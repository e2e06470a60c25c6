package streamlib

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/stream"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

var check = testenv.Check

// BenchmarkRingDelivery delivers events to a callback while another thread writes them.
// It needs two idle CPUs.
func BenchmarkRingDelivery(b *testing.B) {
	s := busyRing(b)
	const script = "seen = [0]\ndef on_event(event):\n    if event.at:\n        seen[0] += 1"
	thread := new(starlark.Thread)
	_, program, err := starlark.SourceProgramOptions(new(syntax.FileOptions), "count.star", script, func(string) bool { return false })
	check(b, err)
	globals, err := program.Init(thread, nil)
	check(b, err)
	queue, callback, args := &Queue{Stream: s}, globals["on_event"], make(starlark.Tuple, 1)
	queue.codec, err = codec.For(s.Record())
	check(b, err)
	defer runtime.KeepAlive(new(heapBallast))
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var events, spent int64
	for b.Loop() {
		time.Sleep(time.Millisecond)
		spent -= threadTime()
		check(b, s.Read(func(data []byte) (err error) {
			if args[0], err = queue.decode(data); err == nil {
				_, err = starlark.Call(thread, callback, args, nil)
			}
			events++
			return err
		}))
		spent += threadTime()
	}
	b.ReportMetric(float64(spent)/float64(events), "CPU-ns/event")
}

func threadTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	return now.Nano()
}

// busyRing gets a timestamp for each system call of a thread that makes nothing else.
func busyRing(b *testing.B) *stream.Stream {
	at := btf.Member{Name: "at", Type: &btf.Int{Name: "long", Size: 8, Encoding: btf.Signed}}
	s, err := stream.New(stream.Options{Record: &btf.Struct{Name: "event", Size: 8, Members: []btf.Member{at}}})
	check(b, err)
	events, _ := s.Handle()
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.RawTracepoint, License: "GPL", Instructions: asm.Instructions{
		asm.FnKtimeGetNs.Call(), asm.StoreMem(asm.R10, -8, asm.R0, asm.DWord),
		asm.LoadMapPtr(asm.R1, events.FD()), asm.Mov.Imm(asm.R2, unix.BPF_RB_AVAIL_DATA), asm.FnRingbufQuery.Call(), // as emit does
		asm.LoadMapPtr(asm.R1, events.FD()), asm.Mov.Reg(asm.R2, asm.R10), asm.Add.Imm(asm.R2, -8), asm.Mov.Imm(asm.R3, 8),
		asm.Mov.Imm(asm.R4, unix.BPF_RB_NO_WAKEUP), asm.FnRingbufOutput.Call(), asm.Return(),
	}})
	check(b, err)
	var stop atomic.Bool
	done := make(chan error)
	go func() {
		var err error
		for err == nil && !stop.Load() {
			_, err = program.Run(nil)
		}
		done <- err
	}()
	b.Cleanup(func() {
		stop.Store(true)
		check(b, errors.Join(<-done, program.Close(), s.Close()))
	})
	return s
}
