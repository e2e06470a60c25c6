package flat

import "iter"

// splitter takes out of a deduplicated list of types those that a base has.
//
// A definition equals the base's if they agree all the way down, where a
// declaration on either side agrees with any definition of its tag. Without
// that, a module that defines what the kernel only declares would need its own
// copy of most kernel types. Untagged types must match exactly, so that the
// module's own pointers lead to its definition.
type splitter struct {
	types *Records
	names []byte
	base  *baseIndex
	*shapes

	pairs     []typePair
	firstPair []uint32 // by type ID; an index into pairs, from 1
	morePairs map[[2]uint32]uint32
	needs     []uint32 // for each pair in turn, the pairs that it depends on
	twin      []uint32 // by type ID: the equal type in the base, or 0
}

// typePair is the claim that a type equals one in the base.
type typePair struct {
	id, baseID    uint32
	needsEnd      uint32
	wrong, proven bool
}

func (s *splitter) run(types *Records, names []byte, base *baseIndex, shaped *shapes, out *Records) {
	s.types, s.names, s.base, s.shapes = types, names, base, shaped
	s.twin = zeroed(s.twin, len(s.shape))
	s.matchDefinitions()
	s.matchDeclarations()
	for _, id := range s.order {
		s.matchUntagged(id)
	}
	s.write(out)
}

func (s *splitter) claim(id, baseID uint32) uint32 {
	key, index := [2]uint32{id, baseID}, uint32(len(s.pairs))
	switch first := s.firstPair[id]; {
	case first == 0:
		s.firstPair[id] = index
	case s.pairs[first].baseID == baseID:
		return first
	case s.morePairs[key] != 0:
		return s.morePairs[key]
	default:
		s.morePairs[key] = index
	}
	s.pairs = append(s.pairs, typePair{id: id, baseID: baseID})
	return index
}

func (s *splitter) needsOf(pair uint32) []uint32 {
	return s.needs[s.pairs[pair-1].needsEnd:s.pairs[pair].needsEnd]
}

// matchDefinitions claims that each definition equals those of its tag in
// the base, follows what the claims depend on, and keeps those that survive.
func (s *splitter) matchDefinitions() {
	s.pairs, s.needs = append(s.pairs[:0], typePair{}), s.needs[:0]
	s.firstPair, s.morePairs = zeroed(s.firstPair, len(s.shape)), map[[2]uint32]uint32{}
	for id, r := range s.role {
		if r == defined {
			s.base.eachOfTag(s.types.At(uint32(id-1)), s.names, func(b uint32, theirs Record) {
				if !theirs.Declaration() {
					s.claim(uint32(id), b)
				}
			})
		}
	}
	candidates := len(s.pairs)
	var wrong []uint32
	for i := 1; i < len(s.pairs); i++ {
		mine, theirs := s.types.At(s.pairs[i].id-1), s.base.record(s.pairs[i].baseID)
		switch declares := mine.Declaration() || theirs.Declaration(); {
		case declares && s.base.sameTag(mine, s.names, theirs):
		case declares || !s.base.alike(mine, s.names, theirs):
			s.pairs[i].wrong, wrong = true, append(wrong, uint32(i))
		default:
			for at, to, step := mine.Refs(); at < to; at += step {
				if mine[at] != 0 {
					s.needs = append(s.needs, s.claim(mine[at], theirs[at]))
				}
			}
		}
		s.pairs[i].needsEnd = uint32(len(s.needs))
	}
	s.refute(wrong)

	// A type that fits several in the base stays here, since any choice is a guess.
	var proven []uint32
	for i := 1; i < candidates; {
		id, fits, fit := s.pairs[i].id, 0, 0
		for ; i < candidates && s.pairs[i].id == id; i++ {
			if !s.pairs[i].wrong {
				fits, fit = fits+1, i
			}
		}
		if fits == 1 {
			s.twin[id], s.pairs[fit].proven, proven = s.pairs[fit].baseID, true, append(proven, uint32(fit))
		}
	}
	for i := 0; i < len(proven); i++ {
		for _, need := range s.needsOf(proven[i]) {
			if !s.pairs[need].proven {
				s.pairs[need].proven, proven = true, append(proven, need)
			}
		}
	}
}

