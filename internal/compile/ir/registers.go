package ir

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cilium/ebpf/asm"
)

// R0, R4 and R5 are kept free, to hold spilled values and large constants for
// the length of one instruction.
var (
	callerSaved = []asm.Register{asm.R1, asm.R2, asm.R3}
	calleeSaved = []asm.Register{asm.R6, asm.R7, asm.R8, asm.R9}
)

// scratchRegister points to the scratch space in a program that has one.
const scratchRegister = asm.R9

// lifetime is what allocation needs to know of one virtual register.
type lifetime struct {
	reg       Reg
	mentions  int
	conflicts []Reg
	spansCall bool
	// typed says that the verifier must remember what the value is.
	typed bool
	// partner is a register that it is computed from; sharing saves a move.
	partner Reg
}

// lifetimes finds which registers are live at the same time.
func lifetimes(f *function) map[Reg]*lifetime {
	all := map[Reg]*lifetime{}
	for i := range f.code {
		in := &f.code[i]
		in.mentions(func(r Reg) {
			if all[r] == nil {
				all[r] = &lifetime{reg: r}
			}
			all[r].mentions++
		})
		if dst := all[in.dst]; dst != nil {
			dst.typed = dst.typed || in.pointer
			if in.op == opMove || in.op == opALU {
				dst.partner = in.args[0].Reg
				in.reads(func(r Reg) { dst.typed = dst.typed || all[r].typed })
			}
		}
	}

	live := map[Reg]bool{}
	liveAt := map[*Label]map[Reg]bool{}
	for _, in := range slices.Backward(f.code) {
		if in.ends() {
			clear(live)
		}
		if in.op == opLabel {
			liveAt[in.label] = maps.Clone(live)
		} else {
			maps.Copy(live, liveAt[in.label])
		}
		delete(live, in.dst)
		if in.dst != 0 || in.isCall() {
			for r := range live {
				all[r].spansCall = all[r].spansCall || in.isCall()
				if in.dst != 0 {
					all[r].conflicts = append(all[r].conflicts, in.dst)
					all[in.dst].conflicts = append(all[in.dst].conflicts, r)
				}
			}
		}
		in.reads(func(r Reg) { live[r] = true })
	}
	return all
}

// home is where a virtual register lives: a machine register, or the slot
// with this number on the stack or in the scratch space.
type home struct {
	area area
	n    int
}

type area uint8

const (
	inRegister area = iota + 1
	onStack
	inScratch
)

// assignment is the result of register allocation for one function.
type assignment struct {
	homes map[Reg]home
	slots [inScratch + 1]int // how many slots each area needs
}

// allocateRegisters colours the registers, the busiest first, and spills the
// rest. With scratch space, only what the verifier must remember is spilled to
// the stack, which is short.
func allocateRegisters(all map[Reg]*lifetime, scratch bool) assignment {
	saved := calleeSaved
	if scratch {
		saved = saved[:len(saved)-1]
	}
	order := slices.SortedFunc(maps.Values(all), func(a, b *lifetime) int {
		// A short life with many mentions gains most from a register.
		return cmp.Or(cmp.Compare(b.mentions*(len(a.conflicts)+1), a.mentions*(len(b.conflicts)+1)), cmp.Compare(a.reg, b.reg))
	})
	result := assignment{homes: make(map[Reg]home, len(all))}
	for _, life := range order {
		taken := map[home]bool{}
		for _, other := range life.conflicts {
			taken[result.homes[other]] = true
		}
		allowed := saved
		if !life.spansCall {
			allowed = slices.Concat(callerSaved, saved)
		}
		if shared := result.homes[life.partner]; shared.area == inRegister && slices.Contains(allowed, asm.Register(shared.n)) {
			allowed = slices.Concat([]asm.Register{asm.Register(shared.n)}, allowed)
		}
		if i := slices.IndexFunc(allowed, func(r asm.Register) bool { return !taken[home{inRegister, int(r)}] }); i >= 0 {
			result.homes[life.reg] = home{inRegister, int(allowed[i])}
			continue
		}
		spill := home{area: onStack}
		if scratch && !life.typed {
			spill.area = inScratch
		}
		for taken[spill] {
			spill.n++
		}
		result.homes[life.reg] = spill
		result.slots[spill.area] = max(result.slots[spill.area], spill.n+1)
	}
	return result
}
