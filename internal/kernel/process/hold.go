package process

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// A child is held by ptrace: it asks to be traced, so the kernel stops it on
// its way out of execve, and Start detaches from it. Between the two it makes
// no system call and sees no signal.

var errNoPtrace = fault.Unsupportedf("holding a child needs ptrace, which was refused " +
	"(by kernel.yama.ptrace_scope, seccomp, or a tracer such as strace -f); run() does without it")

// parentThread never ends, because Pdeathsig fires when the thread that forked
// does. It is also the only thread that may make ptrace requests.
var parentThread = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		for job := range jobs {
			job()
		}
	}()
	return jobs
})

func onParentThread(job func() error) error {
	result := make(chan error)
	parentThread() <- func() { result <- job() }
	return <-result
}

// checkHoldable refuses a program that would silently lose its privileges,
// as the kernel has it do under an unprivileged tracer.
func checkHoldable(path string) error {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return err
	}
	setuid := stat.Mode&unix.S_ISUID != 0 && int(stat.Uid) != os.Geteuid()
	setgid := stat.Mode&unix.S_ISGID != 0 && int(stat.Gid) != os.Getegid()
	if os.Geteuid() != 0 && (setuid || setgid) {
		return fault.Unsupportedf("only root can hold a set-user-ID or set-group-ID program; run() does not hold it")
	}
	return nil
}

func (c *Child) awaitExec() error {
	select {
	case <-c.stops:
		// This request also waits until the child is off its CPU.
		return onParentThread(func() error { return unix.PtraceSetOptions(c.Pid, unix.PTRACE_O_EXITKILL) })
	case <-c.done:
		return fmt.Errorf("it %s before its first instruction", c.status)
	}
}

// Held reports whether the child is waiting for Start.
func (c *Child) Held() bool { return c.held }

// Start lets a held child run. It does nothing to any other.
func (c *Child) Start() error {
	if _, ended := c.Status(); ended || !c.held {
		return nil
	}
	c.held = false
	err := onParentThread(func() error {
		if err := c.dropInterrupt(); err != nil {
			return err
		}
		return unix.PtraceDetach(c.Pid)
	})
	if err != nil && !errors.Is(err, unix.ESRCH) { // killed meanwhile, as its status will say
		return fmt.Errorf("start process %d: %w", c.Pid, err)
	}
	return nil
}

// dropInterrupt discards a Ctrl-C that the terminal sent while the child was
// held: it was meant for some other statement.
func (c *Child) dropInterrupt() error {
	if c.ownGroup || c.interrupted || !c.interruptPending() {
		return nil
	}
	if err := unix.PtraceCont(c.Pid, 0); err != nil {
		return err
	}
	select {
	case <-c.stops: // about to take the signal, which detaching suppresses
	case <-c.done:
	}
	return nil
}

func (c *Child) interruptPending() bool {
	var pending [32]unix.Siginfo
	request := struct {
		offset       uint64
		flags, count uint32
	}{0, unix.PTRACE_PEEKSIGINFO_SHARED, uint32(len(pending))}
	n, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_PEEKSIGINFO, uintptr(c.Pid),
		uintptr(unsafe.Pointer(&request)), uintptr(unsafe.Pointer(&pending)), 0, 0)
	for i := 0; errno == 0 && i < int(n); i++ {
		if syscall.Signal(pending[i].Signo) == unix.SIGINT {
			return true
		}
	}
	return false
}
