package radix

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestOrderAgreesWithComparison(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranks := rapid.SliceOf(rapid.OneOf(rapid.Uint64(), rapid.Uint64Range(0, 3))).Draw(t, "ranks")
		lastFirst := func(a, b int) int { return b - a }
		want := make([]int, len(ranks))
		for i := range want {
			want[i] = i
		}
		slices.SortFunc(want, func(a, b int) int { return cmp.Or(cmp.Compare(ranks[a], ranks[b]), lastFirst(a, b)) })
		if got := Order(ranks, lastFirst); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
