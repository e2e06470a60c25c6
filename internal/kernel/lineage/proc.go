package lineage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Process is one process, and no later one with its number.
type Process struct {
	id      string // its name in /proc, which may show an outer PID namespace
	started uint64 // in ticks since boot
}

// Self returns this process.
func Self() (Process, error) {
	h, err := open("self")
	if err != nil {
		return Process{}, err
	}
	defer h.close()
	return h.Process, nil
}

// Parent returns the parent of this process.
func Parent() (Process, error) {
	self, err := open("self")
	if err != nil {
		return Process{}, err
	}
	defer self.close()
	parent, err := open(self.parent)
	if err != nil {
		return Process{}, err
	}
	defer parent.close()
	return parent.Process, nil
}

// A handle is a process's open directory in /proc. What is read and signalled
// through it is that process's, even if its number is given to another.
type handle struct {
	Process
	dir    int
	parent string
	ended  bool // but not yet reaped
}

// gone reports whether an error says that the process is no longer there, or is
// hidden from this user.
func gone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) || errors.Is(err, fs.ErrPermission)
}

func open(id string) (*handle, error) {
	const stateField, parentField, threadsField, startField = 0, 1, 17, 19 // after the name
	dir, err := unix.Open("/proc/"+id, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /proc/%s: %w", id, err)
	}
	h := &handle{dir: dir}
	stat, err := h.read("stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if err == nil && len(fields) <= startField {
		err = unix.ESRCH
	}
	if err != nil {
		h.close()
		return nil, fmt.Errorf("read /proc/%s/stat: %w", id, err)
	}
	h.id, _, _ = strings.Cut(stat, " ")
	h.started, _ = strconv.ParseUint(fields[startField], 10, 64)
	h.parent = fields[parentField]
	h.ended = fields[stateField] == "X" || fields[stateField] == "Z" && fields[threadsField] == "1"
	return h, nil
}

func (p Process) open() (*handle, error) {
	h, err := open(p.id)
	if err == nil && h.Process != p {
		h.close()
		return nil, unix.ESRCH
	}
	return h, err
}

func (h *handle) close() { unix.Close(h.dir) }

func (h *handle) signal(signal unix.Signal) error { return unix.PidfdSendSignal(h.dir, signal, nil, 0) }

func (h *handle) read(name string) (string, error) {
	fd, err := unix.Openat(h.dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var text strings.Builder
	var block [4096]byte
	for {
		n, err := unix.Read(fd, block[:])
		if n <= 0 {
			return text.String(), err
		}
		text.Write(block[:n])
	}
}

// mark is 0 if the process has none.
func (h *handle) mark() (Mark, error) {
	limits, err := h.read("limits")
	if err == nil && limits == "" {
		err = unix.ESRCH
	}
	_, rest, _ := strings.Cut(limits, "Max file locks")
	soft, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	mark, _ := strconv.ParseUint(soft, 10, 64)
	return Mark(mark), err
}

// children lists those of all its threads, if the kernel lists children.
func (h *handle) children() (ids []string) {
	threads, _ := list(h.dir, "task")
	for _, thread := range threads {
		text, _ := h.read("task/" + thread + "/children")
		ids = append(ids, strings.Fields(text)...)
	}
	return ids
}

func list(dir int, name string) ([]string, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	return file.Readdirnames(0)
}
