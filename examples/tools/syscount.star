"""Counts system calls, their errors and the time spent in them.

A call counts as it starts; its error and its time, which includes sleeping, count as it returns.
One that a signal interrupts and the kernel restarts is one call.
"""

load("@bpfsh/restarts.star", "follow_restarts")
load("@bpfsh/syscalls.star", "call_id", "call_ids", "call_name", "call_result")
load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "setup")

tool = setup(
    by_process = (False, "keep processes apart"),
    top = (0, "show only this many rows"),
)

# What these return belongs to the code that the signal interrupted.
SIGNAL_RETURNS = call_ids(["sigreturn", "rt_sigreturn"])

MOST_KEYS = 32768 if tool.options.by_process else 2048

calls = maps.counter(max_entries = MOST_KEYS)
errors = maps.counter(max_entries = MOST_KEYS)
spent = maps.counter(max_entries = MOST_KEYS)
inside = tool.per_task()  # the call that each thread is in
filtered = tool.per_task(value = btf.bool)  # threads under seccomp that have returned before

def is_error(ret):
    return ret < 0 and ret >= -4095

def key_of(id):
    if tool.options.by_process:
        return (cast(id, btf.s64), current.pid, current.task.group_leader.comm)
    return (cast(id, btf.s64),)

def on_interruption(id):
    errors[key_of(id)] += 1

restarts = follow_restarts(tool, on_interruption)

def on_enter(ctx):
    id, is_new = restarts.entered(call_id(ctx.regs))
    if is_new:
        calls[key_of(id)] += 1
    inside[task_key(current.task)] = struct(id = id, key = key_of(id), since = nsecs())

def finish_call(ctx, call):
    spent[call.key] += nsecs() - call.since
    if call.id in SIGNAL_RETURNS:
        restarts.left_handler(ctx.regs)
    elif not restarts.interrupted(call.id, ctx.regs, ctx.ret) and is_error(ctx.ret):
        errors[call.key] += 1

def count_if_refused(ctx, call):
    """Counts a call that seccomp answered, which has an exit and no entry.

    A thread's first exit is left out, as its call may be a clone or from before the start.
    """
    thread = task_key(current.task)
    if thread not in filtered:
        if tool.chosen(current.task):
            filtered[thread] = True
    elif not call.since and tool.chosen(current.task):
        key = key_of(call_id(ctx.regs))
        calls[key] += 1
        if is_error(call_result(ctx)):
            errors[key] += 1

def on_exit(ctx):
    call = inside.pop(task_key(current.task))
    if call.since:
        finish_call(ctx, call)
    if hasattr(current.task.seccomp, "mode") and current.task.seccomp.mode:
        count_if_refused(ctx, call)

def labels_of(key):
    if tool.options.by_process:
        id, pid, comm = key
        return {"pid": pid, "comm": comm, "syscall": call_name(id)}
    return {"syscall": call_name(key[0])}

def report(tick):
    rows = {}  # by name, which 32-bit and 64-bit calls share
    for column, counter in {"count": calls, "errors": errors, "total_ns": spent}.items():
        for key, amount in counter.drain().items():
            labels = labels_of(key)
            empty_row = labels | {"count": 0, "errors": 0, "total_ns": 0}
            row = rows.setdefault(tuple(labels.values()), empty_row)
            row[column] += amount

    busiest = sorted(rows.values(), key = lambda row: -row["count"])
    if tool.options.top > 0:
        busiest = busiest[:tool.options.top]
    tool.rows(tick, busiest)

tool.attach("rawtracepoint:sys_enter", on_enter)
attach("rawtracepoint:sys_exit", on_exit)
tool.run(report)
