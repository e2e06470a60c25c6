package slots

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSlotsAreTheUnionInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set Set
		want := map[uint32]bool{}
		for range rapid.IntRange(0, 6).Draw(t, "ranges") {
			first, step := rapid.Uint32Range(0, 40).Draw(t, "first"), rapid.Uint32Range(1, 4).Draw(t, "step")
			r := Range{first, first + step*rapid.Uint32Range(0, 12).Draw(t, "steps"), step}
			set = append(set, r)
			for slot := r.First; slot <= r.Last; slot += step {
				want[slot] = true
			}
		}
		if got := slices.Collect(set.Slots()); !slices.Equal(got, slices.Sorted(maps.Keys(want))) || set.Len() != uint64(len(want)) {
			t.Fatalf("%v gave %v", set, got)
		}
	})
}

func TestRangesStayRanges(t *testing.T) {
	const most = 1<<32 - 1
	set, err := Parse("4294967293-4294967294, 7,all", most)
	if want := (Set{{most - 2, most - 1, 1}, {7, 7, 1}, {0, most - 1, 1}}); err != nil || !slices.Equal(set, want) {
		t.Fatalf("got %v, %v; want %v", set, err, want)
	}
	if got := slices.Collect(set[:1].Slots()); !slices.Equal(got, []uint32{most - 2, most - 1}) {
		t.Errorf("the last slots are %v", got)
	}
}
