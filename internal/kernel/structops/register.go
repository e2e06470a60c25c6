package structops

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// Registration is a table that the kernel uses.
type Registration struct {
	// ID is that of the table's map, as bpftool struct_ops shows it.
	ID    uint32
	table *ebpf.Map
	link  link.Link // nil before Linux 6.4
}

// Register hands the kernel a table, given as the bytes of its struct with a
// program's descriptor in the place of each function. Where the kernel has no
// link to end it with this process, unlinked is called first with its ID.
func (t *Table) Register(name string, ops []byte, unlinked func(id uint32) error) (*Registration, error) {
	spec := &ebpf.MapSpec{
		Name: name, Type: ebpf.StructOpsMap, MaxEntries: 1, Flags: unix.BPF_F_LINK,
		KeySize: 4, Key: &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed},
		ValueSize: t.wrapper.Size, Value: &btf.Struct{Name: t.Type.Name},
	}
	table, err := ebpf.NewMap(spec)
	if errors.Is(err, unix.EINVAL) {
		spec.Flags = 0
		table, err = ebpf.NewMap(spec)
	}
	if err != nil {
		return nil, errno.Explain(err, "make a "+t.Type.Name)
	}
	r := &Registration{table: table}
	info, err := table.Info()
	if err == nil {
		id, _ := info.ID()
		r.ID = uint32(id)
	}
	if err == nil && spec.Flags == 0 {
		err = unlinked(r.ID)
	}
	if err == nil {
		value := make([]byte, t.wrapper.Size)
		copy(value[t.offset:], ops)
		err = table.Put(uint32(0), value) // without a link, this registers it
	}
	if err == nil && spec.Flags != 0 {
		r.link, err = link.AttachStructOps(link.StructOpsOptions{Map: table})
	}
	if err != nil {
		table.Close()
		return nil, t.explain(err)
	}
	return r, nil
}

func (t *Table) explain(err error) error {
	name := t.Type.Name
	switch {
	case errors.Is(err, unix.EEXIST), errors.Is(err, ebpf.ErrKeyExist):
		return fmt.Errorf("a %s of this name is registered already; choose another, or if an earlier run left it, find it with bpftool struct_ops list and unregister it", name)
	case errors.Is(err, unix.EINVAL) && name == "tcp_congestion_ops":
		return fmt.Errorf("the kernel refused the %s; it needs name, ssthresh, undo_cwnd, and cong_avoid or cong_control, and takes no other values than name and flags", name)
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("the kernel refused the %s: a member that it needs is missing, or one has a value that it does not take; dmesg may say which", name)
	}
	return errno.Explain(err, "register the "+name)
}

// Registered reports whether Close is yet to be called.
func (r *Registration) Registered() bool { return r.table != nil }

// Unregister removes a table that another process registered without a link.
func Unregister(id uint32) error {
	table, err := ebpf.NewMapFromID(ebpf.MapID(id))
	if err != nil {
		return err
	}
	if table.Type() != ebpf.StructOpsMap {
		return table.Close()
	}
	return (&Registration{ID: id, table: table}).Close()
}

// Close unregisters the table. Whatever uses it already goes on using it.
func (r *Registration) Close() (err error) {
	if r.table == nil {
		return nil
	}
	if r.link != nil {
		err = r.link.Close()
	} else if err = r.table.Delete(uint32(0)); errors.Is(err, fs.ErrNotExist) || errors.Is(err, ebpf.ErrKeyNotExist) || errors.Is(err, unix.EINPROGRESS) {
		err = nil // someone else has unregistered it
	}
	err = errors.Join(err, r.table.Close())
	r.table = nil
	return errno.Explain(err, "unregister a struct_ops table")
}
