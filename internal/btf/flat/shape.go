package flat

// Tag identifies a struct, union or enum the way C source does: by keyword and
// name. A declaration and its definitions have the same tag.
type Tag struct {
	Name uint32
	Kind Kind // Struct, Union or Enum
}

// Tag returns the record's tag. Its Name is 0 if the record has none.
func (r Record) Tag() Tag {
	switch k := r.Kind(); k {
	case Struct, Union, Enum:
		return Tag{r[0], k}
	case Enum64:
		return Tag{r[0], Enum}
	case Fwd:
		if r[1]&Flag != 0 {
			return Tag{r[0], Union}
		}
		return Tag{r[0], Struct}
	}
	return Tag{}
}

// Declaration reports whether the record only names a tag. BTF declares an
// enum by leaving out its values.
func (r Record) Declaration() bool {
	k := r.Kind()
	return r[0] != 0 && (k == Fwd || k == Enum && r.Items() == 0 && (r[2] == 0 || r[2] == 4))
}

// Declaration returns the record that declares the tag.
func (t Tag) Declaration() [3]uint32 {
	switch t.Kind {
	case Union:
		return [3]uint32{t.Name, Info(Fwd, 0) | Flag, 0}
	case Enum:
		return [3]uint32{t.Name, Info(Enum, 0), 4}
	}
	return [3]uint32{t.Name, Info(Fwd, 0), 0}
}

// role is a type's part in matching declarations to definitions.
type role uint8

const (
	untagged role = iota
	declared
	defined
)

const (
	// endless labels an untagged type from which a cycle of untagged types can be reached.
	endless = ^uint32(0)
	// voidLabel stands for void, since 0 marks a type that has no label yet.
	voidLabel = endless - 1
)

// shapes groups types by how they look when each struct, union or enum that
// they refer to by name is only that name. Cutting the graph there leaves it
// without cycles (but see endless), so one bottom-up pass does it. Equal types
// have equal shapes; the converse needs every tag to have one definition.
//
// The slices are indexed by type ID.
type shapes struct {
	table Predictor
	role  []role
	shape []uint32 // for a declaration, its label
	label []uint32 // the type as others see it: its tag if it has one, else its shape
	order []uint32 // the untagged types, each after those that it refers to

	count int // shapes and labels are below this

	scratch []uint32
	stack   []frame
}

type frame struct {
	id     uint32
	resume int
}

func (s *shapes) compute(types *Records) {
	n := types.Len() + 1
	s.table.Reset(n, len(types.Words))
	s.role, s.shape, s.label = zeroed(s.role, n), zeroed(s.shape, n), zeroed(s.label, n)
	s.order = emptied(s.order, n)
	s.shape[0], s.label[0] = voidLabel, voidLabel
	for id := uint32(1); int(id) < n; id++ {
		rec := types.At(id - 1)
		tag := rec.Tag()
		if tag.Name == 0 {
			continue
		}
		declaration := tag.Declaration()
		s.label[id], s.role[id] = s.table.Intern(declaration[:]), defined
		if rec.Declaration() {
			s.shape[id], s.role[id] = s.label[id], declared
		}
	}
	for id := uint32(1); int(id) < n; id++ {
		if s.shape[id] == 0 {
			s.visit(types, id)
		}
	}
	s.count = int(s.table.Last()) + 1
}

// visit shapes root, after the untagged types that it refers to. A type counts
// as endless while it is on the stack, so whatever leads back to it stays so.
func (s *shapes) visit(types *Records, root uint32) {
	if s.role[root] == untagged {
		s.label[root] = endless
	}
	s.stack = append(s.stack[:0], frame{id: root})
search:
	for len(s.stack) > 0 {
		top := &s.stack[len(s.stack)-1]
		id, rec := top.id, types.At(top.id-1)
		from, to, step := rec.Refs()
		for at := max(from, top.resume); at < to; at += step {
			if ref := rec[at]; s.label[ref] == 0 {
				top.resume, s.label[ref] = at+step, endless
				s.stack = append(s.stack, frame{id: ref})
				continue search
			}
		}
		s.stack = s.stack[:len(s.stack)-1]
		s.scratch = append(s.scratch[:0], rec...)
		finite := true
		for at := from; at < to; at += step {
			s.scratch[at] = s.label[rec[at]]
			finite = finite && s.scratch[at] != endless
		}
		s.shape[id] = s.table.Intern(s.scratch)
		if s.role[id] == untagged {
			s.order = append(s.order, id)
			if finite {
				s.label[id] = s.shape[id]
			}
		}
	}
}

// lists threads types into disjoint lists, each in order of ID and ended by 0.
type lists struct {
	head []uint32 // by key
	next []uint32 // by type ID
}

// build lists each type under key[ID], if want says so.
func (l *lists) build(s *shapes, key []uint32, want func(role) bool) {
	l.head, l.next = zeroed(l.head, s.count), zeroed(l.next, len(key))
	for id := len(key) - 1; id > 0; id-- {
		if want(s.role[id]) {
			l.next[id], l.head[key[id]] = l.head[key[id]], uint32(id)
		}
	}
}

func isDefined(r role) bool  { return r == defined }
func isDeclared(r role) bool { return r == declared }
