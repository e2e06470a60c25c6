package tests

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestToolsSee32BitPrograms(t *testing.T)      { onThisKernel(t, check32BitProgram) }
func TestGuestToolsSee32BitPrograms(t *testing.T) { onGuestKernel(t, check32BitProgram) }

func check32BitProgram(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the program is for i386")
	}
	testenv.RequireProgram(t, "gcc")
	program := filepath.Join(t.TempDir(), "calls32")
	// Without gcc-multilib, only the native folder has the kernel's headers.
	build := exec.Command("gcc", "-m32", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector",
		"-I/usr/include/x86_64-linux-gnu", "-o", program, "testdata/tools/calls32.c")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	rows := traceCommand(t, "opensnoop", program).expect(t, 2, "comm", "calls32")
	rows.expect(t, 1, "path", "/dev/zero", "mode", "rw", "fd", 3)
	rows.expect(t, 1, "path", "/nonesuch", "mode", "w", "error", "ENOENT")

	traceCommand(t, "tcpaccept", program).expect(t, 3).expect(t, 3, "comm", "calls32", "raddr", "127.0.0.1")

	// Guests are slow, and the remaining tools use the same hooks on every kernel.
	if inGuest() {
		traceCommand(t, "vfsstat --interval 1000", program).expect(t, 1, "read", 1, "write", 1, "fsync", 1, "open", 1)
		return
	}

	byName := must(exec.Command(bpfsh, "trace", "t:raw_syscalls:sys_enter", "count(names.syscall(id))", "--json", "--", program).Output())
	parseJSONLines(t, string(byName)).expect(t, 1, "names.syscall(id)", "fsync", "count", 1)

	rows = traceCommand(t, "statsnoop", program).expect(t, 2)
	rows.expect(t, 1, "call", "stat64", "path", "/dev/zero", "error", nil)
	rows.expect(t, 1, "call", "fstatat64", "path", "/nonesuch", "error", "ENOENT")

	rows = traceCommand(t, "killsnoop", program).expect(t, 2, "error", "ESRCH")
	rows.expect(t, 1, "call", "kill", "signal", "SIGHUP", "target", -1<<30)
	rows.expect(t, 1, "call", "tgkill", "signal", "SIGTERM", "target", 1<<30)

	rows = traceCommand(t, "execsnoop --failed", "env", program, "two words").expect(t, 2)
	rows.expect(t, 1, "argv", []any{program, "two words"})
	rows.expect(t, 1, "path", "/nonesuch", "error", "ENOENT")

	rows = traceCommand(t, "syscount", program)
	rows.expect(t, 1, "syscall", "stat64", "count", 1, "errors", 0)
	rows.expect(t, 1, "syscall", "socketcall", "count", 11, "errors", 0)
	rows.expect(t, 1, "syscall", "openat", "count", 1, "errors", 1)
}

// gcc-multilib installs an x32 C library, which a probe on "libc" then finds.
func TestToolsProbeAnX32Library(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the library is for x32")
	}
	onThisKernel(t, func(t *testing.T) {
		library := buildToolProgram(t, "gcc", "x32.c", "-mx32", "-O2", "-shared", "-fPIC", "-nostdlib")
		traceCommand(t, "funclatency uprobe:"+library+":returns", "true").expect(t, 0)
	})
}
