package attach

import (
	"slices"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/sysnames"
)

// The kernel keeps 32-bit system calls from the syscalls tracepoints, and does
// not count them. The raw tracepoints sys_enter and sys_exit see them.

// count32BitCallsAt adds to Missed the 32-bit calls with these names, at sys_enter or sys_exit.
func (l *Link) count32BitCallsAt(event string, names []string) error {
	known, err := l.attacher.internals()
	if known.task == nil {
		l.blind = true
		return err
	}
	count, err := l.countMiss()
	if err != nil {
		return err
	}
	const counted, passed = "counted", "passed"
	tests, err := plain(l.filter.tests(passed))
	if err != nil {
		return err
	}
	count[0] = count[0].WithSymbol(counted)
	place, err := l.attacher.gates.add(event, known.task, passed, slices.Concat(
		tests, jumpIfCalls32(names, counted), asm.Instructions{asm.Ja.Label(passed)}, count,
	))
	if err == nil {
		l.hold(place)
	}
	return err
}

// A multiplexer is an i386 call that does the work of the one that its first argument picks.
type multiplexer struct {
	name  string
	calls map[int32]string
}

var multiplexers = []multiplexer{
	{"socketcall", map[int32]string{
		1: "socket", 2: "bind", 3: "connect", 4: "listen", 5: "accept", 6: "getsockname", 7: "getpeername",
		8: "socketpair", 9: "sendto", 10: "recvfrom", 11: "sendto", 12: "recvfrom", 13: "shutdown",
		14: "setsockopt", 15: "getsockopt", 16: "sendmsg", 17: "recvmsg", 18: "accept4", 19: "recvmmsg", 20: "sendmmsg",
	}},
	{"ipc", map[int32]string{
		1: "semop", 2: "semget", 3: "semctl", 4: "semtimedop", 11: "msgsnd", 12: "msgrcv", 13: "msgget",
		14: "msgctl", 21: "shmat", 22: "shmdt", 23: "shmget", 24: "shmctl",
	}},
}

// jumpIfCalls32 jumps if the 32-bit call in progress does the work of one of
// these native ones. R6 holds the raw tracepoint's arguments.
func jumpIfCalls32(names []string, label string) asm.Instructions {
	const amd64OrigAX, amd64BX, arm64SyscallNo = 120, 40, 280 // in struct pt_regs
	numberAt := int32(amd64OrigAX)
	if hook.Native() == hook.ARM64 {
		numberAt = arm64SyscallNo
	}
	code := readRegister32(asm.R7, numberAt)
	for _, name := range names {
		for _, number := range sysnames.Syscall32Variants(name) {
			code = append(code, asm.JEq.Imm(asm.R7, int32(number), label))
		}
	}
	if hook.Native() == hook.ARM64 {
		return code
	}
	// The number goes above the choice, in place of the version that ipc keeps there.
	const choiceBits = 16
	code = append(code, readRegister32(asm.R8, amd64BX)...)
	code = append(code, asm.And.Imm(asm.R8, 1<<choiceBits-1), asm.LSh.Imm(asm.R7, choiceBits), asm.Or.Reg(asm.R8, asm.R7))
	for _, m := range multiplexers {
		number, _ := sysnames.Syscall32Number(m.name)
		for choice, name := range m.calls {
			if slices.Contains(names, name) {
				code = append(code, asm.JEq.Imm(asm.R8, int32(number)<<choiceBits|choice, label))
			}
		}
	}
	return code
}

// readRegister32 reads the low half of a register that the calling task saved.
func readRegister32(to asm.Register, offset int32) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R1, asm.RFP),
		asm.Add.Imm(asm.R1, -4),
		asm.Mov.Imm(asm.R2, 4),
		asm.LoadMem(asm.R3, asm.R6, 0, asm.DWord),
		asm.Add.Imm(asm.R3, offset),
		asm.FnProbeReadKernel.Call(),
		asm.LoadMem(to, asm.RFP, -4, asm.Word),
	}
}
