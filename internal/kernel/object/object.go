// Package object reads BPF object files, as clang builds them, and makes their
// maps and variables. Their programs load like any other assembled code.
package object

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Object is a parsed file. Nothing of it is in the kernel until Create.
type Object struct {
	Path string
	// Spec gives the BTF of a file, as a script sees it.
	Spec func() (*ktypes.Spec, error)
	// Tables are its struct_ops tables, by name.
	Tables  map[string]*Table
	spec    *ebpf.CollectionSpec
	symbols map[string]*assemble.Symbol
	// latest is the instance whose maps the object's own code refers to.
	latest *Instance
	// borrowed are those that such code has been loaded with.
	borrowed []*Instance
}

const howToBuild = "build one with clang -O2 -g -target bpf -c"

// Open reads the file at path. It needs no privileges.
func Open(path string) (*Object, error) {
	file, err := objfile.Open(path)
	if errors.As(err, new(*objfile.Damage)) {
		return nil, fmt.Errorf("%s is not an ELF file, or is damaged (%w); %s", path, err, howToBuild)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := checkHeader(path, file); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64))
	if err != nil {
		return nil, err
	}
	o, err := Parse(path, data)
	if err == nil { // now, as a script may save over the file
		types, err := ktypes.Open(path, nil)
		o.Spec = func() (*ktypes.Spec, error) { return types, err }
	}
	return o, err
}

// Parse reads an object for this machine from its bytes, which it changes.
func Parse(path string, data []byte) (o *Object, err error) {
	defer func() {
		if cause := recover(); cause != nil { // the parsers trust much of their input
			o, err = nil, fmt.Errorf("%s is damaged (%v); build it again", path, cause)
		}
	}()
	o = &Object{Path: path}
	if err := o.parse(data); err != nil {
		hint := ""
		if strings.Contains(err.Error(), "BTF") || errors.Is(err, elf.ErrNoSymbols) {
			hint = "; build it with clang -g, and strip no more than llvm-strip -g does"
		}
		return nil, fmt.Errorf("cannot read %s: %w%s", path, err, hint)
	}
	return o, nil
}

func (o *Object) parse(data []byte) error {
	data, err := ktypes.WholeStrings(data)
	if err != nil {
		return err
	}
	image, err := newImage(data)
	if err != nil {
		return err
	}
	o.symbols = image.takeKernelSymbols()
	image.strengthenMaps()
	image.hideTables()
	image.markCookieTests()
	if o.spec, err = ebpf.LoadCollectionSpecFromReader(bytes.NewReader(data)); err != nil {
		return err
	}
	prepareKconfig(o.spec)
	image.hideFunctions(o.spec.Types)
	o.Tables, err = image.tables(o.spec)
	return err
}

func checkHeader(path string, header *objfile.File) error {
	switch {
	case header.Machine != elf.EM_BPF && (header.Machine != elf.EM_NONE || header.Type != elf.ET_REL):
		return fmt.Errorf("%s is not a BPF object: it is for %s; %s", path, strings.TrimPrefix(header.Machine.String(), "EM_"), howToBuild)
	case header.ByteOrder.Uint16([]byte{1, 0}) != binary.NativeEndian.Uint16([]byte{1, 0}):
		return fmt.Errorf("%s has the wrong byte order for this machine; %s", path, howToBuild)
	}
	return nil
}

// Types is the object's BTF, or nil if it has none.
func (o *Object) Types() *btf.Spec { return o.spec.Types }

// Maps returns the maps that the source declares. A change to one takes effect
// at the next Create.
func (o *Object) Maps() map[string]*ebpf.MapSpec {
	declared := maps.Clone(o.spec.Maps)
	maps.DeleteFunc(declared, func(name string, _ *ebpf.MapSpec) bool { return strings.HasPrefix(name, ".") })
	return declared
}

// Variables returns the global variables, whose values the next Create takes.
func (o *Object) Variables() map[string]*ebpf.VariableSpec { return o.spec.Variables }

// ProgramNames lists the programs, sorted.
func (o *Object) ProgramNames() []string { return slices.Sorted(maps.Keys(o.spec.Programs)) }

// Section is the name of a program's section, which names its hook.
func (o *Object) Section(program string) string { return o.spec.Programs[program].SectionName }

// Target is what a program's section says that it is for.
func (o *Object) Target(program string) loader.Target {
	spec := o.spec.Programs[program]
	target := loader.Target{Type: spec.Type, AttachType: spec.AttachType, Flags: spec.Flags}
	if spec.Type == ebpf.Tracing || spec.Type == ebpf.LSM || spec.Type == ebpf.StructOps {
		target.AttachTo = spec.AttachTo
	}
	return target
}

// Code returns a program's functions. They use the maps of the instance that
// is the latest when they are loaded.
func (o *Object) Code(program string) (*assemble.Func, error) { return o.code(program, nil) }

func (o *Object) code(program string, instance *Instance) (*assemble.Func, error) {
	spec := o.spec.Programs[program]
	main, err := assemble.Import(spec.Instructions, func(name string) assemble.Map {
		if _, ok := o.spec.Maps[name]; !ok {
			return nil
		}
		return mapRef{o, instance, name}
	})
	if err != nil {
		return nil, fmt.Errorf("%s: program %s: %w", o.Path, program, err)
	}
	main.License = spec.License
	if main.License == "" {
		main.License = "none"
	}
	main.Prototypes = o.hookedPrototypes(spec.SectionName)
	for _, fn := range main.Reachable() {
		for i := range fn.Body {
			ins := &fn.Body[i]
			if ins.Raw.IsLoadFromMap() && ins.Map == nil && ins.Raw.Constant == hasCookieMark {
				*ins = assemble.MapValue(ins.Raw.Dst, mapRef{o, instance, hasCookieMap}, 0, ins.At)
				ins.Prunable = true
			}
			if ins.Map == nil && ins.Callee == nil {
				ins.Symbol = o.symbols[ins.Raw.Reference()]
			}
			if relocation := btf.CORERelocationMetadata(&ins.Raw); relocation != nil {
				if ins.Relocation, err = readRelocation(relocation, o.spec.Types); err != nil {
					return nil, fmt.Errorf("%s: program %s: %w", o.Path, program, err)
				}
			}
		}
	}
	return main, nil
}

// mapRef is a map as an operand of the object's code.
type mapRef struct {
	object   *Object
	instance *Instance
	name     string
}

func (r mapRef) String() string { return r.name }

func (r mapRef) Handle() (*ebpf.Map, error) {
	instance := r.instance
	if instance == nil {
		instance = r.object.latest
		if instance != nil && !slices.Contains(r.object.borrowed, instance) {
			r.object.borrowed = append(r.object.borrowed, instance)
		}
	}
	if instance == nil || instance.closed {
		return nil, fmt.Errorf("map %s of %s is not in the kernel; call the object's create() first, or create([]) for its maps alone", r.name, r.object.Path)
	}
	return instance.collection.Maps[r.name], nil
}
