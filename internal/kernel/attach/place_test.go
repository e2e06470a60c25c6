package attach

import (
	"os"
	"slices"
	"testing"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// keep stores the word at a place in the first slot, unless its low half is
// zero, as in the Go runtime's own calls.
func keep(place hook.Place) func(*counter, hook.Kind) *assemble.Func {
	return func(c *counter, kind hook.Kind) *assemble.Func {
		var at source.Location
		var body []assemble.Instruction
		add := func(code ...asm.Instruction) {
			for _, raw := range code {
				body = append(body, assemble.Op(raw, at))
			}
		}
		read := asm.FnProbeReadKernel
		if kind.IsUser() {
			read = asm.FnProbeReadUser
		}
		add(asm.LoadMem(asm.R3, asm.R1, int16(place.Offset), asm.DWord))
		for _, offset := range place.Through {
			add(asm.Add.Imm(asm.R3, int32(offset)), asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, -8),
				asm.Mov.Imm(asm.R2, 8), read.Call(), asm.LoadMem(asm.R3, asm.RFP, -8, asm.DWord))
		}
		body = append(body, assemble.MapValue(asm.R1, c, 0, at))
		add(asm.JEq.Imm32(asm.R3, 0, "out"), asm.StoreMem(asm.R1, 0, asm.R3, asm.DWord))
		body = append(body, assemble.Label("out", at))
		add(asm.Mov.Imm(asm.R0, kind.NeutralResult()), asm.Return())
		return &assemble.Func{Name: "keep", Body: body}
	}
}

// checkArgument reads an argument from where its hook's context says it is.
func checkArgument(t *testing.T, spelling, name string, cause func(), want int64) {
	t.Helper()
	h, err := hook.Parse(spelling)
	check(t, err)
	context, err := shared().Context(h)
	check(t, err)
	arguments := slices.Concat(context.Named, context.Raw)
	if context.Return != nil {
		arguments = append(arguments, *context.Return)
	}
	i := slices.IndexFunc(arguments, func(a hook.Argument) bool { return a.Name == name && a.Unavailable == "" })
	if i < 0 {
		t.Fatalf("%s offers no %s", h, name)
	}
	c := prepareCode(t, 1, keep(arguments[i].Place), os.Getpid(), spelling)
	check(t, c.attach(t))
	cause()
	number, _ := btf.As[*btf.Int](arguments[i].Type)
	unused := 64 - 8*number.Size
	got := int64(c.at(t, 0) << unused >> unused)
	if number.Encoding == btf.Signed {
		got = got << unused >> unused
	}
	if got != want {
		t.Errorf("%s on %s is %d, want %d", name, h, got, want)
	}
}

// failSplice makes a system call that has six arguments, with a bad descriptor.
func failSplice() { _, _ = unix.Splice(-100, nil, -200, nil, 5, 2) }

//go:noinline
func nine(a, b, c, d, e, f, g, h, i int) int { return a + b + c + d + e + f + g + h + i }

var sum int

func TestArgumentsAreWhereTheContextSays(t *testing.T) {
	checkArgument(t, "tracepoint:syscalls:sys_enter_splice", "fd_out", failSplice, -200)
	checkArgument(t, "tracepoint:syscalls:sys_exit_splice", "ret", failSplice, -int64(unix.EBADF))
	for name, want := range map[string]int64{"arg0": 1, "arg3": 4, "arg8": 9} {
		checkArgument(t, goHook("uprobe", nine), name, func() { sum = nine(1, 2, 3, 4, 5, 6, 7, 8, 9) }, want)
	}
	checkArgument(t, "software:page-faults:3", "period", func() {
		pages, err := unix.Mmap(-1, 0, 64*os.Getpagesize(), unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		check(t, err)
		for at := 0; at < len(pages); at += os.Getpagesize() {
			pages[at] = 1
		}
		check(t, unix.Munmap(pages))
	}, 3)
}

func TestGuestArgumentsAreWhereTheContextSays(t *testing.T) {
	testenv.RequireGuest(t)
	wrapper := hook.Native().SyscallPrefix() + "splice"
	checkArgument(t, "kprobe:"+wrapper, "fd_in", failSplice, -100)
	checkArgument(t, "kprobe:"+wrapper, "flags", failSplice, 2)
	checkArgument(t, "kretprobe:"+wrapper, "ret", failSplice, -int64(unix.EBADF))
	checkArgument(t, "fexit:"+wrapper, "len", failSplice, 5)
	checkArgument(t, "fexit:"+wrapper, "ret", failSplice, -int64(unix.EBADF))
	// The seventh parameter is the first on x86-64's stack.
	futex := func() { _, _, _ = unix.Syscall6(unix.SYS_FUTEX, 0, 99, 0, 0, 0, 77) }
	checkArgument(t, "kprobe:do_futex", "val3", futex, 77)
}
