package layout

import (
	"fmt"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// Text shows the layout a member to a line. escape makes a name from a file harmless.
func (l *Layout) Text(escape func(string) string) string {
	p := printer{Layout: l, escape: escape, members: l.Members, holes: l.Holes}
	fmt.Fprintf(&p.out, "%s: %s in %s\n", escape(l.Type.String()), plural(l.Size, "byte"), plural(l.CacheLines, "cache line"))
	p.row("OFFSET", "SIZE", 0, "MEMBER")
	p.composite(l.Type.Type, 0, 0)
	if l.tail.BitSize > 0 {
		p.gap(l.tail, "padding", 0)
	}
	bytes, bits := l.Waste+l.Reserved-l.Padding, uint64(0)
	for _, hole := range append(l.Holes, l.tail) {
		bits += hole.BitSize - 8*hole.Size
	}
	fmt.Fprintf(&p.out, "%s, %s of %s, %s of padding", plural(uint64(len(l.Members)), "member"), plural(l.ByteHoles(), "hole"), plural(bytes, "byte"), plural(l.Padding, "byte"))
	if bits > 0 {
		fmt.Fprintf(&p.out, ", %s", plural(bits, "spare bit"))
	}
	if l.Reserved > 0 {
		fmt.Fprintf(&p.out, "\nReserved room (%s) is for an aligned attribute, or holds what BTF does not describe.", plural(l.Reserved, "byte"))
	}
	return p.out.String()
}

func plural(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

type printer struct {
	*Layout
	escape  func(string) string
	out     strings.Builder
	members []Member // yet to print
	holes   []Hole
	marked  uint64 // the last cache line that has its heading
}

func (p *printer) row(offset, size string, depth int, text string) {
	fmt.Fprintf(&p.out, "%8s %8s  %s%s\n", offset, size, strings.Repeat("    ", depth), p.escape(text))
}

// composite goes through the members in the order that btfbuilder.Members does.
func (p *printer) composite(t btf.Type, base uint64, depth int) {
	members, _ := typegraph.Members(btf.UnderlyingType(t))
	for _, member := range members {
		bit := base + uint64(member.Offset)
		_, composite := typegraph.Members(btf.UnderlyingType(member.Type))
		if member.Name == "" && !composite {
			continue
		}
		for ; len(p.holes) > 0 && p.holes[0].BitOffset+p.holes[0].BitSize <= bit; p.holes = p.holes[1:] {
			p.gap(p.holes[0], "hole", depth)
		}
		if line := bit / 8 / p.line; line > p.marked {
			p.marked = line
			fmt.Fprintf(&p.out, "--- cache line %d, from %d ---\n", line, line*p.line)
		}
		if member.Name != "" {
			p.member(depth)
			continue
		}
		size, _ := foreign.Sizeof(member.Type)
		p.row(fmt.Sprint(bit/8), fmt.Sprint(size), depth, strings.TrimSuffix(btfbuilder.Name(member.Type), " {...}")+" {")
		p.composite(member.Type, bit, depth+1)
		p.row("", "", depth, "}")
	}
}

func (p *printer) member(depth int) {
	m := p.members[0]
	p.members = p.members[1:]
	text := m.Declaration()
	if m.Straddles {
		text += "  /* straddles cache lines */"
	}
	p.row(m.Place(), m.Extent(), depth, text)
}

// Declaration is the member as C has it.
func (m Member) Declaration() string {
	text, _ := cdecl.Style{Base: func(t btf.Type, _ bool) string { return btfbuilder.Name(t) }}.Declare(m.Type.Type, m.Name)
	if m.BitSize > 0 {
		text += fmt.Sprint(" : ", m.BitSize)
	}
	return text
}

// Place is the offset, as BYTE:BIT for a bitfield.
func (m Member) Place() string {
	if m.BitSize > 0 {
		return fmt.Sprintf("%d:%d", m.Offset, m.BitOffset%8)
	}
	return fmt.Sprint(m.Offset)
}

// Extent is the size, in bits for a bitfield.
func (m Member) Extent() string {
	if m.BitSize > 0 {
		return plural(m.BitSize, "bit")
	}
	return fmt.Sprint(m.Size)
}

// gap prints the spare bits before a hole's bytes and after them apart.
func (p *printer) gap(hole Hole, what string, depth int) {
	spare := func(from, to uint64) {
		if from < to {
			bits := Member{Offset: from / 8, BitOffset: from, BitSize: to - from}
			p.row(bits.Place(), bits.Extent(), depth, "/* spare */")
		}
	}
	end := hole.BitOffset + hole.BitSize
	if hole.Size == 0 {
		spare(hole.BitOffset, end)
		return
	}
	if hole.Reserved {
		what += ", reserved"
	}
	spare(hole.BitOffset, 8*hole.Offset)
	p.row(fmt.Sprint(hole.Offset), fmt.Sprint(hole.Size), depth, "/* "+what+" */")
	spare(8*(hole.Offset+hole.Size), end)
}
