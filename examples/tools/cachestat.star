"""Counts the page cache's hits and misses, each second.

The counts are of pages. Each page that a read touches, and each fault on a mapped file, is a hit
or a miss. The first use of a page that had to be fetched is a miss, even if read-ahead got it.
"""

load("@bpfsh/memory.star", "folio_pages")
load("@bpfsh/tool.star", "has_kprobe", "setup")

tool = setup(interval = (1.0, "print every this many seconds"))

TMPFS_MAGIC = 0x01021994
S_IFMT, S_IFREG = 0o170000, 0o100000
VM_FAULT_NOPAGE, VM_FAULT_LOCKED = 0x100, 0x200
RUN = 32  # pages that share an entry of `unused`

COLUMNS = {"seconds": 7, "hits": 10, "misses": 10, "hit_percent": 11, "added": 10, "dirtied": 10}

line = tool.lines(COLUMNS)
pages = maps.counter(max_entries = 8)
unused = maps.hash(value = btf.u32, max_entries = 1 << 18)  # a bit for each page not yet used

def is_cached_file(mapping):
    inode = mapping.host
    return bool(inode) and inode.i_mode & S_IFMT == S_IFREG and inode.i_sb.s_magic != TMPFS_MAGIC

def each_run(mapping, first, count, visit):
    """Calls `visit(key, bits)` for each entry of `unused` that these pages are in."""
    for run in range(first // RUN, (first + count - 1) // RUN + 1):
        low, high = max(first - run * RUN, 0), min(first + count - run * RUN, RUN)
        visit((address_of(mapping), cast(run, btf.u64)), (1 << high) - (1 << low))

def mark(key, bits):
    unused[key] |= bits

def unmark(key, bits):
    found = unused[key] & bits
    if found:
        unused[key] ^= found
        if not unused[key]:
            unused.pop(key)
    return found

def count_use(key, bits):
    missed = unmark(key, bits)
    pages["misses"] += ones(missed)
    pages["hits"] += ones(bits ^ missed)

def ones(bits):
    return sum([bits >> place & 1 for place in range(RUN)])

def count_read(file, end, size):
    if size > 0 and is_cached_file(file.f_mapping):
        first, last = (end - size) // kernel.page_size, (end - 1) // kernel.page_size
        each_run(file.f_mapping, first, last - first + 1, count_use)

def on_read(ctx):
    count_read(ctx.iocb.ki_filp, ctx.iocb.ki_pos, ctx.ret - ctx.already_read)

def on_splice(ctx):
    count_read(ctx["in"], ctx.ppos[0], ctx.ret)

def on_fault(ctx):
    if ctx.ret & (VM_FAULT_LOCKED | VM_FAULT_NOPAGE):  # otherwise it is tried again, or fails
        count_read(ctx.vmf.vma.vm_file, ctx.vmf.pgoff * kernel.page_size + 1, 1)

def on_add(ctx):
    if is_cached_file(ctx.folio.mapping):
        pages["added"] += folio_pages(ctx.folio)
        each_run(ctx.folio.mapping, ctx.folio.index, folio_pages(ctx.folio), mark)

def forget(ctx):
    each_run(ctx.folio.mapping, ctx.folio.index, folio_pages(ctx.folio), unmark)

def on_dirty(ctx):
    forget(ctx)  # a write made the page, or used it
    if ctx.mapping and is_cached_file(ctx.mapping) and tool.chosen(current.task):
        pages["dirtied"] += folio_pages(ctx.folio)

def report(tick):
    counts = {name: 0 for name in ("hits", "misses", "added", "dirtied")} | pages.drain()
    counts.pop(None, None)
    used = counts["hits"] + counts["misses"]
    percent = round(100.0 * counts["hits"] / used, 2) if used else None
    line({"seconds": round(tick.seconds, 3), "hit_percent": percent} | counts)

tool.attach("kretprobe:filemap_read", on_read)
if has_kprobe("filemap_splice_read"):  # before it, splice used filemap_read
    tool.attach("kretprobe:filemap_splice_read", on_splice)
tool.attach(["kretprobe:filemap_fault", "kretprobe:filemap_map_pages"], on_fault)
tool.attach("rawtracepoint:mm_filemap_add_to_page_cache", on_add)
attach("rawtracepoint:mm_filemap_delete_from_page_cache", forget)
attach("rawtracepoint:writeback_dirty_folio", on_dirty)
tool.run(report)
