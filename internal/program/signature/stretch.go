package signature

import (
	"slices"

	"github.com/bpfsh/bpfsh/internal/program/flow"
	"github.com/bpfsh/bpfsh/internal/program/srcmap"
)

// A stretch is the instructions of one inlined call or one line, which an optimiser may have
// scattered, repeated or removed. Its methods decide where a probe fires once each time that it runs.
type stretch struct {
	*host
	holds func(address uint64) bool
	// isCall says that a loop inside it must not fire the probe again. A loop's own line may.
	isCall bool
}

// has is false for the padding before a label, to which LLVM gives the line that follows.
func (s stretch) has(node *flow.Node) bool { return s.holds(node.Address) && !s.aligns(node) }

func (s stretch) nodes() (own []*flow.Node) {
	for _, node := range s.graph.Nodes {
		if s.has(node) {
			own = append(own, node)
		}
	}
	return own
}

func (s stretch) aligns(node *flow.Node) bool {
	if !node.Pads || s.definition.unit.byGo() || !s.definition.unit.optimised() {
		return false
	}
	for node.Pads && len(node.Next) == 1 {
		if node = node.Next[0]; len(node.Previous) > 1 {
			return true
		}
	}
	return false
}

// addMarked adds a site where gcc has marked the beginning. A mark has an address, which does not
// say whether it comes before or after a label there, and so whether jumps to the label pass it.
func (s stretch) addMarked(site Site, address uint64) {
	at := s.graph.At(address)
	if at == nil {
		s.doubt()
		return
	}
	fallsIn := at == s.graph.Entry || at.Before != nil && !at.Before.Pads // padding comes before a label
	jumpedTo := slices.ContainsFunc(at.Previous, func(from *flow.Node) bool { return from != at.Before })
	if fallsIn && jumpedTo && (s.loopsTo(at) || !s.follows(at)) {
		s.addWithoutJumps(site, at)
	} else {
		s.add(site, at)
	}
}

// addWithoutJumps is for an instruction that jumps lead to, which may or may not begin the stretch. What runs on into it surely does.
func (s stretch) addWithoutJumps(site Site, at *flow.Node) {
	s.doubt()
	s.addBefore(site, at)
	// So does a jump from outside to a loop of its own. Whether a branch is taken is not known before it runs.
	for _, from := range at.Previous {
		if from != at.Before && !from.Branches && !from.Switches && !s.has(from) && s.has(at) {
			site.described = at.Address
			s.put(site, from, 0)
		}
	}
}

// loopsTo reports whether the stretch may start with a loop of its own.
func (s stretch) loopsTo(at *flow.Node) bool {
	return s.isCall && slices.ContainsFunc(at.Previous, func(from *flow.Node) bool {
		return from.Address >= at.Address && !from.Switches && s.has(from)
	})
}

// follows reports whether all that reaches an instruction goes on into the stretch.
func (s stretch) follows(at *flow.Node) bool {
	for range s.graph.Nodes {
		if s.has(at) {
			return true
		}
		if at = at.Follower(); at == nil {
			break
		}
	}
	return false
}

// addWithLostMark is for a call that gcc marks no beginning of. It drops the mark before a loop. Otherwise
// it has merged the call with another, and what is left is an instruction that it moved out of both.
func (s stretch) addWithLostMark(site Site) {
	s.doubt()
	if first := s.firstFrom([]*flow.Node{s.graph.Entry}); len(first) == 1 && s.loopsTo(first[0]) {
		s.addWithoutJumps(site, first[0])
	}
}

// addUnmarked adds sites where the machine code first comes to the stretch, as LLVM and Go mark no beginnings.
func (s stretch) addUnmarked(site Site) {
	own := s.nodes()
	entrances := s.entrances(own)
	optimised := s.definition.unit.optimised()
	if len(entrances) == 0 && len(own) > 0 || optimised && !s.definition.unit.byGo() && s.seemsRepeated(own) {
		s.doubt()
	}
	bypassed := optimised && s.loopsPast(entrances)
	for _, at := range entrances {
		if site.Unsure = bypassed; bypassed {
			s.doubt()
		}
		if s.loopsTo(at) {
			s.addWithoutJumps(site, at)
		} else {
			s.add(site, at)
		}
	}
}

