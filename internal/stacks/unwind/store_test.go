package unwind

import (
	"slices"
	"testing"
)

func TestCollectForgetsOnlyWhatNothingReaches(t *testing.T) {
	const outer, held, dropped, ticket = storedBit | 1, storedBit | 2, storedBit | 3, ticketBit | 4
	s := newStore(newKernelMaps())
	for id, p := range map[uint64]piece{
		outer:   {Frames: [pieceFrames]Frame{1}},
		held:    {outer, [pieceFrames]Frame{2}},
		dropped: {outer, [pieceFrames]Frame{3}},
		ticket:  {Callers: held},
	} {
		if err := s.add(id, p); err != nil {
			t.Fatal(err)
		}
	}
	inScript, _ := s.lookUp(dropped)
	collect := func(complete bool) int {
		if err := s.Collect(func(mark func(uint64)) bool { mark(ticket); return complete }); err != nil {
			t.Fatal(err)
		}
		return len(s.known)
	}
	if sizes := []int{collect(true), collect(true), collect(false), collect(true)}; !slices.Equal(sizes, []int{4, 4, 4, 3}) {
		t.Errorf("the store had %v pieces", sizes)
	}
	if err := s.Keep(dropped, inScript); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[uint64][]Frame{ticket: {2, 1}, dropped: {3, 1}} {
		if stack, _ := s.lookUp(id); !slices.Equal(stack.Words(), want) {
			t.Errorf("%#x has the frames %v, want %v", id, stack.Words(), want)
		}
	}
}

func TestTwoPiecesWithOneIDAreNotTakenForEachOther(t *testing.T) {
	s := newStore(newKernelMaps())
	for _, frame := range []Frame{1, 2} {
		if err := s.add(storedBit, piece{Frames: [pieceFrames]Frame{frame}}); err != nil {
			t.Fatal(err)
		}
	}
	if stack, _ := s.lookUp(storedBit); !slices.Equal(stack.Words(), []Frame{noRoom.mark()}) {
		t.Errorf("got the frames %v, want only a mark", stack.Words())
	}
}
