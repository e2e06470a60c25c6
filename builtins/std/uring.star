"""Follows io_uring's requests, whether they run in the submitter, a worker or a polling thread."""

load("@bpfsh/paths.star", "PATH")
load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/task.star", "file_of", "program_comm")
load("@bpfsh/tool.star", "has_kprobe")

OP = struct(
    READV = 1,
    WRITEV = 2,
    FSYNC = 3,
    READ_FIXED = 4,
    WRITE_FIXED = 5,
    SYNC_FILE_RANGE = 8,
    SENDMSG = 9,
    ACCEPT = 13,
    OPENAT = 18,
    STATX = 21,
    READ = 22,
    WRITE = 23,
    SEND = 26,
    OPENAT2 = 28,
    SPLICE = 30,
    SEND_ZC = 47,
    SENDMSG_ZC = 48,
    READ_MULTISHOT = 49,
    READV_FIXED = 60,
    WRITEV_FIXED = 61,
)

_MOST_REQUESTS = 65536
_NO_PREALLOC = 1
_ANY_SLOT = 0xffffffff
_CQE_F_BUFFER, _CQE_F_MORE = 1, 2
_SPLICE_F_FD_IN_FIXED = 1 << 31

# A request's flags begin with those that it was submitted with.
_SQE_FIXED_FILE, _SQE_SKIP_SUCCESS = 1, 1 << 6

def on_path_request(tool, opcodes, paths, done):
    """Calls `done(request)` in a probe as each open or statx that a chosen task submitted ends.

    `request` has `.pid`, `.comm`, `.flags`, `.ret` and a `.path` from the reader `paths`. `.slot`
    is where in the ring's own table an open put its file, or -1.
    """
    if not _can_follow(tool, opcodes):
        return
    members = {"name": btf.u64, "path": PATH, "flags": btf.u64, "slot": btf.u32}
    pending = _pending_requests(tool, members)
    by_name = _table(btf.u64, btf.u64)
    functions = set(["io_statx" if op == OP.STATX else "io_openat2" for op in opcodes])
    has_fexit = all(["func " + name in btf.kernel for name in functions]) and kernel.has("fexit")

    def on_submit(req):
        if req.opcode not in opcodes or not tool.chosen(current.task):
            return
        if req.opcode == OP.STATX:
            name, flags, slot = _filename(as_struct(req, "io_statx")), 0, 0
        else:
            command = as_struct(req, "io_open")
            name, flags, slot = _filename(command), command.how.flags, command.file_slot
        path = paths.read(address_of(name.name) if name else 0)
        pending.add(
            req,
            current.task,
            name = address_of(name),
            path = path,
            flags = flags,
            slot = slot,
        )
        if name and not has_fexit:
            by_name[address_of(name)] = address_of(req)

    def finish(req, ret):
        if address_of(req) in pending.requests:
            each = pending.requests.pop(address_of(req))
            slot = _slot(each.slot, ret) if ret >= 0 else -1
            path = struct(short = each.path.short, cpu = each.path.cpu, at = each.path.at)
            done(struct(
                pid = each.pid,
                comm = each.comm,
                path = path,
                flags = each.flags,
                slot = slot,
                ret = ret,
            ))

    def on_return(ctx):
        if ctx.ret != -names.errno.EAGAIN:  # or else a worker tries again
            finish(ctx.req, ctx.req.cqe.res)

    # A request frees its copy of the path as it ends. On older kernels, an open has no result yet.
    def on_free(ctx):
        if ctx.arg1 in by_name:
            req = as_struct(by_name.pop(ctx.arg1), "io_kiocb")
            if pending.requests[address_of(req)].name != ctx.arg1:
                return  # auditing kept the copy for longer than its request
            if _has_result(req):
                finish(req, req.cqe.res)

    def on_refusal(ctx):
        if ctx.sqe.opcode in opcodes and tool.chosen(current.task):
            path = paths.read(ctx.sqe.addr)
            flags = as_struct(ctx.req, "io_open").how.flags if ctx.sqe.opcode != OP.STATX else 0
            done(struct(
                pid = current.pid,
                comm = program_comm(current.task),
                path = path,
                flags = flags,
                slot = -1,
                ret = ctx.error,
            ))

    def on_cancel(ctx):
        finish(ctx.link, -names.errno.ECANCELED)

    # A completion is not traced if the program asked to skip it, or if it finds the ring full.
    if has_fexit:
        attach(["fexit:" + name for name in functions], on_return)
    else:
        frees = attach("rawtracepoint:kmem_cache_free", on_free)
        tool.on_finish(lambda: _dismiss_missed(frees))
    attach("rawtracepoint:io_uring_complete", lambda ctx: finish(ctx.req, _completion(ctx).res))
    attach("rawtracepoint:io_uring_fail_link", on_cancel)
    attach("rawtracepoint:io_uring_req_failed", on_refusal)
    pending.on_submit(on_submit)

