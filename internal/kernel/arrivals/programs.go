package arrivals

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// Layout holds the offsets of the kernel's members that the programs read.
type Layout struct{ at map[string]int32 }

// FindLayout returns nil if the kernel's BTF lacks a member.
func FindLayout(offsets *flat.Offsets) *Layout {
	layout := &Layout{map[string]int32{}}
	for _, member := range []string{
		"vm_area_struct.vm_start", "vm_area_struct.vm_mm", "vm_area_struct.vm_flags", "vm_area_struct.vm_pgoff", "vm_area_struct.vm_file",
		"file.f_inode", "file.f_path", "path.dentry", "dentry.d_name", "qstr.name", "inode.i_ino", "inode.i_generation",
		"task_struct.mm", "task_struct.pid", "task_struct.group_leader", "task_struct.real_parent",
		"task_struct.thread_pid", "task_struct.signal", "signal_struct.live", "signal_struct.flags", "signal_struct.group_exec_task",
		"pid.level", "pid.numbers",
	} {
		offset, found := offsets.Of(member)
		if !found {
			return nil
		}
		layout.at[member] = int32(offset)
	}
	return layout
}

// control is the value of a watch's array.
type control struct {
	// Self is bpfsh's main thread, and Level the depth of its PID namespace.
	Self, Level         uint64
	Armed, ByMainThread uint64
	Lost                uint64
}

const (
	controlSelf = 8 * iota
	controlLevel
	controlArmed
	controlByMainThread
	controlLost
	controlSize
)

// A fileKey is an inode's address, number and generation.
type fileKey [fileKeySize]byte

// These are the offsets in a record.
const (
	fileKeySize = 24

	recordFile    = 0
	recordAddress = recordFile + fileKeySize
	recordWatch   = recordAddress + 8
	recordCause   = recordWatch + 4
	recordPID     = recordCause + 4
	recordHeld    = recordPID + 4
	recordBase    = recordHeld + 4
	recordSize    = recordBase + unix.NAME_MAX + 1

	// A program builds its record on the stack, above one word for reads.
	record  = -recordSize
	scratch = record - 8
)

func decode(data []byte) (watch uint32, arrival Arrival) {
	half := func(at int) uint32 { return binary.NativeEndian.Uint32(data[at:]) }
	return half(recordWatch), Arrival{
		Cause: Cause(half(recordCause)), PID: int(half(recordPID)), Held: half(recordHeld) != 0,
		Base: unix.ByteSliceToString(data[recordBase:]), Address: binary.NativeEndian.Uint64(data[recordAddress:]),
		file: fileKey(data[recordFile:]), since: time.Now(),
	}
}

// These registers last through a program.
const (
	context = asm.R6
	task    = asm.R7
	subject = asm.R8
	state   = asm.R9
)

const done = "done"

type code = asm.Instructions

func label(name string) code { return code{asm.Mov.Imm(asm.R0, 0).WithSymbol(name)} }

func stackAddress(to asm.Register, offset int32) code {
	return code{asm.Mov.Reg(to, asm.RFP), asm.Add.Imm(to, offset)}
}

// read leaves in R0 the word at the sum of some members' offsets from an address, or 0 if it cannot.
func (l *Layout) read(from asm.Register, size asm.Size, members ...string) code {
	var offset int32
	for _, member := range members {
		offset += l.at[member]
	}
	return slices.Concat(
		code{asm.Mov.Reg(asm.R3, from), asm.Add.Imm(asm.R3, offset), asm.Mov.Imm(asm.R2, int32(size.Sizeof()))},
		stackAddress(asm.R1, scratch),
		code{asm.FnProbeReadKernel.Call(), asm.LoadMem(asm.R0, asm.RFP, scratch, size)},
	)
}

// follow reads one pointer after another.
func (l *Layout) follow(from asm.Register, members ...string) (c code) {
	for _, member := range members {
		c, from = append(c, l.read(from, asm.DWord, member)...), asm.R0
	}
	return c
}

func (w *Watch) start() code {
	return code{
		asm.Mov.Reg(context, asm.R1),
		asm.FnGetCurrentTask.Call(), asm.Mov.Reg(task, asm.R0),
		asm.LoadMapValue(state, w.control.FD(), 0),
	}
}

func clearRecord() code {
	c := code{asm.Mov.Imm(asm.R0, 0)}
	for at := int16(record); at < 0; at += 8 {
		c = append(c, asm.StoreMem(asm.RFP, at, asm.R0, asm.DWord))
	}
	return c
}

func (w *Watch) filter() code { return append(code{asm.Mov.Reg(asm.R1, context)}, w.Filter...) }

func setCause(cause Cause) code {
	return code{asm.StoreImm(asm.RFP, record+recordCause, int64(cause), asm.Word)}
}

func jumpIfUnset(flag int16, to string) code {
	return code{asm.LoadMem(asm.R0, state, flag, asm.DWord), asm.JEq.Imm(asm.R0, 0, to)}
}

