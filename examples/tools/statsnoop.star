"""Shows each path whose status a process asks for, and the result.

Calls that name only a descriptor are left out.
"""

load("@bpfsh/paths.star", "path_reader")
load("@bpfsh/syscalls.star", "argument", "on_call_return")
load("@bpfsh/tool.star", "setup")
load("@bpfsh/uring.star", "OP", "on_path_request")

tool = setup(failed = (False, "show only the calls that fail"))

COLUMNS = {"pid": 7, "comm": -15, "call": -10, "error": -8, "path": 0}

# The calls, by which of their arguments is the path.
PATH_FIRST = ["stat", "lstat", "statfs", "stat64", "lstat64", "statfs64", "oldstat", "oldlstat"]
PATH_SECOND = ["newfstatat", "fstatat64", "statx"]

paths = path_reader()

def describe(event):
    return {"error": names.errno(event.ret), "path": paths.text(event.path)}

emit = tool.events(COLUMNS, describe, size = 16 << 20)

def report(pid, comm, call, path, ret):
    has_path = path.short != "" or path.at != 0
    if ret < 0 or (has_path and not tool.options.failed):
        emit(pid = pid, comm = comm, call = call, path = path, ret = ret)
    else:
        paths.discard(path)

def on_return(call):
    path = argument(call, 1) if call.name in PATH_SECOND else argument(call, 0)
    report(current.pid, current.comm, call.name, paths.read(path), call.ret)

def on_request(request):
    report(request.pid, request.comm, "statx", request.path, request.ret)

on_call_return(tool, PATH_FIRST + PATH_SECOND, on_return)
on_path_request(tool, [OP.STATX], paths, on_request)
tool.run()
