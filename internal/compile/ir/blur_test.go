package ir

import (
	"testing"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/source"
)

// Linux 6.12 remembers the outcome of each test even for a spilled value.
func TestValuesTestedTwiceAreHiddenOnlyWhenMany(t *testing.T) {
	for _, c := range []struct{ values, rounds, hidden int }{{30, 1, 0}, {6, 2, 0}, {30, 2, 28}} {
		b := NewBuilder(source.Location{})
		values := make([]Operand, c.values)
		for i := range values {
			values[i] = b.Call(asm.FnGetPrandomU32)
		}
		for range c.rounds {
			for _, v := range values {
				b.Unless(v, asm.JGT, Imm(100), func() { b.Call(asm.FnKtimeGetNs) })
			}
		}
		b.Return(Imm(0))
		hidden := map[Reg]bool{}
		tooVaried(b.main, hidden)
		if len(hidden) != c.hidden {
			t.Errorf("%d values tested %d times: %d are hidden, want %d", c.values, c.rounds, len(hidden), c.hidden)
		}
	}
}
