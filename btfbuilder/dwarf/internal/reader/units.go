package reader

import (
	"bytes"
	"debug/elf"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// maxSpan bounds whatever is addressed by 31 bits: the strings, and the units
// that are read together.
const maxSpan = 1<<31 - 2

// input is one program's DWARF. Workers share it and only read it.
type input struct {
	dwarf  *objfile.DWARF
	file   *objfile.File
	units  []unitHeader
	mapped *objfile.Mapping // the first unit's section, or nil
	size   uint64           // of all units
	// str is the .debug_str of each file in turn. That of the file which dwz shares starts at sharedStr.
	str       []byte
	sharedStr uint64
	shares    bool
	variables struct{ start, size uint64 } // the addresses of those that are wanted
	features  Features
	typesOnly bool
	// repeatsNames says that each unit has its own copy of a name, as ld -r leaves them.
	repeatsNames bool

	// budget is how many more bytes may be read a second time. Damage could
	// otherwise make a small file take quadratic time.
	budget atomic.Int64
}

type unitHeader struct {
	*objfile.Unit
	abbrevKey
	str uint64 // where its file's strings start in input.str
}

func newInput(d *objfile.DWARF, only *objfile.Unit, features Features) (in *input, err error) {
	defer objfile.Catch(&err)
	in = &input{dwarf: d, file: d.File, typesOnly: only != nil, features: features}
	units := []*objfile.Unit{only}
	if only == nil {
		units = d.AllUnits()
	}
	in.units = make([]unitHeader, len(units))
	abbrevs, strings := map[*objfile.Section]*[]byte{}, map[*objfile.Section]uint64{}
	var abbrevSize int
	addStrings := func(s *objfile.Section) uint64 {
		if _, added := strings[s]; !added {
			strings[s] = uint64(len(in.str))
			if text := objfile.Must(s.Bytes()); len(in.str) == 0 {
				in.str = slices.Clip(text)
			} else {
				in.str = append(in.str, text...)
			}
		}
		return strings[s]
	}
	for i, u := range units {
		table := u.Section(objfile.DebugAbbrev)
		if abbrevs[table] == nil {
			abbrevs[table] = new(objfile.Must(table.Bytes()))
			abbrevSize += len(*abbrevs[table])
		}
		h := &in.units[i]
		h.Unit, h.str = u, addStrings(u.Section(objfile.DebugStr))
		h.abbrevKey = abbrevKey{abbrevs[table], table.Name, u.AbbrevOffset, format{u.AddressSize, u.OffsetSize, u.Version, d.File.BigEndian(), h.str != 0}}
		in.size += u.Size
	}
	if shared := d.SharedStrings(); shared != nil {
		in.shares, in.sharedStr = true, addStrings(shared)
	}
	if len(in.str) > maxSpan {
		return nil, fmt.Errorf(".debug_str has %d bytes, and only %d are supported", len(in.str), maxSpan)
	}
	if features.GlobalVariables {
		in.variables.size = math.MaxUint64
	} else if !features.NoVariables {
		in.variables.start, in.variables.size, _ = d.File.Extent(perCPUSection)
	}
	in.budget.Store(1<<24 + 100*int64(in.size+uint64(abbrevSize+len(in.str))))
	in.repeatsNames = d.File.Type == elf.ET_REL && len(units) > 4 || len(strings) > 2
	return in, nil
}

func (in *input) isMapped(h *unitHeader) bool { return in.mapped != nil && in.mapped.Of == h.Info }

// expectedShapes is a guess that saves most growing of tables, for one unit or for thousands.
func (in *input) expectedShapes() int { return int(min(in.size/64, 1<<13+in.size/2048)) }

// spend takes n bytes of work out of the budget.
func (in *input) spend(n int, section string, offset uint64) {
	if in.budget.Add(-int64(n)) < 0 {
		objfile.Fail(objfile.Damaged(section, offset, "the same data is referred to implausibly often"))
	}
}

// maxName is as long as a name in BTF may be.
const maxName = 1 << 16

// cString returns the string that data starts with. A huge one is cut short.
func cString(data []byte) (text []byte, ok bool) {
	if n := bytes.IndexByte(data[:min(len(data), maxName)], 0); n >= 0 {
		return data[:n], true
	}
	return data[:min(len(data), maxName)], len(data) >= maxName
}

// locate finds the unit that a reference out of a unit leads to, and the offset in it.
func (in *input) locate(from *unit, c class, value uint64) (index int, offset uint64, ok bool) {
	var ref objfile.Ref
	switch c {
	case classSignature:
		ref = from.header.SignatureRef(value)
	case classSectionRef:
		ref = from.header.SectionRef(value)
	case classSharedRef:
		if in.shares {
			ref = from.header.SharedRef(value)
		}
	}
	u, offset := in.dwarf.Locate(ref)
	if u == nil || u.Index >= len(in.units) || in.units[u.Index].Unit != u {
		return 0, 0, false
	}
	return u.Index, offset, true
}
