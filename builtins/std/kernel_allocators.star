"""Follows the kernel's allocators, into a `block_table`."""

load("@bpfsh/tool.star", "has_kprobe")

KERNEL_ALLOCATORS = ["slab", "pages", "vmalloc", "percpu"]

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

    def on_deferred_free(ctx):
        if hasattr(ctx, "ptr"):
            freed(ctx.ptr)
        else:  # before Linux 6.3, the second argument is the head's offset, if there is a head
            freed(ctx.arg0 - ctx.arg1 if ctx.arg0 else ctx.arg1)

    # These have no tracepoints, and without them much that is freed would look like a leak.
    if not kernel.has("kprobe"):
        eprintf("%s: this kernel has no kprobes, which following the slab allocator ", argv[0])
        eprintf("needs; give a process, or --allocator pages or percpu\n")
        exit(3)
    attach("kprobe:0x%x" % kernel.address("kmem_cache_free_bulk"), on_bulk_free)
    attach("kprobe:kvfree_call_rcu", on_deferred_free)
    tool.attach(_return_of("kmem_cache_alloc_bulk"), on_bulk_allocation)

    events = ["kmalloc", "kmalloc_node", "kmem_cache_alloc", "kmem_cache_alloc_node"]
    tool.attach(_present(["tracepoint:kmem:" + name for name in events]), on_allocation)
    attach(["rawtracepoint:kfree", "rawtracepoint:kmem_cache_free"], lambda ctx: freed(ctx.arg1))

def _pages(tool, site, allocated, freed):
    """Each page is a block, since a run of them may be freed in parts."""

    def on_allocation(ctx):
        if cast(ctx.pfn, btf.s64) != -1:
            here = site()
            for pfn in range(ctx.pfn, ctx.pfn + (1 << ctx.order)):
                allocated(pfn + 1, kernel.page_size, here)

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
