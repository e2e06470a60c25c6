package attach

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// countMiss returns instructions for a companion that add one to the link's
// Missed. They change R1 and R2.
func (l *Link) countMiss() (asm.Instructions, error) {
	if l.tally == nil {
		tally, err := ebpf.NewMap(&ebpf.MapSpec{Name: "bpfsh_missed", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
		if err != nil {
			return nil, errno.Explain(err, "make a map for missed events")
		}
		l.tally = tally
		l.own(tally)
		l.addMissed(func() (count uint64, err error) {
			err = tally.Lookup(uint32(0), &count)
			return count, err
		})
	}
	return asm.Instructions{
		asm.LoadMapValue(asm.R1, l.tally.FD(), 0),
		asm.Mov.Imm(asm.R2, 1),
		asm.StoreXAdd(asm.R1, asm.R2, asm.DWord),
	}, nil
}
