package attach

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

func repeat(n int, work func()) {
	for range n {
		work()
	}
}

func getpgid() { _, _ = unix.Getpgid(0) }
func getsid()  { _, _ = unix.Getsid(0) }

// checkCookies counts two system calls on several threads.
func checkCookies(t *testing.T, prefix string) {
	c := count(t, os.Getpid(), prefix+"getpgid", prefix+"getsid")
	onThreads(4, func() {
		repeat(25, getpgid)
		repeat(10, getsid)
	})
	if first, second := c.at(t, 0), c.at(t, 1); first != 100 || second != 40 {
		t.Errorf("%s counted %d and %d, want 100 and 40", prefix, first, second)
	}
}

func TestPidCoversEveryThread(t *testing.T) { checkCookies(t, "tracepoint:syscalls:sys_enter_") }

func TestGuestKprobeCookies(t *testing.T) {
	testenv.RequireGuest(t)
	checkCookies(t, "kprobe:"+hook.Native().SyscallPrefix())
	checkCookies(t, "kretprobe:"+hook.Native().SyscallPrefix())
}

// startInNamespace starts a writer that is pid 1 of its own namespace, and writes once for each byte fed to it.
func startInNamespace(t *testing.T) (pid int, feed func(bytes int)) {
	child := exec.Command("dd", "of=/dev/null", "bs=1", "status=none")
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
	input, err := child.StdinPipe()
	check(t, err)
	check(t, errno.Explain(child.Start(), "make a PID namespace"))
	t.Cleanup(func() { input.Close() })
	return child.Process.Pid, func(bytes int) {
		_, err := input.Write(make([]byte, bytes))
		check(t, errors.Join(err, input.Close(), child.Wait()))
	}
}

func checkNestedProcess(t *testing.T) {
	pid, feed := startInNamespace(t)
	_, feedTwin := startInNamespace(t)
	c := count(t, pid, "tracepoint:syscalls:sys_enter_write")
	feedTwin(7)
	feed(30)
	if got := c.at(t, 0); got != 30 {
		t.Errorf("counted %d writes, want 30", got)
	}
}

const wantedLevel = "BPFSH_TEST_LEVEL"

func TestPidInsideANamespace(t *testing.T) {
	checkNestedProcess(t)
	namespace, err := shared().PIDNamespace()
	check(t, err)
	if want, inside := os.LookupEnv(wantedLevel); inside {
		if fmt.Sprint(namespace.Level) != want || os.Getpid() != 1 {
			t.Errorf("pid %d is at level %d, want %s", os.Getpid(), namespace.Level, want)
		}
		TestPidCoversEveryThread(t)
		return
	}
	// It keeps this namespace's /proc, whose numbers are not its own.
	again := exec.Command("/proc/self/exe", "-test.run=^TestPidInsideANamespace$", "-test.v")
	again.Env = append(os.Environ(), fmt.Sprint(wantedLevel, "=", namespace.Level+1))
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
	if output, err := again.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Errorf("inside a namespace: %v\n%s", err, output)
	}
}

func TestGuestPidInsideANamespace(t *testing.T) {
	testenv.RequireGuest(t)
	TestPidInsideANamespace(t)
}

//go:noinline
func recurse(depth int) int {
	var frame [256]int
	if depth > 0 {
		frame[depth%len(frame)] = recurse(depth - 1)
	}
	return frame[depth%7] + 1
}

func goHook(kind string, function any) string {
	return kind + ":/proc/self/exe:" + runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
}

func TestGoCallsCountOnceWhileStacksGrow(t *testing.T) {
	c := count(t, os.Getpid(), goHook("uprobe", recurse))
	onThreads(3, func() { recurse(199) })
	if got := c.at(t, 0); got != 600 {
		t.Errorf("counted %d calls, want 600", got)
	}
}

func TestGuestUprobes(t *testing.T) {
	testenv.RequireGuest(t)
	TestGoCallsCountOnceWhileStacksGrow(t)
}

func TestGoReturnsCountOnceWhileStacksGrow(t *testing.T) {
	c := count(t, os.Getpid(), goHook("uretprobe", recurse))
	onThreads(3, func() { recurse(199) })
	if got := c.at(t, 0); got != 600 {
		t.Errorf("counted %d returns, want 600", got)
	}
}

