package bpfmap

import (
	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// Redirect calls change, which sends programs somewhere new, and returns once
// none can still be writing to the old place: the kernel waits for running
// programs whenever a map of maps is updated.
func Redirect(change func() error) error {
	spec := &ebpf.MapSpec{Name: "barrier", Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1}
	inner, err := ebpf.NewMap(spec)
	if err != nil {
		return errno.Explain(err, "prepare to wait for running probes")
	}
	defer inner.Close()
	barrier, err := ebpf.NewMap(&ebpf.MapSpec{Name: "barrier", Type: ebpf.ArrayOfMaps, KeySize: 4, MaxEntries: 1, InnerMap: spec})
	if err != nil {
		return errno.Explain(err, "prepare to wait for running probes")
	}
	defer barrier.Close()
	if err := change(); err != nil {
		return err
	}
	return errno.Explain(barrier.Put(uint32(0), inner), "wait for running probes")
}
