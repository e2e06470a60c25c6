package loader

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

const (
	ethernetHeader = 14
	// mostGrowth is more than a program can add to a packet.
	mostGrowth = 1 << 16
)

// takesPacket reports whether programs of a type are test-run on a packet, and whether they see its Ethernet header.
func takesPacket(typ ebpf.ProgramType) (takes, seesHeader bool) {
	seesHeader = typ == ebpf.XDP || typ == ebpf.SchedCLS || typ == ebpf.SchedACT
	return seesHeader || typ == ebpf.SocketFilter || typ == ebpf.CGroupSKB, seesHeader
}

// RunOnPacket runs the program once on an Ethernet frame, and returns the frame as it left it.
func (p *Program) RunOnPacket(frame []byte) (result int32, after []byte, err error) {
	takes, seesHeader := takesPacket(p.Type())
	if !takes {
		return 0, nil, fmt.Errorf(`a %s program takes no packet; load the code for "xdp", "tc", "socket_filter" or "cgroup_skb"`, TypeName(p.Type()))
	}
	if len(frame) < ethernetHeader {
		return 0, nil, fmt.Errorf("the packet has %d bytes, and its Ethernet header alone takes %d", len(frame), ethernetHeader)
	}
	options := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame)+mostGrowth)}
	word, err := p.Run(&options)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOMEM) && len(frame) > unix.Getpagesize() {
		return 0, nil, fmt.Errorf("the kernel refuses this packet of %d bytes: it is too long for a test run, or ends inside a header", len(frame))
	} else if err != nil {
		return 0, nil, errno.Explain(err, "run program "+p.Name)
	}
	if !seesHeader { // the kernel puts zeros in its place
		copy(options.DataOut, frame[:ethernetHeader])
	}
	return int32(word), options.DataOut, nil
}
