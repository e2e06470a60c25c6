// Package elfsym lists the functions of a program or a library.
package elfsym

import (
	"cmp"
	"debug/elf"
	"debug/gosym"
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Function is a function defined in a file.
type Function struct {
	// Name ends in @VERSION for a version other than the default.
	Name string
	// Address is as the linker gave it, and Offset its place in the file.
	Address, Offset uint64
	Size            uint64 // 0 if unknown
	// Indirect marks an IFUNC, whose code only picks the real function.
	Indirect bool
	// Go marks code that runs on a goroutine's stack.
	Go bool
	// Global says that other files could call it when it was linked.
	Global bool
}

// IsCold reports whether it is a part that the compiler moved out of a function. Such a part
// is jumped into, with no return address and no arguments.
func (f Function) IsCold() bool { return !f.Go && strings.Contains(f.Name, ".cold") }

// IsGoAssembly reports whether it takes its arguments on a goroutine's stack.
func (f Function) IsGoAssembly() bool { return f.Go && strings.HasSuffix(f.Name, ".abi0") }

// OnGoroutine reports whether it keeps its goroutine in the register that Go has for that.
func (f Function) OnGoroutine() bool { return f.Go && !f.IsGoAssembly() }

// File is the function table of an executable or a shared library.
type File struct {
	Path    string
	Machine elf.Machine
	// Functions are in order of name. Static functions can share one.
	Functions []Function
	// Cold are the halves of functions that the compiler moved out of the way.
	Cold []Function
	// Stripped says that only exported functions are known.
	Stripped bool

	code      []elf.ProgHeader
	byAddress map[uint64][]Function
	versions  map[string]string // the default version of each name that has one
	// These are made when a name is first not a symbol.
	bySpelling, byShortName map[string][]Function
}

// Open reads a file's functions from its symbol tables, from its separate
// debug file, or from Go's own table.
func Open(path string) (*File, error) {
	binary, err := objfile.Open(path)
	if objfile.IsDamage(err) {
		return nil, fmt.Errorf("%s is not an ELF program or library (for a script, name its interpreter): %w", path, err)
	} else if err != nil {
		return nil, err
	}
	defer binary.Close()
	return Read(binary)
}

// Read is like Open, for a file that is open already.
func Read(binary *objfile.File) (_ *File, err error) {
	defer objfile.Guard(binary.Path, &err)
	file := &File{Path: binary.Path, Machine: binary.Machine, versions: map[string]string{}}
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 {
			file.code = append(file.code, segment.ProgHeader)
		}
	}
	if len(file.code) == 0 {
		return nil, fmt.Errorf("%s has no code to load; name a program or a shared library", binary.Path)
	}
	file.read(binary)
	return file, nil
}

func (f *File) read(binary *objfile.File) {
	symbols := binary.SymbolTable()
	f.Stripped = len(symbols) == 0
	exported, _ := binary.DynamicSymbols()
	goStart, goEnd := goText(symbols)
	if goEnd == 0 {
		f.addGoFunctions(binary) // first, so that these win over exported duplicates
	}
	for _, symbol := range append(symbols, exported...) {
		kind := elf.ST_TYPE(symbol.Info)
		if kind == elf.STT_FUNC && symbol.Section != elf.SHN_UNDEF || kind == elf.STT_GNU_IFUNC {
			f.add(Function{
				Name: f.nameOf(symbol), Address: symbol.Value, Size: symbol.Size,
				Indirect: kind == elf.STT_GNU_IFUNC, Go: goStart <= symbol.Value && symbol.Value < goEnd,
				Global: elf.ST_BIND(symbol.Info) != elf.STB_LOCAL,
			})
		}
	}
	f.Functions = sortedByName(f.Functions)
	f.Functions = slices.CompactFunc(f.Functions, func(a, b Function) bool { return a.Name == b.Name && a.Address == b.Address })
}

// sortedByName keeps duplicates in their order. It sorts indexes, since a stable sort
// of the functions themselves would take half of the time to open a C library.
func sortedByName(functions []Function) []Function {
	order := make([]int, len(functions))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &functions[i], &functions[j]
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address), i-j)
	})
	sorted := make([]Function, len(functions))
	for i, from := range order {
		sorted[i] = functions[from]
	}
	return sorted
}

func (f *File) nameOf(symbol elf.Symbol) string {
	if symbol.HasVersion && symbol.Version != "" {
		if symbol.VersionIndex.IsHidden() {
			return symbol.Name + "@" + symbol.Version
		}
		f.versions[symbol.Name] = symbol.Version
	}
	name, _, _ := strings.Cut(symbol.Name, "@@")
	return name
}

func (f *File) add(function Function) {
	var ok bool
	if function.Offset, ok = f.OffsetOf(function.Address); ok && function.IsCold() {
		f.Cold = append(f.Cold, function)
	} else if ok && function.Name != "" {
		f.Functions = append(f.Functions, function)
	}
}

// OffsetOf returns the place in the file of the code at a linker's address.
func (f *File) OffsetOf(address uint64) (uint64, bool) {
	for _, segment := range f.code {
		if address >= segment.Vaddr && address-segment.Vaddr < segment.Filesz {
			return address - segment.Vaddr + segment.Off, true
		}
	}
	return 0, false
}

// Named returns the functions with this name. A name without @VERSION means
// the default version.
func (f *File) Named(name string) []Function {
	if plain, version, ok := strings.Cut(name, "@"); ok && f.versions[plain] == strings.TrimPrefix(version, "@") {
		name = plain
	}
	return f.from(name, func(other string) bool { return other == name })
}

// WithPrefix returns the functions whose names start with prefix.
func (f *File) WithPrefix(prefix string) []Function {
	return f.from(prefix, func(name string) bool { return strings.HasPrefix(name, prefix) })
}

func (f *File) from(name string, while func(string) bool) []Function {
	first, _ := slices.BinarySearchFunc(f.Functions, name, func(a Function, name string) int { return strings.Compare(a.Name, name) })
	last := first
	for last < len(f.Functions) && while(f.Functions[last].Name) {
		last++
	}
	return f.Functions[first:last:last]
}

// At returns the functions that start at a linker's address.
func (f *File) At(address uint64) []Function {
	if f.byAddress == nil {
		f.byAddress = map[uint64][]Function{}
		for _, function := range f.Functions {
			f.byAddress[function.Address] = append(f.byAddress[function.Address], function)
		}
	}
	return f.byAddress[address]
}

// Containing returns the function that a linker's address is in.
func (f *File) Containing(address uint64) (Function, bool) {
	for _, function := range f.Functions {
		if address >= function.Address && address-function.Address < max(function.Size, 1) {
			return function, true
		}
	}
	return Function{}, false
}

// goText returns the bounds of the code that Go's linker laid out.
func goText(symbols []elf.Symbol) (start, end uint64) {
	for _, symbol := range symbols {
		switch symbol.Name {
		case "runtime.text":
			start = symbol.Value
		case "runtime.etext":
			end = symbol.Value
		}
	}
	return start, end
}

// addGoFunctions reads the table that Go keeps even in a stripped program.
func (f *File) addGoFunctions(binary *objfile.File) {
	data, start, ok := GoTable(binary)
	if !ok {
		return
	}
	table, err := gosym.NewTable(nil, gosym.NewLineTable(data, start))
	if err != nil {
		return
	}
	for _, function := range table.Funcs {
		f.add(Function{Name: function.Name, Address: function.Entry, Size: function.End - function.Entry, Go: true})
	}
	f.Stripped = false
}
