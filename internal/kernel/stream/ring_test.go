package stream

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

// BenchmarkRingReaders sets this package's reader beside cilium/ebpf's, while
// another thread keeps the ring full. It needs two idle CPUs.
func BenchmarkRingReaders(b *testing.B) {
	b.Run("own", func(b *testing.B) {
		s := busyRing(b)
		timeReader(b, func() (n int) {
			check(b, s.Read(func([]byte) error { n++; useRecord(); return nil }))
			return n
		})
	})
	b.Run("library", func(b *testing.B) {
		events, _ := busyRing(b).Handle()
		reader, err := ringbuf.NewReader(events)
		check(b, err)
		defer reader.Close()
		var record ringbuf.Record
		timeReader(b, func() (n int) {
			check(b, reader.Flush())
			for ; n < 1<<16; n++ {
				err := reader.ReadInto(&record)
				if errors.Is(err, ringbuf.ErrFlushed) {
					break
				} else if err != nil {
					b.Fatal(err)
				}
				useRecord()
			}
			return n
		})
	})
}

var used uint64

// useRecord stands for a short callback, and keeps the reader slower than the writer.
func useRecord() {
	x := used
	for range 200 {
		x = x*6364136223846793005 + 1
	}
	used = x
}

func timeReader(b *testing.B, pass func() int) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var records, spent int64
	for b.Loop() {
		time.Sleep(time.Millisecond)
		start := threadTime()
		records += int64(pass())
		spent += threadTime() - start
	}
	b.ReportMetric(float64(spent)/float64(records), "CPU-ns/record")
}

func threadTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	return now.Nano()
}

func busyRing(b *testing.B) *Stream {
	s, err := New(Options{})
	check(b, err)
	events, _ := s.Handle()
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SocketFilter, License: "GPL", Instructions: asm.Instructions{
		asm.Mov.Imm(asm.R4, unix.BPF_RB_NO_WAKEUP), asm.StoreMem(asm.R10, -8, asm.R4, asm.DWord), asm.LoadMapPtr(asm.R1, events.FD()),
		asm.Mov.Reg(asm.R2, asm.R10), asm.Add.Imm(asm.R2, -8), asm.Mov.Imm(asm.R3, 8), asm.FnRingbufOutput.Call(), asm.Return(),
	}})
	check(b, err)
	var stop atomic.Bool
	done := make(chan error)
	go func() {
		var err error
		for err == nil && !stop.Load() {
			_, err = program.Run(&ebpf.RunOptions{Data: make([]byte, 64), Repeat: 10000})
		}
		done <- err
	}()
	b.Cleanup(func() {
		stop.Store(true)
		check(b, errors.Join(<-done, program.Close(), s.Close()))
	})
	return s
}
