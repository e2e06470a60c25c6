package bpfmap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// OpenID opens a map that is already in the kernel.
func OpenID(id uint32) (*Map, error) {
	handle, err := ebpf.NewMapFromID(ebpf.MapID(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no map has the id %d; kernel.maps() lists them", id)
	}
	if err != nil {
		return nil, errno.Explain(err, fmt.Sprintf("open map %d", id))
	}
	return Adopt(handle)
}

// OpenPinned opens the map that is pinned at path.
func OpenPinned(path string) (*Map, error) {
	if err := checkBPFFS(path); err != nil {
		return nil, err
	}
	handle, err := ebpf.LoadPinnedMap(path, nil)
	if err != nil {
		return nil, errno.Explain(err, "open the map pinned at "+path)
	}
	return Adopt(handle)
}

// Adopt takes over handle, even if it fails. The types are those that the
// kernel has for the map, or else unsigned integers or bytes.
func Adopt(handle *ebpf.Map) (m *Map, err error) {
	defer func() {
		if err != nil {
			handle.Close()
		}
	}()
	info, err := infoOf(handle)
	if err != nil {
		return nil, err
	}
	spec := Spec{
		Type: handle.Type(), Name: unix.ByteSliceToString(info.name[:]),
		Key: untyped(handle.KeySize()), Value: untyped(handle.ValueSize()),
		MaxEntries: handle.MaxEntries(), Flags: handle.Flags(),
	}
	if spec.Type == ebpf.StackTrace && spec.Flags&unix.BPF_F_STACK_BUILD_ID == 0 {
		spec.Value = &btf.Array{Index: u32, Type: u64, Nelems: handle.ValueSize() / 8}
	}
	if info.btfID != 0 && spec.Type != ebpf.StructOpsMap {
		if err := readTypes(info, &spec); err != nil {
			return nil, errno.Explain(err, "read the map's types")
		}
	}
	if m, err = describe(spec); err != nil {
		return nil, err
	}
	m.handle, m.evictions.lent, m.filled = handle, true, true
	return m, nil
}

func readTypes(info mapInfo, into *Spec) error {
	handle, err := btf.NewHandleFromID(btf.ID(info.btfID))
	if err != nil {
		return err
	}
	defer handle.Close()
	types, err := handle.Spec(nil)
	if err != nil {
		return err
	}
	if info.keyType != 0 {
		if into.Key, err = types.TypeByID(btf.TypeID(info.keyType)); err != nil {
			return err
		}
	}
	if info.valueType != 0 {
		into.Value, err = types.TypeByID(btf.TypeID(info.valueType))
	}
	return err
}

func untyped(size uint32) btf.Type {
	switch size {
	case 0:
		return void
	case 1, 2, 4, 8:
		return &btf.Int{Name: fmt.Sprintf("u%d", 8*size), Size: size}
	}
	return &btf.Array{Index: u32, Type: u8, Nelems: size}
}

// Pin keeps the map alive at path after bpfsh has ended. Earlier pins stay.
func (m *Map) Pin(path string) error {
	handle, err := m.Handle()
	if err != nil {
		return err
	}
	if err := checkBPFFS(path); err != nil {
		return err
	}
	// Pinning the same handle twice would move the first pin.
	clone, err := handle.Clone()
	if err == nil {
		defer clone.Close()
		err = clone.Pin(path)
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("cannot pin the map at %s: something is there already; remove it first", path)
	case errors.Is(err, unix.EPERM) && filepath.Ext(path) != "":
		return fmt.Errorf("cannot pin the map at %s: the BPF file system allows no dot in a name", path)
	case err == nil:
		_, err = m.Lend() // to whoever opens the pin
	}
	return errno.Explain(err, "pin the map at "+path)
}

func checkBPFFS(path string) error {
	var stat unix.Statfs_t
	dir := filepath.Dir(path)
	if err := unix.Statfs(dir, &stat); err != nil {
		return &os.PathError{Op: "look at", Path: dir, Err: err}
	}
	if stat.Type != unix.BPF_FS_MAGIC {
		return fmt.Errorf("%s is not on a BPF file system; mount one with: mount -t bpf bpf /sys/fs/bpf", path)
	}
	return nil
}

// Describe gives an adopted map the name and types that its maker knows, which
// the kernel may have cut short or dropped. Call it before any other use. A
// type that is nil or of the wrong size is ignored.
func (m *Map) Describe(name string, key, value btf.Type) {
	fits := func(t btf.Type, size uint32) bool {
		n, err := btf.Sizeof(t)
		return err == nil && size > 0 && n == int(size)
	}
	m.spec.Name = name
	if key != nil && fits(key, m.handle.KeySize()) {
		m.spec.Key = key
	}
	if value != nil && fits(value, m.handle.ValueSize()) {
		m.spec.Value = value
	}
}
