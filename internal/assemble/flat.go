package assemble

import (
	"github.com/bpfsh/bpfsh/internal/source"
)

// Flatten returns a whole program as one list, for a script to edit. Each
// function starts with a label whose Begins is its signature.
func Flatten(main *Func) []Instruction { return flatten(main.Reachable()) }

func flatten(funcs []*Func) []Instruction {
	var flat []Instruction
	starts, slot := map[*Func]int{}, 0
	for _, fn := range funcs {
		starts[fn] = slot
		slot += slotsOf(fn.Body)[len(fn.Body)]
	}
	for _, fn := range funcs {
		flat = append(flat, Instruction{Label: fn.Name + "()", At: fn.At, Begins: fn.Declaration(), origin: fn})
		slots, labels := slotsOf(fn.Body), labelsOf(fn.Body)
		for i, ins := range fn.Body {
			if target, ok := labels[ins.Target]; ok && ins.IsJump() {
				ins.setDistance(slots[target] - slots[i] - 1)
			} else if start, ok := starts[ins.Callee]; ok {
				ins.setDistance(start - starts[fn] - slots[i] - 1)
			}
			ins.Prunable = ins.Prunable || fn.Prune
			flat = append(flat, ins)
		}
	}
	return flat
}

// Split undoes Flatten: it cuts a list into functions wherever Begins is set,
// and returns the first, which is called name if it has no signature. Code that
// runs on into the first signature belongs to that function. A call of a function
// that was flattened, or of the name of one in the list, goes to the list's version.
func Split(name string, flat []Instruction, at source.Location) *Func {
	main := &Func{Name: name, At: at}
	byOrigin, byName := map[*Func]*Func{}, map[string]*Func{}
	funcs, current := []*Func{main}, main
	for _, ins := range flat {
		if ins.Begins != nil {
			if last := len(current.Body) - 1; current.Signature != nil || last >= 0 && !current.Body[last].fallsThrough() {
				current = &Func{}
				funcs = append(funcs, current)
			}
			current.Name, current.Signature, current.At = ins.Begins.Name, ins.Begins, ins.At
			byName[current.Name] = current
			if ins.origin != nil {
				byOrigin[ins.origin] = current
				current.License, current.Prototypes = ins.origin.License, ins.origin.Prototypes
				continue
			}
			ins.Begins = nil
		}
		current.Body = append(current.Body, ins)
	}
	for _, fn := range funcs {
		for i := range fn.Body {
			ins := &fn.Body[i]
			if edited, ok := byOrigin[ins.Callee]; ok {
				ins.Callee = edited
			} else if named, ok := byName[ins.Kfunc]; ok && ins.Kfunc != "" {
				*ins = CallFunc(named, ins.At)
			}
		}
	}
	return main
}
