package ktypes

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// excerpts are single structs of the running kernel. Reading them all takes several times as long as a short script.
type excerpts struct {
	*flat.Excerpts
	byID     map[uint32]btf.Type
	declared map[*btf.Fwd]uint32
	specs    []*btf.Spec
}

// Task is struct task_struct, which is all that many scripts need. Until something opens the rest of the
// types it is an excerpt: a copy in which the structs that it points to are declared, and left to Define.
func (k *Kernel) Task() (btf.Type, error) {
	if k.excerpts == nil && !k.opened && k.file == "" {
		if raw, err := MapRunning(); err == nil { // or else Lookup says why
			k.excerpts = &excerpts{Excerpts: flat.ScanExcerpts(raw), byID: map[uint32]btf.Type{}, declared: map[*btf.Fwd]uint32{}}
			runtime.AddCleanup(k.excerpts, func(raw []byte) { _ = unix.Munmap(raw) }, raw)
		}
	}
	if e := k.excerpts; e != nil && e.Excerpts != nil && !k.opened {
		if id := e.Struct("task_struct"); id != 0 {
			return e.cut(id)
		}
	}
	return k.Lookup("struct task_struct")
}

// Define gives the struct or union that an excerpt declares, and nil for any other declaration.
func (k *Kernel) Define(declared *btf.Fwd) (btf.Type, error) {
	if k.excerpts == nil || k.excerpts.declared[declared] == 0 {
		return nil, nil
	}
	return k.excerpts.cut(k.excerpts.declared[declared])
}

func (e *excerpts) cut(id uint32) (btf.Type, error) {
	if known := e.byID[id]; known != nil {
		return known, nil
	}
	raw, declared := e.Cut(id)
	spec, err := btf.LoadSpecFromReader(bytes.NewReader(raw))
	if err != nil {
		return nil, err
	}
	for own, whole := range declared {
		t, err := spec.TypeByID(btf.TypeID(own))
		if err != nil {
			return nil, err
		}
		e.declared[t.(*btf.Fwd)] = whole
	}
	e.specs = append(e.specs, spec)
	e.byID[id], err = spec.TypeByID(1)
	return e.byID[id], err
}

func (e *excerpts) has(t btf.Type) bool {
	return e != nil && slices.ContainsFunc(e.specs, func(spec *btf.Spec) bool { _, err := spec.TypeID(t); return err == nil })
}

// MapRunning gives the running kernel's raw BTF, to be unmapped. That keeps megabytes off the heap, where they would start a collection.
func MapRunning() ([]byte, error) {
	file, err := os.Open(sysfs + "/vmlinux")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if raw, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE); err == nil {
		return raw, nil
	}
	// Linux 6.12 and earlier only let it be read.
	raw, err := unix.Mmap(-1, 0, int(info.Size()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(file, raw); err != nil {
		return nil, errors.Join(err, unix.Munmap(raw))
	}
	return raw, nil
}
