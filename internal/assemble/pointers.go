package assemble

import (
	"errors"
	"fmt"
	"maps"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// Origins says where hand-written code gets pointers to the kernel's structs.
type Origins interface {
	// Context says what a load from the context reads: a pointer to a struct, a member that can move, or neither.
	Context(offset int16, size int) (pointee btf.Type, member *Relocation, err error)
	// Result is the struct that a call returns a pointer to, or nil.
	Result(call *Instruction) btf.Type
}

// holding is what is known of a register or a word of the stack.
type holding struct {
	isContext bool
	// pointee is the kernel's struct that it points to, or void if that depends on the path.
	pointee btf.Type
	// isRelocated marks a number that the loader supplies.
	isRelocated bool
}

// holdings are by register, or for the stack by a negative offset from R10.
type holdings map[int]holding

var severalStructs = &btf.Void{}

// absorb adds what another path brings, and reports whether that is news.
func (h holdings) absorb(other holdings) (changed bool) {
	for place, theirs := range other {
		mine, known := h[place]
		if known && mine.pointee != nil && theirs.pointee != nil && mine.pointee != theirs.pointee {
			theirs.pointee = severalStructs
		} else if known && (mine.pointee != nil || theirs.pointee == nil) {
			continue
		}
		h[place], changed = theirs, changed || theirs != mine
	}
	return changed
}

// Relocate returns hand-written code in which each load from one of the kernel's structs has a relocation.
// It refuses other uses of an offset in one. It finds the structs by following pointers from their origins.
func Relocate(main *Func, origins Origins) (*Func, error) {
	copied := Split(main.Name, Flatten(main), main.At)
	f := &pointerFlow{origins: origins, seen: map[*Instruction]holdings{}, labels: map[*Func]map[string]int{}, found: map[*Instruction]*Relocation{}}
	f.pending = []flowStep{{copied, 0, holdings{int(asm.R1): {isContext: true}}}}
	for len(f.pending) > 0 {
		step := f.pending[len(f.pending)-1]
		f.pending = f.pending[:len(f.pending)-1]
		if err := f.visit(step); err != nil {
			return nil, blame(step.fn.Body[step.index].At, "%w", err)
		}
	}
	if len(f.found) == 0 {
		return main, nil
	}
	var checks []Instruction
	for _, fn := range copied.Reachable() {
		for i := range fn.Body {
			if ins := &fn.Body[i]; f.found[ins] != nil {
				ins.Relocation = f.found[ins]
				checks = append(checks, checkWidth(ins, len(checks))...)
			}
		}
	}
	return copied.WithPrefix(checks), nil
}

// checkWidth has the verifier refuse the program where a member is not as wide as its load. R0 is free at a program's start.
func checkWidth(load *Instruction, serial int) []Instruction {
	width, at := load.Relocation.About(FieldSize), load.At
	if width.Field().Name != "" {
		width.Fact = FieldRightShift // which also tells a bitfield
	}
	label := fmt.Sprint("same_width.", serial)
	ask := Op(asm.Mov.Imm(asm.R0, int32(width.Value())), at)
	ask.Relocation = width
	at.Text = width.Differs("has another width")
	return []Instruction{ask, Op(asm.JEq.Imm(asm.R0, int32(width.Value()), label), load.At), Op(asm.BuiltinFunc(BrokenAssumption).Call(), at), Label(label, load.At)}
}

type flowStep struct {
	fn     *Func
	index  int
	before holdings
}

type pointerFlow struct {
	origins Origins
	pending []flowStep
	seen    map[*Instruction]holdings
	labels  map[*Func]map[string]int
	found   map[*Instruction]*Relocation
}

func (f *pointerFlow) visit(step flowStep) error {
	if step.index >= len(step.fn.Body) {
		return nil
	}
	ins := &step.fn.Body[step.index]
	if f.seen[ins] == nil {
		f.seen[ins] = step.before
	} else if !f.seen[ins].absorb(step.before) {
		return nil
	}
	after := maps.Clone(f.seen[ins])
	if err := f.apply(ins, after); err != nil {
		return err
	}
	if ins.IsJump() {
		if f.labels[step.fn] == nil {
			f.labels[step.fn] = labelsOf(step.fn.Body)
		}
		f.pending = append(f.pending, flowStep{step.fn, f.labels[step.fn][ins.Target], maps.Clone(after)})
	}
	if ins.fallsThrough() {
		f.pending = append(f.pending, flowStep{step.fn, step.index + 1, after})
	}
	return nil
}

func (f *pointerFlow) apply(ins *Instruction, h holdings) (err error) {
	raw, class := &ins.Raw, ins.Raw.OpCode.Class()
	dst, src := h[int(raw.Dst)], holding{}
	if raw.OpCode.Source() == asm.RegSource || class == asm.LdXClass || class == asm.StXClass {
		src = h[int(raw.Src)]
	}
	written, result := int(raw.Dst), holding{}
	switch op := raw.OpCode.ALUOp(); {
	case ins.IsLabel():
		return nil
	case raw.OpCode.JumpOp() == asm.Call:
		arguments := maps.Clone(h)
		maps.DeleteFunc(arguments, func(place int, _ holding) bool { return place < int(asm.R1) || place > int(asm.R5) })
		maps.DeleteFunc(h, func(place int, _ holding) bool { return place >= 0 && place <= int(asm.R5) })
		if written = int(asm.R0); ins.Callee != nil {
			f.pending = append(f.pending, flowStep{ins.Callee, 0, arguments})
		} else {
			result.pointee = f.origins.Result(ins)
		}
	case class.IsJump():
		return nil
	case class.IsStore() && raw.Dst == asm.RFP:
		written, result = int(raw.Offset), src
	case ins.Relocation != nil:
		if result.isRelocated = op == asm.Mov; class.IsStore() {
			return nil
		}
	case class.IsStore() && dst.pointee == nil:
		return nil
	case class == asm.LdXClass && raw.Src == asm.RFP:
		result = h[int(raw.Offset)]
	case class == asm.LdXClass:
		result.pointee, err = f.load(ins, src)
	case op == asm.Mov:
		result = src
	case op == asm.Swap && raw.Constant == 64: // which is how code hides a pointer from the verifier
		result = dst
	case (class.IsStore() || op == asm.Add || op == asm.Sub) && dst.pointee != nil && !src.isRelocated && (op != asm.Sub || src.pointee == nil):
		return unrelocatable(dst.pointee)
	case op == asm.Add && src.pointee != nil && !dst.isRelocated:
		return unrelocatable(src.pointee)
	case op == asm.Add && dst.isContext && raw.OpCode.Source() == asm.ImmSource:
		if _, member, err := f.origins.Context(int16(raw.Constant), 0); member != nil || err != nil {
			return errors.New("this offset in a tracepoint's record cannot be saved, as only a load gets a relocation; write the program as a function")
		}
	}
	if delete(h, written); result != (holding{}) {
		h[written] = result
	}
	return err
}

func unrelocatable(pointee btf.Type) error {
	name := "one of the kernel's structs"
	if pointee != severalStructs {
		name = btfbuilder.Name(pointee)
	}
	return fmt.Errorf("this offset in %s cannot be saved, as only the load of one whole member gets a relocation; write the program as a function", name)
}

// load relocates a load if it needs that, and returns the struct that its result points to.
func (f *pointerFlow) load(ins *Instruction, base holding) (pointee btf.Type, err error) {
	var member *Relocation
	switch size := ins.Raw.OpCode.Size().Sizeof(); {
	case base.isContext:
		pointee, member, err = f.origins.Context(ins.Raw.Offset, size)
	case base.pointee != nil:
		if member = MemberAt(base.pointee, int(ins.Raw.Offset), size); member == nil {
			return nil, unrelocatable(base.pointee)
		}
	}
	if member != nil {
		f.found[ins], pointee = member, PointeeOf(member.Field().Type)
	}
	return pointee, err
}

// PointeeOf is the struct or union that a pointer leads to, or nil. The saved registers do not count, as no kernel moves them.
func PointeeOf(typ btf.Type) btf.Type {
	if pointer, ok := btf.As[*btf.Pointer](typ); ok {
		target := btf.UnderlyingType(pointer.Target)
		if _, composite := typegraph.Members(target); composite && target.TypeName() != "pt_regs" {
			return target
		}
	}
	return nil
}

// MemberAt finds the one number or pointer that has exactly some bytes of a named struct, or gives nil.
func MemberAt(root btf.Type, offset, size int) *Relocation {
	var found []*Relocation
	var search func(at *Relocation, typ btf.Type, offset int)
	search = func(at *Relocation, typ btf.Type, offset int) {
		whole, _ := btf.Sizeof(typ)
		if offset < 0 || offset+size > whole {
			return
		}
		members, composite := typegraph.Members(btf.UnderlyingType(typ))
		if array, ok := btf.As[*btf.Array](typ); ok {
			stride := whole / int(array.Nelems)
			search(at.Into(offset/stride), array.Type, offset%stride)
		} else if !composite && whole == size {
			found = append(found, at)
		}
		for i, member := range members {
			if member.BitfieldSize == 0 {
				search(at.Into(i), member.Type, offset-int(member.Offset.Bytes()))
			}
		}
	}
	if search(&Relocation{Root: root, Path: []int{0}}, root, offset); len(found) != 1 || root.TypeName() == "" {
		return nil
	}
	return found[0]
}
