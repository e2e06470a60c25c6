// Package vm runs a command in a throw-away QEMU guest that boots a given
// kernel and sees the host's files.
//
// The calling program is the guest's init, so its main must call [Enter]
// first. The guest_*.go files are that side; the rest run on the host.
package vm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/inguest"
)

// Self is the calling program's path in the guest.
const Self = inguest.Self

// The size of a guest, unless Config says otherwise.
const (
	DefaultCPUs      = 2
	DefaultMemoryMiB = 1024
)

// Config describes a guest and its command.
type Config struct {
	Kernel     string // a vmlinuz, or a vmlinux with a PVH entry
	KernelArgs string // added to the kernel's command line
	CPUs       int
	MemoryMiB  int
	// CountInstructions has each emulated instruction take 8 ns of the guest's
	// time, however busy the host is. The PMU can then count instructions too.
	CountInstructions bool

	// For a guest of another architecture, Init is a build of the calling
	// program for it, and Root holds the files that stand in for the host's.
	Init, Root string

	// Command returns the command's arguments. It is called once the guest
	// has booted, so that it can hand on what is left of a time limit.
	Command func() []string
	// Deadline, if set, ends the run with ErrTimeout. A command that has
	// started gets a few seconds more in which to end by itself.
	Deadline time.Time
}

// ErrTimeout means that the deadline passed.
var ErrTimeout = errors.New("timed out")

// An ImageError means that Config.Kernel is not a kernel that can be read.
type ImageError struct{ error }

// Run boots the guest, and runs the command there as root with this process's
// standard files, signals, environment and working directory. It returns the
// exit status as a shell would; an error means that there is none.
func Run(config Config) (int, error) {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGWINCH, unix.SIGPIPE)
	if !signal.Ignored(unix.SIGHUP) { // as under nohup
		signal.Notify(signals, unix.SIGHUP)
	}
	defer signal.Stop(signals)

	config.CPUs = cmp.Or(config.CPUs, DefaultCPUs)
	config.MemoryMiB = cmp.Or(config.MemoryMiB, DefaultMemoryMiB)
	im, err := openImage(config.Kernel)
	if err != nil {
		return 0, ImageError{err}
	}
	dir, err := realPath(".")
	if err != nil {
		return 0, fmt.Errorf("find the working directory: %w", err)
	}
	m, err := startMachine(config, im, dir)
	if err != nil {
		return 0, err
	}
	status, err := newSession(config, m, dir).run(signals)
	m.stop()
	var lost *guestLost
	if errors.As(err, &lost) {
		err = fmt.Errorf("%w%s", err, m.lastWords(lost.booted))
	}
	return status, err
}

// sharesWritable reports whether the guest may write under dir. It may not
// where that would mean all of the host's files, or hide its own kernel's.
func sharesWritable(dir string) bool {
	top, _, _ := strings.Cut(dir[1:], "/")
	return top != "" && top != "proc" && top != "sys" && dir != "/dev" && dir != "/run"
}
