package reader

import (
	"bytes"
	"cmp"

	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// legalise changes what other languages have, and C and the kernel do not.
// It follows deduplication, so that no two types merge because of it.
func (m *merger) legalise() {
	if !m.foreign && !m.hasOddNames() {
		return
	}
	for _, name := range m.draft.CutLoops() {
		m.omitted.add(recursiveTypes, m.draft.Strings.At(name))
	}
	types := &m.draft.Types
	var out flat.Records
	out.Reset(types.Len(), len(types.Words))
	identifiers := map[uint32]uint32{}
	identifier := func(offset uint32) uint32 {
		if identifiers[offset] == 0 {
			identifiers[offset] = m.identifier(offset)
		}
		return identifiers[offset]
	}
	for i := range uint32(types.Len()) {
		rec := types.At(i)
		switch kind := rec.Kind(); {
		case kind.Composite():
			rec = m.completeMembers(rec)
		case kind == flat.Array:
			// An array of what has no size is as unknown as one element.
			if declaration := m.declarationBehind(rec[3]); declaration != nil {
				rec = declaration
			}
		}
		switch added := out.Add(rec...); rec.Kind() {
		case flat.Int, flat.Float, flat.DeclTag, flat.TypeTag, flat.Datasec:
		default:
			added.Rename(identifier)
		}
	}
	m.draft.Replace(out)
}

// hasOddNames finds what C allows in a name and the kernel does not: a dollar sign, UTF-8,
// or whatever an assembler label holds.
func (m *merger) hasOddNames() bool {
	var odd [256]byte
	for c := 1; c < len(odd); c++ {
		if name := string([]byte{'_', byte(c)}); c != ' ' && cdecl.BTFName(name) != name {
			odd[c] = 1
		}
	}
	var found byte
	for _, c := range m.draft.Strings.Bytes()[:m.namesEnd] {
		found |= odd[c]
	}
	return found != 0
}

// declarationBehind returns the declaration that a type is, holds or renames, if any.
func (m *merger) declarationBehind(id uint32) flat.Record {
	for hops := 0; id != 0 && hops < maxChain; hops++ {
		switch rec := m.draft.Types.At(id - 1); {
		case rec.Kind() == flat.Fwd:
			return rec
		case rec.Kind() == flat.Array:
			id = rec[3]
		case rec.Kind().Alias():
			id = rec[2]
		default:
			return nil
		}
	}
	return nil
}

// completeMembers drops the members whose type is only declared. C++ compilers
// describe a class only in the unit that has its virtual functions.
func (m *merger) completeMembers(rec flat.Record) flat.Record {
	kept := append(m.scratch[:0], rec[:3]...)
	for at := 3; at < len(rec); at += 3 {
		declaration := m.declarationBehind(rec[at+1])
		if declaration == nil {
			kept = append(kept, rec[at:at+3]...)
			continue
		}
		name := rec[at]
		if name == 0 {
			name = declaration[0]
		}
		m.omitted.add(incompleteMembers, bytes.Join([][]byte{m.draft.Strings.At(rec[0]), m.draft.Strings.At(name)}, []byte(".")))
		kept[1]--
	}
	m.scratch = kept
	return kept
}

// identifier drops a name's scope, and puts _ for each byte that the kernel refuses.
func (m *merger) identifier(offset uint32) uint32 {
	scoped := m.draft.Strings.At(offset)
	name := scoped[bytes.LastIndexByte(scoped, scopeMark)+1:]
	legal := []byte(cmp.Or(cdecl.BTFName(string(name)), "_"))
	if !bytes.Equal(legal, name) {
		m.omitted.add(renamed, name)
	}
	return m.draft.Strings.AddBytes(legal)
}
