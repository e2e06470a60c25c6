package assemble

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/source"
)

// Listing shows the program as the verifier and bpftool do, with each
// function's name and each source line above its instructions.
func (p *Program) Listing() string {
	var out strings.Builder
	var last source.Location
	mapNames, namesakes := p.mapNames(), map[string]int{}
	for i := range p.Code {
		if fn := p.Code[i].Begins; fn != nil {
			namesakes[fn.Name]++
		}
	}
	for _, placed := range p.Code {
		ins := &placed
		if ins.Map != nil {
			ins.Map = absentMap(mapNames[ins.Map])
		}
		if ins.Raw.IsLoadOfFunctionPointer() && ins.Callee != nil && namesakes[ins.Callee.Declaration().Name] > 1 {
			ins.Callee = &Func{Name: fmt.Sprintf("%+d", int32(ins.Raw.Constant))}
		}
		if ins.Begins != nil {
			fmt.Fprintf(&out, "%s:\n", printable(prototype(ins.Begins)))
		}
		newLine := ins.At.File != last.File || ins.At.Line != last.Line || ins.At.Text != last.Text
		if (newLine || ins.Begins != nil) && (ins.At.Line != 0 || ins.At.Text != "") {
			line := fmt.Sprintf("%s @ %s:%d", strings.TrimSpace(ins.At.Text), filepath.Base(ins.At.File), ins.At.Line)
			fmt.Fprintf(&out, "; %s\n", printable(line))
		}
		last = ins.At
		fmt.Fprintf(&out, "%4d: (%02x) %s\n", ins.Slot, ins.opcode(), printable(ins.String()))
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// printable keeps text from an object file from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func prototype(fn *btf.Func) string {
	proto, ok := fn.Type.(*btf.FuncProto)
	if !ok {
		return fn.Name
	}
	var params []string
	for _, param := range proto.Params {
		params = append(params, declare(param.Type, param.Name))
	}
	return declare(proto.Return, fn.Name) + "(" + strings.Join(params, ", ") + ")"
}

// declare is a short C declaration that leaves qualifiers out.
func declare(typ btf.Type, name string) string {
	const deepest = 8 // damaged BTF can hold a pointer to itself
	for range deepest {
		pointer, ok := btf.QualifiedType(typ).(*btf.Pointer)
		if !ok {
			break
		}
		typ, name = pointer.Target, "*"+name
	}
	switch typ := btf.QualifiedType(typ).(type) {
	case *btf.Struct:
		return "struct " + typ.Name + " " + name
	case *btf.Union:
		return "union " + typ.Name + " " + name
	case *btf.Enum:
		return "enum " + typ.Name + " " + name
	case *btf.Fwd:
		return typ.Kind.String() + " " + typ.Name + " " + name
	default:
		return cmp.Or(typ.TypeName(), "void") + " " + name
	}
}

// opcode is the instruction's first byte. The library keeps variants above it.
func (ins *Instruction) opcode() uint8 { return uint8(ins.Raw.OpCode) }

// String is the instruction in the kernel's syntax, with distances.
func (ins *Placed) String() string {
	if ins.Raw.IsFunctionCall() {
		return fmt.Sprintf("call pc%+d#%s", ins.Raw.Constant, ins.Callee.Name)
	}
	return ins.format(fmt.Sprintf("pc%+d", ins.distance()))
}

// String is the instruction in the kernel's syntax, with labels.
func (ins Instruction) String() string {
	if ins.IsLabel() {
		return ins.Label + ":"
	}
	return ins.format(ins.Target)
}

func (ins *Instruction) format(target string) string {
	if text, _ := ins.unloadable(); text != "" {
		return text
	}
	switch class := ins.Raw.OpCode.Class(); {
	case class.IsALU():
		return formatALU(&ins.Raw)
	case class.IsJump():
		return ins.formatJump(target)
	case ins.Raw.OpCode.IsDWordLoad():
		return fmt.Sprintf("r%d = %s", ins.Raw.Dst, ins.wideOperand())
	}
	return formatMemory(&ins.Raw)
}

var aluSigns = map[asm.ALUOp]string{
	asm.Add: "+= ", asm.Sub: "-= ", asm.Mul: "*= ", asm.Div: "/= ", asm.SDiv: "s/= ", asm.Mod: "%= ", asm.SMod: "s%= ",
	asm.Or: "|= ", asm.And: "&= ", asm.Xor: "^= ", asm.LSh: "<<= ", asm.RSh: ">>= ", asm.ArSh: "s>>= ",
	asm.Mov: "= ", asm.MovSX8: "= (s8)", asm.MovSX16: "= (s16)", asm.MovSX32: "= (s32)",
}

// register names a register at the width at which the instruction uses it.
func register(raw *asm.Instruction, r asm.Register) string {
	if class := raw.OpCode.Class(); class == asm.ALUClass || class == asm.Jump32Class {
		return "w" + strconv.Itoa(int(r))
	}
	return "r" + strconv.Itoa(int(r))
}

func formatALU(raw *asm.Instruction) string {
	op, dst := raw.OpCode.ALUOp(), register(raw, raw.Dst)
	switch {
	case op == asm.Neg:
		return dst + " = -" + dst
	case op == asm.Swap:
		order := "le"
		if raw.OpCode.Class() == asm.ALU64Class {
			order = "bswap"
		} else if raw.OpCode.Endianness() == asm.BE {
			order = "be"
		}
		return fmt.Sprintf("r%d = %s%d r%d", raw.Dst, order, raw.Constant, raw.Dst)
	case raw.OpCode.Source() == asm.RegSource:
		return dst + " " + aluSigns[op] + register(raw, raw.Src)
	}
	return fmt.Sprintf("%s %s%d", dst, aluSigns[op], int32(raw.Constant))
}

var jumpSigns = map[asm.JumpOp]string{
	asm.JEq: "==", asm.JNE: "!=", asm.JGT: ">", asm.JGE: ">=", asm.JLT: "<", asm.JLE: "<=", asm.JSet: "&",
	asm.JSGT: "s>", asm.JSGE: "s>=", asm.JSLT: "s<", asm.JSLE: "s<=",
}

func (ins *Instruction) formatJump(target string) string {
	raw := &ins.Raw
	switch op := raw.OpCode.JumpOp(); {
	case op == asm.Exit:
		return "exit"
	case op == asm.Call:
		return "call " + ins.CallName() + ins.helperNumber()
	case ins.isLongJump():
		return "gotol " + target
	case op == asm.Ja && raw.OpCode.Source() == asm.RegSource:
		return fmt.Sprintf("gotox r%d", raw.Dst)
	case op == asm.Ja:
		return "goto " + target
	case op == asm.JCOND:
		return "may_goto " + target
	default:
		operand := fmt.Sprintf("%#x", uint32(raw.Constant))
		if raw.OpCode.Source() == asm.RegSource {
			operand = register(raw, raw.Src)
		}
		return fmt.Sprintf("if %s %s %s goto %s", register(raw, raw.Dst), jumpSigns[op], operand, target)
	}
}

// CallName is the name of the helper, kfunc or function that it calls, or "".
func (ins *Instruction) CallName() string {
	switch n := ins.Raw.Constant; {
	case ins.Raw.OpCode.JumpOp() != asm.Call, ins.isIndirectCall():
		return ""
	case ins.Callee != nil:
		return ins.Callee.Name
	case ins.Kfunc != "" || ins.Raw.IsKfuncCall():
		return cmp.Or(ins.Kfunc, ins.Raw.Reference(), "kernel-function")
	case n >= 1 && n <= int64(len(helpers)):
		return "bpf_" + helpers[n-1].Name
	}
	return "unknown"
}

func (ins *Instruction) helperNumber() string {
	if !ins.Raw.IsBuiltinCall() {
		return ""
	}
	return fmt.Sprintf("#%d", ins.Raw.Constant)
}

func (ins *Instruction) wideOperand() string {
	raw := &ins.Raw
	if ins.Callee != nil {
		return "subprog[" + ins.Callee.Name + "]"
	}
	if ins.Symbol != nil {
		return "ksym[" + ins.Symbol.Declaration.TypeName() + "]"
	}
	if !raw.IsLoadFromMap() {
		return fmt.Sprintf("%#x", uint64(raw.Constant))
	}
	name := ".kconfig"
	if ins.Map != nil {
		name = MapName(ins.Map)
	}
	if raw.Src == asm.PseudoMapValue {
		return fmt.Sprintf("map[%s][0]+%d", name, uint64(raw.Constant)>>32)
	}
	return "map[" + name + "]"
}

func formatMemory(raw *asm.Instruction) string {
	bits, sign := 8*raw.OpCode.Size().Sizeof(), "u"
	if raw.OpCode.Mode() == asm.MemSXMode {
		sign = "s"
	}
	address := func(base asm.Register) string {
		return fmt.Sprintf("(%s%d *)(r%d %+d)", sign, bits, base, raw.Offset)
	}
	switch class, mode := raw.OpCode.Class(), raw.OpCode.Mode(); {
	case mode == asm.AtomicMode:
		return formatAtomic(raw, address)
	case mode == asm.AbsMode:
		return fmt.Sprintf("r0 = *(u%d *)skb[%d]", bits, raw.Constant)
	case mode == asm.IndMode:
		return fmt.Sprintf("r0 = *(u%d *)skb[r%d + %d]", bits, raw.Src, raw.Constant)
	case class == asm.LdXClass:
		return fmt.Sprintf("r%d = *%s", raw.Dst, address(raw.Src))
	case class == asm.StXClass:
		return fmt.Sprintf("*%s = r%d", address(raw.Dst), raw.Src)
	case class == asm.StClass:
		return fmt.Sprintf("*%s = %d", address(raw.Dst), int32(raw.Constant))
	}
	return "unknown"
}

var fetchNames = map[asm.AtomicOp]string{
	asm.FetchAdd: "fetch_add", asm.FetchAnd: "fetch_and", asm.FetchOr: "fetch_or", asm.FetchXor: "fetch_xor", asm.Xchg: "xchg",
}

func formatAtomic(raw *asm.Instruction, address func(base asm.Register) string) string {
	prefix := "atomic_"
	if raw.OpCode.Size() == asm.DWord {
		prefix = "atomic64_"
	}
	switch op, size := raw.OpCode.AtomicOp(), raw.OpCode.Size(); {
	case raw.OpCode == asm.LoadAcquire(0, 0, size, 0).OpCode:
		return fmt.Sprintf("r%d = load_acquire(%s)", raw.Dst, address(raw.Src))
	case raw.OpCode == asm.StoreRelease(0, 0, size, 0).OpCode:
		return fmt.Sprintf("store_release(%s, r%d)", address(raw.Dst), raw.Src)
	case op == asm.CmpXchg:
		return fmt.Sprintf("r0 = %scmpxchg(%s, r0, r%d)", prefix, address(raw.Dst), raw.Src)
	case fetchNames[op] != "":
		return fmt.Sprintf("r%d = %s%s(%s, r%d)", raw.Src, prefix, fetchNames[op], address(raw.Dst), raw.Src)
	default:
		return fmt.Sprintf("lock *%s %sr%d", address(raw.Dst), aluSigns[asm.ALUOp(op>>8)], raw.Src)
	}
}
