package flat

// resolveAll reconsiders the tags of the moved definitions, and appends to
// moved the declarations that change class as a result.
func (d *deduper) resolveAll(moved []uint32) []uint32 {
	seen := map[uint32]bool{}
	for _, id := range moved {
		if label := d.label[id]; d.role[id] == defined && !seen[label] {
			seen[label] = true
			d.resolve(label, func(id uint32) { moved = append(moved, id) })
		}
	}
	return moved
}

// resolve gives each declaration of a defined tag the class that it may borrow.
func (d *deduper) resolve(label uint32, moved func(id uint32)) {
	first := d.definitions.head[label]
	ambiguous := d.otherwise[label]
	for id := first; id != 0 && !ambiguous; id = d.definitions.next[id] {
		ambiguous = d.class[id] != d.class[first]
	}
	d.ambiguous[label] = ambiguous

	var paired map[uint32]uint32 // by root in d.pairing; the label where definitions disagree
	if ambiguous && d.declarations.head[label] != 0 {
		d.pair()
		paired = map[uint32]uint32{}
		for id := first; id != 0; id = d.definitions.next[id] {
			if root := d.root(id); paired[root] == 0 {
				paired[root] = d.class[id]
			} else if paired[root] != d.class[id] {
				paired[root] = label
			}
		}
	}
	for id := d.declarations.head[label]; id != 0; id = d.declarations.next[id] {
		class := d.class[first]
		if ambiguous {
			if class = paired[d.root(id)]; class == 0 {
				class = label
			}
		}
		if class != d.class[id] {
			d.class[id], d.relapsed = class, d.relapsed || class == label
			if moved != nil {
				moved(id)
			}
		}
	}
}

// pair walks the named types of each shape in step, and joins the types that
// stand in the same place. So a declaration in one copy of a struct meets the
// definition in another. Unnamed types prove nothing: every pointer to
// "struct x" looks like every other.
func (d *deduper) pair() {
	if len(d.pairing) > 0 {
		return
	}
	d.pairing = zeroed(d.pairing, len(d.class))
	firstOf := make([]uint32, d.count)
	var work [][2]uint32
	for id := uint32(1); int(id) < len(d.class); id++ {
		rec := d.types.At(id - 1)
		if k := rec.Kind(); rec[0] == 0 || k == TypeTag || k == DeclTag {
			continue
		}
		first := firstOf[d.shape[id]]
		if first == 0 {
			firstOf[d.shape[id]] = id
			continue
		}
		for work = append(work, [2]uint32{first, id}); len(work) > 0; {
			top := work[len(work)-1]
			work = work[:len(work)-1]
			a, b := d.types.At(top[0]-1), d.types.At(top[1]-1)
			for at, to, step := a.Refs(); at < to; at += step {
				x, y := d.root(a[at]), d.root(b[at])
				if x == y || d.shape[a[at]] != d.shape[b[at]] && d.role[a[at]] == untagged {
					continue
				}
				d.pairing[max(x, y)] = min(x, y)
				if d.role[a[at]] == untagged {
					work = append(work, [2]uint32{a[at], b[at]})
				}
			}
		}
	}
}

// root finds id's representative in d.pairing, where 0 marks a root.
func (d *deduper) root(id uint32) uint32 {
	for d.pairing[id] != 0 {
		if grandparent := d.pairing[d.pairing[id]]; grandparent != 0 {
			d.pairing[id] = grandparent
		}
		id = d.pairing[id]
	}
	return id
}