func TestRunningOutOfDescriptorsIsUndone(t *testing.T) {
	c := prepare(t, os.Getpid(), "tracepoint:syscalls:sys_enter_get*")
	before := openDescriptors(t)
	var limit unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(before + 8), Max: limit.Max}))
	err := c.attach(t)
	attached := len(c.Attached)
	check(t, errors.Join(c.Close(), unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)))
	if !errors.Is(err, unix.EMFILE) || attached == 0 || len(c.Skipped) != 0 {
		t.Errorf("got %v after attaching %d and skipping %v", err, attached, c.Skipped)
	}
	if after := openDescriptors(t); after != before {
		t.Errorf("%d descriptors are open, and %d were", after, before)
	}
}

func TestGuestFunctionsThatShareAName(t *testing.T) {
	testenv.RequireGuest(t)
	for _, hooks := range [][]string{{"kprobe:m_start"}, {"kretprobe:m_start", "kretprobe:kernel_restart"}} {
		c := count(t, os.Getpid(), hooks...)
		// Each file has its own m_start, which one short read calls once.
		for _, path := range []string{"/proc/self/maps", "/proc/self/mounts"} {
			file, err := os.Open(path)
			check(t, err)
			_, err = file.Read(make([]byte, 1))
			check(t, errors.Join(err, file.Close()))
		}
		if got := c.at(t, 0); got != 2 {
			t.Errorf("%s counted %d calls, want 2", hooks[0], got)
		}
	}
}

func TestGuestFunctionErrors(t *testing.T) {
	testenv.RequireGuest(t)
	table, err := kallsyms.Load()
	check(t, err)
	wants := map[string]string{
		"kprobe:vfs_raed":        "did you mean vfs_read",
		"kprobe:sys_getuid":      "the system call is kprobe:" + hook.Native().SyscallPrefix() + "getuid",
		"kprobe:start_kernel":    "only while the kernel boots",
		"kprobe:vfs_read+999999": "past the end",
		"kprobe:fuse:vfs_read":   "use kprobe:vfs_read",
	}
	for s := range table.Functions() {
		original, isCopy := hook.CopyOf(s.Name)
		if exact, _ := table.Named(original); isCopy && exact == nil && strings.Contains(s.Name, ".isra") {
			wants["kprobe:"+original] = "the compiler kept only " + original + "."
			break
		}
	}
	for spelling, want := range wants {
		h, _ := hook.Parse(spelling)
		if _, err := shared().Resolve([]hook.Hook{h}, Scope{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", spelling, err, want)
		}
	}
}

func TestGuestContexts(t *testing.T) {
	testenv.RequireGuest(t)
	prefix := hook.Native().SyscallPrefix()
	for spelling, want := range map[string]string{
		"kprobe:vfs_write":            "file buf count pos",
		"fexit:vfs_write":             "file buf count pos",
		"kprobe:" + prefix + "write":  "fd buf count regs",
		"fentry:" + prefix + "getuid": "__unused",
		"kprobe:fuse_file_read_iter":  "iocb to",
		"rawtracepoint:sys_enter":     "regs id",
	} {
		h, _ := hook.Parse(spelling)
		context, err := shared().Context(h)
		var names []string
		for _, argument := range context.Named {
			names = append(names, argument.Name+argument.Unavailable)
		}
		if got := strings.Join(names, " "); err != nil || got != want {
			t.Errorf("%s offers %q, %v; want %q", spelling, got, err, want)
		}
	}
}

// BenchmarkDetach compares closing a pattern's probes together and in turn.
func BenchmarkDetach(b *testing.B) {
	for name, detach := range map[string]func(*counter) error{
		"together": func(c *counter) error { return c.Close() },
		"in-turn": func(c *counter) (err error) {
			for ; len(c.probes) > 0; c.probes = c.probes[1:] {
				err = errors.Join(err, closeProbes(c.probes[:1]))
			}
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				c := count(b, os.Getpid(), "tracepoint:syscalls:sys_enter_get*")
				b.StartTimer()
				check(b, detach(c))
				b.ReportMetric(float64(len(c.Attached)), "hooks")
			}
		})
	}
}
