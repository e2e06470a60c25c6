// Package elfout writes assembled programs as a BPF object file, laid out as
// clang does it, so that libbpf and other loaders take it. It makes no system calls.
package elfout

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/source"
)

// version is that of the names and layouts by which other programs read an object's aggregations, streams and
// error counts. Raise it when one of them changes.
const version = 1

// Program is one entry point of an object.
type Program struct {
	Name string
	// Section names its hook.
	Section string
	Main    *assemble.Func
}

// Operands says what the symbolic operands of instructions stand for.
type Operands interface {
	// Map gives the same result for every operand with one map behind it.
	Map(m assemble.Map, byAddress bool) (*Map, error)
	Kfunc(name string) (*btf.Func, error)
}

// writer gathers the parts of an object.
type writer struct {
	file
	types
	operands Operands
	names    map[string]bool // of symbols
	entries  map[string]*symbol
	// functions has the offset of each function in .text.
	functions map[*assemble.Func]int
	maps      map[*Map]*symbol
	declared  []*Map
	externs   map[string]*symbol
}

// Write returns the bytes of an object.
func Write(programs []Program, operands Operands) ([]byte, error) {
	w := &writer{
		operands: operands, names: map[string]bool{}, entries: map[string]*symbol{},
		functions: map[*assemble.Func]int{}, maps: map[*Map]*symbol{}, externs: map[string]*symbol{},
	}
	license := ""
	for _, p := range programs {
		w.names[p.Name] = true
		// A program is often named after its hook, and libbpf takes the first function of a name for the extern.
		for _, prototype := range p.Main.Prototypes {
			w.extern(assemble.Symbol{Declaration: prototype})
		}
		own := cmp.Or(p.Main.License, "GPL")
		if license = cmp.Or(license, own); own != license {
			return nil, fmt.Errorf("an object has one license, and the programs have %q and %q", license, own)
		}
	}
	for _, p := range programs {
		if err := w.addProgram(p); err != nil {
			return nil, err
		}
	}
	w.fillProgramArrays()
	w.id(&btf.Enum{Name: "bpfsh_object", Size: 4, Values: []btf.EnumValue{{Name: "BPFSH_OBJECT_VERSION", Value: version}}})
	w.section("license", elf.SHF_ALLOC|elf.SHF_WRITE).data = append([]byte(license), 0)
	table, ext, err := w.marshal()
	if err != nil {
		return nil, fmt.Errorf("the object's BTF: %w", err)
	}
	w.section(".BTF", 0).data, w.section(".BTF.ext", 0).data = table, ext
	return w.bytes(), nil
}

// freshName makes a C name that no symbol has.
func (w *writer) freshName(wanted string) string {
	name := assemble.Identifier(wanted)
	for n := 2; w.names[name]; n++ {
		name = fmt.Sprintf("%s_%d", assemble.Identifier(wanted), n)
	}
	w.names[name] = true
	return name
}

func (w *writer) code(name string) *section { return w.section(name, elf.SHF_ALLOC|elf.SHF_EXECINSTR) }

func (w *writer) addProgram(p Program) error {
	linked, err := assemble.Link(p.Main)
	if err != nil {
		return err
	}
	// Each new function gets its place first, as code may refer to a later one.
	var bodies [][]assemble.Placed
	end := 0
	if text := w.find(".text"); text != nil {
		end = len(text.data)
	}
	for rest := linked.Code; len(rest) > 0; {
		length := slices.IndexFunc(rest, func(ins assemble.Placed) bool { return ins.In != rest[0].In })
		if length < 0 {
			length = len(rest)
		}
		body := rest[:length]
		if rest = rest[length:]; bodies == nil {
			bodies = append(bodies, body)
		} else if _, written := w.functions[body[0].In]; !written {
			bodies, w.functions[body[0].In] = append(bodies, body), end
			last := body[len(body)-1]
			end += asm.InstructionSize * (last.Slot + int(last.Raw.Width()) - body[0].Slot)
		}
	}

	entry := &btf.Func{Name: p.Name, Linkage: btf.GlobalFunc, Type: entryPrototype}
	if p.Main.Signature != nil && len(p.Main.Signature.Type.(*btf.FuncProto).Params) > 0 {
		entry.Type = p.Main.Signature.Type
	}
	if w.entries[p.Name], err = w.addFunction(w.code(p.Section), entry, bodies[0]); err != nil {
		return err
	}
	for _, body := range bodies[1:] {
		declaration := *body[0].Begins
		declaration.Name = w.freshName(declaration.Name)
		if _, err := w.addFunction(w.code(".text"), &declaration, body); err != nil {
			return err
		}
	}
	return nil
}

