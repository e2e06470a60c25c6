package attach

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
	"github.com/bpfsh/bpfsh/internal/program/usdt"
)

// shadowedSemaphores are those of one file that the kernel raises in the wrong mapping while a
// process starts; see usdt.Semaphore. bpfsh copies the count to the right one. The kernel lowers
// that itself, as by then it is the only one that is writable.
type shadowedSemaphores struct {
	file *binaryFile
	all  []usdt.Semaphore
}

const semaphoreSize = 2

// isMappedBy reports whether the process whose folder in /proc is dir has the file's data.
func (s shadowedSemaphores) isMappedBy(dir string) bool {
	return len(s.writableCopies(dir, s.all[0])) > 0
}

// writableCopies lists a semaphore's addresses in a process, in the order that the kernel tries them.
func (s shadowedSemaphores) writableCopies(dir string, semaphore usdt.Semaphore) (addresses []int64) {
	mappings, _ := procmaps.Read(dir) // a process that has ended has none
	for _, m := range mappings {
		if at := semaphore.Offset - m.Offset; m.Inode == s.file.stat.Ino && m.Writable && at < m.End-m.Start {
			addresses = append(addresses, int64(m.Start+at))
		}
	}
	return addresses
}

// copyIn copies the counts in a process that is held before its loader has run.
func (s shadowedSemaphores) copyIn(dir string) error {
	for _, semaphore := range s.all {
		copies := s.writableCopies(dir, semaphore)
		if len(copies) < 2 || copies[1]-copies[0] != int64(semaphore.Address-semaphore.Shadow) {
			continue
		}
		memory, err := os.OpenFile(dir+"/mem", os.O_RDWR, 0)
		if err != nil {
			return err
		}
		count := make([]byte, semaphoreSize)
		if _, err = memory.ReadAt(count, copies[0]); err == nil {
			_, err = memory.WriteAt(count, copies[1])
		}
		if err := errors.Join(err, memory.Close()); err != nil {
			return err
		}
	}
	return nil
}

// copyAtStart has each process that maps the file later copy the counts before the file's code runs.
func (s shadowedSemaphores) copyAtStart(u *uprobes, link *Link, attachType ebpf.AttachType, h hook.Hook) error {
	start, err := s.file.markers.StartFor(s.all)
	if err != nil {
		return err
	}
	countMiss, err := link.countMiss()
	if err != nil {
		return err
	}
	const ip, countAt = asm.R6, -8
	code := asm.Instructions{asm.LoadMem(ip, asm.R1, int16(hook.Native().InstructionPointer()), asm.DWord)}
	address := func(dst asm.Register, linked uint64) asm.Instructions {
		return asm.Instructions{asm.LoadImm(dst, int64(linked-start.Address), asm.DWord), asm.Add.Reg(dst, ip)}
	}
	count := func(dst asm.Register) asm.Instructions {
		return asm.Instructions{asm.Mov.Reg(dst, asm.RFP), asm.Add.Imm(dst, countAt)}
	}
	for i, semaphore := range s.all {
		next := fmt.Sprint("after ", i)
		code = slices.Concat(code,
			count(asm.R1), address(asm.R3, semaphore.Shadow),
			asm.Instructions{asm.Mov.Imm(asm.R2, semaphoreSize), asm.FnProbeReadUser.Call()},
			asm.Instructions{asm.LoadMem(asm.R0, asm.RFP, countAt, asm.Half), asm.JEq.Imm(asm.R0, 0, next)},
			address(asm.R1, semaphore.Address), count(asm.R2),
			asm.Instructions{asm.Mov.Imm(asm.R3, semaphoreSize), asm.FnProbeWriteUser.Call(), asm.JEq.Imm(asm.R0, 0, next)},
			countMiss,
			asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol(next)},
		)
	}
	program, err := link.loadCompanion("usdt_semaphores", hook.Uprobe, attachType, append(code, asm.Return()))
	if refusal := new(ebpf.VerifierError); errors.As(err, &refusal) {
		return fault.Unsupportedf("this kernel does not let a probe write it (bpf_probe_write_user), as under lockdown")
	} else if err != nil {
		return err
	}
	return u.place(link, batches{{program: program, path: s.file.Path, places: []breakpoint{{offset: start.Offset}}}}, attachType, h)
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

// raiseShadowed places breakpoints with these semaphores, and sees to it that the right counters rise.
func (m markers) raiseShadowed(link *Link, s shadowedSemaphores, attachType ebpf.AttachType, h hook.Hook, place func() error) error {
	if link.process == nil || !s.isMappedBy(link.process.Dir) {
		if err := s.copyAtStart(m.uprobes, link, attachType, h); err != nil {
			return fmt.Errorf("%s is not traceable in processes that have yet to map the file: the linker left its semaphore where the kernel "+
				"cannot raise it, and %w; give the pid= of a process that has the file, or link with -z separate-loadable-segments", h, err)
		}
		return place()
	}
	copyCounts := func() error { return s.copyIn(link.process.Dir) }
	link.own(closerFunc(copyCounts))
	if err := place(); err != nil {
		return err
	}
	if err := copyCounts(); err != nil {
		return fmt.Errorf("%s: cannot raise its semaphore: %w", h, err)
	}
	return nil
}
