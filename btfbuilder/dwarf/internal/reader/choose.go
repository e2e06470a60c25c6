package reader

import (
	"bytes"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// chooseFunctions gives each function name one definition, once every job is matched.
func (m *merger) chooseFunctions() {
	for i := range m.symbols.functions {
		sym := &m.symbols.functions[i]
		if !sym.first {
			continue
		}
		switch fn, unfit := m.amongNamesakes(int32(i + 1)); {
		case unfit != 0:
			m.omitted.add(unfit, m.draft.Strings.At(sym.name))
		case fn != nil:
			sym.alias, fn.symbols = fn.symbols, int32(i+1)
		case sym.local && sym.sized:
			if name := m.draft.Strings.At(sym.name); bytes.IndexByte(name, '.') < 0 {
				m.omitted.add(undescribedFunctions, name)
			}
		}
	}
}

// amongNamesakes picks among the functions of one name, or says why none may be offered.
// The kernel takes the name to mean the lowest address, but a probe could meet any of them.
func (m *merger) amongNamesakes(first int32) (kept *object, unfit reason) {
	all := m.symbols.functions
	var strongest claim
	for index := first; index != 0; index = all[index-1].namesake {
		strongest = max(strongest, all[index-1].claim)
	}
	var keptAt uint64
	conflict := false
	for index := first; index != 0; index = all[index-1].namesake {
		sym := &all[index-1]
		if sym.claim != strongest && (sym.claim != claimOfStatic || strongest != claimOfGlobal) {
			continue
		}
		fn := m.symbols.definitionOf(sym, first)
		if fn != nil && fn.unfit.misleads() {
			return nil, fn.unfit
		}
		if sym.clone > renamedClone {
			if fn == nil || !fn.inPlace || sym.clone&partial != 0 && fn.unfit == 0 && m.prototype(fn)[2] != 0 {
				return nil, changedClones
			}
			all[first-1].dropResult = all[first-1].dropResult || sym.clone&reduced != 0
		}
		if fn == nil {
			continue
		}
		conflict = conflict || kept != nil && kept.unfit == 0 && fn.unfit == 0 && !m.sameTypes(fn, kept)
		if kept == nil || sym.address < keptAt {
			kept, keptAt = fn, sym.address
		}
	}
	if kept == nil {
		return nil, 0
	}
	if name := all[first-1].name; conflict {
		// A kernel's build fails without a function that it lists.
		if m.in.features.ConsistentFunctions && !m.symbols.listed[name] {
			return nil, conflictingFunctions
		}
		m.omitted.add(namesakeFunctions, m.draft.Strings.At(name))
	}
	return kept, kept.unfit
}

func (m *merger) prototype(fn *object) flat.Record { return m.shapes.At(fn.shape)[1:] }

// sameTypes compares two prototypes, but not their parameters' names.
func (m *merger) sameTypes(a, b *object) bool {
	x, y := m.prototype(a), m.prototype(b)
	same := len(x) == len(y)
	for at, to, step := x.Refs(); at < to && same; at += step {
		same = x[at] == y[at]
	}
	return same
}

func (m *merger) emitFunction(j *job, fn *object) {
	for index := fn.symbols; index != 0; index = m.symbols.functions[index-1].alias {
		sym := &m.symbols.functions[index-1]
		prototype := m.typeID[fn.shape]
		if m.changesPrototype(sym) {
			prototype = m.emitChangedPrototype(sym, fn)
		}
		// A kernel's functions are all "static" in BTF: "global" means more to the verifier.
		id := m.emitTagged(j, fn, sym.name, flat.Info(flat.Func, 0), prototype)
		if flags, ok := m.symbols.kfuncs[sym.name]; ok && !m.in.features.NoKfuncTags {
			m.emitTag(id, m.draft.Strings.Add("bpf_kfunc"), -1)
			if flags&kfuncFastCall != 0 {
				m.emitTag(id, m.draft.Strings.Add("bpf_fastcall"), -1)
			}
		}
	}
}

func (m *merger) arenaFlags(sym *functionSymbol) uint32 {
	if !m.in.features.ArenaAttributes {
		return 0
	}
	return m.symbols.kfuncs[sym.name] & kfuncArena
}

func (m *merger) changesPrototype(sym *functionSymbol) bool {
	return sym.dropResult || m.arenaFlags(sym) != 0
}

func (m *merger) emitChangedPrototype(sym *functionSymbol, fn *object) uint32 {
	types, rec := &m.draft.Types, slices.Clone(m.prototype(fn))
	if rec.Retarget(m.typeID); sym.dropResult {
		rec[2] = 0
	}
	for at, flag := 2, uint32(kfuncArenaResult); at < len(rec) && flag&kfuncArena != 0; at, flag = at+2, flag<<1 {
		if m.arenaFlags(sym)&flag == 0 || rec[at] == 0 {
			continue
		}
		if pointer := types.At(rec[at] - 1); pointer.Kind() == flat.Pointer {
			types.Add(m.draft.Strings.Add("address_space(1)"), flat.Info(flat.TypeTag, 0)|flat.Flag, pointer[2])
			types.Add(0, flat.Info(flat.Pointer, 0), uint32(types.Len()))
			rec[at] = uint32(types.Len())
		}
	}
	types.Add(rec...)
	return uint32(types.Len())
}

// emitTagged adds an object's record and its tags, and returns its ID.
func (m *merger) emitTagged(j *job, o *object, record ...uint32) uint32 {
	m.draft.Types.Add(record...)
	id := uint32(m.draft.Types.Len())
	if o.tags != 0 {
		for _, t := range j.tags[o.tags-1] {
			m.emitTag(id, t.value, t.index)
		}
	}
	return id
}

func (m *merger) emitTag(target, value uint32, index int) {
	m.draft.Types.Add(value, flat.Info(flat.DeclTag, 0), target, uint32(index))
}
