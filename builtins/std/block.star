"""Follows block requests from the task that submits them to their completion."""

load("@bpfsh/pointers.star", "as_struct")
load("@bpfsh/task.star", "program_comm", "task_key")
load("@bpfsh/tool.star", "has_kprobe", "usage")

_OPERATIONS = {
    0: "read",
    1: "write",
    2: "flush",
    3: "discard",
    5: "erase",
    9: "zero",
    34: "driver",
    35: "driver",
}
_MOST_BIOS = 4096
_PF_WQ_WORKER = 0x20
_ORIGIN = btf.struct("origin", {"pid": btf.s32, "comm": btf.string(16), "at": btf.s64})

def on_block_done(tool, done, disk = None, stacks = False):
    """Calls `done(io)` in a probe as each request of a chosen task completes, on one disk or all.

    `io` has `.pid`, `.comm`, `.disk`, `.op`, `.sector`, `.bytes`, `.failed`, `.queue_ns` and
    `.device_ns`. A request that no task submitted, such as the kernel's own flush, has pid 0 and
    is seen only when all tasks are. With `stacks`, it has the submitter's `.ustack` and `.kstack`.
    """
    wanted = disk.removeprefix("/dev/") if disk else None
    if disk != None and catch(lambda: os.read_file("/sys/block/%s/size" % wanted))[1]:
        usage("there is no disk %r; /sys/block lists them, and a partition is not one" % disk)
    submitted = maps.hash(key = btf.u64, value = _ORIGIN, max_entries = 65536)  # by bio
    issued = maps.hash(key = btf.u64, max_entries = 65536)  # by request
    places = maps.hash(key = btf.u64, max_entries = 65536) if stacks else None  # by bio

    origin_of = _origin_finder(tool)

    # Of a request's tracepoints, only this one runs in the submitter.
    def on_submit(ctx):
        origin = origin_of(ctx.bio)
        if origin.at:
            submitted[ctx.arg0] = origin
            if stacks:
                places[ctx.arg0] = struct(ustack = current.ustack, kstack = current.kstack)

    def forget_place(bio):
        if stacks:
            places.pop(bio)

    def take_origin(rq):
        """Merging may have put the submitted bio anywhere in the request, and others beside it."""
        pid, comm, at, first, bio = 0, "", 0, cast(0, btf.u64), rq.bio
        for _ in range(_MOST_BIOS):
            if not bio:
                break
            each = submitted.pop(address_of(bio))
            if each.at and (not at or each.at < at):
                forget_place(first)
                pid, comm, at, first = each.pid, each.comm, each.at, address_of(bio)
            elif each.at:
                forget_place(address_of(bio))
            bio = bio.bi_next
        return pid, comm, at, first

    def on_issue(ctx):
        rq, now = ctx.rq, nsecs()
        pid, comm, at, bio = take_origin(rq)
        if not at and ctx.arg0 in issued:  # the driver gave it back, and it has waited again
            issued[ctx.arg0].issued = now
        elif at or tool.everything and tool.running.value:
            issued[ctx.arg0] = struct(
                pid = pid,
                comm = comm,
                bio = bio,
                queued = at or now,
                issued = now,
                sector = rq.__sector,
                bytes = rq.__data_len,
            )

    def on_complete(ctx):
        rq, now = ctx.rq, nsecs()
        if ctx.arg0 not in issued:
            forget_place(take_origin(rq)[3])  # an empty flush completes without having been issued
        elif ctx.nr_bytes >= rq.__data_len:  # otherwise more of it is to come
            io = issued.pop(ctx.arg0)
            place = places.pop(io.bio) if stacks else struct(ustack = 0, kstack = 0)
            device = rq.rq_disk if hasattr(rq, "rq_disk") else rq.q.disk
            name = device.disk_name if device else ""
            if wanted and name != wanted:
                return
            done(struct(
                pid = io.pid,
                comm = io.comm,
                disk = name,
                op = _OPERATIONS.get(rq.cmd_flags & 0xff, "other"),
                sector = io.sector if io.bytes else 0,
                bytes = io.bytes,
                failed = ctx.error != 0,
                queue_ns = io.issued - io.queued,
                device_ns = now - io.issued,
                **({"ustack": place.ustack, "kstack": place.kstack} if stacks else {})
            ))

    attach("rawtracepoint:block_getrq", on_submit)
    attach("rawtracepoint:block_rq_issue", on_issue)
    attach("rawtracepoint:block_rq_complete", on_complete)

