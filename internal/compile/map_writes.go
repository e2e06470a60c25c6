package compile

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// The words of an LRU map's ledger, and the errors of a map's helpers.
const (
	keysAdded, keysRemoved = 0, 8

	noEntry, entryExists = -2, -17
)

// lentMap is a map that a probe passes to a helper by itself.
type lentMap struct{ Map }

func (m lentMap) Handle() (*ebpf.Map, error) { return m.Lend() }

// countKey adds one to a word of an LRU map's ledger, from which its evictions are known.
func (g *generator) countKey(m Map, word int64) {
	ledger, err := m.Ledger()
	g.check(err)
	slot := newBuffer(4)
	g.Store(slot, 4, ir.Imm(0))
	words := g.CallPointer(asm.FnMapLookupElem, ir.MapRef(ledger), slot)
	g.Unless(words, asm.JEq, ir.Imm(0), func() { g.increment(words.Plus(word)) })
}

func (g *generator) mapCall(helper asm.BuiltinFunc, args ...ir.Operand) (status ir.Operand) {
	return g.extract(g.Call(helper, args...), 0, mapStatus.bits, true)
}

// insert adds a key unless it is there, and gives the helper's status.
func (g *generator) insert(m, key, value ir.Operand) ir.Operand {
	status := g.mapCall(asm.FnMapUpdateElem, m, key, value, ir.Imm(int64(ebpf.UpdateNoExist)))
	if plain, ok := m.Map.(*mapValue); ok && plain.Evicts() {
		g.Unless(status, asm.JNE, ir.Imm(0), func() { g.countKey(plain.Map, keysAdded) })
	}
	return status
}

// update writes an entry, and counts a fault if it cannot.
func (g *generator) update(m *mapValue, key, value ir.Operand) {
	if !m.Evicts() {
		g.expect(g.mapCall(asm.FnMapUpdateElem, ir.MapRef(m), key, value, ir.Imm(0)), asm.JEq, ir.Imm(0), m.noRoom())
		return
	}
	// Only a write that insists on one or the other tells whether the key is new.
	// Another CPU may add or remove the key between two of them.
	const tries = 4
	var failed, done ir.Label
	for range tries {
		status := g.insert(ir.MapRef(m), key, value)
		g.Branch(status, asm.JEq, ir.Imm(0), &done)
		g.Branch(status, asm.JNE, ir.Imm(entryExists), &failed)
		status = g.mapCall(asm.FnMapUpdateElem, ir.MapRef(m), key, value, ir.Imm(int64(ebpf.UpdateExist)))
		g.Branch(status, asm.JEq, ir.Imm(0), &done)
		g.Branch(status, asm.JNE, ir.Imm(noEntry), &failed)
	}
	g.Place(&failed)
	g.increment(g.counter(m.noRoom()))
	g.Place(&done)
}

// remove deletes a key, and gives the helper's status. An LRU map's key is counted
// first, so that a reader never takes its absence for an eviction.
func (g *generator) remove(m *mapValue, key ir.Operand) ir.Operand {
	if !m.Evicts() {
		return g.mapCall(asm.FnMapDeleteElem, ir.MapRef(m), key)
	}
	g.countKey(m.Map, keysRemoved)
	status := g.mapCall(asm.FnMapDeleteElem, ir.MapRef(m), key)
	g.Unless(status, asm.JEq, ir.Imm(0), func() { g.countKey(m.Map, keysAdded) })
	return status
}
