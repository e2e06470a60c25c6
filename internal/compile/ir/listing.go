package ir

import (
	"fmt"
	"strings"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
)

// Names numbers things in the order in which listings first mention them. One
// Names for all the listings of a probe calls a buffer or a map the same in each.
type Names struct {
	given  map[any]string
	counts map[string]int
}

// Of names a comparable thing by a prefix and a number.
func (n *Names) Of(prefix string, thing any) string {
	if n.given == nil {
		n.given, n.counts = map[any]string{}, map[string]int{}
	}
	if n.given[thing] == "" {
		n.counts[prefix]++
		n.given[thing] = fmt.Sprint(prefix, n.counts[prefix])
	}
	return n.given[thing]
}

// Has reports whether a thing has a name yet.
func (n *Names) Has(thing any) bool { return n.given[thing] != "" }

// Label names a label.
func (n *Names) Label(label *Label) string { return n.Of("L", label) }

// Operand spells a register as %1, a buffer's address as buf1, a map as map1
// and the address of its value as &map1.
func (n *Names) Operand(o Operand) string {
	var base string
	switch {
	case o.Reg != 0:
		base = fmt.Sprint("%", o.Reg)
	case o.Buffer != nil:
		base = n.Of("buf", o.Buffer)
	case o.IsValue:
		base = "&" + n.Of("map", o.Map)
	case o.Map != nil:
		base = n.Of("map", o.Map)
	default:
		return fmt.Sprint(o.Imm)
	}
	if o.Imm == 0 {
		return base
	}
	return fmt.Sprintf("%s%+d", base, o.Imm)
}

// Listing prints the program as it is now: as it was built, or after Finish, as
// the optimizing passes left it. The bodies of loops follow the main function.
func (b *Builder) Listing(names *Names) string {
	var out strings.Builder
	b.main.walk(func(f *function) {
		if f != b.main {
			fmt.Fprintf(&out, "%s:\n", names.Of("body", f))
		}
		var line string
		for i := range f.code {
			in := &f.code[i]
			if in.op == opLabel {
				fmt.Fprintf(&out, "%s:\n", names.Label(in.label))
				continue
			}
			if text := strings.TrimSpace(in.at.Text); text != line {
				line = text
				fmt.Fprintf(&out, "  ; %s\n", line)
			}
			fmt.Fprintf(&out, "    %s\n", in.format(names))
		}
	})
	return out.String()
}

var mnemonics = [...]string{
	opJump: "goto", opBranch: "if", opReturn: "return", opContext: "context", opIndex: "index", opEntry: "entry", opMove: "move",
	opOpaque: "opaque", opClamp: "clamp", opExact: "exact", opLoad: "load", opStore: "store",
	opAtomic: "atomic_", opAtomicMax: "atomic_max", opCall: "call", opLoop: "loop", opRelocated: "relocated", opAssume: "assume",
}

func (in *instruction) format(names *Names) string {
	args := make([]string, len(in.args))
	for i, arg := range in.args {
		args[i] = names.Operand(arg)
	}
	text := mnemonics[in.op]
	switch in.op {
	case opJump:
		return text + " " + names.Label(in.label)
	case opBranch:
		return fmt.Sprintf("%s %s %s %s goto %s", text, args[0], Mnemonic(in.cond), args[1], names.Label(in.label))
	case opALU, opAtomic:
		text += Mnemonic(in.alu)
	case opCall:
		text += " " + in.callee()
	case opLoop:
		text += " " + names.Of("body", in.body)
	}
	if in.size != 0 {
		text += fmt.Sprint(".", 8*in.size)
	}
	if len(args) > 0 {
		text += " " + strings.Join(args, ", ")
	}
	if in.dst != 0 {
		text = names.Operand(Operand{Reg: in.dst}) + " = " + text
	}
	return text
}

func (in *instruction) callee() string {
	if in.kfunc != "" {
		return in.kfunc
	}
	return HelperName(in.helper)
}

// Mnemonic is the name of an ALU operation or a jump, such as add or jsge.
func Mnemonic(op fmt.Stringer) string { return strings.ToLower(op.String()) }

// HelperName is the kernel's name for a helper.
func HelperName(helper asm.BuiltinFunc) string {
	call := assemble.Instruction{Raw: helper.Call()}
	return call.CallName()
}
