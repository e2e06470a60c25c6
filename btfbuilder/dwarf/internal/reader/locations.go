package reader

import (
	"debug/dwarf"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// listPrefix is how much of a range or location list is read. What holds at a
// function's entry comes first.
const listPrefix = 256

// listAt returns the range or location list that an attribute names.
func (w *worker) listAt(e *entry, s slot, isLocation bool) objfile.List {
	u, offset, indexed := e.unit, e.value[s], e.class[s] == classListIndex
	kind, base := u.bases.List(u.format.version, isLocation, indexed)
	if indexed {
		offset = w.tableEntry(u, kind, base, offset, u.format.offsetSize)
	}
	return u.header.NewList(w.window(u, kind, base+offset, listPrefix), isLocation, u.bases.LowPC)
}

// firstRange returns where the first range of a list starts.
func (w *worker) firstRange(u *unit, list *objfile.List) (start uint64, ok bool) {
	found, start, _ := list.Next(func(index uint64) uint64 { return w.indexedAddress(u, index) })
	return start, found == objfile.ListRange
}

// entryAddress returns where a function starts, or 0. Compilers list the hot
// part of a divided function first.
func (w *worker) entryAddress(e *entry) uint64 {
	if e.present(slotLowPC) || !e.present(slotRanges) {
		return w.address(e, slotLowPC)
	}
	list := w.listAt(e, slotRanges, false)
	if start, ok := w.firstRange(e.unit, &list); ok {
		return start
	}
	return 0
}

// place is where DWARF says that a parameter is when its function starts.
type place struct {
	kind     placeKind
	register uint64
}

type placeKind uint8

const (
	nowhere            placeKind = iota // it is optimised away, or a constant
	later                               // it has a place only further on
	somewhere                           // in memory, or in pieces
	registerAtEntry                     // by the first entry of a location list
	registerThroughout                  // by a single location
)

// afterPadding returns where LLVM starts the places of a function's parameters,
// which is after the call or the no-ops that a kernel has it add for tracing.
func (w *worker) afterPadding(fn *entry, address uint64) uint64 {
	const mostPadding = 16
	padding, seen := uint64(mostPadding+1), 0
	w.eachChild(fn, func() bool { return seen == len(w.parameters) }, func(child *entry, _ int) {
		if child.tag != dwarf.TagFormalParameter {
			return
		}
		if seen++; child.class[slotValue] != classAbsent && child.class[slotValue] != classBlock {
			list := w.listAt(child, slotValue, true)
			if start, ok := w.firstRange(child.unit, &list); ok {
				padding = min(padding, start-address)
			}
		}
	})
	if padding > mostPadding {
		return address
	}
	return address + padding
}

func (w *worker) placeAt(e *entry, address uint64) place {
	switch e.class[slotValue] {
	case classAbsent:
		return place{}
	case classBlock:
		return placeOf(e.bytes(slotValue), registerThroughout)
	}
	list := w.listAt(e, slotValue, true)
	if start, ok := w.firstRange(e.unit, &list); !ok || start != address {
		return place{kind: later}
	}
	return placeOf(list.Take(min(list.ExpressionLength(), 2)), registerAtEntry)
}

// placeOf needs only the first two bytes of an expression.
func placeOf(expression []byte, ifRegister placeKind) place {
	if len(expression) == 0 {
		return place{}
	}
	switch op := expression[0]; {
	case op >= opReg0 && op <= opReg31 && len(expression) == 1:
		return place{ifRegister, uint64(op - opReg0)}
	case op >= opConst1u && op <= opConsts || op >= opLit0 && op < opReg0:
		return place{}
	}
	return place{kind: somewhere}
}
