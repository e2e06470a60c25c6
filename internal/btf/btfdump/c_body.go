package btfdump

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// shape is how a struct has to be declared for its members to fall in place.
type shape struct {
	members []btf.Member // its own first, then any that were lifted out of its bases
	packed  bool
	align   uint64 // in bits, as the compiler will have it
}

func (p *printer) sizeBits(t btf.Type) uint64 {
	size, err := btfbuilder.Sizeof(t)
	if err != nil {
		p.fail(err)
	}
	if p.narrow && typegraph.Pointers(t) > 0 {
		size /= 2
	}
	return 8 * uint64(size)
}

func (p *printer) width(member btf.Member) uint64 {
	return cmp.Or(uint64(member.BitfieldSize), p.sizeBits(member.Type))
}

func byOffset(a, b btf.Member) int { return cmp.Compare(a.Offset, b.Offset) }

// membersOf returns the members to print. C++ puts members inside an empty
// base or in a base's tail padding; then the bases give way to their members.
func (p *printer) membersOf(t btf.Type) []btf.Member {
	members, _ := typegraph.Members(t)
	if _, union := t.(*btf.Union); union || !p.overlap(members, p.sizeBits(t)) {
		return members
	}
	var lifted []btf.Member
	for queue := slices.Clone(members); len(queue) > 0 && p.err == nil; queue = queue[1:] {
		base, ok := btf.UnderlyingType(queue[0].Type).(*btf.Struct)
		if !ok || queue[0].Name != "" {
			lifted = append(lifted, queue[0])
			continue
		}
		p.spend(256 * len(base.Members)) // for their memory
		for _, member := range base.Members {
			member.Offset += queue[0].Offset
			queue = append(queue, member)
		}
	}
	return lifted
}

func (p *printer) overlap(members []btf.Member, size uint64) bool {
	var end uint64
	for _, member := range slices.SortedStableFunc(slices.Values(members), byOffset) {
		if uint64(member.Offset) < end {
			return true
		}
		end = uint64(member.Offset) + p.width(member)
	}
	return end > size
}

// precedence orders the members at one offset: first those that take no room,
// and last those that hold nothing, such as an empty class.
func (p *printer) precedence(member btf.Member) int {
	if p.width(member) == 0 {
		return -1
	}
	if s, ok := btf.UnderlyingType(member.Type).(*btf.Struct); ok && len(p.shapeOf(s).members) == 0 {
		return 1
	}
	return 0
}

// alignBits is the alignment of t as printed.
func (p *printer) alignBits(t btf.Type) uint64 {
	for {
		switch t.(type) {
		case *btf.Struct, *btf.Union:
			return p.shapeOf(t).align
		case *btf.Int, *btf.Float:
			if _, array := p.scalar(t); array != "" {
				return 8
			}
			return p.sizeBits(t)
		case *btf.Pointer, *btf.Enum, nil:
			return max(p.sizeBits(t), 8)
		}
		t = typegraph.Target(t)
	}
}

// withinC narrows a C++ bitfield that is wider than its type. The bits beyond are padding.
func (p *printer) withinC(member btf.Member) btf.Member {
	if member.BitfieldSize > 1 {
		if i, ok := btf.As[*btf.Int](member.Type); ok && i.Encoding&btf.Bool != 0 && i.Size == 1 {
			member.Type = &btf.Int{Name: "unsigned char", Size: 1}
		}
		member.BitfieldSize = min(member.BitfieldSize, btf.Bits(p.sizeBits(member.Type)))
	}
	return member
}

func (p *printer) shapeOf(t btf.Type) *shape {
	if s, ok := p.shapes[t]; ok {
		return s
	}
	s := &shape{align: 8}
	p.shapes[t] = s
	declared, err := btfbuilder.Alignof(t)
	if err != nil {
		p.fail(err)
		return s
	}
	// 32-bit targets disagree on the alignment of 8-byte numbers.
	s.members, s.packed = slices.Clone(p.membersOf(t)), p.narrow
	for i, member := range s.members {
		member = p.withinC(member)
		s.members[i] = member
		align := p.alignBits(member.Type)
		into := uint64(member.Offset) % align
		s.packed = s.packed || into != 0 && (member.BitfieldSize == 0 || into+uint64(member.BitfieldSize) > align)
		s.align = max(s.align, align)
	}
	if s.packed || p.sizeBits(t)%s.align != 0 || 8*uint64(declared) < s.align {
		s.packed, s.align = true, 8
	}
	return s
}

