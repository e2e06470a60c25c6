package attach

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// Missed counts the events for which the kernel did not run the program. If
// complete is false, there may be more, which it does not count.
func (l *Link) Missed() (count uint64, complete bool) {
	return l.missedBefore + l.missedByProbes() + l.missedByPrograms() + l.missedByCounts(), !l.blind && l.doubted == 0
}

func (l *Link) missedByProbes() (total uint64) {
	for _, p := range l.probes {
		if p.missed != nil {
			count, err := p.missed()
			total, l.blind = total+count, l.blind || err != nil
		}
	}
	return total
}

func (l *Link) missedByPrograms() (total uint64) {
	for _, p := range l.programs {
		if count, err := recursionMisses(p.Program); err == nil {
			total += count - p.missedAtStart
		} else {
			l.blind = true
		}
	}
	return total
}

func (l *Link) missedByCounts() (total uint64) {
	for _, read := range l.counts {
		count, err := read()
		total, l.blind = total+count, l.blind || err != nil
	}
	return total
}

func recursionMisses(program *ebpf.Program) (uint64, error) {
	stats, err := program.Stats()
	if err != nil {
		return 0, err
	}
	return stats.RecursionMisses, nil
}

// addMissed adds a count to Missed. Close reads it a last time, after the
// probes are gone and before what the link owns is.
func (l *Link) addMissed(count func() (uint64, error)) { l.counts = append(l.counts, count) }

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
