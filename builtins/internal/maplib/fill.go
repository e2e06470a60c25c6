package maplib

import (
	"fmt"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/slots"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

func (v *mapValue) fill(call *api.Call) (starlark.Value, error) {
	var which, value starlark.Value
	if err := call.Unpack(&which, &value); err != nil {
		return nil, err
	}
	if !v.m.Indexed() {
		return nil, fmt.Errorf("only arrays have slots, and this is a %s map; use update", bpfmap.KindName(v.m.Type()))
	}
	set, err := v.slotSet(which, 0)
	if err != nil {
		return nil, err
	}
	if v.m.Type() == ebpf.PerfEventArray { // each slot takes the event of its own CPU
		var pairs starlark.Tuple
		for slot := range set.Slots() {
			pairs = append(pairs, starlark.Tuple{starlark.MakeUint(uint(slot)), value})
		}
		return starlark.MakeInt(len(pairs)), v.write(call.Context(), pairs)
	}
	_, data, err := v.encodeEntry(starlark.MakeInt(0), value)
	if err == nil {
		if v.holds != nil { // the value is a program or a map
			v.Hold(AnySlot, value)
		}
		err = v.m.Fill(call.Context(), set, data)
	}
	if err != nil {
		return nil, err
	}
	return starlark.MakeUint64(set.Len()), nil
}

// slotSet checks slots against the array, and keeps a range as a range.
func (v *mapValue) slotSet(which starlark.Value, depth int) (slots.Set, error) {
	const deepest = 16
	switch which := which.(type) {
	case starlark.String:
		return slots.Parse(string(which), v.m.MaxEntries())
	case starlark.Int:
		slot, _ := which.Uint64()
		return slots.Set{{First: uint32(slot), Last: uint32(slot), Step: 1}}, v.checkSlot(which)
	case *starlark.List, starlark.Tuple, *starlark.Set:
		if depth == deepest {
			return nil, fmt.Errorf("the lists of slots are nested more than %d deep", deepest)
		}
		var set slots.Set
		for element := range starlark.Elements(which.(starlark.Iterable)) {
			part, err := v.slotSet(element, depth+1)
			if err != nil {
				return nil, err
			}
			set = append(set, part...)
		}
		return set, nil
	case starlark.Indexable:
		if which.Type() == "range" {
			return v.slotRange(which)
		}
	}
	return nil, fmt.Errorf(`got %s for slots, want a string such as "1,10-20", an int, a range or a list of these`, which.Type())
}

func (v *mapValue) slotRange(r starlark.Indexable) (slots.Set, error) {
	if r.Len() <= 0 {
		return nil, nil
	}
	first, _ := r.Index(0).(starlark.Int).Int64()
	last, _ := r.Index(r.Len() - 1).(starlark.Int).Int64()
	first, last = min(first, last), max(first, last)
	span, err := slots.Span(first, last, max(1, (last-first)/max(1, int64(r.Len()-1))), v.m.MaxEntries())
	return slots.Set{span}, err
}
