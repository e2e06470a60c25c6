"""Follows the allocators of programs, into a `block_table`."""

load("@bpfsh/allocator_files.star", "allocator_files", "malloc_prefixes")
load("@bpfsh/live_blocks.star", "BLOCK")
load("@bpfsh/task.star", "task_key")

def _mangled(names, tails):
    return [name + tail for name in names for tail in tails]

_ALIGNED, _NOTHROW = "St11align_val_t", "RKSt9nothrow_t"
_NEW = _mangled(["_Znwm", "_Znam"], ["", _NOTHROW, _ALIGNED, _ALIGNED + _NOTHROW])
_DELETE = _mangled(
    ["_ZdlPv", "_ZdaPv"],
    ["", "m", _NOTHROW, _ALIGNED, "m" + _ALIGNED, _ALIGNED + _NOTHROW],
)

# The functions of an allocator, by what their arguments mean.
_FAMILY = dict(
    size = ["malloc", "valloc", "pvalloc", "mallocx"] + _NEW,
    count_size = ["calloc"],
    alignment_size = ["aligned_alloc", "memalign"],
    result_alignment_size = ["posix_memalign"],
    old_size = ["realloc", "rallocx"],
    old_count_size = ["reallocarray"],
    in_place = ["xallocx"],
    old = ["free", "free_sized", "free_aligned_sized", "dallocx", "sdallocx"] + _DELETE,
)

_HUGE = (1 << 64) - 1
_USER32_CS = 0x23

# What a call asked for, until it returns. `block` is what it resizes, which was at `old`.
_REQUEST = btf.struct("request", {
    "size": btf.u64,
    "old": btf.u64,
    "block": BLOCK,
    "result_at": btf.u64,
    "in_place": btf.bool,
})

def heap_of(task):
    """A process's heap, which an exec replaces. Until then, a child of vfork uses its parent's."""
    owner = task.real_parent if task.vfork_done else task
    return struct(
        id = cast(owner.tgid, btf.u64),
        born = owner.group_leader.start_time,
        generation = owner.self_exec_id,
    )

def _functions_in(binary):
    """Each of the family that a file defines, as (binary, function, role)."""
    defined = [
        hook.rpartition(":")[2]
        for pattern in ["*alloc*", "*free*", "*memalign*", "_Zn*", "_Zd*"]
        for hook in kernel.hooks("uretprobe:%s:%s" % (binary, pattern))
    ]
    if binary == "libc":  # its reallocarray jumps to realloc, which may be another file's
        defined = [name for name in defined if name != "reallocarray"]
    return [
        (binary, prefix + function, role)
        for prefix in malloc_prefixes(binary)
        for role, functions in _FAMILY.items()
        for function in functions
        if prefix + function in defined
    ]

def follow_programs(tool, table, named):
    """Follows malloc and its family, and C++'s new and delete, in the chosen processes.

    A block leaves the table as its free begins, and enters as its allocation returns. So another
    thread that gets the same address always comes later.

    Returns a function that gives a sentence for each allocator in use that was not followed.
    """
    call = btf.struct("call", {"process": btf.u64, "goroutine": btf.u64, "place": btf.u64})
    requests = maps.hash(key = call, value = _REQUEST, max_entries = 8192)
    newest = tool.per_task(value = btf.u64, max_entries = 16384)

    def ask(size, old = 0, result_at = 0, in_place = False):
        if requests[current.call].block.site:  # a resize has gone on in a tail call
            return
        requests[current.call] = struct(
            size = size,
            old = old,
            block = table.take(heap_of(current.task), 0 if in_place else old),
            result_at = result_at,
            in_place = in_place,
        )

    def on_return(ctx):
        if current.call not in requests:
            return
        request, heap = requests.pop(current.call), heap_of(current.task)
        address = ctx.regs.ax if hasattr(ctx.regs, "ax") else ctx.regs.x0
        size = request.size
        if request.result_at:
            address = 0 if address & 0xffffffff else _pointer_at(ctx, request.result_at)
        elif request.in_place:  # the result is the size that the block now has
            address = request.old if address >= size else 0
        if address:
            allocated(heap, address, size)
        elif request.block.site and size:  # a failure keeps the old block, but a size of 0 frees it
            table.put(heap, request.old, request.block)

    def allocated(heap, address, size):
        # One of these functions may have called another, and returned that block or a part of it.
        # Live blocks never overlap, so this needs no count of the calls under way.
        inner = newest[task_key(current.task)]
        if inner and address > inner and address - inner < table.size_of(heap, inner):
            table.take(heap, inner)
        table.take(heap, address)
        newest[task_key(current.task)] = address
        site = table.site(heap, current.ustack, current.task.group_leader.comm)
        table.put(heap, address, struct(site = site, size = size))

    at_entry = dict(
        size = lambda ctx: ask(ctx.arg0),
        count_size = lambda ctx: ask(_times(ctx.arg0, ctx.arg1)),
        alignment_size = lambda ctx: ask(ctx.arg1),
        result_alignment_size = lambda ctx: ask(ctx.arg2, result_at = ctx.arg0),
        old_size = lambda ctx: ask(ctx.arg1, old = ctx.arg0),
        old_count_size = lambda ctx: ask(_times(ctx.arg1, ctx.arg2), old = ctx.arg0),
        in_place = lambda ctx: ask(ctx.arg1, old = ctx.arg0, in_place = True),
        old = lambda ctx: table.take(heap_of(current.task), ctx.arg0),
    )
    files = allocator_files(tool, named)
    found = [each for binary in files.binaries for each in _functions_in(binary)]
    links = []
    for role, probe in at_entry.items():
        hooks = ["uprobe:%s:%s" % (binary, name) for binary, name, its in found if its == role]
        if hooks:
            links.append(tool.attach(hooks, probe, name = "on_" + role))
    returns = ["uretprobe:%s:%s" % (binary, name) for binary, name, role in found if role != "old"]
    links.append(tool.attach(returns, on_return))

    # Asking each link also keeps it from warning of a libc that no process has.
    return lambda: files.left_out([path for link in links for path in link.files])

def _times(count, size):
    """A product that overflows is refused by the allocator, and is not 0."""
    return _HUGE if count and size > _HUGE // count else count * size

def _pointer_at(ctx, address):
    if hasattr(ctx.regs, "cs") and ctx.regs.cs == _USER32_CS:
        return cast(cast(address, btf.pointer(btf.u32))[0], btf.u64)
    return cast(address, btf.pointer(btf.u64))[0]