// entrances returns the instructions of the stretch that can be the first to run, such that one pass meets only one.
func (s stretch) entrances(own []*flow.Node) []*flow.Node {
	first := s.firstFrom([]*flow.Node{s.graph.Entry})
	if len(first) == 0 { // it is in an exception's handler
		first = s.firstFrom(slices.DeleteFunc(slices.Clone(s.graph.Nodes), func(node *flow.Node) bool { return node.Pads || len(node.Previous) > 0 }))
	}
	// The cases of its own switch, and its own handlers, only seem to be reached by a switch outside it.
	if slices.ContainsFunc(own, func(node *flow.Node) bool { return node.Switches || node.Calls }) {
		direct := slices.DeleteFunc(slices.Clone(first), func(node *flow.Node) bool {
			return slices.ContainsFunc(node.Previous, func(from *flow.Node) bool { return from.Switches })
		})
		if len(direct) > 0 && len(direct) < len(first) {
			first = direct
			s.doubt()
		}
	}
	for i := 0; i < len(first) && len(first) > 1; i++ {
		at := first[i]
		flow.Walk(at.Next, func(node *flow.Node) bool {
			if later := slices.Index(first, node); later > i {
				if first = slices.Delete(first, later, later+1); !s.onlyAfterCall(node) && s.definition.unit.optimised() {
					s.doubt()
				}
			}
			return node.Address > at.Address // a jump further back starts another pass
		})
	}
	return first
}

func (s stretch) firstFrom(roots []*flow.Node) (first []*flow.Node) {
	flow.Walk(roots, func(node *flow.Node) bool {
		if s.has(node) {
			first = append(first, node)
			return false
		}
		return true
	})
	slices.SortFunc(first, func(a, b *flow.Node) int { return int(int64(a.Address - b.Address)) })
	return first
}

// onlyAfterCall reports whether other code comes to an instruction only by returning from a call.
// If the stretch jumps there too, that call is one that never returns.
func (s stretch) onlyAfterCall(at *flow.Node) bool {
	before := at.Before
	for before != nil && before.Pads {
		before = before.Before
	}
	return before != nil && before.Calls && !slices.ContainsFunc(at.Previous, func(from *flow.Node) bool { return from != at.Before && !s.has(from) })
}

// loopsPast reports whether a loop of the surrounding code runs the stretch again without
// passing an entrance, as when its first iteration, or an instruction, was moved before the loop.
func (s stretch) loopsPast(entrances []*flow.Node) (loops bool) {
	var after []*flow.Node
	for _, at := range entrances {
		after = append(after, at.Next...)
	}
	var latches []*flow.Node
	flow.Walk(after, func(node *flow.Node) bool {
		goesBack := slices.ContainsFunc(node.Next, func(next *flow.Node) bool { return next.Address <= node.Address })
		if goesBack && node.Branches && !s.has(node) && s.PositionOf(node.Address).Line != 0 {
			latches = append(latches, node)
		}
		return !slices.Contains(entrances, node)
	})
	return slices.ContainsFunc(latches, func(latch *flow.Node) bool {
		var inside []*flow.Node
		flow.Walk(latch.Next, func(node *flow.Node) bool {
			// A loop's own line has the branch that ends it.
			stops := slices.Contains(entrances, node) || !s.isCall && node.Branches && s.has(node) && node.Address > latch.Address
			if !stops && s.has(node) {
				inside = append(inside, node)
			}
			return !stops
		})
		flow.Walk(inside, func(node *flow.Node) bool {
			loops = loops || node == latch
			return !loops && !slices.Contains(entrances, node)
		})
		return loops
	})
}

// seemsRepeated reports whether the instructions look like several passes of an unrolled loop,
// which DWARF describes as one: most of them, or a call, come again for one place in the source.
func (s stretch) seemsRepeated(own []*flow.Node) bool {
	type kind struct {
		srcmap.Position
		operation uint32
		call      *srcmap.Scope
	}
	times, repeated := map[kind]int{}, 0
	for _, node := range own {
		k := kind{s.PositionOf(node.Address), node.Operation, s.CallAt(node.Address)}
		if k.Line == 0 || node.Pads {
			continue
		}
		if times[k]++; times[k] > 1 && node.Calls {
			return true
		}
	}
	for _, n := range times {
		if n > 1 {
			repeated++
		}
	}
	return 2*repeated > len(times)
}
