// Package slots holds sets of array slots as ranges, so that their memory does
// not depend on how many slots they cover.
package slots

import (
	"cmp"
	"container/heap"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Range is every Step-th slot from First to Last, which is one of them.
type Range struct{ First, Last, Step uint32 }

// Set is a union of ranges, which may overlap.
type Set []Range

// All is the slots of an array of n.
func All(n uint32) Set {
	if n == 0 {
		return nil
	}
	return Set{{0, n - 1, 1}}
}

// Parse reads "all" or a list such as "1,2,10-20", for an array of n slots.
func Parse(text string, n uint32) (Set, error) {
	var set Set
	for part := range strings.SplitSeq(text, ",") {
		if part = strings.TrimSpace(part); part == "all" {
			set = append(set, All(n)...)
			continue
		}
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 63)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 63)
		switch {
		case firstErr != nil || lastErr != nil:
			return nil, fmt.Errorf(`bad slots %q: want "all", or numbers and ranges as in "1,2,10-20"`, part)
		case last < first:
			return nil, fmt.Errorf("the slot range %s is reversed; write %d-%d", part, last, first)
		}
		r, err := Span(int64(first), int64(last), 1, n)
		if err != nil {
			return nil, err
		}
		set = append(set, r)
	}
	return set, nil
}

// Span is the range from first to last, which is a whole number of steps
// beyond it, checked against an array of n slots.
func Span(first, last, step int64, n uint32) (Range, error) {
	for _, slot := range []int64{first, last} {
		if slot < 0 || slot >= int64(n) {
			return Range{}, fmt.Errorf("slot %d is out of range: the array's slots are 0 to %d", slot, int64(n)-1)
		}
	}
	return Range{uint32(first), uint32(last), uint32(step)}, nil
}

// Last returns the highest slot, unless the set is empty.
func (s Set) Last() (last uint32, ok bool) {
	for _, r := range s {
		last = max(last, r.Last)
	}
	return last, len(s) > 0
}

// Len counts the distinct slots.
func (s Set) Len() (n uint64) {
	for range s.Slots() {
		n++
	}
	return n
}

// Slots yields each slot once, in order.
func (s Set) Slots() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		pending := s.joined() // sorted, so a heap already
		for last := int64(-1); len(pending) > 0; {
			r := &pending[0]
			if int64(r.First) > last && !yield(r.First) {
				return
			}
			last = int64(r.First)
			if r.First == r.Last {
				heap.Pop(&pending)
			} else if r.First += r.Step; len(pending) > 1 {
				heap.Fix(&pending, 0)
			}
		}
	}
}

// joined sorts the ranges and joins the solid ones that overlap.
func (s Set) joined() byFirst {
	sorted := slices.SortedFunc(slices.Values(s), func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	var out byFirst
	solid := -1
	for _, r := range sorted {
		if r.Step == 1 && solid >= 0 && r.First <= out[solid].Last {
			out[solid].Last = max(out[solid].Last, r.Last)
			continue
		}
		if r.Step == 1 {
			solid = len(out)
		}
		out = append(out, r)
	}
	return out
}

type byFirst []Range

func (h byFirst) Len() int           { return len(h) }
func (h byFirst) Less(i, j int) bool { return h[i].First < h[j].First }
func (h byFirst) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byFirst) Push(r any)        { *h = append(*h, r.(Range)) }
func (h *byFirst) Pop() any          { *h = (*h)[:len(*h)-1]; return nil }
