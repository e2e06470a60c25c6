"""Shows each name that the directory cache lacks, so that a file system is asked for it.

A path is looked up a name at a time. The cache also remembers names that do not exist.
"""

load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "setup")

tool = setup(all = (False, "also show the hits"))

COLUMNS = {"pid": 7, "comm": -15, "result": -6, "fs": -8, "directory": -20, "name": 0}

emit = tool.events(COLUMNS)
inside = tool.per_task(value = btf.bool)  # threads that are in d_alloc_parallel

def show(ctx, result):
    emit(
        pid = current.pid,
        comm = current.comm,
        result = result,
        fs = str(ctx.parent.d_sb.s_type.name, 31),
        directory = str(ctx.parent.d_name.name),
        name = str(ctx.name.name, ctx.name.len, limit = 256),
    )

# A miss makes a new entry. d_alloc_parallel calls the other functions, which is no new lookup.
def on_parallel_miss(ctx):
    inside[task_key(current.task)] = True
    show(ctx, "miss")

def on_miss(ctx):
    if task_key(current.task) not in inside:
        show(ctx, "miss")

def on_lookup(ctx):
    if ctx.ret and task_key(current.task) not in inside:
        show(ctx, "hit")

attach("kretprobe:d_alloc_parallel", lambda ctx: inside.pop(task_key(current.task)))
tool.attach("kprobe:d_alloc_parallel", on_parallel_miss)
tool.attach("kprobe:d_alloc", on_miss)
if tool.options.all:
    tool.attach(["kretprobe:__d_lookup_rcu", "kretprobe:__d_lookup"], on_lookup)
tool.run()
