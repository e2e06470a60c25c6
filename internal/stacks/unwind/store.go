package unwind

import (
	"errors"
	"slices"
	"sync"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
)

// An id is 0 for no frames, a Reason alone, a hash with storedBit, or a ticket.
const storedBit, ticketBit = 1 << 62, 1 << 63

// Stack is a piece and those further out. The nil Stack has no frames.
type Stack struct {
	ID uint64
	piece
	callers   *Stack
	postponed bool // a ticket stands for it
	// The round of Collect in which it was last stored, and 1 more than that in which it was last reached.
	stored, marked uint32
}

// Words returns the frames, innermost first.
func (s *Stack) Words() (frames []Frame) {
	for ; s != nil; s = s.callers {
		for _, frame := range slices.Backward(s.Frames[:]) {
			if frame != 0 {
				frames = append(frames, frame)
			}
		}
	}
	return frames
}

func markOnly(id uint64, reason Reason) *Stack {
	return &Stack{ID: id, piece: piece{Frames: [pieceFrames]Frame{reason.mark()}}}
}

// Store has every stack of a session. The kernel holds only the newest pieces, and
// an id depends on nothing but the frames, so a probe that stores one again agrees.
type Store struct {
	maps *kernelMaps

	mutex  sync.Mutex
	isOpen bool
	// known has a finished ticket as a piece without frames, whose callers are its stack.
	known     map[uint64]*Stack
	taken     uint64 // pieces_added, when the kernel's were last taken
	round     uint32 // of Collect
	survivors int    // of the last round
	// archives are pinned maps of pieces, which are read and written too.
	archives []*bpfmap.Map
}

func newStore(maps *kernelMaps) *Store { return &Store{maps: maps, known: map[uint64]*Stack{}} }

func (s *Store) setOpen(open bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.isOpen, s.taken = open, 0
}

// makeRoom takes the kernel's pieces if there are many, or if an archive waits for them.
func (s *Store) makeRoom() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	added, _, err := s.maps.piecesAdded.get(0)
	if err != nil || added == s.taken || s.archives == nil && added-s.taken < uint64(stagedPieces()/4) {
		return err
	}
	s.taken = added
	return s.takeAll()
}

func (s *Store) takeAll() (failed error) {
	if !s.isOpen {
		return nil
	}
	err := s.maps.pieces.drain(func(id uint64, p piece) {
		if err := s.add(id, p); err != nil {
			failed = err
		}
	})
	return errors.Join(err, failed)
}

func (s *Store) add(id uint64, p piece) (err error) {
	switch old := s.known[id]; {
	case old == nil:
		s.known[id] = &Stack{ID: id, piece: p}
	case old.piece != p: // two with one hash, which the kernel did not hold together
		s.known[id] = markOnly(id, noRoom)
	}
	s.known[id].stored = s.round
	for _, archive := range s.archives {
		err = errors.Join(err, archive.Update(bytesOf(&id), bytesOf(&s.known[id].piece)))
	}
	return err
}

func (s *Store) close() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err := s.takeAll()
	for _, archive := range s.archives {
		err = errors.Join(err, archive.Close())
	}
	s.isOpen, s.archives = false, nil
	return err
}

// settle records what a ticket stands for.
func (s *Store) settle(ticket, id uint64) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if stack := s.find(id); stack != nil {
		stack.postponed = true
	}
	return s.add(ticket, piece{Callers: id})
}

// lookUp returns a stack, and whether it is known.
func (s *Store) lookUp(id uint64) (*Stack, bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	stack := s.find(id)
	if stack != nil && id&ticketBit != 0 {
		return stack.callers, true
	}
	return stack, stack != nil || id == 0
}

// find returns a piece with its callers linked, or nil.
func (s *Store) find(id uint64) *Stack {
	first := s.fetch(id)
	for stack, n := first, 0; stack != nil && stack.callers == nil && stack.Callers != 0; stack, n = stack.callers, n+1 {
		const longest = MostFrames/pieceFrames + 2
		// An archive is anybody's to write, so it may have a cycle.
		if stack.callers = s.fetch(stack.Callers); stack.callers == nil || n > longest || stack.callers.leadsTo(stack) {
			stack.callers = markOnly(stack.Callers, notStored)
		}
	}
	return first
}

func (s *Stack) leadsTo(other *Stack) bool {
	for s != nil && s != other {
		s = s.callers
	}
	return s != nil
}

func (s *Store) fetch(id uint64) *Stack {
	if stack := s.known[id]; stack != nil || id == 0 {
		return stack
	}
	if id < storedBit {
		s.known[id] = markOnly(id, Reason(id))
		return s.known[id]
	}
	sources := s.archives
	if s.isOpen {
		sources = append([]*bpfmap.Map{s.maps.pieces.made}, sources...)
	}
	for _, source := range sources {
		if data, _ := source.Lookup(bytesOf(&id)); data != nil {
			s.known[id] = &Stack{ID: id, stored: s.round}
			copy(bytesOf(&s.known[id].piece), data)
			break
		}
	}
	return s.known[id]
}

// Stack returns the stack that an id or a ticket stands for.
func (u *Unwinder) Stack(id uint64) *Stack {
	stack, known := u.lookUp(id)
	if !known && id&ticketBit != 0 {
		u.locked(func() error { return u.finish(id) })
		stack, known = u.lookUp(id)
	}
	if !known {
		return markOnly(id, notStored)
	}
	return stack
}

// Keep is for a stack that the script writes to a map under an id.
func (s *Store) Keep(id uint64, stack *Stack) (err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if stack != nil && id != stack.ID && s.known[id] == nil {
		err = s.add(id, piece{Callers: stack.ID})
	}
	for ; stack != nil && err == nil; stack = stack.callers {
		if s.known[stack.ID] == nil {
			err = s.add(stack.ID, stack.piece)
		}
	}
	return err
}
