package flow

import (
	"fmt"
	"slices"
)

// A decoder tells a body's instructions from data among them. A breakpoint in data, or inside
// an instruction, would change what the program computes.
type decoder struct {
	*body
	code    []byte
	found   map[uint64]instruction
	covered []bool
	// reads and names are the addresses in the body that its instructions load from and compute.
	reads, names []uint64
	// hidden says that some code is reached in ways that its jumps do not show.
	hidden bool
}

func (d *decoder) decodeAll() error {
	symbol, _ := d.file.symbolAt(d.Start)
	d.hidden = symbol.OnGoroutine() || d.file.hasHandlers(d.Start) || d.file.isCold(d.Start)
	if err := d.trace(d.Start); err != nil {
		return err
	}
	if _, sized := d.file.spanAt(d.Start); !sized && d.hidden {
		return fmt.Errorf("the function at %#x has no size, so the code that its computed jump leads to is not known", d.Start)
	} else if !sized {
		return nil
	}
	for at := 0; at < len(d.code); at++ {
		if d.covered[at] {
			continue
		}
		size := slices.Index(d.covered[at:], true)
		if size < 0 {
			size = len(d.code) - at
		}
		if err := d.fill(Span{d.Start + uint64(at), uint64(size)}); err != nil {
			return err
		}
		at += size
	}
	return nil
}

// trace decodes what can be reached from address by direct jumps.
func (d *decoder) trace(address uint64) error {
	for pending := []uint64{address}; len(pending) > 0; {
		address, pending = pending[len(pending)-1], pending[:len(pending)-1]
		if _, done := d.found[address]; done || !d.holds(address) || d.found[address-1].locked {
			continue
		}
		i, ok := d.file.machine.decode(d.code[address-d.Start:], address)
		if !ok {
			return fmt.Errorf("the instruction at %#x cannot be decoded", address)
		}
		if err := d.accept(i); err != nil {
			return err
		}
		if i.kind == jumps {
			pending = append(pending, i.target)
		}
		if i.fallsThrough() {
			pending = append(pending, i.next())
		}
	}
	return nil
}

func (d *decoder) accept(i instruction) error {
	bytes := d.covered[i.address-d.Start:][:i.size]
	if _, unlocked := d.found[i.address+1]; slices.Contains(bytes, true) && (!i.locked || !unlocked) {
		return fmt.Errorf("a jump leads into the middle of an instruction near %#x", i.address)
	}
	for at := range bytes {
		bytes[at] = true
	}
	d.found[i.address] = i
	d.hidden = d.hidden || i.kind == jumpsComputed && i.slot == 0 || i.kind == jumpsByTable
	if d.holds(i.reads) {
		d.reads = append(d.reads, i.reads)
	}
	if d.holds(i.names) {
		d.names = append(d.names, i.names)
	}
	return nil
}

// fill decodes a gap that no direct jump reaches: padding, a switch's cases, exception handlers or data.
func (d *decoder) fill(gap Span) error {
	var run []instruction
	for address := gap.Start; gap.holds(address) && !slices.Contains(d.reads, address); {
		i, ok := d.file.machine.decode(d.code[address-d.Start:gap.end()-d.Start], address)
		if !ok && d.hidden && !slices.ContainsFunc(d.reads, gap.holds) {
			return fmt.Errorf("the bytes at %#x cannot be told from code", address)
		} else if !ok {
			return nil
		}
		run, address = append(run, i), i.next()
	}
	if !d.hidden && slices.ContainsFunc(d.names, gap.holds) {
		if slices.ContainsFunc(run, func(i instruction) bool { return i.kind >= returns }) {
			return fmt.Errorf("the bytes at %#x may be code or data", gap.Start)
		}
		return nil
	}
	for _, i := range run {
		if err := d.accept(i); err != nil {
			return err
		}
	}
	return nil
}

// hidesEpilogues detects the tables of clang before 15 on arm64. Without a return to go by, it assumes the worst there.
func (d *decoder) hidesEpilogues() bool {
	_, hides := d.file.machine.(arm64)
	for _, i := range d.found {
		if i.kind == returns {
			if hides = d.file.hasFrame(i.address); hides {
				break
			}
		}
	}
	return hides
}
