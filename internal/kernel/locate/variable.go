package locate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
	"github.com/bpfsh/bpfsh/internal/program/globals"
)

// Base is what the loader added to the addresses of a file in a process.
func Base(process *pidns.Process, path string, inode uint64, layout globals.Layout) (uint64, error) {
	mappings, err := procmaps.Read(process.Dir)
	if err != nil || len(mappings) == 0 {
		return 0, errors.Join(fmt.Errorf("process %d has ended", process.PID), err)
	}
	resolved, _ := filepath.EvalSymlinks(path)
	for _, m := range mappings {
		if m.Executable && (m.Inode == inode || m.Path == resolved) {
			return m.Start - m.Offset - layout.CodeShift, nil
		}
	}
	return 0, fmt.Errorf("process %d has not loaded %s; a child that spawn holds has no libraries yet", process.PID, path)
}

// Variable is the address that a process uses for a variable of the file at base.
func Variable(process *pidns.Process, base uint64, v globals.Variable) (uint64, error) {
	if v.Slot == 0 {
		return base + v.Address, nil
	}
	slot, err := procmaps.ReadMemory(process.Dir, base+v.Slot, 8)
	if err != nil {
		return 0, err
	}
	return binary.NativeEndian.Uint64(slot), nil
}
