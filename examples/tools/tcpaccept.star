"""Shows each TCP connection that a process accepts."""

load("@bpfsh/net.star", "format_ends", "on_accept", "read_ends")
load("@bpfsh/task.star", "program_comm")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(port = ([int], "show only these local ports"))
if any([port < 0 or port > 65535 for port in tool.options.port]):
    usage("--port must be from 0 to 65535")

emit = tool.events({"pid": 7, "comm": -15, "laddr": -15, "lport": 5, "raddr": -15, "rport": 5}, lambda event: format_ends(event.ends))

def report(sk, task):
    ends = read_ends(sk)
    if not tool.options.port or ends.local_port in tool.options.port:
        emit(pid = tool.pid_of(task), comm = program_comm(task), ends = ends)

on_accept(tool, report)
tool.run()