// refute marks every claim that depends on a wrong one.
func (s *splitter) refute(wrong []uint32) {
	if len(wrong) == 0 {
		return
	}
	type link struct{ pair, next uint32 }
	head, links := make([]uint32, len(s.pairs)), make([]link, 1, len(s.needs)+1)
	for pair := uint32(1); int(pair) < len(s.pairs); pair++ {
		for _, need := range s.needsOf(pair) {
			head[need], links = uint32(len(links)), append(links, link{pair, head[need]})
		}
	}
	for i := 0; i < len(wrong); i++ {
		for l := head[wrong[i]]; l != 0; l = links[l].next {
			if p := &s.pairs[links[l].pair]; !p.wrong {
				p.wrong, wrong = true, append(wrong, links[l].pair)
			}
		}
	}
}

// matchDeclarations resolves each declaration to the base's definition that it
// was paired with, or to the only one; or else to the base's declaration.
func (s *splitter) matchDeclarations() {
	const conflict = ^uint32(0)
	for _, p := range s.pairs {
		if p.proven && s.role[p.id] == declared && !s.base.Record(p.baseID).Declaration() {
			if s.twin[p.id] == 0 {
				s.twin[p.id] = p.baseID
			} else {
				s.twin[p.id] = conflict
			}
		}
	}
	definedHere := map[uint32]bool{}
	for id, r := range s.role {
		if r == defined && s.twin[id] == 0 {
			definedHere[s.label[id]] = true
		}
	}
	for id, r := range s.role {
		if r != declared || s.twin[id] != 0 && s.twin[id] != conflict {
			continue
		}
		var definitions, definition, declaration uint32
		s.base.eachOfTag(s.types.At(uint32(id-1)), s.names, func(b uint32, theirs Record) {
			if !theirs.Declaration() {
				definitions, definition = definitions+1, b
			} else if declaration == 0 {
				declaration = b
			}
		})
		if s.twin[id] = declaration; definitions == 1 && !definedHere[s.label[id]] {
			s.twin[id] = definition
		}
	}
}

func (s *splitter) matchUntagged(id uint32) {
	mine := s.types.At(id - 1)
	if mine.Kind().isObject() {
		return
	}
	s.scratch = append(s.scratch[:0], mine...)
	Record(s.scratch).Retarget(s.twin)
candidates:
	for b := s.base.first(s.scratch, s.names); b != 0; b = s.base.next[b] {
		theirs := s.base.Record(b)
		if !s.base.alike(mine, s.names, theirs) {
			continue
		}
		for at, to, step := mine.Refs(); at < to; at += step {
			if s.twin[mine[at]] != theirs[at] {
				continue candidates
			}
		}
		s.twin[id] = b
		return
	}
}

// sharedNames yields the names of the types that have twins, each with its offset in the base.
// They are most of what the other types can share with it, and cost no search of its strings.
func (s *splitter) sharedNames(types *Records) iter.Seq2[uint32, uint32] {
	return func(yield func(mine, theirs uint32) bool) {
		for i := range uint32(types.Len()) {
			mine, theirs := types.At(i), s.base.record(s.twin[i+1])
			if theirs.Kind() == Void {
				continue
			}
			if !yield(mine[0], theirs[0]) {
				return
			}
			for at, to, step := mine.ItemNames(); at < to && mine[1] == theirs[1]; at += step {
				if !yield(mine[at], theirs[at]) {
					return
				}
			}
		}
	}
}

// write keeps the types that have no twin, less the nameless ones that served
// only types that have.
func (s *splitter) write(out *Records) {
	keep := make([]bool, len(s.twin))
	var work []uint32
	for id := uint32(1); int(id) < len(keep); id++ {
		rec := s.types.At(id - 1)
		k := rec.Kind()
		if s.twin[id] == 0 && s.role[id] != declared && (rec[0] != 0 && k != TypeTag || k == Enum || k == Enum64) {
			keep[id], work = true, append(work, id)
		}
	}
	for i := 0; i < len(work); i++ {
		rec := s.types.At(work[i] - 1)
		for at, to, step := rec.Refs(); at < to; at += step {
			if ref := rec[at]; ref != 0 && s.twin[ref] == 0 && !keep[ref] {
				keep[ref], work = true, append(work, ref)
			}
		}
	}
	last := uint32(s.base.Len())
	for id := range keep {
		if keep[id] {
			last++
			s.twin[id] = last
		}
	}
	out.Reset(len(work), 0)
	for id := range keep {
		if keep[id] {
			out.Add(s.types.At(uint32(id - 1))...).Retarget(s.twin)
		}
	}
}
