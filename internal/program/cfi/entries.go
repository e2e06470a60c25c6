package cfi

import (
	"math"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// section is .eh_frame or .debug_frame: a list of CIEs, which hold what functions
// have in common, and FDEs, which describe one function each.
type section struct {
	*builder
	name    string
	data    []byte
	address uint64
	isEH    bool
	common  map[uint64]*cie
}

type cie struct {
	codeUnit, returnColumn uint64
	dataUnit               int64
	encoding               uint8
	hasData, isSignal      bool
	initial                state
}

func (b *builder) addEHFrame() {
	address, _, _ := b.file.Extent(".eh_frame")
	(&section{builder: b, name: ".eh_frame", data: objfile.Must(b.file.Contents(".eh_frame")), address: address, isEH: true}).addAll()
}

func (b *builder) addDebugFrame() {
	if b.hasGo || b.file.Section(".debug_frame") == nil { // Go's repeats its own table
		return
	}
	data := objfile.Must(objfile.Must(b.file.DWARFSection(".debug_frame")).Bytes())
	(&section{builder: b, name: ".debug_frame", data: data}).addAll()
}

func (s *section) addAll() {
	const bytesForEachRow = 6 // as is usual
	s.rows = slices.Grow(s.rows, len(s.data)/bytesForEachRow)
	s.common = map[uint64]*cie{}
	for offset := 0; offset+4 <= len(s.data); {
		c, parent, isFDE := s.entry(uint64(offset))
		offset = len(c.Data)
		if isFDE {
			s.addFunction(&c, s.cieAt(parent))
		}
	}
}

// entry reads the head of an entry, and returns a cursor that ends where the entry does.
func (s *section) entry(offset uint64) (c objfile.Cursor, parent uint64, isFDE bool) {
	c = objfile.Cursor{Data: s.data, Section: s.name}
	c.Seek(offset)
	length, size := c.InitialLength()
	start := c.Pos
	c.Take(length)
	c.Data, c.Pos = c.Data[:c.Pos], start
	switch {
	case length == 0:
		return c, 0, false
	case s.isEH:
		back := c.Fixed(4)
		return c, uint64(start) - back, back != 0
	}
	parent = c.Fixed(size)
	return c, parent, parent != math.MaxUint64>>(64-8*size)
}

func (s *section) cieAt(offset uint64) *cie {
	if known := s.common[offset]; known != nil {
		return known
	}
	c, _, isFDE := s.entry(offset)
	if isFDE {
		c.Failf("an FDE stands where a CIE should")
	}
	version := c.Fixed(1)
	var augmentation []byte
	for letter := c.Fixed(1); letter != 0; letter = c.Fixed(1) {
		augmentation = append(augmentation, byte(letter))
	}
	if version >= 4 {
		c.Take(2) // the sizes of an address and a segment
	}
	common := &cie{codeUnit: c.ULEB(), dataUnit: c.SLEB()}
	if version == 1 {
		common.returnColumn = c.Fixed(1)
	} else {
		common.returnColumn = c.ULEB()
	}
	var letters string
	if letters, common.hasData = strings.CutPrefix(string(augmentation), "z"); common.hasData {
		size := c.ULEB()
		end := uint64(c.Pos) + size
		for _, letter := range letters {
			switch letter {
			case 'R':
				common.encoding = uint8(c.Fixed(1))
			case 'P': // the personality routine
				s.pointer(&c, uint8(c.Fixed(1)))
			case 'L':
				c.Take(1)
			case 'S':
				common.isSignal = true
			}
		}
		c.Seek(end)
	}
	setup := interpreter{section: s, cie: common, state: state{Rule: s.AtEntry(Call, 0)}}
	setup.run(&c)
	common.initial, s.common[offset] = setup.state, common
	return common
}

// pointer reads an address in one of the encodings DW_EH_PE_*.
func (s *section) pointer(c *objfile.Cursor, encoding uint8) uint64 {
	const relativeMask, relativeToItself = 0x70, 0x10
	var base uint64
	if encoding&relativeMask == relativeToItself {
		base = s.address + uint64(c.Pos)
	}
	switch encoding & 0xf {
	case 0x0, 0x4, 0xc:
		return base + c.Fixed(8)
	case 0x1:
		return base + c.ULEB()
	case 0x2:
		return base + c.Fixed(2)
	case 0x3:
		return base + c.Fixed(4)
	case 0x9:
		return base + uint64(c.SLEB())
	case 0xa:
		return base + uint64(int16(c.Fixed(2)))
	case 0xb:
		return base + uint64(int32(c.Fixed(4)))
	}
	c.Failf("a pointer has the unknown encoding %#x", encoding)
	return 0
}

func (s *section) addFunction(c *objfile.Cursor, common *cie) {
	start := s.pointer(c, common.encoding)
	end := start + s.pointer(c, common.encoding&0xf)
	if common.hasData {
		c.Take(c.ULEB())
	}
	if s.segment(start, end) == nil { // the linker dropped the code
		return
	}
	s.begin(start, end)
	if common.isSignal {
		s.add(start, Rule{Kind: Signal})
		s.signalEnds = append(s.signalEnds, end)
		return
	}
	body := interpreter{section: s, cie: common, state: common.initial, address: start, end: end}
	body.run(c)
	if last := body.advance(end); s.Machine == AMD64 && last == s.AtEntry(Call, 0) && s.isClone(start, end) {
		s.begin(end, end+cloneTailSize)
		s.add(end, s.AtEntry(Call, 0))
		s.add(end+2, s.AtEntry(Clone, 0))
	}
}

// cloneTailSize is that of syscall, test, jl, jz and ret.
const cloneTailSize = 10

// isClone recognises glibc's clone and clone3, whose information stops just short of
// the system call, because two threads return from it.
func (s *section) isClone(start, end uint64) bool {
	const shortest, longest = 16, 80
	return shortest <= end-start && end-start <= longest && s.codeIs(end, "\x0f\x05\x48\x85\xc0")
}
