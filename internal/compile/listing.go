package compile

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// lister prints typed code. It reads each operation's fields by reflection, so a
// listing shows just what generation is given, and a new operation needs nothing here.
type lister struct {
	strings.Builder
	names *ir.Names
	line  string // the source that was printed last
}

// listSteps must run before generation, which gives the scalars registers.
func listSteps(steps []step, names *ir.Names) string {
	l := &lister{names: names}
	l.steps(steps, "    ")
	return l.String()
}

func (l *lister) steps(steps []step, indent string) {
	for _, s := range steps {
		if label, ok := s.op.(*labelOp); ok {
			fmt.Fprintf(l, "%s%s:\n", indent[4:], l.names.Label(label.Label))
			continue
		}
		if text := strings.TrimSpace(s.at.Text); text != l.line {
			l.line = text
			fmt.Fprintf(l, "%s; %s\n", indent[2:], text)
		}
		l.step(s.op, indent)
	}
}

func (l *lister) step(op operation, indent string) {
	switch op := op.(type) {
	case *defineOp:
		fmt.Fprintf(l, "%s%s = %s\n", indent, l.result(op.Into), l.operand(op.From))
	case *jumpOp:
		l.steps(op.To.moves, indent)
		fmt.Fprintf(l, "%sgoto %s\n", indent, l.names.Label(&op.To.to.label))
	case *branchOp:
		if len(op.To.moves) == 0 {
			fmt.Fprintf(l, "%sif %s goto %s\n", indent, l.operand(op.If), l.names.Label(&op.To.to.label))
			return
		}
		fmt.Fprintf(l, "%sif %s\n", indent, l.operand(op.If))
		l.step(&jumpOp{op.To}, indent+"    ")
	case *loopOp:
		fmt.Fprintf(l, "%sloop %s below %s\n", indent, l.result(op.Index), l.operand(op.Count))
		l.steps(op.Body, indent+"    ")
	case *forEachOp:
		fmt.Fprintf(l, "%sloop %s, %s over %s\n", indent, l.result(op.Key), l.result(op.Value), l.operand(op.Map))
		l.steps(op.Body, indent+"    ")
	default:
		fmt.Fprintf(l, "%s%s\n", indent, l.fields(op))
	}
}

// fields spells an operation as result = name(field: operand, ...), without the fields that are zero.
func (l *lister) fields(op any) string {
	var result string
	var operands []string
	v := reflect.ValueOf(op).Elem()
	for field, operand := range v.Fields() {
		switch {
		case field.Name == "Into":
			result = l.result(operand.Interface()) + " = "
		case !field.IsExported():
		case !operand.IsZero() || field.Type == reflect.TypeFor[asm.ALUOp](): // whose zero is Add
			operands = append(operands, snakeCase(field.Name)+": "+l.operand(operand.Interface()))
		}
	}
	return fmt.Sprintf("%s%s(%s)", result, snakeCase(strings.TrimSuffix(v.Type().Name(), "Op")), strings.Join(operands, ", "))
}

// result names a scalar or a blob where it is assigned, with its type.
func (l *lister) result(v any) string {
	if b, ok := v.(*blob); ok {
		return l.operand(b) + ": " + b.String()
	}
	s := v.(*scalar)
	return l.names.Of("v", s) + ": " + s.String()
}

func (l *lister) operand(v any) string {
	switch v := v.(type) {
	case *scalar:
		return l.scalar(v)
	case *blob:
		if v.literal != nil {
			return strconv.Quote(string(v.literal))
		}
		return l.names.Operand(v.address)
	case place:
		return l.place(v)
	case *context:
		return "ctx"
	case comparison:
		return fmt.Sprintf("%s %s %s", l.scalar(v.x), v.op, l.scalar(v.y))
	case registerTest:
		return fmt.Sprintf("%s %s %d", l.scalar(v.x), ir.Mnemonic(v.cond), v.n)
	case ir.Operand:
		return l.names.Operand(v)
	case *ir.Label:
		return l.names.Label(v)
	case computation:
		return l.fields(v)
	case assemble.Map:
		return l.names.Operand(ir.MapRef(v))
	case Aggregation:
		return l.names.Of(v.Layout().Kind.String(), v)
	case asm.ALUOp:
		return ir.Mnemonic(v)
	case asm.BuiltinFunc:
		return ir.HelperName(v)
	case btf.Type:
		return typeName(v)
	case string:
		return strconv.Quote(v)
	}
	if list := reflect.ValueOf(v); list.Kind() == reflect.Slice {
		var items []string
		for _, item := range list.Seq2() {
			items = append(items, l.operand(item.Interface()))
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	return fmt.Sprintf("%+v", v)
}

// scalar spells one that no step assigns as the constant or the address that it is.
func (l *lister) scalar(s *scalar) string {
	switch {
	case l.names.Has(s):
		return l.names.Of("v", s)
	case s.literal && s.huge():
		return fmt.Sprint(uint64(s.operand.Imm))
	}
	return l.names.Operand(s.operand)
}

func (l *lister) place(p place) string {
	address := l.scalar(p.base)
	for _, s := range p.indexes {
		address += fmt.Sprintf("+%s*%d", l.scalar(s.index), s.stride)
	}
	if p.offset != 0 {
		address += fmt.Sprintf("%+d", p.offset)
	}
	switch {
	case p.local:
		return address
	case p.base.kernel:
		return "kernel[" + address + "]"
	}
	return "memory[" + address + "]"
}

func (s scalarType) String() string {
	switch {
	case s.boolean:
		return "bool"
	case s.pointee != nil:
		return typeName(&btf.Pointer{Target: s.pointee})
	case s.signed:
		return fmt.Sprint("s", s.bits)
	}
	return fmt.Sprint("u", s.bits)
}

func (s blobShape) String() string {
	return fmt.Sprintf("%s[%d]", [...]string{"string", "bytes", "sized_bytes", "kstack", "ustack"}[s.class], s.length)
}

func snakeCase(name string) string {
	var out strings.Builder
	for i, c := range name {
		if i > 0 && unicode.IsUpper(c) && unicode.IsLower(rune(name[i-1])) {
			out.WriteByte('_')
		}
		out.WriteRune(unicode.ToLower(c))
	}
	return out.String()
}
