package bpfmap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// Slot is the key of a slot of an array.
func Slot(index uint32) []byte { return binary.NativeEndian.AppendUint32(nil, index) }

// Lookup returns the EntrySize bytes that key has, or nil if it is missing.
func (m *Map) Lookup(key []byte) ([]byte, error) {
	value, err := m.fetch(unix.BPF_MAP_LOOKUP_ELEM, key)
	return value, m.explain(err, "read")
}

// Take removes key and returns what it had, or nil if it is missing. It is
// atomic where the kernel can do that for this kind.
func (m *Map) Take(key []byte) ([]byte, error) {
	value, err := m.fetch(unix.BPF_MAP_LOOKUP_AND_DELETE_ELEM, key)
	if value != nil {
		m.evictions.own--
	}
	if !isRefusal(err) {
		return value, m.explain(err, "delete from")
	}
	if value, err = m.Lookup(key); value == nil {
		return nil, err
	}
	return value, m.Delete(key)
}

func (m *Map) fetch(command uintptr, key []byte) ([]byte, error) {
	if !m.closed && m.handle == nil {
		return nil, nil
	}
	if err := m.checkKey(key); err != nil {
		return nil, err
	}
	value := make([]byte, m.EntrySize())
	switch err := elementCall(command, m.handle, key, value); {
	case errors.Is(err, unix.ENOENT):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return value, nil
}

// Without preallocation, new entries draw on a reserve. A burst can empty it,
// and the kernel refills it in a moment.
const refillTries, refillPause = 100, 5 * time.Millisecond

// Update sets key to a value of EntrySize bytes.
func (m *Map) Update(key, value []byte) error {
	if err := m.checkKey(key); err != nil {
		return err
	}
	if len(value) != m.EntrySize() {
		return fmt.Errorf("the value has %d bytes, and the map takes %d", len(value), m.EntrySize())
	}
	if m.Indexed() {
		if err := m.CheckSlot(uint64(binary.NativeEndian.Uint32(key))); err != nil {
			return err
		}
	}
	m.filled = true
	err := m.put(key, value)
	for try := 0; errors.Is(err, unix.ENOMEM) && try < refillTries; try++ {
		time.Sleep(refillPause)
		err = m.put(key, value)
	}
	return m.explain(err, "write to")
}

// Delete removes key, if it is there.
func (m *Map) Delete(key []byte) error {
	if err := m.checkKey(key); err != nil {
		return err
	}
	if m.Dense() {
		return errors.New("the slots of an array cannot be removed; assign zero instead")
	}
	switch err := elementCall(unix.BPF_MAP_DELETE_ELEM, m.handle, key, nil); {
	case err == nil:
		m.evictions.own--
	case !errors.Is(err, unix.ENOENT):
		return m.explain(err, "delete from")
	}
	return nil
}

// CheckSlot fails unless an array has this slot.
func (m *Map) CheckSlot(slot uint64) error {
	if slot >= uint64(m.spec.MaxEntries) {
		return fmt.Errorf("slot %d is out of range: the array's slots are 0 to %d", slot, m.spec.MaxEntries-1)
	}
	return nil
}

func (m *Map) checkKey(key []byte) error {
	handle, err := m.Handle()
	if err == nil && len(key) != int(handle.KeySize()) {
		err = fmt.Errorf("the key has %d bytes, and the map takes %d", len(key), handle.KeySize())
	}
	return err
}

// isRefusal reports whether this kernel, or this kind of map, lacks a command.
func isRefusal(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, errno.ENOTSUPP) || errors.Is(err, unix.EOPNOTSUPP)
}

func (m *Map) explain(err error, verb string) error {
	var number unix.Errno
	if !errors.As(err, &number) {
		return err
	}
	action := verb + " the " + KindName(m.spec.Type) + " map"
	switch {
	case number == unix.E2BIG, number == unix.ENOSPC:
		return fmt.Errorf("the map is full at %d entries; raise max_entries=", m.spec.MaxEntries)
	case number == unix.EINVAL && m.spec.Type == ebpf.ProgramArray:
		return fmt.Errorf("cannot %s: all its programs, and those that call them, must be for one kind of hook", action)
	case number == unix.EINVAL:
		return fmt.Errorf("cannot %s: the kernel refuses this key, value or operation for that kind", action)
	case isRefusal(number):
		return fmt.Errorf("cannot %s: the kernel lets only BPF programs do that", action)
	case number == unix.EPERM:
		return fmt.Errorf("cannot %s: it is frozen, or closed to this use from user space", action)
	}
	return errno.Explain(err, action)
}
