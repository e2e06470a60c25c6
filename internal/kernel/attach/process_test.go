package attach

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, pidfd, childTID, parentTID, exitSignal, stack, stackSize, tls uint64
	setTID                                                               *int32
	setTIDSize                                                           uint64
}

// forkWriter forks a child that writes nothing, once. The child has no Go runtime to grow its stack.
//
//go:nosplit
//go:norace
func forkWriter(args *cloneArgs) syscall.Errno {
	pid, _, number := syscall.RawSyscall(unix.SYS_CLONE3, uintptr(unsafe.Pointer(args)), unsafe.Sizeof(*args), 0)
	if pid == 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, 1, 0, 0)
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
	}
	return number
}

func writeWithPID(t *testing.T, pid int) {
	wanted := int32(pid)
	if number := forkWriter(&cloneArgs{exitSignal: uint64(unix.SIGCHLD), setTID: &wanted, setTIDSize: 1}); number != 0 {
		check(t, errno.Explain(number, "choose a child's pid"))
	}
	_, err := unix.Wait4(pid, nil, 0, nil)
	check(t, err)
}

var copyBytes = []string{"dd", "of=/dev/null", "bs=1", "status=none"}

// startFed starts a command, whose input feed writes and closes before it waits.
func startFed(t *testing.T, child *exec.Cmd) (feed func(bytes int)) {
	input, err := child.StdinPipe()
	check(t, errors.Join(err, child.Start()))
	t.Cleanup(func() { input.Close() })
	return func(bytes int) {
		_, err := input.Write(make([]byte, bytes))
		check(t, errors.Join(err, input.Close(), child.Wait()))
	}
}

func checkPidUsedAgain(t *testing.T) {
	child := exec.Command(copyBytes[0], copyBytes[1:]...)
	feed := startFed(t, child)
	writes := count(t, child.Process.Pid, "tracepoint:syscalls:sys_enter_write")
	exits := count(t, child.Process.Pid, "rawtracepoint:sched_process_exit")
	proprietary := prepareCode(t, 1, func(c *counter, kind hook.Kind) *assemble.Func {
		code := c.code(kind)
		code.License = "Proprietary"
		return code
	}, child.Process.Pid, "rawtracepoint:sched_process_exit")
	check(t, proprietary.attach(t))
	check(t, exec.Command("true").Run()) // a new task with another number changes nothing
	feed(3)
	writeWithPID(t, child.Process.Pid)
	if writes.at(t, 0) != 3 || exits.at(t, 0) != 1 {
		t.Errorf("counted %d writes and %d exits, want 3 and 1", writes.at(t, 0), exits.at(t, 0))
	}
	if got := proprietary.at(t, 0); got != 1 {
		t.Errorf("a program that is not under the GPL counted %d exits, want 1", got)
	}
}

func TestPidIsNotALaterProcess(t *testing.T) {
	checkPidUsedAgain(t)
	if os.Getpid() == 1 {
		return
	}
	again := exec.Command("/proc/self/exe", "-test.run=^TestPidIsNotALaterProcess$", "-test.v")
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
	if output, err := again.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Errorf("inside a namespace: %v\n%s", err, output)
	}
}

const execFromThread = "BPFSH_TEST_EXEC_FROM_THREAD"

// execAfterInput waits for a byte, and then execs from a thread that did not exist before.
func execAfterInput(t *testing.T) {
	path, err := exec.LookPath(copyBytes[0])
	check(t, err)
	_, err = os.Stdin.Read(make([]byte, 1))
	check(t, err)
	old, err := os.ReadDir("/proc/self/task")
	check(t, err)
	onThreads(len(old)+1, func() {
		self, _ := os.Readlink("/proc/thread-self")
		for _, task := range old {
			if strings.HasSuffix(self, "/"+task.Name()) {
				return
			}
		}
		t.Error(syscall.Exec(path, copyBytes, nil))
	})
}

func TestPidSurvivesExecFromAnotherThread(t *testing.T) {
	if os.Getenv(execFromThread) != "" {
		execAfterInput(t)
		return
	}
	child := exec.Command("/proc/self/exe", "-test.run=^TestPidSurvivesExecFromAnotherThread$")
	child.Env = append(os.Environ(), execFromThread+"=1")
	feed := startFed(t, child)
	exits := count(t, child.Process.Pid, "tracepoint:syscalls:sys_enter_exit_group")
	feed(1)
	if exits.at(t, 0) != 1 {
		t.Errorf("counted %d exits after the exec, want 1", exits.at(t, 0))
	}
}

func TestGuestPidIsOneProcess(t *testing.T) {
	testenv.RequireGuest(t)
	TestPidIsNotALaterProcess(t)
	TestPidSurvivesExecFromAnotherThread(t)
}
