// Package watcher keeps a second process that cleans up if this one ends without
// doing so, as under kill -9. It ends the descendants of children, removes
// cgroups and kretprobes in tracefs, and unregisters the struct_ops tables that have no link.
//
// Until then the watcher is stopped, so it causes no event that a probe could
// count. It learns what to do from a ledger in memory that both have open.
package watcher

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/lineage"
)

// current is the one watcher that all the sessions of a process share.
var current struct {
	sync.Mutex
	*watcher
	leases int
}

type watcher struct {
	process *os.Process
	// leash is a pipe that is never written to. Its closing wakes the watcher.
	leash  *os.File
	ledger ledger
}

// A Lease keeps the watcher there.
type Lease struct{ closed bool }

// Hold starts the watcher, unless it is there already.
func Hold() (*Lease, error) {
	current.Lock()
	defer current.Unlock()
	if current.leases == 0 {
		w := new(watcher)
		if err := w.start(); err != nil {
			w.end()
			return nil, fmt.Errorf("start the process that cleans up after kill -9: %w", err)
		}
		current.watcher = w
	}
	current.leases++
	return new(Lease), nil
}

// Close ends the watcher if this was the last lease. It then cleans up nothing.
func (l *Lease) Close() error {
	current.Lock()
	defer current.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	if current.leases--; current.leases == 0 {
		current.end()
		current.watcher = nil
	}
	return nil
}

func (w *watcher) start() (err error) {
	if err := w.ledger.create(); err != nil {
		return err
	}
	var leashEnd *os.File
	if leashEnd, w.leash, err = os.Pipe(); err != nil {
		return err
	}
	defer leashEnd.Close()
	ready, readyEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	err = w.launch(leashEnd, readyEnd)
	readyEnd.Close()
	if err != nil {
		return err
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return errors.New("it ended at once")
	}
	return w.suspend(leashEnd)
}

// launch gives it a session of its own, out of reach of the terminal and of
// signals to this process's group.
func (w *watcher) launch(leashEnd, readyEnd *os.File) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	w.process, err = os.StartProcess("/proc/self/exe", []string{processName}, &os.ProcAttr{
		Dir:   "/",
		Env:   append([]string{fmt.Sprint(familyVariable, "=", lineage.OwnFamily()), "GOMAXPROCS=1"}, os.Environ()...),
		Files: []*os.File{null, null, null, leashFD: leashEnd, readyFD: readyEnd, ledgerFD: w.ledger.file},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	return err
}

// suspend stops the watcher until the leash closes.
func (w *watcher) suspend(leashEnd *os.File) error {
	for _, setting := range [][2]int{{unix.F_SETOWN, w.process.Pid}, {unix.F_SETSIG, int(unix.SIGCONT)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(leashEnd.Fd(), setting[0], setting[1]); err != nil {
			return err
		}
	}
	if err := w.process.Signal(unix.SIGSTOP); err != nil {
		return err
	}
	for {
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_PID, w.process.Pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (w *watcher) end() {
	if w.process != nil && w.process.Kill() == nil {
		_, _ = w.process.Wait() // a program that embeds bpfsh may reap it first
	}
	w.leash.Close()
	w.ledger.file.Close()
}
