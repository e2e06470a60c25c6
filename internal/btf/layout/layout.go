// Package layout says where a struct's members lie, and what lies between them. Its results
// have the names, as JSON, that scripts know them by.
package layout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// DefaultCacheLine is that of x86-64 and of most arm64 machines.
const DefaultCacheLine = 64

// Type is its name in JSON.
type Type struct{ btf.Type }

func (t Type) String() string { return btfbuilder.Name(t.Type) }

func (t Type) MarshalJSON() ([]byte, error) { return json.Marshal(t.String()) }

// Layout is that of one struct or union. Sizes and offsets are in bytes, unless their names say bits.
type Layout struct {
	Type Type   `json:"type"`
	Size uint64 `json:"size"`
	// Members are in the order of the source, with those of anonymous members among them.
	Members []Member `json:"members"`
	Holes   []Hole   `json:"holes"`
	// Padding is the whole bytes after the last member.
	Padding uint64 `json:"padding"`
	// Waste is the whole bytes, in holes and padding, that the members' own alignment explains.
	// The rest are Reserved: by an aligned attribute, unnamed bitfields, or what BTF cannot describe.
	Waste      uint64 `json:"waste"`
	Reserved   uint64 `json:"reserved"`
	CacheLines uint64 `json:"cache_lines"`

	line uint64
	tail Hole
}

// Member is a named member. The Size of a bitfield is the bytes that it touches.
type Member struct {
	Name      string `json:"name"`
	Type      Type   `json:"type"`
	Offset    uint64 `json:"offset"`
	Size      uint64 `json:"size"`
	BitOffset uint64 `json:"bit_offset"`
	BitSize   uint64 `json:"bit_size"` // 0 unless it is a bitfield
	CacheLine uint64 `json:"cache_line"`
	// Straddles says that it lies in more cache lines than its size needs.
	Straddles bool `json:"straddles"`
}

func (m Member) bits() uint64 { return cmp.Or(m.BitSize, 8*m.Size) }

// Hole is a run of bits that no member has. Offset and Size are of the whole bytes in it.
type Hole struct {
	Offset    uint64 `json:"offset"`
	Size      uint64 `json:"size"`
	BitOffset uint64 `json:"bit_offset"`
	BitSize   uint64 `json:"bit_size"`
	Reserved  bool   `json:"reserved"`
}

func newHole(from, to, align uint64) Hole {
	h := Hole{Offset: (from + 7) / 8, BitOffset: from, BitSize: to - from}
	h.Size = max(to/8, h.Offset) - h.Offset
	h.Reserved = h.Size >= align
	return h
}

// Of lays out a struct or a union, or a typedef of one, that starts a cache line of this size.
func Of(t btf.Type, line uint64) (*Layout, error) {
	if _, composite := typegraph.Members(btf.UnderlyingType(t)); !composite || typegraph.Undefined(btf.UnderlyingType(t)) {
		return nil, fmt.Errorf("%s is not a struct or union with known members, so it has no layout", btfbuilder.Name(t))
	}
	members, err := btfbuilder.Members(t)
	if err != nil {
		return nil, err
	}
	size, err := foreign.Sizeof(t)
	if err != nil {
		return nil, err
	}
	l := &Layout{Type: Type{t}, Size: uint64(size), CacheLines: (uint64(size) + line - 1) / line, line: line, Members: []Member{}, Holes: []Hole{}}
	for _, member := range members {
		placed, err := place(member, line)
		if err != nil {
			return nil, fmt.Errorf("member %s of %s: %w", member.Name, btfbuilder.Name(t), err)
		}
		l.Members = append(l.Members, placed)
	}
	return l, l.findHoles()
}

// ByteHoles counts the holes that have a whole byte in them.
func (l *Layout) ByteHoles() (n uint64) {
	for _, hole := range l.Holes {
		n += min(hole.Size, 1)
	}
	return n
}

func place(member btf.Member, line uint64) (Member, error) {
	size, err := foreign.Sizeof(member.Type)
	m := Member{Name: member.Name, Type: Type{member.Type}, Size: uint64(size), BitOffset: uint64(member.Offset), BitSize: uint64(member.BitfieldSize)}
	if m.Offset = m.BitOffset / 8; m.BitSize > 0 {
		m.Size = (m.BitOffset%8 + m.BitSize + 7) / 8
	}
	m.CacheLine = m.Offset / line
	m.Straddles = m.Size > 0 && (m.Offset+m.Size-1)/line-m.CacheLine > (m.Size-1)/line
	return m, err
}

func (l *Layout) findHoles() error {
	if _, err := btfbuilder.Alignof(l.Type.Type); err != nil { // which bounds the depth
		return err
	}
	var end uint64
	aligns := alignments{}
	for _, m := range slices.SortedStableFunc(slices.Values(l.Members), func(a, b Member) int { return cmp.Compare(a.BitOffset, b.BitOffset) }) {
		if m.BitOffset > end {
			l.Holes = append(l.Holes, newHole(end, m.BitOffset, aligns.at(l.Type.Type, m.BitOffset)))
		}
		end = max(end, m.BitOffset+m.bits())
	}
	if l.tail = newHole(end, max(end, 8*l.Size), aligns.of(l.Type.Type)); len(l.Members) == 0 {
		l.tail.Reserved = true // C++ gives an empty class a byte
	}
	l.Padding = l.tail.Size
	for _, hole := range append(l.Holes, l.tail) {
		if hole.Reserved {
			l.Reserved += hole.Size
		} else {
			l.Waste += hole.Size
		}
	}
	return nil
}

// alignments are the most that any target asks for. BTF does not record them, and what looks packed may be an i386 struct.
type alignments map[btf.Type]uint64

func (a alignments) of(t btf.Type) uint64 {
	t = btf.UnderlyingType(t)
	if array, ok := t.(*btf.Array); ok {
		return a.of(array.Type)
	}
	members, composite := typegraph.Members(t)
	if !composite {
		size, _ := foreign.Sizeof(t)
		return uint64(max(size&-size, 1))
	}
	if a[t] == 0 {
		a[t] = 1
		for _, member := range members {
			a[t] = max(a[t], a.of(member.Type))
		}
	}
	return a[t]
}

// at is the greatest that a member which starts or ends at this bit asks for, anonymous ones too.
func (a alignments) at(t btf.Type, bit uint64) (align uint64) {
	members, _ := typegraph.Members(btf.UnderlyingType(t))
	for _, member := range members {
		start := uint64(member.Offset)
		size, _ := foreign.Sizeof(member.Type)
		end, anonymous := start+8*uint64(size), member.Name == ""
		if start == bit || anonymous && end == bit {
			align = max(align, a.of(member.Type))
		} else if anonymous && start < bit && bit < end {
			align = max(align, a.at(member.Type, bit-start))
		}
	}
	return align
}
