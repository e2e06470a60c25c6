"""Shows which files each process reads and writes the most, each second.

The bytes are those that the calls moved, whether or not the page cache had them.
"""

load("@bpfsh/files.star", "on_file_operation")
load("@bpfsh/tables.star", "TOP_FLAG", "row_maker")
load("@bpfsh/tool.star", "setup")

tool = setup(interval = (1.0, "print every this many seconds"), **TOP_FLAG)

MOST_FILES = 65536
NO_PREALLOC = 1
AMOUNTS = ["reads", "read_bytes", "writes", "write_bytes"]
COLUMNS = ["pid", "comm"] + AMOUNTS + ["path"]

# One counter, so that one drain takes the calls and their bytes.
amounts = maps.counter(2 * MOST_FILES)

# A file's path is looked up once in an interval.
new_paths = maps.new("hash", max_entries = MOST_FILES, flags = NO_PREALLOC)
paths = {}

def on_done(io):
    inode = io.file.f_inode
    file = (inode.i_sb.s_dev, inode.i_ino, inode.i_generation, address_of(inode))
    if file not in new_paths:
        new_paths[file] = kernel.path(io.file)
    row = (io.pid, io.comm, file)
    amounts["reads" if io.op == "read" else "writes", row] += 1
    amounts["read_bytes" if io.op == "read" else "write_bytes", row] += max(io.ret, 0)

def labels(key):
    pid, comm, file = key
    return {"pid": pid, "comm": comm, "path": paths.get(file)}

rows = row_maker(tool, labels, order = ["read_bytes", "write_bytes"])

def report(tick):
    columns = {name: {} for name in AMOUNTS}
    for (name, row), amount in amounts.drain().items():
        columns[name][row] = amount
    taken = {file: new_paths.pop(file) for file in new_paths.keys()}
    paths.update(taken)
    tool.rows(tick, [{name: row[name] for name in COLUMNS} for row in rows(**columns)])

    # Some of these belong to what was counted after the drain.
    paths.clear()
    paths.update(taken)

on_file_operation(tool, ["read", "write"], on_done)
tool.run(report)
