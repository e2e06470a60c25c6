package signature

import (
	"slices"

	"github.com/bpfsh/bpfsh/internal/hook"
)

// A caller hands out registers and stack to one parameter after another.
type caller struct {
	arch     hook.Arch
	golang   bool
	integers []uint64 // the DWARF numbers of the registers that are left
	floats   int      // how many are left
	stack    int64
	// lost says that an earlier parameter took places that are not known.
	lost bool
}

func newCaller(arch hook.Arch, golang bool) *caller {
	c := &caller{arch: arch, golang: golang, floats: 8}
	switch {
	case arch == hook.I386: // where options and the compiler decide what goes in registers
		c.lost = true
	case arch == hook.ARM64 && golang:
		c.integers, c.floats = []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 16
	case arch == hook.ARM64:
		c.integers = []uint64{0, 1, 2, 3, 4, 5, 6, 7}
	case golang:
		c.integers, c.floats = []uint64{0, 3, 2, 5, 4, 8, 9, 10, 11}, 15
	default:
		c.integers = []uint64{5, 4, 1, 2, 8, 9}
	}
	return c
}

// returned says where a C function leaves its result. On x86-64 the address for
// a large one takes the first parameter's register.
func (c *caller) returned(s shape) location {
	if c.arch == hook.I386 {
		return returnedOnI386(s)
	}
	results := &caller{arch: c.arch, integers: []uint64{0, 1}, floats: 4}
	where := results.pass(s)
	switch {
	case c.arch == hook.ARM64:
		if where.kind == behindPointer { // which the function need not keep
			where = location{kind: unclear}
		}
	case s.unknown || s.unsureOnSystemV() || s.size == 16 && slices.Contains(s.leaves, leaf{0, 16, true}) && len(s.leaves) > 1:
		c.lost = true
	case slices.Equal(s.leaves, []leaf{{0, 16, true}}):
		where = location{kind: inFloats}
	case where.kind == onStack, results.lost && len(s.leaves) > 0: // in memory, however it is aligned
		c.integers = c.integers[1:]
		rax, _ := c.arch.Register(0)
		where = location{kind: behindPointer, parts: []hook.Part{{Register: rax}}}
	}
	return where
}

// returnedOnI386 knows numbers and pointers, which are in eax and edx.
func returnedOnI386(s shape) location {
	if s.unknown || s.aggregate || s.hasFloat() || s.size == 0 || s.size > 8 {
		return location{kind: unclear}
	}
	where := location{kind: inRegisters}
	for i, number := range []uint64{0, 2}[:(s.size+3)/4] {
		register, _ := hook.I386.Register(number)
		where.parts = append(where.parts, hook.Part{Register: register, At: 4 * int64(i), Size: int(min(s.size, 4))})
	}
	return where
}

func (c *caller) pass(s shape) location {
	// An empty class takes a register in some compilers and none in others.
	switch c.lost = c.lost || s.unknown || !c.golang && s.size > 0 && len(s.leaves) == 0; {
	case c.lost, s.size == 0 && !c.golang:
		return location{kind: unclear}
	case c.golang:
		return c.passGo(s)
	case c.arch == hook.ARM64:
		return c.passAAPCS(s)
	}
	return c.passSystemV(s)
}

// inRegisters gives each piece a register, or fails if too few are left.
func (c *caller) inRegisters(pieces []leaf) (where location, ok bool) {
	where.kind = inRegisters
	left := *c
	for _, piece := range pieces {
		switch {
		case piece.float && left.floats > 0:
			left.floats--
			where.kind = inFloats
		case !piece.float && len(left.integers) > 0:
			register, _ := c.arch.Register(left.integers[0])
			left.integers = left.integers[1:]
			where.parts = append(where.parts, hook.Part{Register: register, At: piece.at, Size: int(piece.size)})
		default:
			return location{}, false
		}
	}
	if *c = left; where.kind == inFloats {
		where.parts = nil
	}
	return where, true
}

func (c *caller) onStack(size, align int64) location {
	first := c.arch.ReturnAddressSize()
	if c.golang {
		first = 8
	}
	at := roundUp(c.stack, align)
	c.stack = at + size
	return location{kind: onStack, offset: first + at}
}

func (c *caller) passGo(s shape) location {
	if !s.longArray && s.size > 0 {
		if where, ok := c.inRegisters(s.leaves); ok {
			return where
		}
	}
	return c.onStack(s.size, s.align)
}

const largestInRegisters = 16

// unsureOnSystemV reports whether a small struct's registers depend on what DWARF
// omits: packing, or an unnamed bitfield, which makes gcc pass its word as an integer.
func (s shape) unsureOnSystemV() bool {
	if s.size > largestInRegisters || s.straddles {
		return false
	}
	for at := int64(0); at < s.size && len(s.leaves) > 0; at += 8 {
		// An empty word may hide one, and a word of floats may if there are gaps.
		if !slices.ContainsFunc(s.leaves, func(l leaf) bool { return (!l.float || !s.gaps) && l.at < at+8 && at < l.at+l.size }) {
			return true
		}
	}
	return s.misaligned
}

func (c *caller) passSystemV(s shape) location {
	if c.lost = s.unsureOnSystemV(); c.lost {
		return location{kind: unclear}
	}
	x87 := slices.ContainsFunc(s.leaves, func(l leaf) bool { return l.float && l.size > 8 })
	if s.size <= largestInRegisters && !s.misaligned && !x87 {
		var words []leaf
		for at := int64(0); at < s.size; at += 8 {
			word, used := leaf{at, min(8, s.size-at), true}, false
			for _, l := range s.leaves {
				if l.at < at+8 && at < l.at+l.size {
					word.float, used = word.float && l.float, true
				}
			}
			if used {
				words = append(words, word)
			}
		}
		if where, ok := c.inRegisters(words); ok {
			return where
		}
		if !s.aggregate && s.size == 16 && !s.hasFloat() { // gcc and clang differ on an __int128 here
			c.lost = true
			return location{kind: unclear}
		}
	}
	return c.stackSlot(s)
}

// stackSlot gives up on a struct whose alignment depends on whether it is
// packed, which DWARF does not say.
func (c *caller) stackSlot(s shape) location {
	if c.lost = s.align > 8 && (s.misaligned || s.size%s.align != 0); c.lost {
		return location{kind: unclear}
	}
	return c.onStack(s.size, max(s.align, 8))
}

func (c *caller) passAAPCS(s shape) location {
	if n := len(s.leaves); n > 0 && n <= 4 && !slices.ContainsFunc(s.leaves, func(l leaf) bool { return !l.float || l.size != s.leaves[0].size }) {
		if c.lost = int64(n)*s.leaves[0].size != s.size; c.lost { // a union, or padded
			return location{kind: unclear}
		}
		if where, ok := c.inRegisters(s.leaves); ok {
			return where
		}
		c.floats = 0
		return c.stackSlot(s)
	}
	if s.size > largestInRegisters {
		if where, ok := c.inRegisters([]leaf{{size: 8}}); ok {
			return location{kind: behindPointer, parts: where.parts}
		}
		c.onStack(8, 8)
		return location{kind: unclear}
	}
	if s.align == 16 && len(c.integers)%2 == 1 {
		c.integers = c.integers[1:]
	}
	words := []leaf{{size: min(8, s.size)}}
	if s.size > 8 {
		words = append(words, leaf{at: 8, size: s.size - 8})
	}
	if where, ok := c.inRegisters(words); ok {
		return where
	}
	c.integers = nil
	return c.stackSlot(s)
}
