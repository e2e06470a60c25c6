package usdt

import (
	"debug/elf"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Semaphore is the counter that enables a marker.
type Semaphore struct {
	// Offset is its place in the file, and Address what the linker gave it. Both are 0 if there is none.
	Offset, Address uint64
	// Shadow is set if an earlier writable segment maps the same page of the file, as lld lays them out.
	// It is the counter's address in that mapping, which the kernel raises in place of the real one
	// until the loader has made it read-only.
	Shadow uint64
}

func (s *Semaphore) locate(program *objfile.File) error {
	data := segmentOf(program, s.Address, elf.PF_W)
	if data == nil {
		return errors.New(`its semaphore is not in the file's writable data, so the kernel cannot raise it; define it with __attribute__((section(".probes")))`)
	}
	if s.Offset = s.Address - data.Vaddr + data.Off; s.Offset > math.MaxUint32 || s.Offset%2 != 0 {
		return fmt.Errorf("the kernel cannot raise a semaphore at offset %#x of a file", s.Offset)
	}
	for _, p := range program.Progs {
		mapsIt := p.Filesz > 0 && pageOf(p.Off) <= s.Offset && pageOf(s.Offset) <= pageOf(p.Off+p.Filesz-1)
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_W != 0 && mapsIt {
			if address := s.Offset - p.Off + p.Vaddr; address != s.Address {
				s.Shadow = address
			}
			break
		}
	}
	return nil
}

func pageOf(address uint64) uint64 { return address &^ uint64(os.Getpagesize()-1) }

// Start is code that runs in each process once the file is relocated, before its constructors.
type Start struct{ Address, Offset uint64 }

// StartFor finds where a probe can write these semaphores. A probe cannot fault
// a page in, so the loader must have written to theirs.
func (f *File) StartFor(semaphores []Semaphore) (_ Start, err error) {
	defer objfile.Guard(f.path, &err)
	program, err := objfile.Open(f.path)
	if err != nil {
		return Start{}, err
	}
	defer program.Close()
	inits, _ := program.DynValue(elf.DT_INIT)
	if len(inits) == 0 || segmentOf(program, inits[0], elf.PF_X) == nil {
		return Start{}, errors.New("the file has no _init")
	}
	written := relocatedPages(program)
	if slices.ContainsFunc(semaphores, func(s Semaphore) bool { return !written[pageOf(s.Address)] }) {
		return Start{}, errors.New("the loader does not write to its page")
	}
	code := segmentOf(program, inits[0], elf.PF_X)
	return Start{inits[0], inits[0] - code.Vaddr + code.Off}, nil
}

// relocatedPages lists the pages that relocations name outright.
func relocatedPages(program *objfile.File) map[uint64]bool {
	pages := map[uint64]bool{}
	for _, section := range program.Sections {
		if section.Flags&elf.SHF_ALLOC == 0 || section.Type != elf.SHT_RELA && section.Type != elf.SHT_REL || section.Entsize < 8 {
			continue
		}
		for relocation := range slices.Chunk(objfile.Must(section.Data()), int(section.Entsize)) {
			pages[pageOf(readAddress(relocation, addressSize(program)))] = true
		}
	}
	return pages
}