// onMapping runs as the kernel stores a value in any maple tree, which is how it keeps a process's
// mappings. No tracepoint of mmap's own is as cheap, and sees those of exec too.
func (w *Watch) onMapping() code {
	const valueArgument, executable = 3 * 8, 0x4 // VM_EXEC
	l := w.Layout
	save := func(at int16) code { return code{asm.StoreMem(asm.RFP, record+at, asm.R0, asm.DWord)} }
	const inode = record + recordFile
	return slices.Concat(
		w.start(), code{asm.LoadMem(subject, context, valueArgument, asm.DWord), asm.JEq.Imm(subject, 0, done)},
		l.follow(subject, "vm_area_struct.vm_file"), code{asm.JEq.Imm(asm.R0, 0, done)},
		// The value is a mapping only if it points to the task's memory.
		l.follow(task, "task_struct.mm"), code{asm.JEq.Imm(asm.R0, 0, done)}, save(recordAddress),
		l.follow(subject, "vm_area_struct.vm_mm"),
		code{asm.LoadMem(asm.R1, asm.RFP, record+recordAddress, asm.DWord), asm.JNE.Reg(asm.R0, asm.R1, done)},

		clearRecord(),
		l.follow(subject, "vm_area_struct.vm_start"), save(recordAddress),
		l.follow(subject, "vm_area_struct.vm_file", "file.f_inode"), save(recordFile),
		l.follow(asm.R0, "inode.i_ino"), save(recordFile+8),
		code{asm.LoadMem(asm.R0, asm.RFP, inode, asm.DWord)}, l.read(asm.R0, asm.Word, "inode.i_generation"), save(recordFile+16),
		l.follow(subject, "vm_area_struct.vm_pgoff"), code{asm.JEq.Imm(asm.R0, w.cookie, "learn")},

		jumpIfUnset(controlArmed, done),
		l.follow(subject, "vm_area_struct.vm_flags"), code{asm.And.Imm(asm.R0, executable), asm.JEq.Imm(asm.R0, 0, done)},
		w.filter(),
		l.follow(subject, "vm_area_struct.vm_file"),
		l.read(asm.R0, asm.DWord, "file.f_path", "path.dentry"), l.read(asm.R0, asm.DWord, "dentry.d_name", "qstr.name"),
		code{asm.Mov.Reg(asm.R3, asm.R0), asm.Mov.Imm(asm.R2, recordSize-recordBase)},
		stackAddress(asm.R1, record+recordBase), code{asm.FnProbeReadKernelStr.Call()},
		w.jumpIfNamed("named"),

		// Even a file that has probes gets no breakpoints once the main thread has no memory.
		label("named"), jumpIfUnset(controlByMainThread, "look up"),
		l.follow(task, "task_struct.group_leader", "task_struct.mm"), code{asm.JNE.Imm(asm.R0, 0, "look up")},
		setCause(MainThreadEnded), code{asm.Ja.Label("report")},

		label("learn"), code{asm.LoadMapPtr(asm.R1, w.known.FD())}, stackAddress(asm.R2, inode), stackAddress(asm.R3, inode),
		code{asm.Mov.Imm(asm.R4, 0), asm.FnMapUpdateElem.Call()},
		l.follow(task, "task_struct.group_leader"), code{asm.StoreMem(state, controlSelf, asm.R0, asm.DWord)},
		l.follow(task, "task_struct.thread_pid"), l.read(asm.R0, asm.Word, "pid.level"),
		code{asm.StoreMem(state, controlLevel, asm.R0, asm.DWord), asm.Ja.Label(done)},

		label("look up"), code{asm.LoadMapPtr(asm.R1, w.known.FD())}, stackAddress(asm.R2, inode),
		code{asm.FnMapLookupElem.Call(), asm.JNE.Imm(asm.R0, 0, done)},
		w.report(true),
	)
}

// jumpIfNamed ends the program unless the record's base name starts with one of the prefixes.
func (w *Watch) jumpIfNamed(to string) (c code) {
	const longest = 32
	for i, prefix := range w.Prefixes {
		next := fmt.Sprint("prefix ", i)
		for at := range min(len(prefix), longest) {
			c = append(c, asm.LoadMem(asm.R0, asm.RFP, int16(record+recordBase+at), asm.Byte), asm.JNE.Imm(asm.R0, int32(prefix[at]), next))
		}
		// The verifier refuses code that no jump could reach.
		c = slices.Concat(c, code{asm.JNE.Imm(task, 0, to)}, label(next))
	}
	return append(c, asm.Ja.Label(done))
}

// onExec reports an exec that changes the id of the task.
func (w *Watch) onExec() code {
	const oldIDArgument = 8
	return slices.Concat(
		w.start(), code{asm.LoadMem(subject, context, oldIDArgument, asm.DWord)}, jumpIfUnset(controlByMainThread, done),
		w.Layout.read(task, asm.Word, "task_struct.pid"), code{asm.JEq.Reg32(asm.R0, subject, done)},
		w.filter(), clearRecord(), setCause(ThreadExeced), w.report(true),
	)
}

