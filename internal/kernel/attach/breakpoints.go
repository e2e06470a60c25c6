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
	if l.process == nil {
		return 0
	}
	return l.process.PID
}

// place sets breakpoints for programs that were loaded for attachType. Errors name h.
func (u *uprobes) place(link *Link, all batches, attachType ebpf.AttachType, h hook.Hook) error {
	for _, b := range all {
		if attachType != ebpf.AttachTraceUprobeMulti {
			if err := u.placeEach(link, b, h); err != nil {
				return err
			}
			continue
		}
		made, err := b.link(uint32(link.pid()))
		if err != nil {
			return explainUprobe(err, h)
		}
		link.hold(made)
	}
	return nil
}

func (u *uprobes) placeEach(link *Link, b batch, h hook.Hook) error {
	source, _ := u.pmu()
	for _, at := range b.places {
		event, err := source.open(b.path, at, b.atReturn, link.pid())
		if err != nil {
			return explainUprobe(err, h)
		}
		if _, err := link.hold(event).linkEvent(event, site{Hook: h, cookie: at.cookie}, b.program); err != nil {
			return err
		}
	}
	return nil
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
