package attach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// iterators provides iter.
type iterators struct{ *Attacher }

var (
	taskIterators = []string{"task", "task_file", "task_vma"}
	mapIterators  = []string{"bpf_map_elem", "bpf_sk_storage_map", "sockmap"}
)

func (it iterators) stubs() stubs { return stubs{it.Attacher, "bpf_iter_", "iterator"} }

func (it iterators) check(kind hook.Kind) error {
	if _, err := it.types.Running(); err != nil {
		return err
	}
	return errno.Explain(it.tryLoad(kind, "task"), "use iterators")
}

func (it iterators) list(pattern hook.Hook, _ *pidns.Process) ([]hook.Hook, error) {
	return it.stubs().matching(pattern)
}

func (it iterators) resolve(h hook.Hook, _ *pidns.Process) (resolved, error) {
	_, err := it.stubs().find(h)
	return resolved{Hook: h}, err
}

func (it iterators) context(h hook.Hook) (hook.Context, error) {
	return hook.IteratorContext(h, it.stubs().declaration(h)), nil
}

// An iterator is a link from which passes are made.
type iterator struct {
	hook hook.Hook
	link *os.File
	// process, if set, is a pidfd. The kernel knows the link's process only by its number.
	process *os.File
}

// iteratorOptions is union bpf_iter_link_info.
type iteratorOptions [4]uint32

func (iterators) attach(l *Link, s site, program *ebpf.Program) error {
	options, named, err := l.optionsFor(s.Hook)
	if err != nil {
		return err
	}
	attr := struct {
		linkHead
		options unsafe.Pointer
		size    uint64
	}{linkHead: linkHead{program: uint32(program.FD()), attachType: unix.BPF_TRACE_ITER}}
	if options != nil {
		attr.options, attr.size = unsafe.Pointer(options), uint64(unsafe.Sizeof(*options))
	}
	if named != nil {
		l.hold(named)
	}
	made, err := createLink(&attr)
	if s.Detail != "" && (errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EACCES)) {
		return fmt.Errorf("%s: the map is of a kind that this iterator does not walk, or the program reads past its key or value", s)
	} else if err != nil {
		return explain(err, s.Hook)
	}
	l.hold(made)
	it := iterator{hook: s.Hook, link: made}
	if l.process != nil {
		it.process = named.(*os.File)
	}
	l.iterators = append(l.iterators, it)
	return nil
}

// optionsFor says what an iterator is to walk, and opens the map, process or cgroup that it names.
func (l *Link) optionsFor(h hook.Hook) (_ *iteratorOptions, named io.Closer, err error) {
	const parentsFirst = 2 // BPF_CGROUP_ITER_DESCENDANTS_PRE
	group, walksMap := l.scope.Cgroup, slices.Contains(mapIterators, h.Name)
	switch {
	case l.process != nil && !slices.Contains(taskIterators, h.Name):
		return nil, nil, fmt.Errorf("%s takes no pid=; only iter:task, iter:task_file and iter:task_vma do", h)
	case group != nil && h.Name != "cgroup":
		return nil, nil, fmt.Errorf("%s takes no cgroup=; only iter:cgroup does", h)
	case walksMap && h.Detail == "":
		return nil, nil, fmt.Errorf("%s walks one map; add its .id, as in %[1]s:42", h)
	case !walksMap && h.Detail != "":
		return nil, nil, fmt.Errorf("%s walks no map; leave out the id", h)
	case walksMap:
		id, _ := strconv.ParseUint(h.Detail, 10, 32) // it has been parsed
		m, err := ebpf.NewMapFromID(ebpf.MapID(id))
		if errors.Is(err, os.ErrNotExist) {
			return nil, nil, fmt.Errorf("%s: no map has that id", h)
		} else if err != nil {
			return nil, nil, explain(err, h)
		}
		return &iteratorOptions{uint32(m.FD())}, m, nil
	case l.process != nil:
		fd, err := unix.PidfdOpen(l.process.PID, 0)
		if err != nil {
			return nil, nil, explain(err, h)
		}
		return &iteratorOptions{1: uint32(l.process.PID)}, os.NewFile(uintptr(fd), "pidfd"), nil
	case group != nil:
		folder, err := group.File()
		if err != nil {
			return nil, nil, err
		}
		return &iteratorOptions{parentsFirst, uint32(folder.Fd())}, folder, nil
	case h.Name == "cgroup":
		return &iteratorOptions{parentsFirst}, nil, nil
	}
	return nil, nil, nil
}

// Iterate makes one pass of each of the link's iterators. It pauses to call took after
// each size bytes of the program's text, and at the end. That may close the link, which ends the pass.
func (l *Link) Iterate(ctx context.Context, size int, took func(text []byte) (ended bool, err error)) error {
	for i := 0; i < len(l.iterators); i++ {
		if err := l.pass(ctx, l.iterators[i], make([]byte, size), took); err != nil {
			return err
		}
	}
	return nil
}

func (l *Link) pass(ctx context.Context, it iterator, text []byte, took func([]byte) (bool, error)) error {
	if it.process != nil && errors.Is(unix.PidfdSendSignal(int(it.process.Fd()), 0, nil, 0), unix.ESRCH) {
		return nil
	}
	fd, err := bpf(unix.BPF_ITER_CREATE, &struct{ link, flags uint32 }{link: uint32(it.link.Fd())})
	if err != nil {
		return errno.Explain(err, "run "+it.hook.String())
	}
	defer unix.Close(fd)
	for resumed := false; l.iterators != nil; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		n, err := unix.Read(fd, text)
		switch {
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR): // the first comes after a million objects without text
			continue
		case errors.Is(err, unix.E2BIG), errors.Is(err, unix.EOPNOTSUPP), n > 0 && resumed && !hook.CanPause(it.hook):
			return fmt.Errorf("%s: the program wrote more text than the kernel holds at once", it.hook)
		case err != nil:
			return errno.Explain(err, "run "+it.hook.String())
		}
		resumed = true
		if ended, err := took(text[:n]); err != nil || ended || n == 0 {
			return err
		}
	}
	return nil
}