def on_accept_request(tool, accepted):
    """Calls `accepted(file, task)` in a probe for each connection a chosen task's ring accepts."""
    if not _can_follow(tool, [OP.ACCEPT]):
        return
    pending = _pending_requests(tool, {})

    # A completion that names no request is known by its ring and user data.
    by_tag = _table(btf.struct("tag", {"ring": btf.u64, "user_data": btf.u64}), btf.u64)

    def note(req):
        if req.opcode == OP.ACCEPT and tool.chosen(_submitter(req)):
            pending.add(req, _submitter(req))
            by_tag[address_of(req.ctx), req.cqe.user_data] = address_of(req)

    def tagged(ring, user_data):
        req = as_struct(by_tag[ring, user_data], "io_kiocb")
        is_live = address_of(req) in pending.requests and req.cqe.user_data == user_data
        return req if is_live else as_struct(0, "io_kiocb")

    def finish(req, ret, more):
        if address_of(req) not in pending.requests:
            return
        if not more:
            pending.requests.pop(address_of(req))
            if by_tag[address_of(req.ctx), req.cqe.user_data] == address_of(req):
                by_tag.pop((address_of(req.ctx), req.cqe.user_data))
        if ret >= 0:
            slot, task = _slot(as_struct(req, "io_accept").file_slot, ret), _submitter(req)
            accepted(_file_in_slot(req.ctx, slot) if slot >= 0 else file_of(task, ret), task)

    def on_complete(ctx):
        cqe, req = _completion(ctx), as_struct(ctx.req, "io_kiocb")
        if req:
            note(req)  # it may have waited in a worker since before the start
        elif cqe.flags & (_CQE_F_MORE | _CQE_F_BUFFER) == _CQE_F_MORE:
            req = tagged(ctx.arg0, cqe.user_data)
        finish(req, cqe.res, cqe.flags & _CQE_F_MORE)

    def on_overflow(ctx):
        req = tagged(ctx.arg0, ctx.user_data)
        if req and req.cqe.res == ctx.res:
            finish(req, ctx.res, False)

    def on_cancel(ctx):
        finish(ctx.link, -names.errno.ECANCELED, False)

    def on_wakeup(ctx):
        note(ctx.req)  # it may have been submitted before the start

    attach("rawtracepoint:io_uring_complete", on_complete)
    attach("rawtracepoint:io_uring_cqe_overflow", on_overflow)
    attach("rawtracepoint:io_uring_fail_link", on_cancel)
    attach("rawtracepoint:io_uring_task_add", on_wakeup)
    pending.on_submit(note)

def on_request_file(tool, opcodes, probe):
    """Calls `probe(file)` as a chosen task submits a request with one of these opcodes."""

    def on_submit(ctx):
        req = ctx.req
        if req.opcode not in opcodes:
            return
        if not req.flags & _SQE_FIXED_FILE:
            probe(file_of(current.task, req.cqe.fd))
        elif req.cqe.fd >= 0 and req.cqe.fd < _slot_count(req.ctx):
            probe(_file_in_slot(req.ctx, req.cqe.fd))

    if _can_follow(tool, opcodes):
        tool.attach("rawtracepoint:" + _submit_event(), on_submit)

def on_request_done(tool, opcodes, done):
    """Calls `done(request)` in a probe as each request that a chosen task submitted ends.

    `request` has `.pid`, `.comm`, `.opcode`, `.ret`, the `.ns` since it was submitted, and the
    `.file` that it used or opened. A splice has its `.source` too. A file may be a null pointer.
    """
    if not _can_follow(tool, opcodes):
        return
    pending = _pending_requests(tool, {"at": btf.s64})

    def on_submit(req):
        if req.opcode in opcodes and tool.chosen(current.task):
            pending.add(req, current.task, at = nsecs())

    def on_complete(ctx):
        if ctx.arg1 not in pending.requests:
            return
        each, req = pending.requests.pop(ctx.arg1), as_struct(ctx.req, "io_kiocb")
        ret = _completion(ctx).res
        done(struct(
            pid = each.pid,
            comm = each.comm,
            opcode = req.opcode,
            ret = ret,
            ns = nsecs() - each.at,
            file = _opened_file(req, ret) if req.opcode in (OP.OPENAT, OP.OPENAT2) else req.file,
            source = _source_file(req) if req.opcode == OP.SPLICE else as_struct(0, "file"),
        ))

    attach("rawtracepoint:io_uring_complete", on_complete)
    pending.on_submit(on_submit)

def _opened_file(req, ret):
    if ret < 0:
        return as_struct(0, "file")
    slot = _slot(as_struct(req, "io_open").file_slot, ret)
    return _file_in_slot(req.ctx, slot) if slot >= 0 else file_of(_submitter(req), ret)

