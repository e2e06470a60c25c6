package flow

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// A resolverPath is one way through the code that picks an IFUNC's variant. A register is 0 unless it holds a known address.
type resolverPath struct {
	address   uint64
	registers [32]uint64
}

// mostResolverSteps is far more than the C library's resolvers take.
const mostResolverSteps = 100_000

var errHiddenVariants = errors.New("its resolver may return code that it does not name, such as the vDSO's")

// Variants returns every function that an IFUNC may stand for. It follows each path through
// the resolver, and fails unless all of them return a function of this file.
func (f *File) Variants(ifunc elfsym.Function) ([]elfsym.Function, error) {
	found, seen := map[uint64]bool{}, map[resolverPath]bool{}
	for pending := []resolverPath{{address: ifunc.Address}}; len(pending) > 0; {
		path := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; seen[path] {
			continue
		}
		seen[path] = true
		code, err := f.codeFrom(path.address)
		i, ok := f.machine.decode(code, path.address)
		if err != nil || !ok || len(seen) > mostResolverSteps {
			return nil, fmt.Errorf("its resolver cannot be followed at %#x", path.address)
		}
		switch i.kind {
		case returns:
			found[path.registers[wordIndex(f.machine.result())]] = true
		case jumps:
			pending = append(pending, resolverPath{i.target, path.registers})
			if i.fallsThrough() {
				pending = append(pending, resolverPath{i.next(), path.registers})
			}
		case goesOn, pads, calls:
			e := f.machine.effect(code, path.address)
			path.address = i.next()
			pending = append(pending, f.apply(e, path)...)
		case stops:
		default:
			return nil, errHiddenVariants
		}
	}
	var variants []elfsym.Function
	for _, address := range slices.Sorted(maps.Keys(found)) {
		variant, ok := f.functionAt(address)
		if !ok {
			return nil, errHiddenVariants
		}
		variants = append(variants, variant)
	}
	if len(variants) == 0 {
		return nil, errHiddenVariants
	}
	return variants, nil
}

func wordIndex(word assemble.Words) int { return bits.TrailingZeros64(uint64(word)) }

// apply returns what a path may be after an instruction.
func (f *File) apply(e effect, path resolverPath) (after []resolverPath) {
	before := path.registers
	for i := range path.registers {
		if e.changes&(1<<i) != 0 {
			path.registers[i] = 0
		}
	}
	if e.copies == nil || wordIndex(e.changes) >= len(before) {
		return []resolverPath{path}
	}
	var values []uint64
	for _, source := range e.copies.from {
		if i := wordIndex(source); i < len(before) && before[i] != 0 {
			values = append(values, before[i]+e.copies.plus)
		} else {
			values = append(values, 0)
		}
	}
	if len(e.copies.from) == 0 {
		values = append(values, e.copies.plus)
	}
	for _, value := range values {
		if e.copies.indirect {
			value = f.addressIn(f.imports.slots[value])
		}
		path.registers[wordIndex(e.changes)] = value
		after = append(after, path)
	}
	return after
}

// addressIn returns the address in this file that a slot of the global offset table holds, or 0.
func (f *File) addressIn(s slot) uint64 {
	for _, function := range f.Named(s.symbol) {
		if function.Global && !function.Indirect {
			return function.Address
		}
	}
	return s.address
}

// functionAt returns the function that starts at an address. In a stripped file it has no name.
func (f *File) functionAt(address uint64) (elfsym.Function, bool) {
	if symbol, ok := f.symbolAt(address); ok {
		return symbol, symbol.Address == address && !symbol.Indirect
	}
	span, _ := f.spanAt(address)
	offset, ok := f.OffsetOf(address)
	return elfsym.Function{Address: address, Offset: offset, Size: span.Size}, ok && address != 0 && span.Start == address && !f.imports.isStub(address)
}

// codeFrom returns the code from an address, enough for one instruction.
func (f *File) codeFrom(address uint64) ([]byte, error) {
	const pageSize = 4096
	page := address &^ (pageSize - 1)
	if _, ok := f.OffsetOf(page); !ok { // the code starts within this page
		return f.CodeAt(address, longestInstruction)
	}
	if f.pages[page] == nil {
		code, err := f.CodeAt(page, pageSize+longestInstruction)
		if err != nil {
			return nil, err
		}
		f.pages[page] = code
	}
	return f.pages[page][min(address-page, uint64(len(f.pages[page]))):], nil
}
