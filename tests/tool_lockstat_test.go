package tests

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestToolLockstat(t *testing.T)      { onThisKernel(t, checkLockstat) }
func TestGuestToolLockstat(t *testing.T) { onGuestKernel(t, checkLockstat) }

func checkLockstat(t *testing.T) {
	traceWorkload(t, "lockstat", "contend").expect(t, 1, "lock", "mutex", "caller", "n_tty_read", "count", 3)
}

// contendWorkload has four threads read a terminal. The first holds a mutex while it waits for input.
func contendWorkload() {
	master := must(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY, 0))
	succeed(unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
	terminal := must(result(unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY)))
	var readers sync.WaitGroup
	for range 4 {
		thread := make(chan int, 1)
		readers.Go(func() {
			runtime.LockOSThread()
			blockSignals() // a signal would start the wait again
			thread <- unix.Gettid()
			must(unix.Read(int(terminal), make([]byte, 2)))
		})
		state := fmt.Sprintf("/proc/self/task/%d/syscall", <-thread)
		for !strings.HasPrefix(string(must(os.ReadFile(state))), fmt.Sprint(unix.SYS_READ, " ")) {
			time.Sleep(time.Millisecond)
		}
	}
	must(unix.Write(master, []byte("a\nb\nc\nd\n")))
	readers.Wait()
}
