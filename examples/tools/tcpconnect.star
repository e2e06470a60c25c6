"""Shows each outgoing TCP connection as it is attempted."""

load("@bpfsh/net.star", "TCP", "check_ports", "format_ends", "is_tcp", "read_ends")
load("@bpfsh/task.star", "program_comm")
load("@bpfsh/tool.star", "setup")

tool = setup(port = ([int], "show only these remote ports"))
check_ports(tool.options.port)

def describe(event):
    row = format_ends(event.ends)
    row.pop("lport")  # the kernel has yet to choose it
    return row

emit = tool.events({"pid": 7, "comm": -15, "laddr": -15, "raddr": -15, "rport": 5}, describe)

# Unlike the later changes of state, this one happens in the caller.
def on_state(ctx):
    if ctx.newstate == TCP.SYN_SENT and is_tcp(ctx.sk):
        ends = read_ends(ctx.sk)
        if not tool.options.port or ends.remote_port in tool.options.port:
            emit(pid = current.pid, comm = program_comm(current.task), ends = ends)

tool.attach("rawtracepoint:inet_sock_set_state", on_state)
tool.run()
