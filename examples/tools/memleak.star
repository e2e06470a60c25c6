"""Adds up the memory that has been allocated and not yet freed, by the stack that asked for it.

  bpfsh tool memleak -- ./server
  bpfsh tool memleak --pid 1234 --interval 60
  bpfsh tool memleak --allocator kernel --duration 10

Only what is allocated after the start counts. A process that ends keeps what it held then.
"""

load("@bpfsh/allocators.star", "follow_programs", "heap_of")
load("@bpfsh/kernel_allocators.star", "KERNEL_ALLOCATORS", "follow_kernel")
load("@bpfsh/live_blocks.star", "HEAP", "block_table")
load("@bpfsh/profiles.star", "STACK_FLAGS", "stack_saver")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(
    allocator = ([], "kernel, or its slab, pages, vmalloc or percpu; or another file with malloc"),
    max_blocks = (1200000, "make room for this many live allocations"),
    **STACK_FLAGS
)
options = tool.options
if options.max_blocks < 1 or options.max_blocks > 60000000:
    usage("--max-blocks must be from 1 to 60000000")

chosen = options.allocator or (["slab"] if tool.everything else [])
in_kernel = [name for name in KERNEL_ALLOCATORS if name in chosen or "kernel" in chosen]
if in_kernel and [name for name in chosen if name not in KERNEL_ALLOCATORS + ["kernel"]]:
    usage("--allocator takes the kernel's allocators or files, not both")

save = stack_saver(tool, "bytes")
table = block_table(options.max_blocks, options.max_stacks, may_allocate = not in_kernel)
ended = maps.hash(key = HEAP, value = btf.bool, max_entries = 4096)  # False if by an exec
endings = maps.stream(size = 1 << 18)
left_at_exit = {}

def add_up(totals, sites):
    """Stacks through the same functions share an entry."""
    for site in sites:
        key = (site.label.name, tuple(site.label.stack.symbols))
        stack, size, blocks = totals.get(key, (site.label.stack, 0, 0))
        totals[key] = (stack, size + site.bytes, blocks + site.blocks)
    return totals

def settle_ended():
    """Makes room, by taking the processes that have ended out of the kernel's table."""
    heaps = dict(ended.items())
    if heaps:
        add_up(left_at_exit, [site for site in table.drop(heaps) if heaps[site.heap]])
    for heap in heaps:
        ended.pop(heap)

def on_exit(ctx):
    if ctx.p.signal.live.counter == 0 and not ctx.p.vfork_done:
        ended[heap_of(ctx.p)] = True
        endings.emit(pid = current.pid)

def on_exec(ctx):
    new = heap_of(ctx.p)
    ended[new.id, new.born, new.generation - 1] = False
    endings.emit(pid = current.pid)

def rows_of(totals):
    """A row for each of the heaviest stacks, and one for the rest, so that the rows add up."""
    whose = "allocator" if in_kernel else "comm"
    rows = [
        {whose: name, "bytes": size, "blocks": blocks, "frames": frames}
        for (name, frames), (_, size, blocks) in totals.items()
    ]
    rows = sorted(rows, key = lambda row: -row["bytes"])
    rest = rows[options.top or len(rows):]
    if not rest:
        return rows
    sums = {column: sum([row[column] for row in rest]) for column in ("bytes", "blocks")}
    others = {whose: None} | sums | {"frames": ["[%d more stacks]" % len(rest)]}
    return rows[:options.top] + [others]

def print_rows(rows):
    for row in rows:
        name, size, blocks, frames = row.values()
        printf("\n%d bytes in %d blocks  %-1s\n", size, blocks, name or "")
        for frame in frames:
            printf("    %-1s\n", frame)
    if len(in_kernel) < 2:  # the others take their memory from the pages
        sums = [sum([row[column] for row in rows]) for column in ("bytes", "blocks")]
        printf("\nOutstanding: %d bytes in %d blocks\n", *sums)

def report(tick):
    if tick.last and in_kernel:
        sleep(0.5)  # the kernel frees many things only after a grace period
    settle_ended()
    totals = add_up(dict(left_at_exit), table.sites())
    gaps = unfollowed() if tick.last and not in_kernel else []
    if gaps and not totals:
        eprintf("%s: no allocation was seen: %-1s\n", argv[0], "; ".join(gaps))
        exit(1)
    rows = rows_of(totals)
    if options.json:
        tool.rows(tick, rows)
    else:
        tool.heading(tick)
        print_rows(rows)
    if tick.last:
        save({(name, stack): size for (name, _), (stack, size, _) in totals.items()})
        lost = table.untracked.total()
        if lost.count:
            warn("the results leave out %d allocations of %d bytes " % (lost.count, lost.sum) +
                 "that found no room; raise --max-blocks or --max-stacks")
    for gap in gaps:
        warn("the results leave out an allocator: " + gap)

for name in in_kernel:
    follow_kernel(tool, table, name)
if not in_kernel:
    unfollowed = follow_programs(tool, table, chosen)
    endings.on(lambda _: settle_ended())
    tool.attach("rawtracepoint:sched_process_exit", on_exit)
    tool.attach("rawtracepoint:sched_process_exec", on_exec)
tool.run(report)
