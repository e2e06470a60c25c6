package signature

import (
	"debug/dwarf"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// A unit is what one run of a compiler made, with its root entry.
type unit struct {
	objfile.Entry
	producer  string
	functions map[uint64][]objfile.Entry // by the address of their entry
	// views says that gcc kept the places which hold for no instruction.
	views bool
	// listsCalls is LLVM's promise to describe every call, which it makes only of optimised code.
	listsCalls bool
	// inSlots and elsewhere count the variables that have one place in a frame, and those that move.
	inSlots, elsewhere int
}

// unitOf lists a unit's functions on first use.
func (f *File) unitOf(holder *objfile.Unit) *unit {
	if u := f.units[holder]; u != nil {
		return u
	}
	u := &unit{Entry: holder.Root(), functions: map[uint64][]objfile.Entry{}}
	u.producer, _ = u.Val(dwarf.AttrProducer).(string)
	for e := range holder.Entries() {
		switch e.Tag {
		case dwarf.TagSubprogram:
			// Compilers list the hot part of a divided function first.
			if ranges := e.Ranges(); len(ranges) > 0 {
				u.functions[ranges[0][0]] = append(u.functions[ranges[0][0]], e)
			}
			u.listsCalls = u.listsCalls || e.Has(dwarf.AttrCallAllCalls) || e.Has(attrGNUAllCallSites)
		case dwarf.TagFormalParameter, dwarf.TagVariable:
			u.views = u.views || e.Has(attrGNULocviews)
			u.countPlace(e)
		}
	}
	f.units[holder] = u
	return u
}

const attrGNUAllCallSites dwarf.Attr = 0x2117

func (u *unit) countPlace(variable objfile.Entry) {
	switch place := variable.Val(dwarf.AttrLocation).(type) {
	case int64:
		u.elsewhere++
	case []byte:
		if len(place) > 0 && place[0] == opFbreg {
			u.inSlots++
		} else if len(place) > 0 && place[0] >= opReg0 && place[0] < opBreg0 {
			u.elsewhere++
		}
	}
}

func (u *unit) byGCC() bool { return strings.HasPrefix(u.producer, "GNU ") }
func (u *unit) byGo() bool  { return strings.HasPrefix(u.producer, "Go ") }

func (u *unit) isAssembly() bool {
	const assembly = 0x8001
	return u.Val(dwarf.AttrLanguage) == int64(assembly)
}

// optimised goes by the compiler's options, or else by where most variables are.
func (u *unit) optimised() bool {
	switch {
	case u.byGCC() && strings.Contains(u.producer, " -g"): // it lists its options
		last := strings.LastIndex(u.producer, " -O")
		return last >= 0 && !strings.HasPrefix(u.producer[last:], " -O0")
	case u.byGo():
		return !strings.Contains(u.producer, " -N")
	}
	return u.listsCalls && !u.byGCC() || u.elsewhere > u.inSlots
}
