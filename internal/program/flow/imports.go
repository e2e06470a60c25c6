package flow

import (
	"debug/elf"
	"encoding/binary"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// imports is what the dynamic linker would make of a file's jumps to other files.
type imports struct {
	stubs []Span
	// slots are the entries of the global offset table, by address.
	slots map[uint64]slot
	// needed are the libraries that it names, and folders those that it adds to the search.
	needed, folders []string
}

// A slot holds a symbol, or else an address in the same file.
type slot struct {
	symbol, version string
	address         uint64
}

func readImports(file *objfile.File) (*imports, error) {
	m := &imports{slots: map[uint64]slot{}}
	m.needed, _ = file.ImportedLibraries()
	m.folders = file.LibraryFolders()
	var relocations []*elf.Section
	for _, section := range file.Sections {
		switch {
		case strings.HasPrefix(section.Name, ".plt"), section.Name == ".iplt":
			m.stubs = append(m.stubs, Span{section.Addr, section.Size})
		case section.Type == elf.SHT_RELA && section.Flags&elf.SHF_ALLOC != 0:
			relocations = append(relocations, section)
		case section.Name == ".got", section.Name == ".got.plt":
			data, err := section.Data()
			if err != nil {
				return nil, err
			}
			for at := 0; at+8 <= len(data); at += 8 {
				m.slots[section.Addr+uint64(at)] = slot{address: binary.LittleEndian.Uint64(data[at:])}
			}
		}
	}
	symbols, _ := file.DynamicSymbols()
	for _, section := range relocations {
		data, err := section.Data()
		if err != nil {
			return nil, err
		}
		m.relocate(file.Relocations(data), symbols)
	}
	return m, nil
}

func (m *imports) relocate(relocations iter.Seq[objfile.Relocation], symbols []elf.Symbol) {
	for r := range relocations {
		if _, ok := m.slots[r.Place]; !ok {
			continue
		}
		if r.Symbol == 0 {
			m.slots[r.Place] = slot{address: r.Addend}
		} else {
			m.slots[r.Place] = slot{symbol: symbols[r.Symbol-1].Name, version: symbols[r.Symbol-1].Version}
		}
	}
}

func (m *imports) isStub(address uint64) bool {
	return slices.ContainsFunc(m.stubs, func(s Span) bool { return s.holds(address) })
}

// A target is where a jump goes. It has no file if that is not known.
type target struct {
	location
	// leaf marks code that is picked at run time, but calls nothing and ignores its return address.
	leaf bool
}

func (f *File) targetOf(jump instruction, open Opener) target {
	at := jump.slot
	if jump.kind == jumps {
		if !f.imports.isStub(jump.target) {
			return target{location: location{f, jump.target}}
		}
		const longestStub = 32
		code, _ := f.CodeAt(jump.target, longestStub)
		at, _ = f.machine.stubSlot(code, jump.target)
	}
	s, ok := f.imports.slots[at]
	switch {
	case !ok:
		return target{}
	case s.symbol != "":
		return f.lookUp(s, open)
	}
	// The slot of an IFUNC holds the code that picks the function.
	var pickers []elfsym.Function
	for _, function := range f.Functions {
		if function.Indirect && function.Address == s.address {
			pickers = append(pickers, function)
		}
	}
	switch {
	case len(pickers) > 0:
		return target{leaf: slices.ContainsFunc(pickers, f.isLeaf)}
	case jump.kind == jumps: // which needs a stub only for an IFUNC
		return target{}
	}
	return target{location: location{f, s.address}}
}

// lookUp searches a file and then its libraries, breadth first. At run time another file may
// come before them, and then the call never arrives where it is expected.
func (f *File) lookUp(s slot, open Opener) target {
	for queue, i := []*File{f}, 0; i < len(queue); i++ {
		file := queue[i]
		for _, function := range slices.Concat(file.Named(s.symbol+"@"+s.version), file.Named(s.symbol)) {
			switch {
			case function.Indirect:
				return target{leaf: file.isLeaf(function)}
			case function.Global:
				return target{location: location{file, function.Address}}
			}
		}
		for _, name := range file.imports.needed {
			if library := file.library(name, open); library != nil && !slices.Contains(queue, library) {
				queue = append(queue, library)
			}
		}
	}
	return target{}
}

func (f *File) library(name string, open Opener) *File {
	for _, folder := range f.imports.folders {
		if library, err := open(folder + "/" + name); err == nil {
			return library
		}
	}
	library, _ := open(name)
	return library
}

// isLeaf reports whether an IFUNC is one of the C library's routines for strings, mathematics or the clock.
func (f *File) isLeaf(picker elfsym.Function) bool {
	const routines = `^(__)?(w?mem(cpy|pcpy|move|set|cmp|chr|rchr)|rawmemchr|bcmp|st[rp]n?cpy|strn?(len|cat|cmp|casecmp)|strr?chr(nul)?|strc?spn|strpbrk|strstr)(_chk)?$`
	base := filepath.Base(f.Path)
	return strings.HasPrefix(base, "libc.so") || strings.HasPrefix(base, "libm.so") || regexp.MustCompile(routines).MatchString(picker.Name)
}
