package attach

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// Numbers of i386 system calls, and choices of socketcall and ipc.
const (
	exit32, read32, getuid16, getpid32, socketcall, ipc, uname32, getuid32 = 1, 3, 24, 20, 102, 117, 122, 199
	chooseConnect, chooseListen, chooseShmdt                               = 3, 4, 22
)

const loadedAt, codeAt = 0x400000, 0x100

// int80 is machine code for a call, which means the same in 32-bit and 64-bit programs.
func int80(number uint32, arguments ...uint32) []byte {
	code := binary.LittleEndian.AppendUint32([]byte{0xb8}, number) // mov eax
	for i, argument := range arguments {
		code = binary.LittleEndian.AppendUint32(append(code, []byte{0xbb, 0xb9, 0xba}[i]), argument) // mov ebx, ecx, edx
	}
	return append(code, 0xcd, 0x80)
}

func executable(t *testing.T, class elf.Class, code []byte) []byte {
	ident := [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(class), byte(elf.ELFDATA2LSB), 1}
	size, flags := uint32(codeAt+len(code)), uint32(elf.PF_R|elf.PF_W|elf.PF_X)
	headers := []any{
		elf.Header32{Ident: ident, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_386), Entry: loadedAt + codeAt, Phoff: 52, Phentsize: 32, Phnum: 1},
		elf.Prog32{Type: uint32(elf.PT_LOAD), Flags: flags, Vaddr: loadedAt, Filesz: size, Memsz: size},
	}
	if class == elf.ELFCLASS64 {
		headers = []any{
			elf.Header64{Ident: ident, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Entry: loadedAt + codeAt, Phoff: 64, Phentsize: 56, Phnum: 1},
			elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: flags, Vaddr: loadedAt, Filesz: uint64(size), Memsz: uint64(size)},
		}
	}
	var file bytes.Buffer
	for _, header := range headers {
		check(t, binary.Write(&file, binary.LittleEndian, header))
	}
	return slices.Concat(file.Bytes(), make([]byte, codeAt-file.Len()), code)
}

// start32BitCalls starts a program that makes these calls once finish is called.
func start32BitCalls(t *testing.T, class elf.Class, calls ...[]byte) (pid int, finish func()) {
	path := t.TempDir() + "/calls"
	code := slices.Concat(int80(read32, 0, loadedAt, 1), slices.Concat(calls...), int80(exit32, 0))
	check(t, os.WriteFile(path, executable(t, class, code), 0o755))
	child := exec.Command(path)
	input, err := child.StdinPipe()
	check(t, errors.Join(err, child.Start()))
	t.Cleanup(func() { input.Close() })
	return child.Process.Pid, func() { check(t, errors.Join(input.Close(), child.Wait())) }
}

func Test32BitCallsAreCounted(t *testing.T) {
	const enter, exit = "tracepoint:syscalls:sys_enter_", "tracepoint:syscalls:sys_exit_"
	calls := [][]byte{
		bytes.Repeat(int80(getuid32), 5), int80(getuid16), int80(getpid32), int80(uname32, 0),
		bytes.Repeat(int80(socketcall, chooseConnect, 0), 3), int80(socketcall, chooseListen, 0),
		bytes.Repeat(int80(ipc, 1<<16|chooseShmdt), 2),
	}
	for _, class := range []elf.Class{elf.ELFCLASS32, elf.ELFCLASS64} {
		pid, finish := start32BitCalls(t, class, calls...)
		_, finishOther := start32BitCalls(t, class, calls...)
		wants := map[*counter]uint64{
			count(t, pid, enter+"getuid"):                 6,
			count(t, pid, exit+"getuid", enter+"getpid"):  7,
			count(t, pid, enter+"newuname", exit+"shmdt"): 3,
			count(t, pid, exit+"connect"):                 3,
			count(t, pid, enter+"getgid"):                 0,
			count(t, pid, enter+"writev"):                 0, // whose native number is getpid's
		}
		finishOther()
		finish()
		for c, want := range wants {
			check(t, c.Close())
			if missed, _ := c.Missed(); missed != want || c.at(t, 0) != 0 {
				t.Errorf("%v: %v missed %d and saw %d, want %d and 0", class, c.Attached, missed, c.at(t, 0), want)
			}
		}
	}
}

func TestGuest32BitCallsAreCounted(t *testing.T) {
	testenv.RequireGuest(t)
	Test32BitCallsAreCounted(t)
}

func TestManyLinksShareTheTestFor32BitCalls(t *testing.T) {
	pid, finish := start32BitCalls(t, elf.ELFCLASS32, int80(getpid32), int80(getpid32))
	var counters []*counter
	for range mostMembers + 2 {
		counters = append(counters, count(t, pid, "tracepoint:syscalls:sys_enter_getpid"))
	}
	const gone = 3
	check(t, counters[gone].Close())
	finish()
	if gates := len(shared().gates.open); gates != 2 {
		t.Errorf("%d links have %d gates, want 2", len(counters), gates)
	}
	for i, c := range counters {
		if missed, _ := c.Missed(); i != gone && missed != 2 || i == gone && missed != 0 {
			t.Errorf("link %d missed %d", i, missed)
		}
	}
	closeTogether(t, counters)
	if gates := len(shared().gates.open); gates != 0 {
		t.Errorf("%d gates are left", gates)
	}
}

func closeTogether(t *testing.T, counters []*counter) {
	probes := make([]probe, len(counters))
	for i, c := range counters {
		probes[i].handles = append(probes[i].handles, c)
	}
	check(t, closeProbes(probes))
}
