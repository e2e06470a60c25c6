"""Shows how full each TCP listener's queue is as connections arrive, and what it drops.

The queue has the connections that wait for accept. While it has more than its limit, the kernel
drops new SYNs, and the last ACKs of handshakes too. The clients then send them again.
"""

load("@bpfsh/net.star", "check_ports", "format_ends", "has_port", "ntohs", "read_ends")
load("@bpfsh/net.star", "socket_owners")
load("@bpfsh/tool.star", "setup")

tool = setup(port = ([int], "show only listeners on one of these ports"))
check_ports(tool.options.port)

ETH_P_IPV6 = 0x86dd

backlogs = maps.hist()
owners = socket_owners(tool, also_writers = True)

def is_full(sk):
    return sk.sk_ack_backlog > sk.sk_max_ack_backlog

def record(sk, event):
    key, ends = address_of(sk), read_ends(sk)
    if tool.running.value and (tool.everything or key in owners):
        if has_port(ends, tool.options.port):
            listener = (owners[key].pid, owners[key].comm, ends, sk.sk_max_ack_backlog)
            backlogs[listener, event].add(sk.sk_ack_backlog)

def on_syn(ctx):
    record(ctx.sk, "SYN dropped" if is_full(ctx.sk) else "SYN")

def on_ack(ctx):
    if is_full(ctx.sk):
        record(ctx.sk, "ACK dropped")

def on_ipv6_ack(ctx):
    if ntohs(ctx.skb.protocol) == ETH_P_IPV6:  # it hands the others to IPv4's function
        on_ack(ctx)

def labels(key):
    (pid, comm, ends, limit), event = key
    local = format_ends(ends)
    where = {"laddr": local["laddr"], "lport": local["lport"]}
    return {"pid": pid, "comm": comm} | where | {"limit": limit, "event": event}

attach("kprobe:tcp_conn_request", on_syn)
attach("kprobe:tcp_v4_syn_recv_sock", on_ack)
if kernel.has("kprobe:tcp_v6_syn_recv_sock"):
    attach("kprobe:tcp_v6_syn_recv_sock", on_ipv6_ack)
tool.run(lambda tick: tool.histograms(tick, backlogs, labels, "connections"))
