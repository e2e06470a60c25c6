package tracer

import (
	"fmt"

	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/locate"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
	"github.com/bpfsh/bpfsh/internal/program/globals"
	"github.com/bpfsh/bpfsh/internal/program/signature"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// FindUserVariable finds a global variable of a binary. Without a type it takes DWARF's. The process may be nil.
func FindUserVariable(call *api.Call, binary, name string, typ btf.Type, process *pidns.Process) (*compile.UserVariable, error) {
	folder := ""
	if process != nil {
		folder = process.Dir
	}
	path, err := locate.Binary(binary, folder)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	found, err := globals.Find(path, name)
	if err != nil {
		return nil, err
	}
	if typ == nil {
		if typ, err = typeInDWARF(call, path, found); err != nil {
			return nil, fmt.Errorf("%s: %w; give the variable's type=", path, err)
		}
	}
	size, err := btfbuilder.Sizeof(typ)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; give its type=", name, err)
	} else if found.Size != 0 && uint64(size) > found.Size {
		return nil, fmt.Errorf("%s has %d bytes, and the type %s has %d", name, found.Size, btfbuilder.Name(typ), size)
	}
	v := &compile.UserVariable{Variable: found, Type: typ, Device: stat.Dev, Inode: stat.Ino}
	if process != nil {
		v.Loaded = func() (compile.Mapping, error) { return mappingOf(process, path, v) }
	}
	return v, nil
}

func typeInDWARF(call *api.Call, path string, v globals.Variable) (btf.Type, error) {
	debug, err := signature.Open(path, hook.Native())
	if err != nil {
		return nil, err
	}
	defer debug.Close()
	return debug.VariableType(call.Context(), v.Address, v.Names)
}

func mappingOf(process *pidns.Process, path string, v *compile.UserVariable) (mapping compile.Mapping, err error) {
	if mapping.Base, err = locate.Base(process, path, v.Inode, v.Layout); err == nil {
		mapping.StartCode, mapping.StartStack, err = procmaps.Starts(process.Dir)
	}
	return mapping, err
}
