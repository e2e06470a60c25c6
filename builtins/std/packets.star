"""Reads TCP's headers in packets, and follows those that the kernel drops."""

load("@bpfsh/net.star", "TCP", "ntohs")
load("@bpfsh/pointers.star", "as_struct")

_ETH_P_IP, _ETH_P_IPV6 = 0x0800, 0x86dd
_IPPROTO_TCP = 6
_IPV6_OPTIONS = (0, 43, 60)  # hop by hop, routing and destination
_FRAGMENT_OFFSET = 0x1fff
_UNSET = 0xffff
_FLAGS = ["FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"]

def on_segment_drop(dropped):
    """Calls `dropped(segment, sk, reason, location)` in a probe for each dropped TCP segment.

    `segment` has `.sport` and `.dport`, and is for `format_segment`. `sk` may be a null pointer.
    """
    receiver_of = _receiver_finder()

    def on_free(ctx):
        header = _tcp_header(ctx.skb)
        if header:
            segment = _read_segment(ctx.skb, header)
            sk = receiver_of(ctx, segment) or ctx.skb.sk
            if sk and sk.__sk_common.skc_state == TCP.NEW_SYN_RECV:
                sk = sk.__sk_common.skc_listener
            dropped(segment, sk, getattr(ctx, "reason", 0), ctx.arg1)

    attach("rawtracepoint:kfree_skb", on_free)

def format_segment(segment):
    """In the script, a segment's addresses, ports and flags as a dict."""
    return {
        "saddr": names.ip(segment.source[:segment.address_size]),
        "sport": segment.sport,
        "daddr": names.ip(segment.destination[:segment.address_size]),
        "dport": segment.dport,
        "flags": "|".join([name for bit, name in enumerate(_FLAGS) if segment.flags >> bit & 1]),
    }

def _tcp_header(skb):
    """Its address, or 0. A packet may be dropped before the kernel has looked for it."""
    if skb.network_header == _UNSET:
        return 0
    start, next, size = skb.head + skb.network_header, 0, 0
    if ntohs(skb.protocol) == _ETH_P_IP:
        ip = as_struct(start, "iphdr")
        if ip.version == 4 and not ntohs(ip.frag_off) & _FRAGMENT_OFFSET:
            next, size = ip.protocol, ip.ihl * 4
    elif ntohs(skb.protocol) == _ETH_P_IPV6 and as_struct(start, "iphdr").version == 6:
        next, size = as_struct(start, "ipv6hdr").nexthdr, 40
        for _ in range(4):
            if next in _IPV6_OPTIONS:
                option = cast(start + size, btf.pointer(btf.u8))
                next, size = option[0], size + option[1] * 8 + 8
    is_whole = skb.network_header + size + btf.kernel["struct tcphdr"].size <= skb.tail
    return cast(start + size, btf.u64) if next == _IPPROTO_TCP and is_whole else 0

def _read_segment(skb, header):
    start, tcp = skb.head + skb.network_header, as_struct(header, "tcphdr")
    ipv6 = ntohs(skb.protocol) == _ETH_P_IPV6
    return struct(
        address_size = 16 if ipv6 else 4,
        source = bytes(start + (8 if ipv6 else 12), 16),
        destination = bytes(start + (24 if ipv6 else 16), 16),
        sport = ntohs(tcp.source),
        dport = ntohs(tcp.dest),
        flags = cast(header, btf.pointer(btf.u8))[13],
    )

def _receiver_finder():
    """Before Linux 6.11 a drop does not name its socket, so each CPU notes its last delivery."""
    if "rx_sk" in kernel.fields("rawtracepoint:kfree_skb"):
        return lambda ctx, segment: ctx.rx_sk
    last = maps.percpu_array(btf.struct("delivery", {"skb": btf.u64, "sk": btf.u64}))

    def note(ctx):
        last[0] = struct(skb = ctx.arg1, sk = ctx.arg0)

    def note_none(ctx):
        last[0].skb = 0

    # The packet's memory may have been used again since, for one that reached no socket.
    def receiver_of(ctx, segment):
        sk = as_struct(last[0].sk, "sock")
        if last[0].skb == ctx.arg0 and sk.__sk_common.skc_num == segment.dport:
            return sk
        return as_struct(0, "sock")

    receivers = ["sk_filter_trim_cap", "tcp_v?_do_rcv", "tcp_timewait_state_process"]
    attach(["kprobe:" + name for name in receivers], note)
    attach("rawtracepoint:netif_receive_skb", note_none)
    return receiver_of
