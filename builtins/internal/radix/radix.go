// Package radix sorts by 64-bit ranks, several times faster than by comparison
// when there are many.
package radix

import "slices"

// A wider digit saves passes, until its counts no longer fit the first-level cache.
const digitBits, digits = 11, 1 << 11

// Order returns the indexes of ranks from least rank to greatest, with those of
// equal rank ordered by tie.
func Order(ranks []uint64, tie func(a, b int) int) []int {
	type item struct {
		rank  uint64
		index int
	}
	items, spare := make([]item, len(ranks)), make([]item, len(ranks))
	var varying uint64
	for i, rank := range ranks {
		items[i] = item{rank, i}
		varying |= rank ^ ranks[0]
	}
	for shift := 0; shift < 64; shift += digitBits {
		if (varying>>shift)%digits == 0 {
			continue
		}
		var next [digits]int
		for _, it := range items {
			next[(it.rank>>shift)%digits]++
		}
		start := 0
		for digit, count := range next {
			next[digit], start = start, start+count
		}
		for _, it := range items {
			digit := (it.rank >> shift) % digits
			spare[next[digit]] = it
			next[digit]++
		}
		items, spare = spare, items
	}
	order, run := make([]int, len(items)), 0
	for i, it := range items {
		order[i] = it.index
		if i+1 == len(items) || items[i+1].rank != it.rank {
			if i > run {
				slices.SortFunc(order[run:i+1], tie)
			}
			run = i + 1
		}
	}
	return order
}
