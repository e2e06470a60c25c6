package flat

// deduper finds the coarsest grouping of types in which the members of a class
// look alike and refer to the same classes. It starts from the shapes, which
// is the answer for all but the types that lead to an ambiguous tag, and
// splits classes until nothing changes. Records are always compared in full.
//
// A declaration belongs to no class of its own while it can borrow one: that
// of its tag's definitions, if they share a class; failing that, that of the
// definitions which it is paired with, if those do.
type deduper struct {
	types *Records
	names []byte
	base  *baseIndex
	shapes
	definitions, declarations lists // by label

	class     []uint32 // by type ID
	size      []uint32 // by class, without declarations
	ambiguous []bool   // by label
	otherwise []bool   // by label: the base defines it in another way
	pairing   []uint32 // a union-find forest over type IDs, made when first needed
	relapsed  bool     // a declaration lost the class that it had borrowed

	userStart, users []uint32 // who refers to each type, made when first needed
	signatures       Interner
	marks            []bool
	newID, kept      []uint32
}

// run writes one type of each class to out, in order of first appearance. It
// returns the tags that have several definitions.
func (d *deduper) run(types *Records, names []byte, base *baseIndex, out *Records) []Tag {
	d.types, d.names, d.base = types, names, base
	d.pairing, d.userStart, d.relapsed = d.pairing[:0], d.userStart[:0], false
	d.compute(types)
	d.definitions.build(&d.shapes, d.label, isDefined)
	d.declarations.build(&d.shapes, d.label, isDeclared)
	d.ambiguous, d.otherwise = zeroed(d.ambiguous, d.count), zeroed(d.otherwise, d.count)

	d.start()
	for id, r := range d.role {
		if r == defined && d.definitions.head[d.label[id]] == uint32(id) {
			d.otherwise[d.label[id]] = base != nil && base.definesOtherwise(types, names, uint32(id))
			d.resolve(d.label[id], nil)
		}
	}
	d.relapsed = false
	d.refine(d.suspects(), d.resolveAll)
	if d.relapsed {
		d.refineAgain()
	}
	d.write(out)

	var tags []Tag
	for id, r := range d.role {
		if label := d.label[id]; r == defined && d.ambiguous[label] && d.definitions.head[label] == uint32(id) {
			tags = append(tags, types.At(uint32(id-1)).Tag())
		}
	}
	return tags
}

func (d *deduper) start() {
	d.class = append(d.class[:0], d.shape...)
	d.size = zeroed(d.size, d.count)
	for id := 1; id < len(d.class); id++ {
		if d.role[id] != declared {
			d.size[d.class[id]]++
		}
	}
}

// suspects lists the types whose label hides differences.
func (d *deduper) suspects() (ids []uint32) {
	for id, label := range d.label {
		if label == endless || d.role[id] != untagged && d.ambiguous[label] {
			ids = append(ids, uint32(id))
		}
	}
	return ids
}

// refineAgain starts over with each declaration tied to what it ended with.
// Declarations that gave up in different rounds have split their users needlessly.
func (d *deduper) refineAgain() {
	member := make([]uint32, len(d.size))
	for id, r := range d.role {
		if r == defined {
			member[d.class[id]] = uint32(id)
		}
	}
	followers := map[uint32][]uint32{}
	for id, r := range d.role {
		if r == declared && member[d.class[id]] != 0 {
			followers[member[d.class[id]]] = append(followers[member[d.class[id]]], uint32(id))
		}
	}
	d.start()
	follow := func(moved []uint32) []uint32 {
		for _, id := range moved {
			for _, follower := range followers[id] {
				d.class[follower] = d.class[id]
				moved = append(moved, follower)
			}
		}
		return moved
	}
	follow(member)
	d.refine(d.suspects(), follow)
}

// refine splits the classes of the types that refer to a moved one, until none
// moves. After each round, follow adds the declarations that move along.
func (d *deduper) refine(moved []uint32, follow func(moved []uint32) []uint32) {
	if len(moved) == 0 {
		return
	}
	d.indexUsers()
	d.marks = zeroed(d.marks, len(d.class))
	var dirty []uint32
	for len(moved) > 0 {
		dirty = dirty[:0]
		for _, id := range moved {
			for _, user := range d.users[d.userStart[id]:d.userStart[id+1]] {
				if !d.marks[user] && d.size[d.class[user]] > 1 {
					d.marks[user], dirty = true, append(dirty, user)
				}
			}
		}
		for _, id := range dirty {
			d.marks[id] = false
		}
		moved = follow(d.split(dirty, moved[:0]))
	}
}

