"""Shows each read, write, open or fsync of a file that is slow.

The time is what the program saw, with the page cache, locks and the disk. What a program does to
a mapped file is not seen.
"""

load("@bpfsh/files.star", "on_file_operation")
load("@bpfsh/tool.star", "micros", "setup")

tool = setup(min_us = (10000, "show only what took this long"))

COLUMNS = {"pid": 7, "comm": -15, "op": -5, "bytes": 10, "us": 9, "error": -8, "path": 0}

def describe(io):
    return {
        "bytes": max(io.ret, 0) if io.op in ("read", "write") else None,
        "error": names.errno(io.ret) if io.ret < 0 else None,
    }

emit = tool.events(COLUMNS, describe, size = 16 << 20)

def on_done(io):
    us = micros(io.ns)
    if us >= tool.options.min_us and io.pid != os.pid:  # printing a line may be a write too
        path = kernel.path(io.file)
        emit(pid = io.pid, comm = io.comm, op = io.op, ret = io.ret, us = us, path = path)

on_file_operation(tool, ["read", "write", "open", "fsync"], on_done)
tool.run()
