"""Shows each program that starts, with its arguments.

The arguments are as the new program gets them, so a script's begin with its interpreter.
"""

load("@bpfsh/paths.star", "path_reader")
load("@bpfsh/syscalls.star", "argument", "on_call_return")
load("@bpfsh/task.star", "read_argv", "split_argv")
load("@bpfsh/tool.star", "setup")

tool = setup(failed = (False, "also show the attempts that fail, with their path"))

COLUMNS = {"pid": 7, "ppid": 7, "uid": 5, "comm": -15, "error": -7, "argv": 0}

paths = path_reader()

def describe(event):
    path = paths.text(event.path)
    if event.ret:
        words, cut = [path], 0
    else:
        words = split_argv(event.argv)
        cut = event.argv.size - len(event.argv.data)
    if cut and not tool.options.json:
        words.append("[%d more bytes]" % cut)
    return {"path": path, "argv": words, "argv_bytes_cut": cut, "error": names.errno(event.ret)}

emit = tool.events(COLUMNS, describe, size = 16 << 20)

def report(path, ret):
    emit(
        pid = current.pid,
        ppid = tool.pid_of(current.task.real_parent),
        uid = current.uid,
        comm = current.comm,
        path = paths.read(path),
        argv = read_argv(),
        ret = ret,
    )

def on_exec(ctx):
    report(ctx.bprm.filename, 0)

def on_return(call):
    if call.ret < 0:
        path = argument(call, 0) if call.name == "execve" else argument(call, 1)
        report(path, call.ret)

tool.attach("rawtracepoint:sched_process_exec", on_exec)
if tool.options.failed:
    on_call_return(tool, ["execve", "execveat"], on_return)
tool.run()