// split regroups the dirty types by the classes that they refer to, and
// appends to moved those that get a new class.
func (d *deduper) split(dirty, moved []uint32) []uint32 {
	d.signatures.Reset(len(dirty), 0)
	groupOf := make([]uint32, len(dirty))
	counts := make([]uint32, len(dirty)+1)
	for i, id := range dirty {
		rec := d.types.At(id - 1)
		d.scratch = append(d.scratch[:0], d.class[id])
		for at, to, step := rec.Refs(); at < to; at += step {
			d.scratch = append(d.scratch, d.class[rec[at]])
		}
		groupOf[i] = d.signatures.Intern(d.scratch)
		counts[groupOf[i]]++
	}
	// A class stays with its untouched members, or else with its largest group.
	groups := d.signatures.Last()
	largest := map[uint32]uint32{}
	for g := uint32(1); g <= groups; g++ {
		class := d.signatures.At(g)[0]
		d.size[class] -= counts[g]
		if counts[g] > counts[largest[class]] {
			largest[class] = g
		}
	}
	classOf := make([]uint32, groups+1)
	for g := uint32(1); g <= groups; g++ {
		class := d.signatures.At(g)[0]
		if d.size[class] != 0 || largest[class] != g {
			class, d.size = uint32(len(d.size)), append(d.size, 0)
		}
		classOf[g], d.size[class] = class, counts[g]
	}
	for i, id := range dirty {
		if class := classOf[groupOf[i]]; class != d.class[id] {
			d.class[id], moved = class, append(moved, id)
		}
	}
	return moved
}

func (d *deduper) indexUsers() {
	if len(d.userStart) > 0 {
		return
	}
	n := uint32(len(d.class))
	start := zeroed(d.userStart, int(n)+1)
	for id := uint32(1); id < n; id++ {
		rec := d.types.At(id - 1)
		for at, to, step := rec.Refs(); at < to; at += step {
			start[rec[at]]++
		}
	}
	for id := range n {
		start[id+1] += start[id]
	}
	d.userStart, d.users = start, zeroed(d.users, int(start[n]))
	for id := uint32(1); id < n; id++ {
		rec := d.types.At(id - 1)
		for at, to, step := rec.Refs(); at < to; at += step {
			start[rec[at]]--
			d.users[start[rec[at]]] = id
		}
	}
}

func (d *deduper) write(out *Records) {
	newID := zeroed(d.newID, len(d.size)) // by class
	d.newID = newID
	kept, words := emptied(d.kept, len(d.class)), 0
	for id := uint32(1); int(id) < len(d.class); id++ {
		class := d.class[id]
		if borrowed := d.role[id] == declared && class != d.label[id]; !borrowed && newID[class] == 0 {
			kept, words = append(kept, id), words+len(d.types.At(id-1))
			newID[class] = uint32(len(kept))
		}
	}
	d.kept = kept
	out.Reset(len(kept), words)
	for _, id := range kept {
		rec := out.Add(d.types.At(id - 1)...)
		for at, to, step := rec.Refs(); at < to; at += step {
			if rec[at] != 0 {
				rec[at] = newID[d.class[rec[at]]]
			}
		}
	}
}

// renumberShapes makes the shapes describe what write wrote.
func (d *deduper) renumberShapes() {
	d.marks = zeroed(d.marks, len(d.kept)+1)
	order := d.order[:0]
	for _, id := range d.order {
		if id = d.newID[d.class[id]]; !d.marks[id] {
			d.marks[id], order = true, append(order, id)
		}
	}
	for i, id := range d.kept {
		d.role[i+1], d.shape[i+1], d.label[i+1] = d.role[id], d.shape[id], d.label[id]
	}
	n := len(d.kept) + 1
	d.order, d.role, d.shape, d.label = order, d.role[:n], d.shape[:n], d.label[:n]
}