var entryPrototype = &btf.FuncProto{Return: intType, Params: []btf.FuncParam{{Name: "ctx", Type: voidPointer}}}

func (w *writer) addFunction(in *section, declaration *btf.Func, body []assemble.Placed) (*symbol, error) {
	start := len(in.data)
	w.funcInfo.add(in.name, uint32(start), w.id(declaration))
	for i, placed := range body {
		ins, offset := placed.Instruction, len(in.data)
		if i == 0 || ins.At != body[i-1].At {
			w.lineInfo.add(in.name, uint32(offset), ins.At.File, ins.At.Text, assemble.Position(ins.At))
		}
		if ins.Relocation != nil {
			w.addRelocation(in.name, offset, ins.Relocation)
		}
		target, err := w.refer(&ins)
		if err != nil && ins.At.File != "" {
			return nil, &source.Error{At: ins.At, Err: err}
		} else if err != nil {
			return nil, err
		}
		if target != nil && ins.Raw.OpCode.IsDWordLoad() {
			in.relocations = append(in.relocations, relocation{offset, relocateWideLoad, target})
		} else if target != nil {
			in.relocations = append(in.relocations, relocation{offset, relocateCall, target})
		}
		encoded, err := ins.Bytes()
		if err != nil {
			return nil, err
		}
		in.data = append(in.data, encoded...)
	}
	binding := elf.STB_LOCAL
	if declaration.Linkage == btf.GlobalFunc {
		binding = elf.STB_GLOBAL
	}
	return w.symbol(symbol{declaration.Name, elf.ST_INFO(binding, elf.STT_FUNC), in, start, len(in.data) - start}), nil
}

// refer gives an instruction the form that it has in a file, and returns the symbol that it needs, if any.
func (w *writer) refer(ins *assemble.Instruction) (*symbol, error) {
	raw := &ins.Raw
	switch offset, inText := w.functions[ins.Callee]; {
	case ins.Bound != "":
		return nil, errors.New(ins.Bound)
	case ins.Callee != nil && !inText:
		return nil, errors.New("a program cannot call its own entry")
	case ins.Callee != nil && raw.IsFunctionCall():
		raw.Constant = int64(offset/asm.InstructionSize - 1)
		return w.code(".text").symbol, nil
	case ins.Callee != nil:
		raw.Src, raw.Constant = 0, int64(offset)
		return w.code(".text").symbol, nil
	case ins.Map != nil:
		return w.referToMap(ins)
	case raw.IsLoadFromMap():
		return nil, errors.New("a __kconfig variable cannot be saved again; ship the object that clang built")
	case ins.Kfunc != "":
		declaration, err := w.operands.Kfunc(ins.Kfunc)
		if err != nil {
			return nil, err
		}
		ins.Symbol = &assemble.Symbol{Declaration: declaration}
	case ins.Symbol == nil:
		return nil, nil
	}
	if variable, ok := ins.Symbol.Declaration.(*btf.Var); ok && variable.Type == nil {
		return nil, fmt.Errorf("the text does not give the type of %s; take the code from elf.open", variable.Name)
	}
	if raw.IsKfuncCall() {
		raw.Src, raw.Constant = asm.PseudoCall, -1
	}
	return w.extern(*ins.Symbol), nil
}

// extern declares one of the kernel's symbols, once.
func (w *writer) extern(s assemble.Symbol) *symbol {
	name := s.Declaration.TypeName()
	if w.externs[name] != nil {
		return w.externs[name]
	}
	entry := btf.VarSecinfo{Type: s.Declaration}
	if fn, ok := s.Declaration.(*btf.Func); ok {
		entry.Type = &btf.Func{Name: name, Type: w.outline(fn.Type, false), Linkage: btf.ExternFunc}
	}
	binding := elf.STB_GLOBAL
	if s.Weak {
		binding = elf.STB_WEAK
	}
	w.id(entry.Type)
	w.names[name] = true
	w.declare(".ksyms", entry)
	w.externs[name] = w.symbol(symbol{name: name, info: elf.ST_INFO(binding, elf.STT_NOTYPE)})
	return w.externs[name]
}
