package unwind

import "maps"

// fewestCollected is the size, in pieces, below which a store is not worth searching.
const fewestCollected = 1 << 16

// Crowded reports whether the store has grown enough since it was last collected.
func (s *Store) Crowded() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.known) > s.survivors+max(fewestCollected, s.survivors/4)
}

// Collect forgets the pieces that markAll does not reach, unless it reports that it could
// not look everywhere. A probe may be between storing a stack and using its id, so a piece
// stays until a whole round has passed in which it was neither stored nor marked.
func (s *Store) Collect(markAll func(mark func(id uint64)) (complete bool)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.takeAll(); err != nil {
		return err
	}
	reach := func(id uint64) {
		for stack := s.known[id]; stack != nil && stack.marked != s.round+1; stack = s.known[stack.Callers] {
			stack.marked = s.round + 1
		}
	}
	complete := markAll(reach)
	for id, stack := range s.known {
		if stack.stored == s.round {
			reach(id)
		}
	}
	if complete {
		maps.DeleteFunc(s.known, func(_ uint64, stack *Stack) bool { return stack.marked < s.round })
	}
	s.round++
	s.survivors = len(s.known)
	return nil
}
