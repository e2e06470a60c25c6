package testenv

import (
	"log"
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/emulator"
)

const restartedVariable = "BPFSH_TEST_RESTARTED"

// StartAfresh is for the top of a TestMain. It runs the test binary again, so
// that the programs which the tests start inherit nothing from nohup, a
// background job or a terminal: no ignored or blocked signal, no controlling
// terminal, the usual umask and the plain locale.
func StartAfresh() {
	if os.Getenv(restartedVariable) != "" {
		os.Unsetenv(restartedVariable)
		emulator.AvoidPageFaults()
		return
	}
	// Exec gives each caught signal its default action, and keeps this thread's mask.
	signal.Notify(make(chan os.Signal, 1))
	runtime.LockOSThread()
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		log.Fatal(err)
	}
	leaveTerminal()
	unix.Umask(0o022)
	os.Unsetenv("LANGUAGE")
	os.Setenv("LC_ALL", "C.UTF-8")
	os.Setenv(restartedVariable, "1")
	program, err := os.Executable()
	if err == nil {
		err = unix.Exec(program, os.Args, os.Environ())
	}
	log.Fatal(err)
}

// leaveTerminal keeps the process group, so Ctrl-C still ends the tests.
func leaveTerminal() {
	if tty, err := os.Open("/dev/tty"); err == nil {
		defer tty.Close()
		_ = unix.IoctlSetInt(int(tty.Fd()), unix.TIOCNOTTY, 0) // it is this process's, so this cannot fail
	}
}
