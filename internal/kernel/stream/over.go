package stream

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// overwriteFlag is BPF_F_RB_OVERWRITE, from Linux 6.19.
const overwriteFlag = 1 << 19

// Over reads a ring buffer or a perf event array that exists already, through
// a handle of its own. The map decides the kind, and a ring buffer the size.
func Over(existing *bpfmap.Map, o Options) (*Stream, error) {
	open := openRing
	switch existing.Type() {
	case ebpf.RingBuf:
		o.Kind, o.Size = RingBuf, int(existing.MaxEntries())
	case ebpf.PerfEventArray:
		o.Kind, o.Size, open = Perf, roundSize(min(cmp.Or(o.Size, defaultPerfSize), largestSize)), openPerf
	default:
		return nil, fmt.Errorf("only a ringbuf or a perf_event_array carries events, and this is a %s", bpfmap.KindName(existing.Type()))
	}
	handle, err := existing.Handle()
	if err != nil {
		return nil, err
	}
	if o.Kind == RingBuf && handle.Flags()&overwriteFlag != 0 {
		return nil, errors.New("this ring buffer overwrites its records (BPF_F_RB_OVERWRITE), so it cannot be read as a stream; make it without that flag")
	}
	if handle, err = handle.Clone(); err != nil {
		return nil, errno.Explain(err, "read the map as a stream")
	}
	events, err := bpfmap.Adopt(handle)
	if err != nil {
		return nil, err
	}
	s := &Stream{options: o, foreign: true}
	if s.transport, err = open(events, o); err != nil {
		return nil, err
	}
	return s, nil
}
