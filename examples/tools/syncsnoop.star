"""Shows each fsync, sync and their kin, with the file and the time that it took."""

load("@bpfsh/files.star", "on_file_operation")
load("@bpfsh/tool.star", "micros", "setup")

tool = setup(min_us = (0, "show only what took this long"))

COLUMNS = {"pid": 7, "comm": -15, "call": -15, "us": 9, "error": -8, "path": 0}

def describe(io):
    return {"error": names.errno(io.ret) if io.ret < 0 else None, "path": io.path or None}

emit = tool.events(COLUMNS, describe, size = 16 << 20)

def on_done(io):
    us = micros(io.ns)
    if us >= tool.options.min_us:
        path = kernel.path(io.file) if io.file else ""
        emit(pid = io.pid, comm = io.comm, call = io.call, ret = io.ret, us = us, path = path)

on_file_operation(tool, ["fsync", "sync"], on_done, keep = lambda file: True)
tool.run()