// body defines a struct or union, with padding wherever the compiler would not
// leave the same gap by itself.
func (p *printer) body(t btf.Type, head string, taken scope, indent int) string {
	s := p.shapeOf(t)
	var text strings.Builder
	line := func(format string, args ...any) {
		n, _ := fmt.Fprintf(&text, "\n"+strings.Repeat("\t", indent+1)+format, args...)
		p.spend(n)
	}
	members := slices.Clone(s.members)
	for i, member := range members {
		if member.Name != "" {
			members[i].Name = taken.unique(p.names.member(member.Name))
		}
	}
	_, union := t.(*btf.Union)
	slices.SortStableFunc(members, func(a, b btf.Member) int {
		if a.Offset != b.Offset || union {
			return byOffset(a, b)
		}
		return p.precedence(a) - p.precedence(b)
	})
	size := p.sizeBits(t)
	var end uint64
	for _, member := range members {
		if p.err != nil {
			return ""
		}
		offset, width := uint64(member.Offset), p.width(member)
		if union && offset != 0 || !union && offset < end || offset+width > size || member.BitfieldSize == 0 && offset%8 != 0 {
			line("/* %s, at bit %d, has no place in C */", cmp.Or(member.Name, "_"), offset)
			continue
		}
		if !union && offset != p.naturalOffset(member, end, s.packed) {
			p.pad(end, offset, line)
		}
		line("%s;", p.member(member, taken, indent+1))
		end = max(end, offset+width)
	}
	if roundUp(end, s.align) != size {
		if union {
			end = 0
		}
		p.pad(roundUp(end, 8), size, line)
	}
	closing := "}"
	if text.Len() > 0 {
		closing = "\n" + strings.Repeat("\t", indent) + "}"
	}
	if s.packed {
		closing += " __attribute__((packed))"
	}
	return head + " {" + text.String() + closing
}

func (p *printer) naturalOffset(member btf.Member, end uint64, packed bool) uint64 {
	align := uint64(8)
	if !packed {
		align = p.alignBits(member.Type)
	}
	if member.BitfieldSize > 0 && (packed || end%align+uint64(member.BitfieldSize) <= align) {
		return end
	}
	return roundUp(end, align)
}

// pad fills a gap with chars, which add to no alignment on any architecture.
func (p *printer) pad(from, to uint64, line func(string, ...any)) {
	if next := min(roundUp(from, 8), to); next > from {
		line("unsigned char : %d;", next-from)
		from = next
	}
	if to-from >= 8 {
		p.pads++
		line("unsigned char __btf_pad%d[%d];", p.pads, (to-from)/8)
	}
	if (to-from)%8 != 0 {
		line("unsigned char : %d;", (to-from)%8)
	}
}

func (p *printer) member(member btf.Member, taken scope, indent int) string {
	if inner, ok := anonymous(member); ok {
		if inner.TypeName() != "" {
			return p.body(inner, keyword(inner)+" /* "+identifier(inner.TypeName())+" */", taken, indent)
		}
		return p.body(inner, keyword(inner), taken, indent)
	}
	name := member.Name
	if name == "" {
		p.pads++
		name = fmt.Sprint("__btf_pad", p.pads)
	}
	text := p.declare(member.Type, name, cdecl.Style{}, indent)
	if member.BitfieldSize > 0 {
		text += fmt.Sprint(" : ", member.BitfieldSize)
	}
	return text
}

func (p *printer) enumInt(t *btf.Enum) string {
	name, ok := cInt(t.Size, t.Signed)
	if !ok {
		p.fail(fmt.Errorf("%s has %d bytes, which C does not allow", btfbuilder.Name(t), t.Size))
	}
	return name
}

func (p *printer) enumBody(t *btf.Enum, name string, indent int) string {
	p.enumsWritten[t] = true
	p.enumInt(t)
	var text strings.Builder
	tabs := strings.Repeat("\t", indent)
	wide := false
	for _, constant := range t.Values {
		value := constant.Value
		if !t.Signed && t.Size < 4 { // BTF once had no sign, and stored -1 in 32 bits
			value &= 1<<(8*t.Size) - 1
		}
		literal := fmt.Sprint(value)
		switch signed := int64(value); {
		case t.Signed && signed == math.MinInt64:
			literal = fmt.Sprint(signed+1, "LL - 1")
		case t.Signed:
			literal = fmt.Sprint(signed)
		case signed < 0:
			literal += "ULL"
		}
		wide = wide || !t.Signed && value > math.MaxUint32 || t.Signed && int64(value) != int64(int32(value)) && value > math.MaxUint32
		fmt.Fprintf(&text, "%s\t%s = %s,\n", tabs, p.names.unique(constant.Name), literal)
	}
	attribute := ""
	if t.Size != 4 && (t.Size != 8 || !wide) {
		attribute = " __attribute__((mode(" + map[uint32]string{1: "QI", 2: "HI", 8: "DI", 16: "TI"}[t.Size] + ")))"
	}
	return "enum " + name + "{\n" + text.String() + tabs + "}" + attribute
}

func roundUp(n, multiple uint64) uint64 { return (n + multiple - 1) / multiple * multiple }