func (w *Watch) onMove() code {
	const taskArgument = 2 * 8
	return slices.Concat(
		w.start(), code{asm.LoadMem(task, context, taskArgument, asm.DWord)}, clearRecord(), setCause(Moved), w.report(false),
	)
}

// onExitCall reports the system call by which the main thread ends itself alone.
func (w *Watch) onExitCall() code {
	const numberArgument = 8
	return slices.Concat(
		code{asm.LoadMem(asm.R0, asm.R1, numberArgument, asm.DWord), asm.JNE.Imm(asm.R0, unix.SYS_EXIT, done)},
		w.start(), w.unlessOthersRunOn(1), w.report(true),
	)
}

func (w *Watch) onExit() code {
	return slices.Concat(w.start(), w.unlessOthersRunOn(0), w.report(false))
}

// unlessOthersRunOn ends the program unless the task is the main thread, and more than so many threads will outlive it.
func (w *Watch) unlessOthersRunOn(threads int32) code {
	const groupExit = 0x4 // SIGNAL_GROUP_EXIT
	l := w.Layout
	return slices.Concat(
		jumpIfUnset(controlByMainThread, done),
		l.follow(task, "task_struct.group_leader"), code{asm.JNE.Reg(asm.R0, task, done)},
		l.follow(task, "task_struct.signal"), code{asm.Mov.Reg(subject, asm.R0)},
		l.read(subject, asm.Word, "signal_struct.live"), code{asm.JLE.Imm(asm.R0, threads, done)},
		l.read(subject, asm.Word, "signal_struct.flags"), code{asm.JSet.Imm(asm.R0, groupExit, done)},
		l.follow(subject, "signal_struct.group_exec_task"), code{asm.JNE.Imm(asm.R0, 0, done)},
		w.filter(), clearRecord(), setCause(MainThreadEnded),
	)
}

// report ends a program by sending its record. With hold, it stops a process that descends from bpfsh.
func (w *Watch) report(hold bool) code {
	const generations, upidSizeShift = 32, 4
	l := w.Layout
	c := slices.Concat(
		label("report"), code{asm.StoreImm(asm.RFP, record+recordWatch, int64(w.id), asm.Word)},
		l.follow(task, "task_struct.group_leader", "task_struct.thread_pid"),
		code{asm.LoadMem(asm.R1, state, controlLevel, asm.DWord), asm.LSh.Imm(asm.R1, upidSizeShift), asm.Add.Reg(asm.R0, asm.R1)},
		l.read(asm.R0, asm.Word, "pid.numbers"), code{asm.StoreMem(asm.RFP, record+recordPID, asm.R0, asm.Word)},
		code{asm.LoadMem(subject, state, controlSelf, asm.DWord), asm.Mov.Reg(asm.R0, task)},
	)
	for range generations {
		c = slices.Concat(c, l.follow(asm.R0, "task_struct.real_parent", "task_struct.group_leader"), code{asm.JEq.Reg(asm.R0, subject, "own")})
	}
	if w.OwnOnly {
		c = append(c, asm.Ja.Label(done))
	} else {
		c = append(c, asm.Mov.Imm(subject, 0), asm.Ja.Label("reserve"))
	}
	// From here, subject is not 0 for a process that is to be stopped.
	if c = append(c, label("own")...); !hold {
		c = append(c, asm.Mov.Imm(subject, 0))
	}
	c = slices.Concat(c,
		// The record has its room before the signal goes, so that no process is stopped unseen.
		label("reserve"), code{
			asm.LoadMapPtr(asm.R1, w.queue.ring.FD()), asm.Mov.Imm(asm.R2, recordSize), asm.Mov.Imm(asm.R3, 0), asm.FnRingbufReserve.Call(),
			asm.JEq.Imm(asm.R0, 0, "lost"), asm.Mov.Reg(context, asm.R0),
			asm.JEq.Imm(subject, 0, "send"),
			asm.Mov.Imm(asm.R1, int32(unix.SIGSTOP)), asm.FnSendSignal.Call(), asm.JNE.Imm(asm.R0, 0, "send"),
			asm.StoreImm(asm.RFP, record+recordHeld, 1, asm.Word),
		},
		label("send"),
	)
	for at := int16(0); at < recordSize; at += 8 {
		c = append(c, asm.LoadMem(asm.R0, asm.RFP, record+at, asm.DWord), asm.StoreMem(context, at, asm.R0, asm.DWord))
	}
	return slices.Concat(c,
		code{asm.Mov.Reg(asm.R1, context), asm.Mov.Imm(asm.R2, unix.BPF_RB_FORCE_WAKEUP), asm.FnRingbufSubmit.Call(), asm.Ja.Label(done)},
		label("lost"), code{asm.Mov.Imm(asm.R0, 1), asm.Add.Imm(state, controlLost), asm.StoreXAdd(state, asm.R0, asm.DWord)},
		label(done), code{asm.Return()},
	)
}
