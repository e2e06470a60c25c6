package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// OpenID opens a program that is in the kernel already.
func OpenID(id uint32) (*Program, error) {
	program, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no program has id %d; see kernel.programs()", id)
	}
	if err != nil {
		return nil, errno.Explain(err, fmt.Sprintf("open program %d", id))
	}
	return adopt(program)
}

// OpenPinned opens the program that is pinned at path.
func OpenPinned(path string) (*Program, error) {
	program, err := ebpf.LoadPinnedProgram(path, nil)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("nothing is pinned at %s", path)
	case err != nil && onBPFFileSystem(path) != nil:
		return nil, fmt.Errorf("%s is no pinned program: %w", path, onBPFFileSystem(path))
	case err != nil:
		return nil, errno.Explain(err, "open the program at "+path)
	}
	return adopt(program)
}

func adopt(program *ebpf.Program) (*Program, error) {
	p := &Program{Program: program, Target: Target{Type: program.Type()}}
	info, err := p.info()
	if err != nil {
		program.Close()
		return nil, err
	}
	p.Name = info.Name
	return p, nil
}

// Listing shows the code as it was loaded, or for a program that bpfsh did not
// load, as the verifier has rewritten it.
func (p *Program) Listing() (string, error) {
	if p.Main != nil {
		linked, err := assemble.Link(p.Main) // again, as a kept copy would double the program's memory
		if err != nil {
			return "", err
		}
		return linked.Listing(), nil
	}
	info, err := p.info()
	if err != nil {
		return "", err
	}
	code, err := info.Instructions()
	if err != nil {
		return "", errno.Explain(err, "read the code of program "+p.Name)
	}
	return translated(code).Listing(), nil
}

// mapID stands for a map in translated code.
type mapID uint32

func (id mapID) String() string             { return fmt.Sprintf("id:%d", uint32(id)) }
func (id mapID) Handle() (*ebpf.Map, error) { return nil, errors.ErrUnsupported }

// translated reads code as the kernel hands it back. There a map is its id, a
// call keeps its distance in the offset, and a helper is its distance from
// __bpf_call_base.
func translated(code asm.Instructions) *assemble.Program {
	var program assemble.Program
	names := map[int]string{}
	var ins assemble.Placed
	for iter := code.Iterate(); iter.Next(); {
		ins = assemble.Placed{Slot: int(iter.Offset), Instruction: assemble.Instruction{Raw: *iter.Ins, At: ins.At, Begins: btf.FuncMetadata(iter.Ins)}}
		if iter.Ins.Source() != nil {
			ins.At = assemble.LocationOf(iter.Ins)
		}
		if ins.Begins != nil {
			names[ins.Slot] = ins.Begins.Name
		}
		program.Code = append(program.Code, ins)
	}
	for i := range program.Code {
		switch ins := &program.Code[i]; {
		case ins.Raw.IsLoadFromMap():
			ins.Map = mapID(ins.Raw.Constant)
		case ins.Raw.IsFunctionCall():
			if ins.Raw.Offset != 0 {
				ins.Raw.Constant = int64(ins.Raw.Offset)
			}
			ins.Callee = &assemble.Func{Name: names[ins.Slot+1+int(ins.Raw.Constant)]}
		case ins.Raw.OpCode.JumpOp() == asm.Call:
			ins.Kfunc, ins.Raw.Src = fmt.Sprintf("__bpf_call_base%+d", int32(ins.Raw.Constant)), asm.PseudoKfuncCall
		}
	}
	return &program
}

// ProgramSummary describes a program in the kernel.
type ProgramSummary struct {
	ID         uint32
	Type, Name string
	Tag        string
	Bytes      int
	Maps       []ebpf.MapID
}

// Programs lists what is loaded now, by anyone. It keeps none of it open.
func Programs() ([]ProgramSummary, error) {
	var all []ProgramSummary
	err := eachObject("programs", ebpf.ProgramGetNextID, ebpf.NewProgramFromID, func(id ebpf.ProgramID, p *ebpf.Program) error {
		info, err := p.Info()
		if err == nil {
			size, _ := info.TranslatedSize()
			maps, _ := info.MapIDs()
			all = append(all, ProgramSummary{uint32(id), TypeName(info.Type), info.Name, info.Tag, size, maps})
		}
		return err
	})
	return all, err
}

// MapSummary describes a map in the kernel.
type MapSummary struct {
	ID                             uint32
	Type                           ebpf.MapType
	Name                           string
	KeySize, ValueSize, MaxEntries uint32
}

// Maps lists the maps that exist now, whoever made them. It keeps none open.
func Maps() ([]MapSummary, error) {
	var all []MapSummary
	err := eachObject("maps", ebpf.MapGetNextID, ebpf.NewMapFromID, func(id ebpf.MapID, m *ebpf.Map) error {
		info, err := m.Info()
		if err == nil {
			all = append(all, MapSummary{uint32(id), info.Type, info.Name, info.KeySize, info.ValueSize, info.MaxEntries})
		}
		return err
	})
	return all, err
}

func eachObject[ID ~uint32, Object interface{ Close() error }](what string, next func(ID) (ID, error), open func(ID) (Object, error), visit func(ID, Object) error) error {
	for id, err := next(0); !errors.Is(err, fs.ErrNotExist); id, err = next(id) {
		var object Object
		if err == nil {
			object, err = open(id)
		}
		if err == nil {
			err = errors.Join(visit(id, object), object.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // or it went away meanwhile
			return errno.Explain(err, "list the kernel's "+what)
		}
	}
	return nil
}

// TypeName spells a program type as bpftool does, such as "raw_tracepoint".
func TypeName(typ ebpf.ProgramType) string {
	name := strings.NewReplacer(
		"TracePoint", "Tracepoint", "CGroup", "Cgroup", "XDP", "Xdp", "LSM", "Lsm", "LWT", "Lwt", "CLS", "Cls", "ACT", "Act", "SKB", "Skb",
	).Replace(typ.String())
	var snake []byte
	for i, c := range []byte(name) {
		if c >= 'A' && c <= 'Z' {
			if c += 'a' - 'A'; i > 0 {
				snake = append(snake, '_')
			}
		}
		snake = append(snake, c)
	}
	return string(snake)
}
