// Package tracefs reads the kernel's tracing file system, whether or not it is
// mounted. It writes only to define probes of its own and to borrow the
// function graph tracer, and undoes both.
package tracefs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/lockdown"
)

const usualMount = "/sys/kernel/tracing"

// root is a descriptor for the top of tracefs, kept for the life of the process.
var root = errno.Once(func() (int, error) {
	if err := errno.CheckSpare(2); err != nil {
		return -1, errno.Explain(err, "open tracefs")
	}
	if fd, ok := openMounted(usualMount); ok {
		return fd, nil
	}
	fd, err := MountDetached("tracefs")
	if err == nil {
		return fd, nil
	}
	// This comes last because looking there makes debugfs mount it.
	if fd, ok := openMounted("/sys/kernel/debug/tracing"); ok {
		return fd, nil
	}
	if errors.Is(err, unix.ENODEV) {
		return -1, fault.Unsupportedf("tracing (CONFIG_TRACING) is not built into this kernel; %s", errno.TryAnotherKernel)
	}
	return -1, errno.Explain(err, "open tracefs, which is not mounted at "+usualMount+" or is closed to this user")
})

func openMounted(path string) (fd int, ok bool) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, false
	}
	var stat unix.Statfs_t
	if unix.Fstatfs(fd, &stat) != nil || stat.Type != unix.TRACEFS_MAGIC {
		unix.Close(fd)
		return -1, false
	}
	return fd, true
}

// MountDetached makes a mount that is in no mount table and ends with its descriptor.
func MountDetached(fileSystem string) (int, error) {
	config, err := unix.Fsopen(fileSystem, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return -1, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
}

// Check reports why tracefs cannot be read, if it cannot.
func Check() error {
	_, err := read("events/header_page")
	if err != nil && lockdown.HidesKernelMemory() {
		return fault.Unsupportedf("lockdown=confidentiality turns tracefs off; use a rawtracepoint, or %s", errno.TryAnotherKernel)
	}
	return err
}

// read returns a file's text. If there is none, the error matches fs.ErrNotExist.
func read(path string) (string, error) {
	top, err := root()
	if err != nil {
		return "", err
	}
	fd, err := unix.Openat(top, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", errno.Explain(err, "read "+path+" in tracefs")
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	text, err := io.ReadAll(file)
	return string(text), errno.Explain(err, "read "+path+" in tracefs")
}

// Event names a tracepoint.
type Event struct{ Category, Name string }

// Events lists the tracepoints, without the probes that any bpfsh has defined.
func Events() ([]Event, error) {
	text, err := read("available_events")
	var events []Event
	for line := range strings.Lines(text) {
		if category, name, ok := strings.Cut(strings.TrimSpace(line), ":"); ok && !strings.HasPrefix(category, groupPrefix) {
			events = append(events, Event{category, name})
		}
	}
	return events, err
}

func (e Event) read(file string) (string, error) {
	if strings.ContainsAny(e.Category+e.Name, "/.") {
		return "", os.ErrNotExist
	}
	text, err := read("events/" + e.Category + "/" + e.Name + "/" + file)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENAMETOOLONG) {
		return "", os.ErrNotExist
	}
	return text, err
}

// ID is the number by which perf_event_open knows the tracepoint. If there is
// no such tracepoint, the error matches fs.ErrNotExist.
func (e Event) ID() (uint64, error) {
	text, err := e.read("id")
	if err != nil {
		return 0, err
	}
	id, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the id of %s:%s: %w", e.Category, e.Name, err)
	}
	return id, nil
}

// Format is the text that describes the tracepoint's fields.
func (e Event) Format() (string, error) { return e.read("format") }

// Functions returns the kernel functions that ftrace can hook, each by one of its names. Where
// the kernel tells them, sites are the sorted addresses of the hooks, which are near the functions'
// starts. Without ftrace, the error matches fs.ErrNotExist.
func Functions() (names map[string]bool, sites []uint64, err error) {
	text, err := read("available_filter_functions_addrs")
	hasSites := err == nil
	if !hasSites {
		text, err = read("available_filter_functions")
	}
	if errors.Is(err, unix.ENODEV) {
		err = os.ErrNotExist
	}
	if err != nil {
		return nil, nil, err
	}
	names = make(map[string]bool, strings.Count(text, "\n"))
	for line := range strings.Lines(text) {
		name, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if hasSites {
			site, _ := strconv.ParseUint(name, 16, 64)
			sites = append(sites, site)
			name, _, _ = strings.Cut(rest, " ")
		}
		names[name] = true
	}
	slices.Sort(sites)
	return names, sites, nil
}
