"""Counts the common file operations, each second.

The columns are counts for the interval, and include the calls that fail once their file is found.
A call that copies between two files, such as sendfile, is a read and a write.
"""

load("@bpfsh/syscalls.star", "argument", "on_call_return", "on_call_start", "pointer_at")
load("@bpfsh/task.star", "file_of", "task_key")
load("@bpfsh/tool.star", "has_kprobe", "setup")
load("@bpfsh/uring.star", "OP", "on_request_start")

tool = setup(interval = (1.0, "print every this many seconds"))

PF_KTHREAD = 0x200000
O_PATH = 0o10000000
COLUMNS = ["read", "write", "fsync", "open", "create", "unlink", "rename", "mkdir", "rmdir"]

# Some opens bypass vfs_open, and O_CREAT bypasses vfs_create, but not the security checks.
FUNCTIONS = {
    "kprobe:vfs_read": "read",
    "kprobe:vfs_write": "write",
    "kprobe:security_file_open": "open",
    "kprobe:security_inode_create": "create",
    "kprobe:vfs_unlink": "unlink",
    "kprobe:vfs_rename": "rename",
    "kprobe:vfs_mkdir": "mkdir",
    "kprobe:vfs_rmdir": "rmdir",
}

# Where compilers inline a VFS function, its system calls and io_uring's functions stand in for it.
CALLS = {
    "read": ["readv", "preadv", "preadv2"],
    "write": ["writev", "pwritev", "pwritev2"],
    "fsync": ["fsync", "fdatasync"],
    "copy": ["sendfile", "sendfile64", "splice", "copy_file_range"],
}
REQUESTS = {
    "read": ["io_read", "io_read_fixed", "io_read_mshot"],
    "write": ["io_write", "io_write_fixed"],
    "fsync": ["io_fsync"],
    "copy": ["io_splice"],
}
PATH_REQUESTS = ["io_openat2", "io_openat", "io_unlinkat", "io_renameat", "io_mkdirat"]
AIO_COMMANDS = {0: "read", 1: "write", 2: "fsync", 3: "fsync", 7: "read", 8: "write"}
AIO_COMMAND_OFFSET = 16

hits = maps.counter(max_entries = 64)
request_cred = tool.per_task(value = btf.u64)
line = tool.lines({"seconds": 7} | {name: 8 for name in COLUMNS})

def report(tick):
    counts = hits.drain()
    for name in ("read", "write"):
        counts[name] = counts.get(name, 0) + counts.get("copy", 0)
    line({"seconds": round(tick.seconds, 3)} | {name: counts.get(name, 0) for name in COLUMNS})

def count_unless_repeated(column):
    """Leaves out what overlayfs repeats on its layers, which it does under borrowed credentials.

    Kernel threads such as nfsd, and io_uring's requests, borrow credentials for their own work.
    """
    task = current.task
    if task.cred == task.real_cred or task.flags & PF_KTHREAD:
        hits[column] += 1
    elif address_of(task.cred) == request_cred[task_key(task)]:
        hits[column] += 1

def on_function(ctx):
    count_unless_repeated(FUNCTIONS[current.hook])

def on_path_request(ctx):
    request_cred[task_key(current.task)] = address_of(current.task.cred)

def on_vfs_open(ctx):
    if ctx.file.f_flags & O_PATH:  # which has no security check
        count_unless_repeated("open")

def on_call(call):
    if file_of(current.task, cast(argument(call, 0), btf.s32)):
        for column, calls in CALLS.items():
            if call.name in calls:
                hits[column] += 1

def on_request(ctx):
    for column, functions in REQUESTS.items():
        if current.hook in ["kprobe:" + name for name in functions]:
            hits[column] += 1

def on_further_result(ctx):
    if ctx.req.opcode == OP.READ_MULTISHOT:
        hits["read"] += 1

def on_aio_submit(call):
    for index in range(call.ret):
        request = pointer_at(argument(call, 2), index)
        command = cast(request + AIO_COMMAND_OFFSET, btf.pointer(btf.u16))[0]
        if command in AIO_COMMANDS:
            hits[AIO_COMMANDS[command]] += 1

def attach_present(functions, probe):
    hooks = ["kprobe:" + name for name in functions if has_kprobe(name)]
    if hooks:
        tool.attach(hooks, probe)

def all_names(by_column):
    found = []
    for some in by_column.values():
        found += some
    return found

tool.attach(list(FUNCTIONS), on_function)
tool.attach("kprobe:vfs_open", on_vfs_open)
on_call_start(tool, all_names(CALLS), on_call)
on_call_return(tool, ["io_submit"], on_aio_submit)
on_request_start(tool, all_names(REQUESTS), on_request)
attach_present(["io_req_post_cqe"], on_further_result)
attach_present(PATH_REQUESTS, on_path_request)
tool.run(report)
