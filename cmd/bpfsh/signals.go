package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/bpfsh/bpfsh/internal/script/memory"
	"github.com/bpfsh/bpfsh/runtime"
)

const (
	// gracePeriod is how long a command may take to end once it is told to.
	gracePeriod = 3 * time.Second
	// urgentPeriod replaces it when memory or the stack is still filling up.
	urgentPeriod = time.Second / 10
	// lastChance is for a command with nothing left to release to write its report.
	lastChance = time.Second / 2
	// releasePeriod bounds it all, since releasing kernel objects can be slow.
	releasePeriod = 30 * time.Second
)

// foreground is what signals act on.
var foreground struct {
	session atomic.Pointer[runtime.Session]
	// interactive is set while SIGINT cancels one statement, not the command.
	interactive atomic.Bool
}

// A stop is why the command ends early. It matches a context error, which
// gives the exit status.
type stop struct {
	reason string
	kind   error
}

func (s stop) Error() string { return s.reason }
func (s stop) Unwrap() error { return s.kind }

// supervise returns the command's context, which signals, the time-out and the
// limit on memory end. A command that does not heed it is ended soon after.
func supervise(parent context.Context, timeout time.Duration) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	if timeout > 0 {
		time.AfterFunc(timeout, func() { cancel(stop{"timed out after " + timeout.String(), context.DeadlineExceeded}) })
	}
	go func() {
		if err := memory.Watch(ctx); err != nil {
			cancel(err)
		}
	}()
	// Catching SIGPIPE makes a write to a closed stdout fail instead of killing
	// the process. Ignoring it would be inherited by children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		for ctx.Err() == nil {
			select {
			case received := <-signals:
				if received == syscall.SIGINT && term.IsTerminal(syscall.Stderr) {
					fmt.Fprintln(os.Stderr) // past the terminal's ^C, so that results line up
				}
				if endsCommand(received) {
					cancel(stop{"interrupted", context.Canceled})
				}
			case <-ctx.Done():
			}
		}
		abandonIfStuck(ctx)
	}()
	return ctx
}

func endsCommand(received os.Signal) bool {
	session := foreground.session.Load()
	if session == nil || received == syscall.SIGHUP || received == syscall.SIGQUIT {
		return true
	}
	return !session.Interrupt() && (received != syscall.SIGINT || !foreground.interactive.Load())
}

// abandonIfStuck ends a process that has not ended by itself. One operation of
// Starlark, such as a sort or a hash, never looks at cancellation.
func abandonIfStuck(ctx context.Context) {
	grace, last := gracePeriod, lastChance
	if errors.Is(context.Cause(ctx), memory.ErrExhausted) {
		grace, last = urgentPeriod, 0
	}
	released := make(chan struct{})
	go func() {
		defer close(released)
		if session := foreground.session.Load(); session != nil {
			time.Sleep(grace)
			if discardUnreadOutput() {
				time.Sleep(last)
			}
			_ = session.Close(ctx) // all that can be done is to try
		}
		time.Sleep(last)
		fmt.Fprintln(os.Stderr, "bpfsh:", context.Cause(ctx))
	}()
	select {
	case <-released:
	case <-time.After(releasePeriod):
	}
	os.Exit(runtime.ExitStatus(context.Cause(ctx)))
}

// discardUnreadOutput points stdout and stderr at /dev/null if their reader has
// stopped reading, as a pager does, since clean-up writes warnings and would
// wait behind them. It reports whether it did.
func discardUnreadOutput() (discarded bool) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return false
	}
	defer null.Close()
	for _, fd := range []int{unix.Stdout, unix.Stderr} {
		// A signal fails even a poll that does not wait, but only if nothing is ready.
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
		if err == nil && ready == 0 || errors.Is(err, unix.EINTR) {
			discarded = unix.Dup3(int(null.Fd()), fd, 0) == nil || discarded
		}
	}
	if !discarded {
		return false
	}
	// A signal restarts a write that is waiting, on the new file. Go expects this one at any time.
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = unix.Tgkill(os.Getpid(), id, unix.SIGURG) // it may have ended
		}
	}
	return true
}
