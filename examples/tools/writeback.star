"""Shows each pass in which the kernel's flusher writes dirty pages, and its reason.

With a filter, it counts only the pages of files that a chosen task has dirtied since the start.
The time is that of submitting the pages. What fsync writes does not go through the flusher.
"""

load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "micros", "setup")

tool = setup()

REASONS = {
    number: name.removeprefix("WB_REASON_").lower()
    for name, number in btf.kernel["enum wb_reason"].values.items()
}
PASS = btf.struct("pass", {"at": btf.s64, "pages": btf.s64, "files": btf.s64})
COLUMNS = {"device": -10, "reason": -16, "files": 7, "pages": 9, "us": 9}

emit = tool.events(COLUMNS, lambda event: {"reason": REASONS.get(event.reason)})
passes = tool.per_task(value = PASS)  # by flusher thread
dirtied = maps.lru_hash(value = btf.bool, max_entries = 1 << 18)

def file_key(inode):
    return (inode.i_sb.s_dev, inode.i_ino, inode.i_generation)

def on_dirty(ctx):
    if ctx.mapping and file_key(ctx.mapping.host) not in dirtied:
        dirtied[file_key(ctx.mapping.host)] = True

def on_start(ctx):
    passes[task_key(current.task)] = struct(at = nsecs(), pages = 0, files = 0)

def on_file(ctx):
    flusher, pages = task_key(current.task), ctx.nr_to_write - ctx.wbc.nr_to_write
    if pages > 0 and flusher in passes and (tool.everything or file_key(ctx.inode) in dirtied):
        passes[flusher].pages += pages
        passes[flusher].files += 1

def on_end(ctx):
    done, bdi = passes.pop(task_key(current.task)), ctx.wb.bdi
    if done.pages and tool.running.value:
        emit(
            device = str(bdi.owner.kobj.name, 63) if bdi.owner else bdi.dev_name,
            reason = ctx.work.reason,
            files = done.files,
            pages = done.pages,
            us = micros(nsecs() - done.at),
        )

if not tool.everything:
    tool.attach("rawtracepoint:writeback_dirty_folio", on_dirty)
attach("rawtracepoint:writeback_start", on_start)
attach("rawtracepoint:writeback_single_inode", on_file)
attach("rawtracepoint:writeback_written", on_end)
tool.run()