def _source_file(req):
    splice = as_struct(req, "io_splice")
    if not splice.flags & _SPLICE_F_FD_IN_FIXED:
        return file_of(_submitter(req), splice.splice_fd_in)
    if splice.splice_fd_in >= 0 and splice.splice_fd_in < _slot_count(req.ctx):
        return _file_in_slot(req.ctx, splice.splice_fd_in)
    return as_struct(0, "file")

def on_request_start(tool, functions, probe):
    """Calls `probe(ctx)` as a chosen task's request first enters one of these kernel functions.

    A request that has to wait enters its function again. This needs kprobes.
    """
    if not _can_follow(tool, None):
        return
    begun = _table(btf.u64, btf.bool)

    def on_issue(ctx):
        if ctx.arg0 not in begun:
            begun[ctx.arg0] = True
            probe(ctx)

    attach("rawtracepoint:" + _submit_event(), lambda ctx: begun.pop(ctx.arg0))
    attach("rawtracepoint:io_uring_complete", lambda ctx: begun.pop(ctx.arg1))
    tool.attach(["kprobe:" + name for name in functions if has_kprobe(name)], on_issue)

def _pending_requests(tool, members):
    """Holds submitted requests by address, and warns of those that ended unseen."""
    common = {"pid": btf.s32, "comm": btf.string(16), "quiet": btf.bool}
    requests = _table(btf.u64, btf.struct("request", common | members))
    unseen = maps.counter()

    def add(req, task, **fields):
        requests[address_of(req)] = struct(
            pid = tool.pid_of(task),
            comm = program_comm(task),
            quiet = bool(req.flags & _SQE_SKIP_SUCCESS),
            **fields
        )

    def on_submit(probe):
        def submit(ctx):
            if ctx.arg0 in requests:  # its memory is in use again
                requests.pop(ctx.arg0)
                unseen.add()
            probe(ctx.req)

        attach("rawtracepoint:" + _submit_event(), submit)

    def warn_of_unseen():
        quiet = [request for request in requests.values() if request.quiet]
        _warn_of(unseen.total() + len(quiet))

    tool.on_finish(warn_of_unseen)
    return struct(requests = requests, add = add, on_submit = on_submit)

def _can_follow(tool, opcodes):
    """Where requests have an older layout, it counts those with these opcodes, or all."""
    followable = "struct io_cmd_data" in btf.kernel  # from Linux 6.0
    if not followable and "btf_trace_" + _submit_event() in btf.kernel:
        unseen = maps.counter()
        hook = "tracepoint:io_uring:" + _submit_event()
        tool.attach(hook, lambda ctx: unseen.add(int(not opcodes or ctx.opcode in opcodes)))
        tool.on_finish(lambda: _warn_of(unseen.total()))
    return followable

def _submit_event():
    if "btf_trace_io_uring_submit_req" in btf.kernel:
        return "io_uring_submit_req"
    return "io_uring_submit_sqe"

def _dismiss_missed(link):
    """Reads a link's count of missed runs, so that it gives no warning.

    The probe misses only what interrupts free, which is never a path.
    """
    link.detach()
    return link.missed

def _warn_of(count):
    if count:
        warn("%d io_uring requests are left out, " % count +
             "as this kernel did not show how they ended")

def _table(key, value):
    return maps.new("hash", key, value, max_entries = _MOST_REQUESTS, flags = _NO_PREALLOC)

def _has_result(req):
    return req.opcode == OP.STATX or _has_flag(req, "FAIL") or not _has_flag(req, "NEED_CLEANUP")

def _has_flag(req, name):
    return bool(req.flags >> btf.kernel.constant("REQ_F_%s_BIT" % name) & 1)

def _filename(command):
    return getattr(command.filename, "__incomplete_filename", command.filename)

def _submitter(req):
    return req.tctx.task if hasattr(req, "tctx") else req.task

def _completion(ctx):
    if hasattr(ctx, "cqe"):
        return struct(user_data = ctx.cqe.user_data, res = ctx.cqe.res, flags = ctx.cqe.flags)
    return struct(user_data = ctx.user_data, res = ctx.res, flags = ctx.cflags)

def _slot(asked, ret):
    """A request asks for a slot by its index plus 1, and for an ordinary descriptor by 0."""
    return ret if asked == _ANY_SLOT else asked - 1

def _slot_count(ring):
    return ring.file_table.data.nr if hasattr(ring.file_table, "data") else ring.nr_user_files

def _file_in_slot(ring, slot):
    table = ring.file_table
    if hasattr(table, "data"):
        flagged = table.data.nodes[slot].file_ptr if table.data.nodes[slot] else 0
    else:
        flagged = table.files[slot].file_ptr
    return as_struct(flagged >> 3 << 3, "file")
