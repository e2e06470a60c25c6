package flat

import "fmt"

// check finds the first type that no reader could make sense of. Rules that
// only the kernel has, such as those on names, are left to the kernel.
func (t *Table) check() (uint32, error) {
	first, end := t.firstID(), t.firstID()+uint32(t.Len())
	stringEnd := t.firstString() + uint32(len(t.strings))
	kinds := make([]Kind, t.Len())
	for i := range kinds {
		rec := t.types.At(uint32(i))
		kinds[i] = rec.Kind()
		worst := rec[0]
		for at, to, step := rec.ItemNames(); at < to; at += step {
			worst = max(worst, rec[at])
		}
		if id := first + uint32(i); worst >= stringEnd {
			return id, fmt.Errorf("type %d names the string at %#x, but the strings end at %#x%s", id, worst, stringEnd, t.baseHint())
		}
	}
	for id := first; id < end; id++ {
		rec := t.types.At(id - first)
		for at, to, step := rec.Refs(); at < to; at += step {
			var target Kind
			switch ref := rec[at]; {
			case ref >= end:
				return id, fmt.Errorf("%s refers to type %d, but the last is %d%s", t.describe(id), ref, end-1, t.baseHint())
			case ref >= first:
				target = kinds[ref-first]
			default:
				target = t.Record(ref).Kind()
			}
			if mayRefer[rec.Kind()]>>target&1 == 0 {
				return id, fmt.Errorf("%s cannot refer to %s", t.describe(id), t.describe(rec[at]))
			}
		}
	}
	for id := first; id < end; id++ {
		if kinds[id-first] == DeclTag && !t.tagFits(t.Record(id)) {
			return id, fmt.Errorf("%s is on a member or parameter that does not exist", t.describe(id))
		}
	}
	if loop := findLoop(&t.types, first, containers); loop != nil {
		return loop[0], fmt.Errorf("%s contains itself", t.describe(loop[0]))
	}
	if loop := findLoop(&t.types, first, declarators); loop != nil {
		return loop[0], fmt.Errorf("%s is defined by itself, with no struct or union in between", t.describe(loop[0]))
	}
	return 0, nil
}

func (t *Table) baseHint() string {
	if t.base == nil {
		return ""
	}
	return " (is this the right base?)"
}

// Sets of kinds.
const (
	aliases     = 1<<Typedef | 1<<Volatile | 1<<Const | 1<<Restrict | 1<<TypeTag
	tagged      = 1<<Struct | 1<<Union | 1<<Enum | 1<<Enum64 | 1<<Fwd
	containers  = aliases | 1<<Array | 1<<Struct | 1<<Union
	declarators = aliases | 1<<Array | 1<<Pointer | 1<<Proto
	dataTypes   = containers | declarators | 1<<Void | 1<<Int | 1<<Float | 1<<Enum | 1<<Enum64 | 1<<Fwd
)

var mayRefer = func() (sets [32]uint32) {
	for k := range sets {
		sets[k] = dataTypes
	}
	sets[Func] = 1 << Proto
	sets[Datasec] = 1<<Var | 1<<Func
	sets[DeclTag] = 1<<Struct | 1<<Union | 1<<Typedef | 1<<Var | 1<<Func
	return sets
}()

func (t *Table) tagFits(tag Record) bool {
	target, index := t.Record(tag[2]), int(int32(tag[3]))
	if target.Kind() == Func {
		target = t.Record(target[2])
	} else if !target.Kind().Composite() {
		return index == -1
	}
	return index >= -1 && index < target.Items()
}

// findLoop returns the IDs on a cycle that passes only through the given kinds.
func findLoop(types *Records, first, kinds uint32) (found []uint32) {
	eachLoop(types, first, kinds, func(loop []uint32) bool {
		found = loop
		return false
	})
	return found
}

// eachLoop reports the cycles that a depth-first search through the given
// kinds closes. It keeps its own stack, as the input decides the depth.
func eachLoop(types *Records, first, kinds uint32, report func(loop []uint32) bool) {
	const done = -1
	depth := make([]int32, types.Len()) // position on the path, from 1
	for i := range depth {
		if kinds>>types.At(uint32(i)).Kind()&1 == 0 {
			depth[i] = done
		}
	}
	var path []uint32
	var resume []int
	for root := range depth {
		if depth[root] != 0 {
			continue
		}
		path, resume, depth[root] = append(path, first+uint32(root)), append(resume, 0), 1
	search:
		for len(path) > 0 {
			top := len(path) - 1
			rec := types.At(path[top] - first)
			at, to, step := rec.Refs()
			for at = max(at, resume[top]); at < to; at += step {
				if rec[at] < first {
					continue
				}
				switch next := &depth[rec[at]-first]; {
				case *next == 0:
					resume[top] = at + step
					path, resume = append(path, rec[at]), append(resume, 0)
					*next = int32(len(path))
					continue search
				case *next != done && !report(path[*next-1:]):
					return
				}
			}
			depth[path[top]-first] = done
			path, resume = path[:top], resume[:top]
		}
	}
}
