// Package object reads BPF object files, as clang builds them, and makes their
// maps and variables. Their programs load like any other assembled code.
package object

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Object is a parsed file. Nothing of it is in the kernel until Create.
type Object struct {
	Path string
	spec *ebpf.CollectionSpec
	// latest is the instance whose maps the object's own code refers to.
	latest *Instance
	// borrowed are those that such code has been loaded with.
	borrowed []*Instance
}

const howToBuild = "build one with clang -O2 -g -target bpf -c"

// Open reads the file at path. It needs no privileges.
func Open(path string) (o *Object, err error) {
	file, err := objfile.Open(path)
	if errors.As(err, new(*objfile.Damage)) {
		return nil, fmt.Errorf("%s is not an ELF file, or is damaged (%w); %s", path, err, howToBuild)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	defer func() {
		if cause := recover(); cause != nil { // the parsers trust much of their input
			o, err = nil, fmt.Errorf("%s is damaged (%v); build it again", path, cause)
		}
	}()
	if err := checkHeader(path, file); err != nil {
		return nil, err
	}
	spec, err := ebpf.LoadCollectionSpecFromReader(file)
	if err != nil {
		hint := ""
		if strings.Contains(err.Error(), "__bpf_usdt") {
			hint = "; an object that uses usdt.bpf.h works only with libbpf, so attach a function to the usdt: hook instead"
		} else if strings.Contains(err.Error(), "BTF") || errors.Is(err, elf.ErrNoSymbols) {
			hint = "; build it with clang -g, and strip no more than llvm-strip -g does"
		}
		return nil, fmt.Errorf("cannot read %s: %w%s", path, err, hint)
	}
	unwrapKconfig(spec.Types)
	return &Object{Path: path, spec: spec}, nil
}

// unwrapKconfig drops the typedefs around integers in .kconfig. The library
// would refuse the usual `extern __u32 LINUX_KERNEL_VERSION`.
func unwrapKconfig(types *btf.Spec) {
	var section *btf.Datasec
	if types == nil || types.TypeByName(".kconfig", &section) != nil {
		return
	}
	for _, entry := range section.Vars {
		if variable, ok := entry.Type.(*btf.Var); ok {
			if integer, ok := btf.As[*btf.Int](variable.Type); ok {
				variable.Type = integer
			}
		}
	}
}

func checkHeader(path string, header *objfile.File) error {
	switch {
	case header.Machine != elf.EM_BPF && (header.Machine != elf.EM_NONE || header.Type != elf.ET_REL):
		return fmt.Errorf("%s is not a BPF object: it is for %s; %s", path, strings.TrimPrefix(header.Machine.String(), "EM_"), howToBuild)
	case header.ByteOrder.Uint16([]byte{1, 0}) != binary.NativeEndian.Uint16([]byte{1, 0}):
		return fmt.Errorf("%s has the wrong byte order for this machine; %s", path, howToBuild)
	}
	if err := checkTypes(header.Section(".BTF")); err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	return nil
}

// checkTypes refuses BTF on which the library's recursion would overflow the stack.
func checkTypes(section *elf.Section) error {
	if section == nil {
		return nil
	}
	raw, err := section.Data()
	if err != nil {
		return err
	}
	table, err := btfbuilder.Parse(raw, nil)
	if err == nil {
		_, err = table.Spec()
	}
	return err
}

// Types is the object's BTF, or nil if it has none.
func (o *Object) Types() *btf.Spec { return o.spec.Types }

// Maps returns the maps that the source declares. A change to one takes effect
// at the next Create.
func (o *Object) Maps() map[string]*ebpf.MapSpec {
	declared := maps.Clone(o.spec.Maps)
	maps.DeleteFunc(declared, func(name string, m *ebpf.MapSpec) bool {
		return strings.HasPrefix(name, ".") || m.Type == ebpf.StructOpsMap
	})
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
	for _, fn := range main.Reachable() {
		for i := range fn.Body {
			if relocation := btf.CORERelocationMetadata(&fn.Body[i].Raw); relocation != nil {
				fn.Body[i].Relocation = describeRelocation(relocation, o.spec.Types)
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
	if m := instance.collection.Maps[r.name]; m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("map %s is a struct_ops table, which code cannot refer to here; register it with struct_ops()", r.name)
}
