"""Shows each TCP connection as it closes, with its length and the bytes that it carried.

The bytes are payload, without retransmissions. Connections made before the start are left out.
"""

load("@bpfsh/net.star", "ENDS_COLUMNS", "TCP")
load("@bpfsh/net.star", "check_ports", "format_ends", "read_ends", "socket_owners")
load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/tool.star", "setup")

tool = setup(port = ([int], "show only connections with one of these ports at either end"))
check_ports(tool.options.port)

SOCK_DONE = 1 << 1  # the peer's FIN has come, and has been counted as a byte
CLOSING_STATES = (TCP.FIN_WAIT1, TCP.FIN_WAIT2, TCP.CLOSING, TCP.LAST_ACK)
OPENING = btf.struct("opening", {"at": btf.s64, "syn": btf.s64})
COLUMNS = {"pid": 7, "comm": -15} | ENDS_COLUMNS | {"sent": 10, "received": 10, "ms": 10}

def describe(event):
    return format_ends(event.ends) | {"ms": round(event.ns / 1e6, 3)}

emit = tool.events(COLUMNS, describe)
opened = maps.hash(key = btf.u64, value = OPENING, max_entries = 1 << 18)  # by socket

def numbers_used(tcp):
    """The sequence numbers sent, of which a SYN and a FIN take one each.

    The kernel's bytes_sent also counts each attempt that never left the machine.
    """
    unacknowledged = (tcp.snd_nxt - tcp.snd_una) & 0xffffffff
    return tcp.bytes_acked + unacknowledged

def has_wanted_port(ends):
    ports = tool.options.port
    return not ports or ends.local_port in ports or ends.remote_port in ports

def on_open(ctx):
    key, tcp = address_of(ctx.sk), as_struct(ctx.sk, "tcp_sock")
    if tool.running.value and key not in opened:
        syn = 1 if ctx.oldstate == TCP.SYN_SENT and numbers_used(tcp) else 0
        opened[key] = struct(at = nsecs(), syn = syn)

def on_close(ctx, owners):
    key, tcp = address_of(ctx.sk), as_struct(ctx.sk, "tcp_sock")
    start = opened.pop(key)
    ends = read_ends(ctx.sk)
    if start.at and has_wanted_port(ends) and (tool.everything or key in owners):
        fin_sent = 1 if ctx.oldstate in CLOSING_STATES and tcp.snd_nxt == tcp.write_seq else 0
        fin_received = 1 if ctx.sk.__sk_common.skc_flags & SOCK_DONE else 0
        emit(
            ends = ends,
            sent = numbers_used(tcp) - start.syn - fin_sent,
            received = tcp.bytes_received - fin_received,
            ns = nsecs() - start.at,
            pid = owners[key].pid,
            comm = owners[key].comm,
        )

def on_state(ctx, owners):
    # With Fast Open, a server may answer and close without ever being ESTABLISHED.
    if ctx.newstate in (TCP.SYN_RECV, TCP.ESTABLISHED):
        on_open(ctx)
    elif ctx.newstate == TCP.CLOSE:
        on_close(ctx, owners)

socket_owners(tool, on_state)
tool.run()
