"""Shows each TCP retransmission, with the process that owns the socket.

A socket from before the start belongs to a process that holds it then.
"""

load("@bpfsh/net.star", "TCP_STATES", "format_ends", "read_ends", "socket_owners")
load("@bpfsh/tool.star", "setup")

tool = setup()

def describe(event):
    return format_ends(event.ends) | {"state": TCP_STATES.get(event.state)}

emit = tool.events({"pid": 7, "comm": -15, "laddr": -15, "lport": 5, "raddr": -15, "rport": 5, "segments": 8, "state": 0}, describe)
owners = socket_owners(tool, also_writers = True)

def report(sk, connection, segments):
    key = cast(sk, btf.u64)
    if tool.running.value and (tool.everything or key in owners):
        state = cast(connection, btf.pointer(btf.kernel["struct sock_common"])).skc_state
        emit(pid = owners[key].pid, comm = owners[key].comm, ends = read_ends(connection), segments = segments, state = state)

def on_retransmit(ctx):
    if getattr(ctx, "err", 0) == 0:  # newer kernels also trace the attempts that fail
        control = cast(ctx.skb.cb, btf.pointer(btf.kernel["struct tcp_skb_cb"]))
        report(ctx.sk, ctx.sk, control.tcp_gso_segs)

attach("rawtracepoint:tcp_retransmit_skb", on_retransmit)
attach("rawtracepoint:tcp_retransmit_synack", lambda ctx: report(ctx.sk, ctx.req, 1))
tool.run()
