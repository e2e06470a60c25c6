"""Counts system calls, their errors and the time spent in them.

A call counts as it starts; its error and its time, which includes sleeping, count as it returns.
One that a signal interrupts and the kernel restarts is one call.
"""

load("@bpfsh/restarts.star", "follow_restarts")
load("@bpfsh/syscalls.star", "call_id", "call_ids", "call_name", "call_result")
load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "setup")

tool = setup(by_process = (False, "keep processes apart"), top = (0, "show only this many rows"))

# What these return belongs to the code that the signal interrupted.
SIGNAL_RETURNS = call_ids(["sigreturn", "rt_sigreturn"])

calls, errors, spent = [maps.counter(max_entries = 32768 if tool.options.by_process else 2048) for _ in range(3)]
inside, filtered = tool.per_task(), tool.per_task(value = btf.bool)

def is_error(ret):
    return ret < 0 and ret >= -4095

def key_of(id):
    return (cast(id, btf.s64),) + ((current.pid, current.task.group_leader.comm) if tool.options.by_process else ())

def on_interruption(id):
    errors[key_of(id)] += 1

restarts = follow_restarts(tool, on_interruption)

def on_enter(ctx):
    id, is_new = restarts.entered(call_id(ctx.regs))
    if is_new:
        calls[key_of(id)] += 1
    inside[task_key(current.task)] = struct(id = id, key = key_of(id), since = nsecs())

def on_exit(ctx):
    call = inside.pop(task_key(current.task))
    if call.since:
        spent[call.key] += nsecs() - call.since
        if call.id in SIGNAL_RETURNS:
            restarts.left_handler(ctx.regs)
        elif not restarts.interrupted(call.id, ctx.regs, ctx.ret) and is_error(ctx.ret):
            errors[call.key] += 1

    # A call that seccomp answers has an exit and no entry. So may a thread's first, from before the start or from clone.
    if hasattr(current.task.seccomp, "mode") and current.task.seccomp.mode:
        if task_key(current.task) not in filtered:
            if tool.chosen(current.task):
                filtered[task_key(current.task)] = True
        elif not call.since and tool.chosen(current.task):
            key = key_of(call_id(ctx.regs))
            calls[key] += 1
            if is_error(call_result(ctx)):
                errors[key] += 1

def report(tick):
    rows = {}  # by name, which 32-bit and 64-bit calls share
    for column, counter in {"count": calls, "errors": errors, "total_ns": spent}.items():
        for key, amount in counter.drain().items():
            labels = dict(zip(["pid", "comm"], key[1:])) | {"syscall": call_name(key[0])}
            row = rows.setdefault(tuple(labels.values()), labels | {"count": 0, "errors": 0, "total_ns": 0})
            row[column] += amount
    tool.rows(tick, sorted(rows.values(), key = lambda row: -row["count"])[:max(tool.options.top, 0) or None])

tool.attach("rawtracepoint:sys_enter", on_enter)
attach("rawtracepoint:sys_exit", on_exit)
tool.run(report)
