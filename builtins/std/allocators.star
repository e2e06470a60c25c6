"""Follows the allocators of programs and of the kernel, into a `block_table`."""

load("@bpfsh/live_blocks.star", "BLOCK")
load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "has_kprobe", "usage")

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
_PREFIXES = ["", "je_", "_rjem_"]  # jemalloc's, inside a program
_LIBRARIES = ["libjemalloc*", "libtcmalloc*", "libmimalloc*", "ld-musl*"]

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

KERNEL_ALLOCATORS = ["slab", "pages", "vmalloc", "percpu"]

def heap_of(task):
    """A process's heap, which an exec replaces. Until then, a child of vfork uses its parent's."""
    owner = task.real_parent if task.vfork_done else task
    return struct(
        id = cast(owner.tgid, btf.u64),
        born = owner.group_leader.start_time,
        generation = owner.self_exec_id,
    )

def _functions_in(binary):
    """Each of the family that a file defines, as (binary, function, role), if it has a malloc."""

    def matching(pattern):
        hooks, _ = catch(lambda: kernel.hooks("uretprobe:%s:%s" % (binary, pattern)))
        return [hook.rpartition(":")[2] for hook in hooks or []]

    defined = matching("*alloc*")
    if binary == "libc":  # its reallocarray jumps to realloc, which may be another file's
        defined = [name for name in defined if name != "reallocarray"]
    prefixes = [prefix for prefix in _PREFIXES if prefix + "malloc" in defined]
    for pattern in ["*free*", "*memalign*", "_Zn*", "_Zd*"] if prefixes else []:
        defined += matching(pattern)
    return [
        (binary, prefix + function, role)
        for prefix in prefixes
        for role, functions in _FAMILY.items()
        for function in functions
        if prefix + function in defined
    ]

def _installed_allocators():
    found = [catch(lambda: kernel.hooks("uprobe:%s:malloc" % name))[0] for name in _LIBRARIES]
    return [hook[len("uprobe:"):-len(":malloc")] for hooks in found for hook in hooks or []]

def _binaries(options, named):
    """The C library, and whatever else the traced processes may take their allocator from."""
    for binary in named:
        if not _functions_in(binary):
            usage("--allocator: %s is not a program or a library with a malloc, " % binary +
                  "nor one of " + ", ".join(["kernel"] + KERNEL_ALLOCATORS))
    if options.pid:
        mappings = [line.split(None, 5) for line in os.read_lines("/proc/%d/maps" % options.pid)]
        paths = [each[5] for each in mappings if len(each) == 6 and "x" in each[1]]
        others = ["/proc/%d/root%s" % (options.pid, path) for path in paths]
    else:
        preloaded = os.getenv("LD_PRELOAD", "").replace(":", " ").split()
        others = options.command[:1] + preloaded + _installed_allocators()
    others = [binary for binary in others if not binary.endswith("/libc.so.6")]
    return {binary: None for binary in ["libc"] + named + others}.keys()

