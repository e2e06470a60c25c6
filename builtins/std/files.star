"""Follows operations on open files, whether by system call, io_uring or AIO."""

load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/syscalls.star", "argument", "on_call_return", "on_call_start")
load("@bpfsh/task.star", "file_of", "program_comm", "task_key")
load("@bpfsh/tool.star", "has_kprobe")
load("@bpfsh/uring.star", "OP", "on_request_done")

_S_IFMT, _S_IFREG, _S_IFDIR = 0o170000, 0o100000, 0o040000
_ANON_INODE_FS_MAGIC = 0x09041934

_CALLS = {
    "read": ["read", "pread64", "readv", "preadv", "preadv2"],
    "write": ["write", "pwrite64", "writev", "pwritev", "pwritev2"],
    "open": ["open", "openat", "openat2", "creat", "open_by_handle_at"],
    "fsync": ["fsync", "fdatasync"],
    "sync": ["sync", "syncfs", "msync", "sync_file_range", "arm_sync_file_range"],
}
_REQUESTS = {
    "read": [OP.READ, OP.READV, OP.READ_FIXED, OP.READV_FIXED],
    "write": [OP.WRITE, OP.WRITEV, OP.WRITE_FIXED, OP.WRITEV_FIXED],
    "open": [OP.OPENAT, OP.OPENAT2],
    "fsync": [OP.FSYNC],
    "sync": [OP.SYNC_FILE_RANGE],
}
_AIO_COMMANDS = {"read": [0, 7], "write": [1, 8], "fsync": [2, 3]}

# A copy is a read and a write.
_COPY_CALLS = ["sendfile", "sendfile64", "splice", "copy_file_range"]

def is_stored(file):
    """In a probe, whether it is a regular file or a directory: no pipe, socket or device."""
    if not file or file.f_inode.i_mode & _S_IFMT not in (_S_IFREG, _S_IFDIR):
        return False
    return file.f_inode.i_sb.s_magic != _ANON_INODE_FS_MAGIC

def on_file_operation(tool, ops, done, keep = is_stored):
    """Calls `done(io)` in a probe as each operation of a chosen task ends, if `keep(io.file)`.

    `ops` has some of "read", "write", "open", "fsync" and "sync". `io` has `.pid`, `.comm`, `.op`,
    `.file`, `.ret`, `.ns` and `.call`, which is a system call's name, "io_uring" or "aio".
    """

    def finish(who, call, op, file, ret, ns):
        if op in ops and keep(file):
            done(struct(
                pid = who.pid,
                comm = who.comm,
                call = call,
                op = op,
                file = file,
                ret = ret,
                ns = ns,
            ))

    copies = "read" in ops or "write" in ops
    _follow_calls(tool, _op_by_name(_CALLS, ops), copies, keep, finish)
    _follow_requests(tool, _op_by_name(_REQUESTS, ops), copies, finish)
    _follow_aio(tool, _op_by_name(_AIO_COMMANDS, ops), finish)

def _op_by_name(names_by_op, ops):
    return {name: op for op in ops for name in names_by_op.get(op, [])}

def _follow_calls(tool, op_of, copies, keep, finish):
    if copies:
        op_of = op_of | {name: "write" for name in _COPY_CALLS}
    inside = tool.per_task()

    def file_at(call, index):
        return file_of(current.task, cast(argument(call, index), btf.s32))

    # The files are found first, as another thread may close their descriptors meanwhile.
    def on_start(call):
        op, file, source = op_of[call.name], as_struct(0, "file"), as_struct(0, "file")
        if call.name in ("sendfile", "sendfile64"):
            file, source = file_at(call, 0), file_at(call, 1)
        elif call.name in _COPY_CALLS:
            file, source = file_at(call, 2), file_at(call, 0)
        elif op != "open" and call.name not in ("sync", "msync"):
            file = file_at(call, 0)
        if op == "open" or keep(file) or keep(source):
            inside[task_key(current.task)] = struct(at = nsecs(), file = file, source = source)

    def on_return(call):
        start = inside.pop(task_key(current.task))
        if not start.at:
            return
        op, ns = op_of[call.name], nsecs() - start.at
        file = file_of(current.task, call.ret) if op == "open" else as_struct(start.file, "file")
        if copies and start.source:
            finish(current, call.name, "read", as_struct(start.source, "file"), call.ret, ns)
        finish(current, call.name, op, file, call.ret, ns)

    on_call_start(tool, list(op_of), on_start)
    on_call_return(tool, list(op_of), on_return)

def _follow_requests(tool, op_of, copies, finish):
    if copies:
        op_of = op_of | {OP.SPLICE: "write"}

    def on_done(request):
        if copies and request.source:
            finish(request, "io_uring", "read", request.source, request.ret, request.ns)
        finish(request, "io_uring", op_of[request.opcode], request.file, request.ret, request.ns)

    on_request_done(tool, list(op_of), on_done)

def _follow_aio(tool, op_of, finish):
    if not all([has_kprobe(name) for name in ("aio_prep_rw", "aio_fsync", "aio_complete")]):
        _warn_of_aio(tool)
        return
    pending = maps.hash(key = btf.u64, max_entries = 65536)  # by request

    def on_submit(ctx):
        pending[ctx.arg0] = struct(
            pid = current.pid,
            comm = program_comm(current.task),
            at = nsecs(),
            command = ctx.iocb.aio_lio_opcode,
            block = as_struct(ctx.arg0, "aio_kiocb").ki_res.obj,
        )

    # A request that io_submit refused never completes, and its memory is used again.
    def on_complete(ctx):
        each, result = pending.pop(ctx.arg0), ctx.iocb.ki_res
        if each.at and each.block == result.obj and each.command in op_of:
            op = op_of[each.command]
            finish(each, "aio", op, ctx.iocb.ki_filp, result.res, nsecs() - each.at)

    tool.attach(["kprobe:aio_prep_rw", "kprobe:aio_fsync"], on_submit)
    attach("kprobe:aio_complete", on_complete)

def _warn_of_aio(tool):
    unseen = maps.counter()

    def warn_of_unseen():
        if unseen.total():
            warn("%d AIO requests are left out; following them needs kprobes" % unseen.total())

    on_call_return(tool, ["io_submit"], lambda call: unseen.add(max(call.ret, 0)))
    tool.on_finish(warn_of_unseen)
