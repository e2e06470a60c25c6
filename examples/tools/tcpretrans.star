"""Shows each TCP retransmission, with the process that owns the socket.

A socket from before the start belongs to a process that holds it then.
"""

load("@bpfsh/net.star", "ENDS_COLUMNS", "TCP_STATES", "format_ends", "read_ends", "socket_owners")
load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/tool.star", "setup")

tool = setup()

COLUMNS = {"pid": 7, "comm": -15} | ENDS_COLUMNS | {"segments": 8, "state": 0}

def describe(event):
    return format_ends(event.ends) | {"state": TCP_STATES.get(event.state)}

emit = tool.events(COLUMNS, describe)
owners = socket_owners(tool, also_writers = True)

def report(sk, connection, segments):
    key = address_of(sk)
    if tool.running.value and (tool.everything or key in owners):
        emit(
            pid = owners[key].pid,
            comm = owners[key].comm,
            ends = read_ends(connection),
            segments = segments,
            state = as_struct(connection, "sock_common").skc_state,
        )

def on_retransmit(ctx):
    if getattr(ctx, "err", 0) == 0:  # newer kernels also trace the attempts that fail
        control = as_struct(ctx.skb.cb, "tcp_skb_cb")
        report(ctx.sk, ctx.sk, control.tcp_gso_segs)

def on_synack(ctx):
    report(ctx.sk, ctx.req, 1)

attach("rawtracepoint:tcp_retransmit_skb", on_retransmit)
attach("rawtracepoint:tcp_retransmit_synack", on_synack)
tool.run()
