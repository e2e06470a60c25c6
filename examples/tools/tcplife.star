"""Shows each TCP connection as it closes, with its length and the bytes that it carried.

The bytes are payload, without retransmissions. Connections made before the start are left out.
"""

load("@bpfsh/net.star", "ENDS_COLUMNS", "TCP", "check_ports", "format_ends", "has_port")
load("@bpfsh/net.star", "payload_received", "payload_sent", "read_ends", "socket_owners")
load("@bpfsh/tool.star", "setup")

tool = setup(port = ([int], "show only connections with one of these ports at either end"))
check_ports(tool.options.port)

OPENING = btf.struct("opening", {"at": btf.s64, "syn": btf.s64})
COLUMNS = {"pid": 7, "comm": -15} | ENDS_COLUMNS | {"sent": 10, "received": 10, "ms": 10}

def describe(event):
    return format_ends(event.ends) | {"ms": round(event.ns / 1e6, 3)}

emit = tool.events(COLUMNS, describe)
opened = maps.hash(key = btf.u64, value = OPENING, max_entries = 1 << 18)  # by socket

def on_open(ctx):
    key = address_of(ctx.sk)
    if tool.running.value and key not in opened:
        syn = 1 if ctx.oldstate == TCP.SYN_SENT and payload_sent(ctx.sk) else 0
        opened[key] = struct(at = nsecs(), syn = syn)

def on_close(ctx, owners):
    key = address_of(ctx.sk)
    start = opened.pop(key)
    ends = read_ends(ctx.sk)
    if start.at and has_port(ends, tool.options.port) and (tool.everything or key in owners):
        emit(
            ends = ends,
            sent = payload_sent(ctx.sk) - start.syn,
            received = payload_received(ctx.sk),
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