def _origin_finder(tool):
    """Returns a function for probes that gives the origin of a bio being submitted.

    The origin's `.at` is 0 unless the tool chooses it.
    """
    only_cgroup = tool.cgroup and not (tool.options.pid or tool.options.command)
    by_charge = only_cgroup and btf.kernel["struct bio"].has("bi_blkg")
    releasing = tool.per_task(value = _ORIGIN)  # whose bio a throttle thread is now submitting
    unknown = maps.counter()

    def origin_of(bio):
        # The io controller charges a cgroup for the buffered writes that kernel threads submit.
        charged = by_charge and tool.running.value and _charged_to(bio, tool.cgroup)
        if not _in_throttle_thread():
            chosen = charged or tool.chosen(current.task)
            at = nsecs() if chosen else 0
            return struct(pid = current.pid, comm = program_comm(current.task), at = at)
        if not followed and tool.running.value:
            unknown.add()
        origin = releasing[task_key(current.task)]
        if not origin.at and (charged or tool.everything and tool.running.value):
            return struct(pid = 0, comm = "", at = nsecs())
        return struct(pid = origin.pid, comm = origin.comm, at = origin.at)

    def warn_of_unknown():
        if unknown.total():
            message = "%d requests that io.max held back have no known task; "
            warn(message % unknown.total() + "finding it needs kprobes")

    followed = has_kprobe("__blk_throtl_bio") and has_kprobe("submit_bio_noacct_nocheck")
    if followed:
        _follow_held_bios(tool, origin_of, releasing)
    tool.on_finish(warn_of_unknown)
    return origin_of

def _follow_held_bios(tool, origin_of, releasing):
    """Keeps the origin of each bio that io.max holds back, for the pieces and copies made of it."""
    held = maps.hash(key = btf.u64, value = _ORIGIN, max_entries = 65536)  # by bio
    offered = tool.per_task(value = btf.u64)

    # Another CPU may release the bio before the throttle returns, so it is noted first.
    def on_offer(ctx):
        origin = origin_of(ctx.bio)
        if origin.at:
            held[ctx.arg0] = origin
            offered[task_key(current.task)] = ctx.arg0

    def on_verdict(ctx):
        bio = offered.pop(task_key(current.task))
        if not ctx.ret:
            held.pop(bio)

    def on_release(ctx):
        # With a bio_list, this bio is a piece of the last one.
        if _in_throttle_thread() and not current.task.bio_list:
            releasing[task_key(current.task)] = held.pop(ctx.arg0)

    attach("kprobe:submit_bio_noacct_nocheck", on_release)
    attach("kretprobe:__blk_throtl_bio", on_verdict)
    attach("kprobe:__blk_throtl_bio", on_offer)

def _in_throttle_thread():
    task = current.task
    if not task.flags & _PF_WQ_WORKER:
        return False
    private = task.worker_private if hasattr(task, "worker_private") else task.set_child_tid
    thread = as_struct(private, "kthread")
    queue = as_struct(thread.data, "worker").current_pwq
    return bool(queue) and queue.wq.name == "kthrotld"

def _charged_to(bio, group):
    """Whether the io controller charges a bio to a v2 cgroup or a descendant of that."""
    if not bio.bi_blkg:
        return False
    each = bio.bi_blkg.blkcg.css.cgroup
    if each.root.hierarchy_id:  # cgroup v1 has ids of its own
        return False
    for _ in range(each.level):
        if each.kn.id == group.id:
            return True
        each = each.self.parent.cgroup
    return each.kn.id == group.id
