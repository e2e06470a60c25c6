package attach

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// A breakpoint is a place in a file. While it is probed, the kernel keeps the
// 16-bit counter at the offset semaphore raised, unless that is 0.
type breakpoint struct{ offset, semaphore, cookie uint64 }

// A batch is the breakpoints that one multi link can hold.
type batch struct {
	program *ebpf.Program
	path    string
	// atReturn has the kernel replace the return address, and run the program when that is reached.
	atReturn bool
	places   []breakpoint
}

type batches []batch

func (all *batches) add(program *ebpf.Program, path string, atReturn bool, at breakpoint) {
	i := slices.IndexFunc(*all, func(b batch) bool { return b.program == program && b.path == path && b.atReturn == atReturn })
	if i < 0 {
		i, *all = len(*all), append(*all, batch{program: program, path: path, atReturn: atReturn})
	}
	(*all)[i].places = append((*all)[i].places, at)
}

// pid is the only process to get breakpoints, or 0 for all.
func (l *Link) pid() int {
	if l.process == nil || l.everywhere {
		return 0
	}
	return l.process.PID
}

// place sets breakpoints for programs that were loaded for attachType. Errors name h.
func (u *uprobes) place(link *Link, all batches, attachType ebpf.AttachType, h hook.Hook) error {
	for _, b := range all {
		var err error
		if b.path, err = link.pin(b.path); err != nil {
			return explainUprobe(err, h)
		}
		if attachType == ebpf.AttachTraceUprobeMulti {
			if err := placeTogether(link, b, h); err != nil {
				return err
			}
			continue
		}
		for _, at := range b.places {
			if err := u.placeOne(link, b, at, h); err != nil {
				return err
			}
		}
	}
	return nil
}

func placeTogether(link *Link, b batch, h hook.Hook) error {
	made, err := b.link(uint32(link.pid()))
	if err != nil {
		return explainUprobe(err, h)
	}
	link.hold(made).again = func() error { return placeTogether(link, b, h) }
	return nil
}

func (u *uprobes) placeOne(link *Link, b batch, at breakpoint, h hook.Hook) error {
	source, _ := u.pmu()
	event, err := source.open(b.path, at, b.atReturn, link.pid())
	if err != nil {
		return explainUprobe(err, h)
	}
	held := link.hold(event)
	held.again = func() error { return u.placeOne(link, b, at, h) }
	_, err = held.linkEvent(event, site{Hook: h, cookie: at.cookie}, b.program)
	return err
}

// pin returns a path that leads to a file for as long as the link may place its breakpoints again.
func (l *Link) pin(path string) (string, error) {
	if l.pid() == 0 {
		return path, nil
	}
	now, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	file := l.pinned[path]
	if then, _ := file.Stat(); !os.SameFile(then, now) {
		if file, err = os.OpenFile(path, unix.O_PATH, 0); err != nil {
			return "", err
		}
		l.own(file)
		l.pinned[path] = file
	}
	return fmt.Sprint("/proc/self/fd/", file.Fd()), nil
}

// placeAgain removes the breakpoints before it places them, so that no call counts twice.
func (l *Link) placeAgain() error {
	var old []probe
	l.probes = slices.DeleteFunc(l.probes, func(p probe) bool {
		if p.again != nil {
			old = append(old, p)
		}
		return p.again != nil
	})
	err := closeProbes(old)
	for _, p := range old {
		err = errors.Join(err, p.again())
	}
	return err
}

func (b batch) link(pid uint32) (*os.File, error) {
	var offsets, semaphores, cookies []uint64
	for _, at := range b.places {
		offsets, semaphores, cookies = append(offsets, at.offset), append(semaphores, at.semaphore), append(cookies, at.cookie)
	}
	attr := struct {
		linkHead
		path, offsets, semaphores, cookies unsafe.Pointer
		count, flags, pid, _               uint32
	}{
		linkHead: linkHead{program: uint32(b.program.FD()), attachType: unix.BPF_TRACE_UPROBE_MULTI},
		path:     cString(b.path), offsets: first(offsets), semaphores: first(semaphores),
		cookies: first(cookies), count: uint32(len(offsets)), pid: pid,
	}
	if b.atReturn {
		attr.flags = unix.BPF_F_UPROBE_MULTI_RETURN
	}
	return createLink(&attr)
}

func explainUprobe(err error, h hook.Hook) error {
	switch {
	case errors.Is(err, errno.ENOTSUPP), errors.Is(err, unix.ENOEXEC):
		return fmt.Errorf("%s is not traceable: the kernel cannot put a probe on its instruction", h)
	case errors.Is(err, unix.EIO):
		return fmt.Errorf("%s is not traceable: its file system does not take uprobes; copy the file elsewhere", h)
	case errors.Is(err, unix.ESRCH):
		return fmt.Errorf("cannot attach to %s: the process has ended", h)
	}
	return explain(err, h)
}
