package tracer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/kmem"
	"github.com/bpfsh/bpfsh/internal/script"
)

// KernelMemory returns the session's reader of the kernel's memory.
func KernelMemory(state *script.State) *kmem.Reader {
	return script.Shared(state, func() *kmem.Reader {
		reader := new(kmem.Reader)
		state.OwnForSession(reader)
		return reader
	})
}

// KernelPaths returns what it takes to spell the path of a file.
func KernelPaths(state *script.State) (*kmem.Paths, error) {
	if paths, ok := script.IfShared[*kmem.Paths](state); ok {
		return paths, nil
	}
	spec, err := KernelTypes(state).Spec()
	if err != nil {
		return nil, err
	}
	paths, err := KernelMemory(state).Paths(spec.Graph())
	if err != nil {
		return nil, err
	}
	return script.Shared(state, func() *kmem.Paths { return paths }), nil
}

func (k probeKernel) Paths() (*kmem.Paths, error) { return KernelPaths(k.state) }

// FindKernelVariable finds a variable of the kernel or of a module. Without a type it takes BTF's.
func FindKernelVariable(state *script.State, table *kallsyms.Table, name string, typ btf.Type) (*compile.KernelVariable, error) {
	symbol, err := table.Find(name)
	if err != nil {
		return nil, err
	}
	if symbol.IsFunction() {
		return nil, fmt.Errorf("%s is a function; kernel.address gives where it is", name)
	}
	declared, err := typeInBTF(state, symbol)
	if typ == nil && err != nil {
		return nil, err
	} else if typ == nil {
		typ = declared
	}
	size, err := btfbuilder.Sizeof(typ)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; give its type=", name, err)
	}
	room := table.Room(symbol)
	if declared != nil {
		if exact, _ := btfbuilder.Sizeof(declared); exact > 0 {
			room = uint64(exact)
		}
	}
	if room != 0 && uint64(size) > room {
		return nil, fmt.Errorf("%s has at most %d bytes, and the type %s has %d", name, room, btfbuilder.Name(typ), size)
	}
	v := &compile.KernelVariable{Address: symbol.Address, Type: typ, CPU: compile.ThisCPU}
	if !table.IsPerCPU(symbol) {
		return v, nil
	}
	offsets, err := table.Find("vmlinux:__per_cpu_offset")
	possible, cpusErr := cpus.Possible()
	if err := errors.Join(err, cpusErr); err != nil {
		return nil, err
	}
	v.Offsets, v.CPUs = offsets.Address, slices.Max(possible)+1
	return v, nil
}

func typeInBTF(state *script.State, symbol kallsyms.Symbol) (btf.Type, error) {
	spec, err := KernelTypes(state).Spec()
	if symbol.Module != "" {
		spec, err = KernelTypes(state).Module(symbol.Module)
	}
	if err != nil {
		return nil, err
	}
	found, err := spec.Named("var " + symbol.Name)
	if err != nil {
		return nil, err
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("the kernel's BTF has no type for %s; give its type=, such as btf.u64", symbol.Name)
	}
	return found[0].(*btf.Var).Type, nil
}