def follow_programs(tool, table, named):
    """Follows malloc and its family, and C++'s new and delete, in the chosen processes.

    A block leaves the table as its free begins, and enters as its allocation returns. So another
    thread that gets the same address always comes later.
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
    found = [each for binary in _binaries(tool.options, named) for each in _functions_in(binary)]
    for role, probe in at_entry.items():
        hooks = ["uprobe:%s:%s" % (binary, name) for binary, name, its in found if its == role]
        if hooks:
            tool.attach(hooks, probe)
    returns = ["uretprobe:%s:%s" % (binary, name) for binary, name, role in found if role != "old"]
    tool.attach(returns, on_return)

def _times(count, size):
    """A product that overflows is refused by the allocator, and is not 0."""
    return _HUGE if count and size > _HUGE // count else count * size

def _pointer_at(ctx, address):
    if hasattr(ctx.regs, "cs") and ctx.regs.cs == _USER32_CS:
        return cast(cast(address, btf.pointer(btf.u32))[0], btf.u64)
    return cast(address, btf.pointer(btf.u64))[0]

def follow_kernel(tool, table, allocator):
    """Follows what the chosen tasks get from one of `KERNEL_ALLOCATORS`, and what anyone frees."""
    heap = struct(id = KERNEL_ALLOCATORS.index(allocator) + 1, born = 0, generation = 0)

    def site():
        return table.site(heap, current.kstack, allocator)

    def allocated(address, size, site):
        table.take(heap, address)
        table.put(heap, address, struct(site = site, size = cast(size, btf.u64)))

    def freed(address):
        table.take(heap, cast(address, btf.u64))

    follow = dict(slab = _slab, pages = _pages, vmalloc = _vmalloc, percpu = _percpu)[allocator]
    follow(tool, site, allocated, freed)

def _slab(tool, site, allocated, freed):
    def on_allocation(ctx):
        address = cast(ctx.ptr, btf.u64)
        if address > 16:  # which is what a size of 0 gives
            allocated(address, ctx.bytes_alloc, site())

    def on_bulk_allocation(ctx):
        here = site()
        for i in range(ctx.size if ctx.ret else 0):
            allocated(cast(ctx.p[i], btf.u64), ctx.s.size, here)

    def on_bulk_free(ctx):
        for i in range(ctx.arg1):
            freed(cast(ctx.arg2, btf.pointer(btf.u64))[i])

    events = ["kmalloc", "kmalloc_node", "kmem_cache_alloc", "kmem_cache_alloc_node"]
    tool.attach(_present(["tracepoint:kmem:" + name for name in events]), on_allocation)
    attach(["rawtracepoint:kfree", "rawtracepoint:kmem_cache_free"], lambda ctx: freed(ctx.arg1))

    # These have no tracepoints, and without them much that is freed would look like a leak.
    if not kernel.has("kprobe"):
        warn("without kprobes, objects that are freed in bulk or by kfree_rcu stay in the " +
             "results until their addresses are used again")
        return
    attach("kprobe:0x%x" % kernel.address("kmem_cache_free_bulk"), on_bulk_free)
    tool.attach(_return_of("kmem_cache_alloc_bulk"), on_bulk_allocation)
    if "struct slab_sheaf" in btf.kernel:  # then kfree_rcu may not end in a bulk free
        attach("kprobe:kvfree_call_rcu", lambda ctx: freed(ctx.arg1))

def _pages(tool, site, allocated, freed):
    """Each page is a block, since a run of them may be freed in parts."""
    mappings = os.read_file("/proc/self/smaps")
    page_size = 1024 * int(re.search(r"KernelPageSize: +(\d+)", mappings).group(1))

    def on_allocation(ctx):
        if cast(ctx.pfn, btf.s64) != -1:
            here = site()
            for pfn in range(ctx.pfn, ctx.pfn + (1 << ctx.order)):
                allocated(pfn + 1, page_size, here)

    def on_free(ctx):
        for pfn in range(ctx.pfn, ctx.pfn + (1 << ctx.order)):
            freed(pfn + 1)

    tool.attach("tracepoint:kmem:mm_page_alloc", on_allocation)
    attach("tracepoint:kmem:mm_page_free", on_free)

def _vmalloc(tool, site, allocated, freed):
    def on_allocation(ctx):
        if ctx.ret:
            allocated(cast(ctx.ret, btf.u64), ctx.arg0, site())

    tool.attach(_return_of("__vmalloc_node_range"), on_allocation)
    attach("kprobe:remove_vm_area", lambda ctx: freed(ctx.arg0))

def _percpu(tool, site, allocated, freed):
    cpus = len(kernel.possible_cpus)

    def on_allocation(ctx):
        allocated(cast(ctx.ptr, btf.u64), ctx.size * cpus, site())

    tool.attach("tracepoint:percpu:percpu_alloc_percpu", on_allocation)
    attach("tracepoint:percpu:percpu_free_percpu", lambda ctx: freed(ctx.ptr))

def _present(hooks):
    return [hook for hook in hooks if kernel.has(hook)] or hooks  # attach says why

def _return_of(function):
    """Newer kernels have renamed their allocators."""
    return "kretprobe:" + function + ("_noprof" if has_kprobe(function + "_noprof") else "")
