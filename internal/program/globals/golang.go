package globals

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"iter"
	"strings"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// GoroutineIDOffset finds where a Go program's record of a goroutine has its id, which varies
// with Go's version. It reads the description of that record that the runtime itself uses,
// which a stripped program still has.
func GoroutineIDOffset(path string) (_ int64, err error) {
	defer objfile.Guard(path, &err)
	file, err := objfile.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	// A name is flags, a length and text. A field is the address of its name, its type's, and its offset.
	const fieldSize, offsetAt = 24, 16
	contents := map[uint64][]byte{}
	for _, name := range []string{".rodata", ".data.rel.ro", ".go.type", ".data.rel.ro.go.type"} {
		if section := file.Section(name); section != nil {
			contents[section.Addr] = objfile.Must(section.Data())
		}
	}
	followers := map[uint64]bool{}
	for address := range search(contents, []byte("\x00\x09schedlink")) {
		followers[address] = true
	}
	for name := range search(contents, []byte("\x00\x04goid")) {
		for _, field := range search(contents, binary.LittleEndian.AppendUint64(nil, name)) {
			if len(field) >= 2*fieldSize && followers[binary.LittleEndian.Uint64(field[fieldSize:])] {
				return int64(binary.LittleEndian.Uint64(field[offsetAt:])), nil
			}
		}
	}
	return 0, errors.New("the program does not say where a goroutine has its id")
}

// search yields each address of some bytes in sections, with the contents from there on.
func search(sections map[uint64][]byte, wanted []byte) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for address, data := range sections {
			for at := 0; ; at++ {
				next := bytes.Index(data[at:], wanted)
				if at += next; next < 0 {
					break
				}
				if !yield(address+uint64(at), data[at:]) {
					return
				}
			}
		}
	}
}

// GoTypes places the names of a program's types, which are given by their offsets among its
// type descriptors, and adds the method tables that the linker made for them.
func GoTypes(path string, byOffset map[uint64]string) (_ *hook.GoTypes, err error) {
	defer objfile.Guard(path, &err)
	file, err := objfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	layout := LayoutOf(file)
	if !layout.IsProgram {
		return nil, errors.New("its Go code is in a library")
	}
	types, origin := &hook.GoTypes{Names: map[uint64]string{}, Movable: layout.Movable}, uint64(0)
	if layout.Movable {
		origin = layout.StartCode
	}
	known := map[string]bool{}
	for _, name := range byOffset {
		known[name] = true
	}
	for _, symbol := range file.SymbolTable() {
		if symbol.Name == "runtime.types" {
			for offset, name := range byOffset {
				if offset < symbol.Value { // as older linkers give an address
					offset += symbol.Value
				}
				types.Names[offset-origin] = name
			}
		} else if name, ok := concreteType(symbol, known); ok {
			types.Names[symbol.Value-origin] = name
		}
	}
	if len(types.Names) == 0 {
		return nil, errors.New("it has no symbols for its types")
	}
	return types, nil
}

// concreteType reads the name of a method table, go:itab.TYPE,INTERFACE. Either part may hold commas.
func concreteType(symbol elf.Symbol, known map[string]bool) (string, bool) {
	both, ok := strings.CutPrefix(symbol.Name, "go:itab.")
	for at := range len(both) {
		if ok && both[at] == ',' && known[both[:at]] {
			return both[:at], true
		}
	}
	return "", false
}
