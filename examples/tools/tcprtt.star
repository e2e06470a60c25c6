"""Shows TCP's round-trip times, as a histogram.

Each acknowledgement of new data gives a sample of its connection's smoothed estimate, so a busy
connection weighs more, and one that only receives has none.
"""

load("@bpfsh/net.star", "check_ports", "has_port", "ntohl", "read_ends", "socket_owners")
load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/tool.star", "setup")

tool = setup(
    port = ([int], "show only connections with one of these ports at either end"),
    by_address = (False, "keep remote addresses apart"),
)
check_ports(tool.options.port)

MAPPED_IPV4 = names.parse_ip("::ffff:0:0")[:12]
NO_IPV6 = names.parse_ip("::")

times = maps.hist()
owners = None if tool.everything else socket_owners(tool, also_writers = True)

def on_segment(ctx):
    tcp, header = as_struct(ctx.sk, "tcp_sock"), as_struct(ctx.skb.data, "tcphdr")
    newly_acked = cast(ntohl(header.ack_seq) - tcp.snd_una, btf.s32)
    if newly_acked <= 0 or not tcp.srtt_us or not tool.running.value:
        return
    ends = read_ends(ctx.sk)
    if (tool.everything or ctx.arg0 in owners) and has_port(ends, tool.options.port):
        us = tcp.srtt_us >> 3  # the kernel keeps eighths
        if not tool.options.by_address:
            times.add(us)
        elif ends.ipv6 and ends.remote6[:12] != MAPPED_IPV4:
            times[0, ends.remote6].add(us)
        else:
            times[ends.remote4, NO_IPV6].add(us)

def labels(key):
    return {"raddr": names.ip(key[0] or key[1])} if key else {}

attach("rawtracepoint:tcp_probe", on_segment)
tool.run(lambda tick: tool.histograms(tick, times, labels, "us"))
