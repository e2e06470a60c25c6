package assemble

import (
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Program is linked code: every jump and call has its distance. Only maps and
// kfuncs are still symbolic.
type Program struct {
	// Code holds no labels. Begins is set on the first of each function.
	Code []Placed
}

// Placed is an instruction at its final place.
type Placed struct {
	Instruction
	// Slot is its number as the kernel counts: a 64-bit load takes two.
	Slot int
	In   *Func
}

// At returns the instruction that covers a slot.
func (p *Program) At(slot int) (*Placed, bool) {
	i := sort.Search(len(p.Code), func(i int) bool { return p.Code[i].Slot > slot }) - 1
	if i < 0 || slot >= p.Code[i].Slot+p.Code[i].slots() {
		return nil, false
	}
	return &p.Code[i], true
}

// Link lays out main and the functions that it reaches. It changes none of
// them. An error that belongs to a line is a *source.Error.
func Link(main *Func) (*Program, error) {
	var program Program
	starts := map[*Func]int{}
	queue, slot := []*Func{main}, 0
	for next := 0; next < len(queue); next++ {
		fn := queue[next]
		body, err := prepare(fn)
		if err != nil {
			return nil, err
		}
		starts[fn] = slot
		slot = program.place(fn, body, slot)
		for i := range body {
			if callee := body[i].Callee; callee != nil && !slices.Contains(queue, callee) {
				queue = append(queue, callee)
			}
		}
	}
	for i := range program.Code {
		if ins := &program.Code[i]; ins.Callee != nil {
			ins.setDistance(starts[ins.Callee] - ins.Slot - 1)
		}
	}
	return &program, nil
}

// prepare returns a checked copy of the body with no dead code or far jumps.
func prepare(fn *Func) ([]Instruction, error) {
	body := slices.Clone(fn.Body)
	at := fn.At
	for i := range body {
		ins := &body[i]
		if ins.At == (source.Location{}) {
			ins.At = at
		}
		at = ins.At
		ins.Prunable = ins.Prunable || fn.Prune
		if err := ins.Check(); err != nil {
			return nil, blame(at, "%w", err)
		}
	}
	if err := checkLabels(fn, body); err != nil {
		return nil, err
	}
	body, err := prune(fn, body)
	if err != nil {
		return nil, err
	}
	if relayed, changed := relayFarJumps(body); changed {
		return prune(fn, relayed)
	}
	return body, nil
}

// place appends a prepared body that starts at slot, and returns the next slot.
func (p *Program) place(fn *Func, body []Instruction, slot int) int {
	slots, labels := slotsOf(body), labelsOf(body)
	begins := fn.Declaration()
	p.Code = slices.Grow(p.Code, len(body))
	for i, ins := range body {
		if ins.IsLabel() {
			continue
		}
		if ins.IsJump() {
			ins.setDistance(slots[labels[ins.Target]] - slots[i] - 1)
		}
		ins.Begins, begins = begins, nil
		p.Code = append(p.Code, Placed{ins, slot + slots[i], fn})
	}
	return slot + slots[len(body)]
}

// slotsOf gives the slot of each instruction, and then the total.
func slotsOf(body []Instruction) []int {
	slots := make([]int, len(body)+1)
	for i := range body {
		slots[i+1] = slots[i] + body[i].slots()
	}
	return slots
}

// labelsOf gives the index of each label's first definition.
func labelsOf(body []Instruction) map[string]int {
	labels := map[string]int{}
	for i := len(body) - 1; i >= 0; i-- {
		if body[i].IsLabel() {
			labels[body[i].Label] = i
		}
	}
	return labels
}

func checkLabels(fn *Func, body []Instruction) error {
	labels := labelsOf(body)
	for i := range body {
		ins := &body[i]
		if first := labels[ins.Label]; ins.IsLabel() && first != i {
			if body[first].At == ins.At {
				return blame(ins.At, "duplicate label %q in function %s: this line made it twice; give each use of a macro its own labels", ins.Label, fn.Name)
			}
			return blame(ins.At, "duplicate label %q in function %s; the first is at %s", ins.Label, fn.Name, body[first].At)
		}
		if _, ok := labels[ins.Target]; ins.IsJump() && !ok {
			hint := fault.Suggest(ins.Target, slices.Collect(maps.Keys(labels)))
			if hint == "" {
				hint = "; labels are local to a function"
			}
			return blame(ins.At, "unknown label %q in function %s%s", ins.Target, fn.Name, hint)
		}
	}
	return nil
}

// prune drops what nothing reaches, since the verifier refuses it, and checks
// that no path runs off the end.
func prune(fn *Func, body []Instruction) ([]Instruction, error) {
	if len(body) == 0 {
		return nil, blame(fn.At, "function %s has no instructions; it needs at least a value in R0 and an exit", fn.Name)
	}
	labels := labelsOf(body)
	reached := make([]bool, len(body))
	for pending := []int{0}; len(pending) > 0; {
		i := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		for ; !reached[i]; i++ {
			reached[i] = true
			if body[i].IsJump() {
				pending = append(pending, labels[body[i].Target])
			}
			if !body[i].fallsThrough() {
				break
			}
			if i == len(body)-1 {
				return nil, blame(body[i].At, "function %s runs off its end after this; finish it with asm.exit()", fn.Name)
			}
		}
	}
	kept := body[:0]
	for i, ins := range body {
		if reached[i] {
			kept = append(kept, ins)
		} else if !ins.IsLabel() && !ins.Prunable {
			return nil, blame(ins.At, "unreachable instruction in function %s: no jump leads here; remove it, or jump to a label before it", fn.Name)
		}
	}
	return kept, nil
}

// blame places an error at a line, if there is one.
func blame(at source.Location, format string, args ...any) error {
	if at == (source.Location{}) {
		return fmt.Errorf(format, args...)
	}
	return source.Errorf(at, format, args...)
}
