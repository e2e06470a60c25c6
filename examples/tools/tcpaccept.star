"""Shows each TCP connection that a process accepts."""

load("@bpfsh/net.star", "ENDS_COLUMNS", "check_ports", "format_ends", "on_accept", "read_ends")
load("@bpfsh/task.star", "program_comm")
load("@bpfsh/tool.star", "setup")

tool = setup(port = ([int], "show only these local ports"))
check_ports(tool.options.port)

def describe(event):
    return format_ends(event.ends)

emit = tool.events({"pid": 7, "comm": -15} | ENDS_COLUMNS, describe)

def report(sk, task):
    ends = read_ends(sk)
    if not tool.options.port or ends.local_port in tool.options.port:
        emit(pid = tool.pid_of(task), comm = program_comm(task), ends = ends)

on_accept(tool, report)
tool.run()
