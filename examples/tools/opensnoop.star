"""Shows each file that a process opens, and the result.

Paths are as the process gave them, so they may be relative. A file that io_uring
puts in a ring's own table has no descriptor, and shows its slot, as [3].
"""

load("@bpfsh/paths.star", "path_reader")
load("@bpfsh/syscalls.star", "argument", "on_call_return")
load("@bpfsh/tool.star", "setup")
load("@bpfsh/uring.star", "OP", "on_path_request")

tool = setup(failed = (False, "show only the calls that fail"))

O_CREAT, O_WRONLY, O_TRUNC, O_ACCMODE = 0o100, 0o1, 0o1000, 0o3
ACCESS_MODES = ["r", "w", "rw", "none"]
COLUMNS = {"pid": 7, "comm": -15, "fd": 4, "error": -8, "mode": -9, "path": 0}

paths = path_reader()

def mode_of(open_flags):
    mode = ACCESS_MODES[open_flags & O_ACCMODE]
    return mode + "+create" if open_flags & O_CREAT else mode

def describe(event):
    row = {
        "fd": event.ret if event.ret >= 0 else None,
        "error": names.errno(event.ret) if event.ret < 0 else None,
        "mode": mode_of(event.flags),
        "flags": event.flags,
        "path": paths.text(event.path),
    }
    if event.slot >= 0:
        row["fd"] = None if tool.options.json else "[%d]" % event.slot
        row["slot"] = event.slot
    return row

emit = tool.events(COLUMNS, describe, size = 16 << 20)

def report(pid, comm, path, flags, ret, slot):
    if ret < 0 or not tool.options.failed:
        emit(
            pid = pid,
            comm = comm,
            path = path,
            flags = cast(flags, btf.u64),
            ret = cast(ret, btf.s32),
            slot = cast(slot, btf.s32),
        )
    else:
        paths.discard(path)

def path_and_flags(call):
    if call.name == "creat":
        return argument(call, 0), O_CREAT | O_WRONLY | O_TRUNC
    if call.name == "open":
        return argument(call, 0), cast(argument(call, 1), btf.u32)
    if call.name == "openat2":
        return argument(call, 1), cast(argument(call, 2), btf.pointer(btf.u64))[0]
    path = argument(call, 1) if call.name == "openat" else 0  # open_by_handle_at has none
    return path, cast(argument(call, 2), btf.u32)

def on_return(call):
    path, flags = path_and_flags(call)
    report(current.pid, current.comm, paths.read(path), flags, call.ret, -1)

on_call_return(tool, ["open", "creat", "openat", "openat2", "open_by_handle_at"], on_return)
on_path_request(tool, [OP.OPENAT, OP.OPENAT2], paths, lambda request: report(**request))
tool.run()
