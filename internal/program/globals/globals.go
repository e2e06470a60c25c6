// Package globals finds the global variables of a program or library.
package globals

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Variable is a global variable. Its addresses are as the linker gave them.
type Variable struct {
	Address, Size uint64
	// Slot, if set, is where the loader writes the address that the file really uses. A program
	// often has its own copy of a library's variable, which leaves the library's stale.
	Slot uint64
	// Names are all those that its symbols have, as they stand in the source too.
	Names  []string
	Layout Layout
}

// Layout is where a file's segments are, as the linker gave them.
type Layout struct {
	// These are what the kernel notes of a program.
	StartCode, EndCode, EndData uint64
	// CodeShift is the address of the first code less its offset in the file.
	CodeShift uint64
	// IsProgram is false for a library.
	IsProgram bool
	// Movable says that the loader adds a base to every address.
	Movable bool
}

// LayoutOf reads a file's program headers.
func LayoutOf(file *objfile.File) Layout {
	debug, _ := file.DynValue(elf.DT_DEBUG)
	layout := Layout{StartCode: ^uint64(0), Movable: file.Type != elf.ET_EXEC}
	layout.IsProgram = !layout.Movable || len(debug) > 0
	for _, p := range file.Progs {
		if p.Type != elf.PT_LOAD {
			continue
		}
		layout.EndData = max(layout.EndData, p.Vaddr+p.Filesz)
		if p.Flags&elf.PF_X == 0 {
			continue
		}
		if layout.EndCode = max(layout.EndCode, p.Vaddr+p.Filesz); p.Vaddr < layout.StartCode {
			layout.StartCode, layout.CodeShift = p.Vaddr, p.Vaddr-p.Off
		}
	}
	return layout
}

// Find looks a variable up by its symbol, or by its name in C++ or Rust.
func Find(path, name string) (_ Variable, err error) {
	defer objfile.Guard(path, &err)
	file, err := objfile.Open(path)
	if err != nil {
		return Variable{}, err
	}
	defer file.Close()
	if file.Class != elf.ELFCLASS64 {
		return Variable{}, fmt.Errorf("%s is a 32-bit file, whose variables cannot be read by name", path)
	}
	exported, _ := file.DynamicSymbols()
	symbols := slices.DeleteFunc(slices.Concat(exported, file.SymbolTable()), func(s elf.Symbol) bool {
		kind := elf.ST_TYPE(s.Info)
		return kind != elf.STT_OBJECT && kind != elf.STT_TLS || s.Section == elf.SHN_UNDEF || s.HasVersion && s.VersionIndex.IsHidden()
	})
	symbol, err := pick(symbols, name)
	if err != nil {
		return Variable{}, fmt.Errorf("%s %w", path, err)
	}
	v := Variable{Address: symbol.Value, Size: symbol.Size, Layout: LayoutOf(file)}
	for _, alias := range symbols {
		if alias.Value == v.Address && !slices.Contains(v.Names, plain(alias)) {
			v.Names = append(v.Names, plain(alias), readable(alias))
		}
	}
	if !v.Layout.IsProgram {
		v.Slot = slotOf(file, exported, v.Address)
	}
	return v, nil
}

func plain(s elf.Symbol) string {
	name, _, _ := strings.Cut(s.Name, "@")
	return name
}

func readable(s elf.Symbol) string { return demangle.Filter(plain(s), demangle.NoParams) }

func pick(symbols []elf.Symbol, name string) (elf.Symbol, error) {
	var found []elf.Symbol
	var names []string
	for _, spell := range []func(elf.Symbol) string{plain, readable} {
		names = names[:0]
		for _, s := range symbols {
			if names = append(names, spell(s)); names[len(names)-1] == name {
				found = append(found, s)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	switch {
	case len(found) == 0:
		advice := cmp.Or(fault.Suggest(name, names), "; if it is stripped, install its debug package")
		return elf.Symbol{}, fmt.Errorf("has no variable %s%s", name, advice)
	case slices.ContainsFunc(found, func(s elf.Symbol) bool { return s.Value != found[0].Value }):
		return elf.Symbol{}, fmt.Errorf("has several variables named %s", name)
	case elf.ST_TYPE(found[0].Info) == elf.STT_TLS:
		return elf.Symbol{}, fmt.Errorf("has one %s for each thread, and thread-local variables cannot be read", name)
	}
	return found[0], nil
}

// slotOf finds the entry of the global offset table for the variable at an address, or 0.
func slotOf(file *objfile.File, exported []elf.Symbol, address uint64) uint64 {
	relocations, _ := file.Contents(".rela.dyn")
	for r := range file.Relocations(relocations) {
		if r.Kind != uint32(elf.R_X86_64_GLOB_DAT) && r.Kind != uint32(elf.R_AARCH64_GLOB_DAT) || r.Symbol == 0 {
			continue
		}
		if symbol := exported[r.Symbol-1]; symbol.Value == address && symbol.Section != elf.SHN_UNDEF {
			return r.Place
		}
	}
	return 0
}
