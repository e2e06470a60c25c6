// Package usdt reads the markers that <sys/sdt.h> leaves in a binary.
package usdt

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

const notesSection = ".note.stapsdt"

// Site is one place in the code where a marker fires.
type Site struct {
	Provider, Name string
	// Address is as the linker gave it, and Offset its place in the file.
	Address, Offset uint64
	Semaphore       Semaphore
	// Err says why the site cannot be probed.
	Err error

	operands string
	base     uint64
}

// File holds a binary's markers.
type File struct {
	// Sites are in order of provider, name and address.
	Sites []Site

	path    string
	movable bool                // it is loaded at any address
	symbols map[string][]uint64 // read on first use
}

// Open reads the markers of a program or a shared library.
func Open(path string) (_ *File, err error) {
	defer objfile.Guard(path, &err)
	program, err := objfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	file := &File{path: path, movable: program.Type != elf.ET_EXEC}
	section := program.Section(notesSection)
	if section == nil {
		return file, nil
	}
	notes, err := section.Data()
	if err == nil {
		file.Sites, err = parseNotes(notes, addressSize(program))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	// A linker that drops unused code keeps its notes, with no address.
	file.Sites = slices.DeleteFunc(file.Sites, func(s Site) bool { return s.Address == 0 })
	for i := range file.Sites {
		file.Sites[i].Err = file.Sites[i].locate(program)
	}
	order := func(a, b Site) int {
		return cmp.Or(strings.Compare(a.Provider, b.Provider), strings.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address))
	}
	slices.SortFunc(file.Sites, order)
	file.Sites = slices.CompactFunc(file.Sites, func(a, b Site) bool { return order(a, b) == 0 })
	return file, nil
}

func addressSize(program *objfile.File) int {
	if program.Class == elf.ELFCLASS32 {
		return 4
	}
	return 8
}

func readAddress(data []byte, size int) uint64 {
	if size == 4 {
		return uint64(binary.LittleEndian.Uint32(data))
	}
	return binary.LittleEndian.Uint64(data)
}

func parseNotes(data []byte, size int) (sites []Site, err error) {
	const markerType = 3
	notes, err := objfile.ParseNotes(notesSection, data, binary.LittleEndian)
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		if note.Owner != "stapsdt" || note.Type != markerType {
			continue
		}
		body := note.Data
		texts := strings.SplitN(string(body[min(3*size, len(body)):]), "\x00", 4)
		if len(texts) < 4 || texts[0] == "" || texts[1] == "" {
			return nil, objfile.Damaged(notesSection, note.Offset, "a note lacks its provider, name or arguments")
		}
		sites = append(sites, Site{
			Provider: texts[0], Name: texts[1], operands: texts[2],
			Address: readAddress(body, size), base: readAddress(body[size:], size), Semaphore: Semaphore{Address: readAddress(body[2*size:], size)},
		})
	}
	return sites, nil
}

// locate finds the site and its semaphore in the file.
func (s *Site) locate(program *objfile.File) error {
	// Prelinking moves the sections and leaves the notes, which record where this one was.
	var moved uint64
	if base := program.Section(".stapsdt.base"); base != nil && s.base != 0 {
		moved = base.Addr - s.base
	}
	s.Address += moved
	code := segmentOf(program, s.Address, elf.PF_X)
	if code == nil {
		return fmt.Errorf("its note gives the address %#x, where the file has no code", s.Address)
	}
	s.Offset = s.Address - code.Vaddr + code.Off
	// A breakpoint in the middle of an instruction would corrupt the process.
	var instruction [4]byte
	n, _ := code.ReadAt(instruction[:], int64(s.Address-code.Vaddr))
	if !slices.ContainsFunc(nops[program.Machine], func(nop string) bool { return bytes.HasPrefix(instruction[:n], []byte(nop)) }) {
		return fmt.Errorf("its note gives the address %#x, where there is no nop", s.Address)
	}
	if s.Semaphore.Address == 0 {
		return nil
	}
	s.Semaphore.Address += moved
	return s.Semaphore.locate(program)
}

var nops = map[elf.Machine][]string{
	elf.EM_X86_64:  {"\x90", "\x0f\x1f"},
	elf.EM_386:     {"\x90", "\x0f\x1f"},
	elf.EM_AARCH64: {"\x1f\x20\x03\xd5"},
}

func segmentOf(program *objfile.File, address uint64, flag elf.ProgFlag) *elf.Prog {
	for _, p := range program.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&flag != 0 && address >= p.Vaddr && address-p.Vaddr < p.Filesz {
			return p
		}
	}
	return nil
}

// symbol returns the address of the variable that an operand names.
func (f *File) symbol(name string) (uint64, error) {
	if f.symbols == nil {
		var err error
		if f.symbols, err = readSymbols(f.path); err != nil {
			return 0, err
		}
	}
	switch found := f.symbols[name]; len(found) {
	case 0:
		return 0, fmt.Errorf("the file has no symbol %s; if it is stripped, install its debug package", name)
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("several variables are named %s", name)
}

func readSymbols(path string) (_ map[string][]uint64, err error) {
	defer objfile.Guard(path, &err)
	program, err := objfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	addresses := map[string][]uint64{}
	exported, _ := program.DynamicSymbols()
	for _, s := range append(program.SymbolTable(), exported...) {
		if elf.ST_TYPE(s.Info) == elf.STT_OBJECT && s.Section != elf.SHN_UNDEF && !slices.Contains(addresses[s.Name], s.Value) {
			addresses[s.Name] = append(addresses[s.Name], s.Value)
		}
	}
	return addresses, nil
}
