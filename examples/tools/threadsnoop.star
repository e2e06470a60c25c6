"""Shows each thread that a process starts, with the function that it will run.

The function is known only if the C library's pthread_create made the thread.
"""

load("@bpfsh/task.star", "pid_finder", "task_key")
load("@bpfsh/tool.star", "setup")

tool = setup()

def describe(event):
    if not event.start:
        return {"function": None}
    return {"function": user.symbol(event.start, event.pid) or hex(event.start)}

emit = tool.events({"pid": 7, "creator": 7, "comm": -15, "tid": 7, "function": 0}, describe)
starts = tool.per_task(value = btf.u64)
tid_of = pid_finder(thread = True)

def on_create(ctx):
    starts[task_key(current.task)] = ctx.arg2

def on_clone(ctx):
    if ctx.child.tgid == ctx.parent.tgid:
        emit(
            pid = current.pid,
            creator = current.tid,
            comm = current.comm,
            tid = tid_of(ctx.child),
            start = starts.pop(task_key(current.task)),
        )

# Before glibc 2.34, the function was in a library of its own.
for hook in ("uprobe:libc:pthread_create", "uprobe:libpthread:pthread_create"):
    if kernel.has(hook):
        tool.attach(hook, on_create)
tool.attach("rawtracepoint:sched_process_fork", on_clone)
tool.run()
