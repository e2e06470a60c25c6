"""Shows each check of a capability, and whether it was granted.

Checks that the kernel makes only to adapt, and does not audit, are left out, except on a kernel
without kprobes.
"""

load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "setup")

tool = setup(
    failed = (False, "show only the denials"),
    all = (False, "also show the checks that are not audited"),
)

CAP_OPT_NOAUDIT = 2

def describe(event):
    return {
        "capability": names.capability(event.cap) or str(event.cap),
        "result": "denied" if event.ret else "granted",
    }

emit = tool.events({"pid": 7, "uid": 5, "comm": -15, "capability": -22, "result": 0}, describe)

def report(cap, ret):
    if ret or not tool.options.failed:
        emit(pid = current.pid, uid = current.uid, comm = current.comm, cap = cap, ret = ret)

def on_entry(ctx):
    if tool.options.all or not ctx.opts & CAP_OPT_NOAUDIT:
        asked[task_key(current.task)] = ctx.cap

def on_return(ctx):
    thread = task_key(current.task)
    if thread in asked:
        report(asked.pop(thread), ctx.ret)

# Kprobes are better, as the tracepoint sees neither the audit flag nor security modules' verdicts.
if kernel.has("kprobe") or not kernel.has("tracepoint:capability:cap_capable"):
    asked = tool.per_task(value = btf.s32)
    tool.attach("kprobe:security_capable", on_entry)
    attach("kretprobe:security_capable", on_return)
else:
    tool.attach("tracepoint:capability:cap_capable", lambda ctx: report(ctx.cap, ctx.ret))
tool.run()
