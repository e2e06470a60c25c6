package perfevent

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Each table is indexed by the kernel's number, and has the usual spelling first.
var (
	cacheKinds = [][]string{
		unix.PERF_COUNT_HW_CACHE_L1D:  {"L1-dcache", "l1-d", "l1d", "L1-data"},
		unix.PERF_COUNT_HW_CACHE_L1I:  {"L1-icache", "l1-i", "l1i", "L1-instruction"},
		unix.PERF_COUNT_HW_CACHE_LL:   {"LLC", "L2"},
		unix.PERF_COUNT_HW_CACHE_DTLB: {"dTLB", "d-tlb", "Data-TLB"},
		unix.PERF_COUNT_HW_CACHE_ITLB: {"iTLB", "i-tlb", "Instruction-TLB"},
		unix.PERF_COUNT_HW_CACHE_BPU:  {"branch", "bpu", "btb", "bpc"},
		unix.PERF_COUNT_HW_CACHE_NODE: {"node"},
	}
	cacheOperations = [][]string{
		unix.PERF_COUNT_HW_CACHE_OP_READ:     {"loads", "load", "read"},
		unix.PERF_COUNT_HW_CACHE_OP_WRITE:    {"stores", "store", "write"},
		unix.PERF_COUNT_HW_CACHE_OP_PREFETCH: {"prefetches", "prefetch", "speculative-read", "speculative-load"},
	}
	cacheResults = [][]string{
		unix.PERF_COUNT_HW_CACHE_RESULT_ACCESS: {"refs", "Reference", "ops", "access"},
		unix.PERF_COUNT_HW_CACHE_RESULT_MISS:   {"misses", "miss"},
	}
)

func cacheDoes(kind, operation int) bool {
	switch kind {
	case unix.PERF_COUNT_HW_CACHE_L1I:
		return operation != unix.PERF_COUNT_HW_CACHE_OP_WRITE
	case unix.PERF_COUNT_HW_CACHE_ITLB, unix.PERF_COUNT_HW_CACHE_BPU:
		return operation == unix.PERF_COUNT_HW_CACHE_OP_READ
	}
	return true
}

// cacheNames are those that perf lists.
func cacheNames() (names []string) {
	for kind, cache := range cacheKinds {
		for operation, words := range cacheOperations {
			if cacheDoes(kind, operation) {
				names = append(names, cache[0]+"-"+words[0], cache[0]+"-"+words[1]+"-misses")
			}
		}
	}
	return names
}

// parseCache reads a cache, then an operation and a result in either order.
// Left out, they are loads and accesses.
func parseCache(name string) (config uint64, err error) {
	rest := strings.ToLower(name) + "-"
	take := func(table [][]string) int {
		return slices.IndexFunc(table, func(spellings []string) bool {
			return slices.ContainsFunc(spellings, func(word string) (found bool) {
				rest, found = strings.CutPrefix(rest, strings.ToLower(word)+"-")
				return found
			})
		})
	}
	kind, operation, result := take(cacheKinds), take(cacheOperations), take(cacheResults)
	if operation < 0 {
		operation = max(take(cacheOperations), 0)
	}
	switch {
	case kind < 0 || rest != "":
		return 0, ErrUnknown
	case !cacheDoes(kind, operation):
		return 0, fmt.Errorf("%s has no %s", cacheKinds[kind][0], cacheOperations[operation][0])
	}
	return uint64(kind | operation<<8 | max(result, 0)<<16), nil
}
