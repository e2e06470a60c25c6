package bpfmap

import (
	"runtime"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// These calls are made here because the library marshals keys and per-CPU
// values by reflection, and does not tell the type ids of a map. Pointers are
// 64 bits wide on every supported machine, as in the kernel's attributes.

// bpf does not retry on EINTR, which a batch can return every time.
func bpf[T any](command uintptr, attr *T) error {
	_, _, number := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr))
	if number != 0 {
		return number
	}
	return nil
}

func address(data []byte) *byte {
	if len(data) == 0 {
		return nil
	}
	return &data[0]
}

func elementCall(command uintptr, handle *ebpf.Map, key, value []byte) error {
	return flaggedCall(command, handle, key, value, 0)
}

func updateCall(handle *ebpf.Map, key, value []byte, flags uint64) error {
	return flaggedCall(unix.BPF_MAP_UPDATE_ELEM, handle, key, value, flags)
}

func flaggedCall(command uintptr, handle *ebpf.Map, key, value []byte, flags uint64) error {
	defer runtime.KeepAlive(handle)
	return bpf(command, &struct {
		fd, _      uint32
		key, value *byte
		flags      uint64
	}{fd: uint32(handle.FD()), key: address(key), value: address(value), flags: flags})
}

// batchCall returns how many of count entries the kernel handled.
func batchCall(command uintptr, handle *ebpf.Map, from, next, keys, values []byte, count int) (int, error) {
	defer runtime.KeepAlive(handle)
	attr := struct {
		from, next, keys, values *byte
		count, fd                uint32
		elementFlags, flags      uint64
	}{
		from: address(from), next: address(next), keys: address(keys), values: address(values),
		count: uint32(count), fd: uint32(handle.FD()),
	}
	err := bpf(command, &attr)
	return int(attr.count), err
}

// mapInfo is the start of struct bpf_map_info.
type mapInfo struct {
	_, id                     uint32
	_                         [4]uint32
	name                      [16]byte
	_                         [2]uint32
	_                         [2]uint64
	btfID, keyType, valueType uint32
	_                         uint32
}

func infoOf(handle *ebpf.Map) (mapInfo, error) {
	defer runtime.KeepAlive(handle)
	info := new(mapInfo)
	err := bpf(unix.BPF_OBJ_GET_INFO_BY_FD, &struct {
		fd, size uint32
		info     *mapInfo
	}{uint32(handle.FD()), uint32(unsafe.Sizeof(*info)), info})
	return *info, errno.Explain(err, "describe the map")
}
