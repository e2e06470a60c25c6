package hook

import (
	"fmt"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
)

func packetKind(name string, program ebpf.ProgramType, passes int32, context func(Arch, Hook) Context, aliases ...string) Kind {
	return Kind{&description{
		name: name, aliases: aliases, program: program, bareContext: context, packedContext: true,
		summary: "It is not attached: `program` loads code of this kind, and `run(packet = ...)` tries it on an Ethernet frame.",
		result:  ResultUsed, neutral: passes, takesPacket: true,
		parse: func(h *Hook, _ string) error { return OnlyTestRun(h.Kind) },
	}}
}

// OnlyTestRun says that a kind which takes a packet goes on no hook.
func OnlyTestRun(kind Kind) error {
	return fmt.Errorf("%s programs are not attached, but can be test-run: program(code, %[1]q).run(packet = ...)", kind)
}

// xdpContext is the numbers in struct xdp_md.
func xdpContext(Arch, Hook) Context { return numberedFields("_ _ _ ingress_ifindex rx_queue_index") }

// socketBufferContext is the numbers at the start of struct __sk_buff.
func socketBufferContext(Arch, Hook) Context {
	return numberedFields("len pkt_type mark queue_mapping protocol vlan_present vlan_tci vlan_proto priority ingress_ifindex ifindex tc_index _ _ _ _ _ hash")
}

// numberedFields describes a struct of 32-bit members, less those named _.
func numberedFields(names string) (context Context) {
	u32 := &btf.Int{Name: "u32", Size: 4}
	for i, name := range strings.Fields(names) {
		if name != "_" {
			context.Named = append(context.Named, Argument{Name: name, Type: u32, Place: Place{Offset: 4 * int64(i)}})
		}
	}
	return context
}
