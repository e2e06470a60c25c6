package unwind

import (
	"errors"
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
)

// A pinned map holds only the ids of its stacks. Their pieces go in an archive,
// a second map that is pinned beside it.
const (
	archiveSuffix = "_stacks"
	archiveName   = "bpfsh_stacks_v2"
	mostArchived  = 1 << 20
)

// PinArchive keeps the session's stacks, present and future, for the map that is pinned at a path.
func (u *Unwinder) PinArchive(path string) error {
	u.locked(u.finishAll)
	archive, err := openArchive(path)
	if archive == nil && err == nil {
		archive, err = bpfmap.New(bpfmap.Spec{
			Type: ebpf.Hash, Name: archiveName, Key: typeOf[uint64](), Value: typeOf[piece](),
			MaxEntries: mostArchived, Flags: unix.BPF_F_NO_PREALLOC,
		})
		if err == nil {
			err = archive.Pin(path + archiveSuffix)
		}
	}
	if err != nil {
		return errors.Join(err, archive.Close())
	}
	return u.addArchive(archive)
}

// OpenArchive reads and adds to the stacks of the map that is pinned at a path.
func (s *Store) OpenArchive(path string) error {
	archive, err := openArchive(path)
	if archive == nil {
		return err
	}
	return s.addArchive(archive)
}

// openArchive returns nil if there is none.
func openArchive(path string) (*bpfmap.Map, error) {
	path += archiveSuffix
	if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	archive, err := bpfmap.OpenPinned(path)
	if err == nil && (archive.Name() != archiveName || archive.EntrySize() != len(bytesOf(&piece{}))) {
		return nil, errors.Join(fmt.Errorf("%s is not a map of stacks that bpfsh pinned", path), archive.Close())
	}
	return archive, err
}

func (s *Store) addArchive(archive *bpfmap.Map) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.archives = append(s.archives, archive)
	for id, stack := range s.known {
		if err := archive.Update(bytesOf(&id), bytesOf(&stack.piece)); err != nil {
			return err
		}
	}
	return s.takeAll()
}
